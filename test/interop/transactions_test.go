//go:build interop

package interop

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// Each client runs four transactions that write one value and commit the group
// offsets 1 to 4. It aborts the second and the fourth, and returns the first two
// values that it reads back as committed.
func TestClientsCommitAndAbort(t *testing.T) {
	t.Parallel()
	c := start(t, testkit.Options{Properties: smallInternalTopics()})
	for name, transact := range map[string]func(*testing.T, *cluster, string) string{"librdkafka": librdkafkaTransacts, "sarama": saramaTransacts} {
		t.Run(name, func(t *testing.T) {
			c := c.in(t)
			c.createTopic(name, 1)
			if read := transact(t, c, name); read != "first second" {
				t.Errorf("the client read %q", read)
			}
			testkit.Eventually(c.t, func() error {
				stable, err := c.admin.ListCommittedOffsets(t.Context(), name)
				offsets, fetchErr := c.admin.FetchOffsets(kadm.RequireStable(t.Context()), name)
				if end, at := stable[name][0].Offset, offsets[name][0].At; end != 8 || at != 3 {
					return errors.Join(err, fetchErr, fmt.Errorf("the last stable offset is %d and the group is at %d", end, at))
				}
				return nil
			})
		})
	}
}

func librdkafkaTransacts(t *testing.T, c *cluster, name string) string {
	interpreter := python(t)
	return strings.TrimSpace(testkit.Run(t, testkit.Command(testkit.Context(t), interpreter, "-B", source(t, "python", "transact.py"), c.Bootstrap(), name)).OK(t))
}

func saramaTransacts(t *testing.T, c *cluster, name string) string {
	config := sarama.NewConfig()
	config.Version, config.Net.MaxOpenRequests, config.Consumer.IsolationLevel = sarama.MaxVersion, 1, sarama.ReadCommitted
	config.Producer.Idempotent, config.Producer.RequiredAcks, config.Producer.Return.Successes = true, sarama.WaitForAll, true
	config.Producer.Transaction.ID, config.Producer.Retry.Max, config.Metadata.Retry.Max = name, 100, 100
	producer, err := sarama.NewSyncProducer(c.Addrs(), config)
	testkit.Check(t, err)
	defer producer.Close()
	for i, value := range []string{"first", "aborted", "second", "aborted too"} {
		testkit.Check(t, producer.BeginTxn())
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: name, Value: sarama.StringEncoder(value)})
		testkit.Check(t, err)
		testkit.Check(t, producer.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{name: {{Offset: int64(i + 1)}}}, name))
		if i%2 == 0 {
			testkit.Check(t, producer.CommitTxn())
		} else {
			testkit.Check(t, producer.AbortTxn())
		}
	}

	consumer, err := sarama.NewConsumer(c.Addrs(), config)
	testkit.Check(t, err)
	defer consumer.Close()
	partition, err := consumer.ConsumePartition(name, 0, sarama.OffsetOldest)
	testkit.Check(t, err)
	defer partition.Close()
	var read []string
	for ctx := testkit.Context(t); len(read) < 2 && ctx.Err() == nil; {
		select {
		case message := <-partition.Messages():
			read = append(read, string(message.Value))
		case <-ctx.Done():
		}
	}
	return strings.Join(read, " ")
}

func TestKafkasTransactionsTool(t *testing.T) {
	t.Parallel()
	c := start(t, testkit.Options{Properties: smallInternalTopics()})
	c.createTopic(topic, 1)
	producer := c.Connect(c.t, kgo.TransactionalID("billing"), kgo.TransactionTimeout(10*time.Minute))
	testkit.Check(t, errors.Join(producer.BeginTransaction(), producer.ProduceSync(testkit.Context(t), &kgo.Record{Topic: topic}).FirstErr()))
	id, _, err := producer.ProducerID(t.Context())
	testkit.Check(t, err)
	tool := func(line string) string {
		return strings.Join(strings.Fields(c.RunTool(t, "transactions", strings.Fields(line)...).OK(t)), " ")
	}

	mustContain(t, tool("list"), "billing ", fmt.Sprintf(" %d Ongoing", id))
	mustContain(t, tool("describe --transactional-id billing"), fmt.Sprintf("billing %d 0 Ongoing 600000 ", id), "orders-0")
	if out := tool("describe-producers --topic orders --partition 0"); !strings.Contains(out, fmt.Sprintf("Offset %d 0 ", id)) || !strings.HasSuffix(out, " 0") {
		t.Errorf("producer %d should have a transaction at offset 0: %s", id, out)
	}
	if out := tool("find-hanging --topic orders --max-transaction-timeout 0"); strings.Contains(out, topic) {
		t.Errorf("a transaction that its coordinator knows is not hanging: %s", out)
	}
	tool("abort --topic orders --partition 0 --start-offset 0")
	stable, err := c.admin.ListCommittedOffsets(testkit.Context(t), topic)
	if err != nil || stable[topic][0].Offset != 2 {
		t.Errorf("after the abort, the last stable offset is %+v, %v", stable, err)
	}
	tool("forceTerminateTransaction --transactionalId billing")
	if err := producer.EndTransaction(testkit.Context(t), kgo.TryCommit); !errors.Is(err, kerr.ProducerFenced) {
		t.Errorf("the commit of a terminated transaction: %v", err)
	}
}
