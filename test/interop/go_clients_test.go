//go:build interop

package interop

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

const commitInterval = 200 * time.Millisecond

// keepConsuming repeats a step until the test ends. These libraries hand
// passing errors to the application, which is expected to go on.
func (s *session) keepConsuming(step func(context.Context) error) {
	var wg sync.WaitGroup
	s.t.Cleanup(wg.Wait)
	wg.Go(func() {
		for ctx := s.t.Context(); ctx.Err() == nil; {
			if err := step(ctx); err != nil && ctx.Err() == nil {
				s.t.Log(err)
				time.Sleep(commitInterval)
			}
		}
	})
}

func franzClient(s *session) sendFunc {
	consumer := s.Connect(s.t, kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic), kgo.GreedyAutoCommit(), kgo.AutoCommitInterval(commitInterval))
	s.keepConsuming(func(ctx context.Context) error {
		fetches := consumer.PollFetches(ctx)
		fetches.EachRecord(func(r *kgo.Record) { s.noteRead(string(r.Value)) })
		return fetches.Err()
	})
	producers := map[string]*kgo.Client{}
	for i, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		producer, err := kgo.NewClient(kgo.SeedBrokers(s.Addrs()...), kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(codec))
		testkit.Check(s.t, err)
		s.t.Cleanup(producer.Close)
		producers[allCodecs()[i]] = producer
	}
	return func(codec string, values []string) error {
		var records []*kgo.Record
		for _, value := range values {
			records = append(records, kgo.KeyStringRecord(value, value))
		}
		return producers[codec].ProduceSync(testkit.Context(s.t), records...).FirstErr()
	}
}

type saramaHandler struct{ *session }

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (h saramaHandler) ConsumeClaim(group sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		h.noteRead(string(message.Value))
		group.MarkMessage(message, "")
	}
	return nil
}

func saramaClient(s *session) sendFunc {
	configure := func(codec int) *sarama.Config {
		config := sarama.NewConfig()
		config.Version = sarama.MaxVersion
		config.Consumer.Offsets.Initial = sarama.OffsetOldest
		config.Consumer.Offsets.AutoCommit.Interval = commitInterval
		config.Producer.RequiredAcks = sarama.WaitForAll
		config.Producer.Return.Successes = true
		config.Producer.Compression = sarama.CompressionCodec(codec)
		return config
	}
	group, err := sarama.NewConsumerGroup(s.Addrs(), topic, configure(0))
	testkit.Check(s.t, err)
	s.t.Cleanup(func() { group.Close() })
	s.keepConsuming(func(ctx context.Context) error { return group.Consume(ctx, []string{topic}, saramaHandler{s}) })

	producers := map[string]sarama.SyncProducer{}
	for i, codec := range allCodecs() {
		producer, err := sarama.NewSyncProducer(s.Addrs(), configure(i))
		testkit.Check(s.t, err)
		s.t.Cleanup(func() { producer.Close() })
		producers[codec] = producer
	}
	return func(codec string, values []string) error {
		var messages []*sarama.ProducerMessage
		for _, value := range values {
			messages = append(messages, &sarama.ProducerMessage{Topic: topic, Key: sarama.StringEncoder(value), Value: sarama.StringEncoder(value)})
		}
		return producers[codec].SendMessages(messages)
	}
}

func kafkaGoClient(s *session) sendFunc {
	reader := kafkago.NewReader(kafkago.ReaderConfig{
		Brokers: s.Addrs(), GroupID: topic, Topic: topic, CommitInterval: commitInterval, MaxWait: time.Second,
	})
	s.t.Cleanup(func() { reader.Close() })
	s.keepConsuming(func(ctx context.Context) error {
		message, err := reader.ReadMessage(ctx)
		if err == nil {
			s.noteRead(string(message.Value))
		}
		return err
	})
	transport := new(kafkago.Transport)
	s.t.Cleanup(transport.CloseIdleConnections)
	return func(codec string, values []string) error {
		writer := kafkago.Writer{
			Addr: kafkago.TCP(s.Addrs()...), Transport: transport, Topic: topic, RequiredAcks: kafkago.RequireAll,
			Compression: kafkago.Compression(slices.Index(allCodecs(), codec)), BatchTimeout: 10 * time.Millisecond,
		}
		defer writer.Close()
		var messages []kafkago.Message
		for _, value := range values {
			messages = append(messages, kafkago.Message{Key: []byte(value), Value: []byte(value)})
		}
		return writer.WriteMessages(testkit.Context(s.t), messages...)
	}
}
