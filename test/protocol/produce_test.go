package protocol

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestABadWriteStoresNothing(t *testing.T) {
	c := connect(t)
	c.create("a", 1, kmsg.CreateTopicsRequestTopicConfig{Name: "max.message.bytes", Value: new("1000")})
	c.create("keyed", 1, kmsg.CreateTopicsRequestTopicConfig{Name: "cleanup.policy", Value: new("compact")})
	corrupt := plain("value")
	corrupt[len(corrupt)-2] ^= 1
	oldClient := produceRequest("a", 0, -1, build(batch.Builder{Codec: batch.Zstd}, "value", 1))
	oldClient.Version = 6

	for _, tc := range []struct {
		name string
		req  *kmsg.ProduceRequest
		want *kerr.Error
	}{
		{"flipped bit", produceRequest("a", 0, -1, corrupt), kerr.CorruptMessage},
		{"too large", produceRequest("a", 0, -1, plain(strings.Repeat("x", 1000))), kerr.MessageTooLarge},
		{"no batch", produceRequest("a", 0, -1, nil), kerr.InvalidRecord},
		{"two batches", produceRequest("a", 0, -1, append(plain("1"), plain("2")...)), kerr.InvalidRecord},
		{"acks=2", produceRequest("a", 0, 2, plain("value")), kerr.InvalidRequiredAcks},
		{"unknown partition", produceRequest("a", 1, -1, plain("value")), kerr.UnknownTopicOrPartition},
		{"negative partition", produceRequest("a", -1, -1, plain("value")), kerr.UnknownTopicOrPartition},
		{"unknown topic", produceRequest("b", 0, -1, plain("value")), kerr.UnknownTopicOrPartition},
		{"no key for compaction", produceRequest("keyed", 0, -1, plain("value")), kerr.InvalidRecord},
		{"zstd before its time", oldClient, kerr.UnsupportedCompressionType},
	} {
		c.expectCode(tc.name, ask[*kmsg.ProduceResponse](c, tc.req).Topics[0].Partitions[0].ErrorCode, tc.want)
	}
	if a, keyed := c.listOffset("a", -1).Offset, c.listOffset("keyed", -1).Offset; a != 0 || keyed != 0 {
		t.Errorf("the logs end at %d and %d", a, keyed)
	}

	c.send(produceRequest("b", 0, 0, plain("value")))
	c.expectClosed() // the only way to tell a producer with acks=0
}

func TestTheBrokerFillsInWhatSaramaLeavesOut(t *testing.T) {
	c := connect(t)
	for topic, codec := range map[string]batch.Codec{"plain": batch.Uncompressed, "gzip": batch.Gzip} {
		c.create(topic, 1)
		b := build(batch.Builder{Codec: codec}, "value", 10, 30, 20)
		b.SetLeaderEpoch(77)
		binary.BigEndian.PutUint64(b[35:], ^uint64(0)) // max timestamp
		binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
		c.expectCode(topic, c.produce(topic, 0, b).ErrorCode, nil)

		stored := batch.Batch(c.fetch(fetchRequest(topic, 0))[0].RecordBatches)
		if stored.LeaderEpoch() != 0 || stored.MaxTimestamp() != 30 || stored.CheckCRC() != nil {
			t.Errorf("%s: epoch %d, max timestamp %d, %v", topic, stored.LeaderEpoch(), stored.MaxTimestamp(), stored.CheckCRC())
		}
	}
}

func TestOffsetsAreFoundByTimeInsideACompressedBatch(t *testing.T) {
	c := connect(t)
	c.create("a", 1)
	c.produce("a", 0, build(batch.Builder{Codec: batch.Gzip}, "value", 0, 10, 20, 30))
	for timestamp, want := range map[int64][2]int64{
		15: {2, 20}, 31: {-1, -1}, -1: {4, -1}, -2: {0, -1}, -3: {3, 30}, -4: {0, -1}, -5: {-1, -1},
	} {
		if got := c.listOffset("a", timestamp); got.ErrorCode != 0 || [2]int64{got.Offset, got.Timestamp} != want {
			t.Errorf("timestamp %d: got %+v, want %v", timestamp, got, want)
		}
	}
}

func TestRepliesAndEffectsKeepTheOrderOfRequests(t *testing.T) {
	c := connect(t)
	c.create("a", 1)
	first := c.sent + 1
	waiting := fetchRequest("a", 0)
	waiting.MinBytes, waiting.MaxWaitMillis = 1, 50
	c.send(waiting)
	c.send(produceRequest("a", 0, 0, plain("unanswered")))
	c.send(&kmsg.ApiVersionsRequest{})
	c.send(produceRequest("a", 0, -1, plain("answered")))

	fetched, produced := &kmsg.FetchResponse{Version: 12}, &kmsg.ProduceResponse{Version: 12}
	order := []int32{c.receive(fetched), c.receive(&kmsg.ApiVersionsResponse{}), c.receive(produced)}
	if !slices.Equal(order, []int32{first, first + 2, first + 3}) {
		t.Errorf("requests from %d on were answered in the order %v", first, order)
	}
	if early := fetched.Topics[0].Partitions[0].RecordBatches; len(early) != 0 {
		t.Error("the fetch saw a write that was sent after it")
	}
	if offset := produced.Topics[0].Partitions[0].BaseOffset; offset != 1 {
		t.Errorf("the second record has offset %d", offset)
	}
}

func sequenced(producer int64, sequence int32) batch.Batch {
	return build(batch.Builder{Producer: &batch.Producer{ID: producer, Sequence: sequence}}, "value", time.Now().UnixMilli())
}

func TestRetriesOfTheLastFiveBatchesAreRecognized(t *testing.T) {
	c := connect(t)
	c.create("a", 1)
	for sequence := range int32(7) {
		c.produce("a", 0, sequenced(1, sequence))
	}
	for sequence := int32(2); sequence < 7; sequence++ {
		if got := c.produce("a", 0, sequenced(1, sequence)); got.ErrorCode != 0 || got.BaseOffset != int64(sequence) {
			t.Errorf("the retry of sequence %d: %+v", sequence, got)
		}
	}
	c.expectCode("a gap", c.produce("a", 0, sequenced(1, 8)).ErrorCode, kerr.OutOfOrderSequenceNumber)
	if end := c.listOffset("a", -1).Offset; end != 7 {
		t.Errorf("the log ends at %d", end)
	}
}

func TestAForgottenProducerMayGoOnButANewLogStartsAtZero(t *testing.T) {
	c := connect(t)
	c.create("a", 1)
	// Kafka accepts this one, and with it loses the batches before it.
	c.expectCode("first ever", c.produce("a", 0, sequenced(1, 42)).ErrorCode, kerr.OutOfOrderSequenceNumber)
	c.produce("a", 0, plain("value"))
	c.expectCode("42", c.produce("a", 0, sequenced(2, 42)).ErrorCode, nil)
	c.expectCode("43", c.produce("a", 0, sequenced(2, 43)).ErrorCode, nil)
	c.expectCode("50", c.produce("a", 0, sequenced(2, 50)).ErrorCode, kerr.OutOfOrderSequenceNumber)
}

func TestNoBatchOvertakesARefusedOne(t *testing.T) {
	t.Parallel()
	cluster := tidemarktest.Start(t, tidemarktest.Config{Brokers: 1})
	c, other := dial(t, cluster, 1), dial(t, cluster, 1)
	c.expectCode("before the topic exists", c.produce("a", 0, sequenced(1, 0)).ErrorCode, kerr.UnknownTopicOrPartition)
	other.create("a", 1)
	other.produce("a", 0, plain("so that the log is not new"))

	c.expectCode("the next batch", c.produce("a", 0, sequenced(1, 1)).ErrorCode, kerr.OutOfOrderSequenceNumber)
	c.expectCode("the retry, another way", other.produce("a", 0, sequenced(1, 0)).ErrorCode, nil)
	c.expectCode("the next batch again", c.produce("a", 0, sequenced(1, 1)).ErrorCode, nil)
}

func TestAFollowerNamesTheLeader(t *testing.T) {
	t.Parallel()
	cluster := tidemarktest.Start(t, tidemarktest.Config{})
	id := dial(t, cluster, 1).create("a", 1).TopicID
	leader := cluster.Leader("a", 0)
	c := dial(t, cluster, leader%3+1)

	produced := ask[*kmsg.ProduceResponse](c, produceRequest("a", 0, -1, plain("value")))
	if hint := produced.Topics[0].Partitions[0].CurrentLeader; hint.LeaderID != leader || produced.Brokers[0].NodeID != leader {
		t.Errorf("Produce names %+v at %+v", hint, produced.Brokers)
	}
	req := fetchRequest("", 0)
	req.Version, req.Topics[0].TopicID = 18, id
	c.expectCode("a read from a follower", c.fetch(req)[0].ErrorCode, nil)

	_ = ask[*kmsg.AlterPartitionAssignmentsResponse](c, &kmsg.AlterPartitionAssignmentsRequest{
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: "a",
			Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{leader}}}}},
	})
	fetched := ask[*kmsg.FetchResponse](c, req)
	answer := fetched.Topics[0].Partitions[0]
	c.expectCode("a read from a broker with no copy", answer.ErrorCode, kerr.NotLeaderForPartition)
	if answer.CurrentLeader.LeaderID != leader || len(fetched.Brokers) != 1 || fetched.Brokers[0].Host != "127.0.0.1" {
		t.Errorf("Fetch names %+v at %+v", answer.CurrentLeader, fetched.Brokers)
	}
}

func TestAReplyListsOnlySoManyRefusedRecords(t *testing.T) {
	c := connect(t)
	c.create("keyed", 1, kmsg.CreateTopicsRequestTopicConfig{Name: "cleanup.policy", Value: new("compact")})
	req := produceRequest("keyed", 0, -1, build(batch.Builder{Codec: batch.Gzip}, "no key", make([]int64, 1000)...))
	req.Topics[0].Partitions = slices.Repeat(req.Topics[0].Partitions, 12)
	listed := 0
	for _, answer := range ask[*kmsg.ProduceResponse](c, req).Topics[0].Partitions {
		c.expectCode("records without keys", answer.ErrorCode, kerr.InvalidRecord)
		listed += len(answer.ErrorRecords)
	}
	if listed != 10_000 {
		t.Errorf("the reply lists %d records", listed)
	}
}

// A connection that has too many refusals to remember is closed, so this one would be.
func TestARefusalForAnImpossibleTopicIsNotRemembered(t *testing.T) {
	c := connect(t)
	req, records := produceRequest(strings.Repeat("x", 250), 0, -1, nil), sequenced(1, 0)
	for i := range int32(50_001) {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: i, Records: records})
	}
	c.expectCode("the last", ask[*kmsg.ProduceResponse](c, req).Topics[0].Partitions[50_001].ErrorCode, kerr.UnknownTopicOrPartition)
}
