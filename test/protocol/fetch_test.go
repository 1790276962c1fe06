package protocol

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

func TestEveryFetchVersionReturnsTheBytesProduced(t *testing.T) {
	c := connect(t)
	id := c.create("a", 2).TopicID
	batches := []batch.Batch{plain("small enough to be copied"), plain(strings.Repeat("sent from its file ", 10_000))}
	for partition, b := range batches {
		c.produce("a", int32(partition), b)
		b.SetLeaderEpoch(0)
	}
	for version := int16(4); version <= 18; version++ {
		req := fetchRequest("a", 0, 0)
		req.Version, req.Topics[0].TopicID = version, id
		answers := c.fetch(req)
		for partition, b := range batches {
			if got := answers[partition]; !bytes.Equal(got.RecordBatches, b) || got.HighWatermark != 1 || got.LastStableOffset != 1 {
				t.Errorf("version %d, partition %d: %d bytes, error %d", version, partition, len(got.RecordBatches), got.ErrorCode)
			}
		}
	}
}

func TestRecordsAreEmptyButNeverNull(t *testing.T) {
	c := connect(t)
	c.create("a", 1)
	asFollower, newerEpoch, unknownID := fetchRequest("a", 0), fetchRequest("a", 0), fetchRequest("", 0)
	asFollower.ReplicaID = 2
	newerEpoch.Topics[0].Partitions[0].CurrentLeaderEpoch = 5
	unknownID.Version, unknownID.Topics[0].TopicID = 13, [16]byte{1}
	for want, req := range map[*kerr.Error]*kmsg.FetchRequest{
		nil:                             fetchRequest("a", 0),
		kerr.OffsetOutOfRange:           fetchRequest("a", 1),
		kerr.UnknownTopicOrPartition:    fetchRequest("b", 0),
		kerr.UnknownTopicID:             unknownID,
		kerr.UnknownLeaderEpoch:         newerEpoch,
		kerr.ClusterAuthorizationFailed: asFollower,
	} {
		answer := c.fetch(req)[0]
		c.expectCode("fetch", answer.ErrorCode, want)
		if answer.RecordBatches == nil || len(answer.RecordBatches) > 0 {
			t.Errorf("with %v the records are %#v", want, answer.RecordBatches)
		}
	}
}

// served returns the partitions whose answers have records.
func served(answers []kmsg.FetchResponseTopicPartition) (partitions []int32) {
	for _, answer := range answers {
		if len(answer.RecordBatches) > 0 {
			partitions = append(partitions, answer.Partition)
		}
	}
	return partitions
}

func TestATightLimitStillMovesEveryPartitionInTurn(t *testing.T) {
	c := connect(t)
	c.create("a", 3)
	for partition := range int32(3) {
		c.produce("a", partition, plain(strings.Repeat("x", 5000)))
	}
	req := fetchRequest("a", 0, 0, 0)
	req.MaxBytes, req.SessionEpoch = 10, 0
	var turns []int32
	for range 4 {
		turns = append(turns, served(c.fetch(req))...)
		req.Topics = nil
	}
	if !slices.Equal(turns, []int32{0, 1, 2, 0}) {
		t.Errorf("one whole batch each time should take turns, and came from %v", turns)
	}
}

func TestASessionHearsOnlyOfChanges(t *testing.T) {
	c := connect(t)
	c.create("a", 3)
	req := fetchRequest("a", 0, 0, 0)
	req.SessionEpoch = 0
	if full := c.fetch(req); len(full) != 3 || req.SessionID == 0 {
		t.Fatalf("the first reply has %d partitions and session %d", len(full), req.SessionID)
	}
	req.Topics = nil
	if quiet := c.fetch(req); len(quiet) != 0 {
		t.Errorf("nothing changed, yet the reply has %+v", quiet)
	}

	req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "a", Partitions: []int32{2}}}
	c.produce("a", 1, plain("heard"))
	c.produce("a", 2, plain("forgotten"))
	if changed := c.fetch(req); len(changed) != 1 || !slices.Equal(served(changed), []int32{1}) {
		t.Errorf("partition 1 changed, and the reply has %+v", changed)
	}

	req.SessionEpoch++
	c.expectCode("a skipped epoch", ask[*kmsg.FetchResponse](c, req).ErrorCode, kerr.InvalidFetchSessionEpoch)
	c.expectCode("another connection", ask[*kmsg.FetchResponse](dial(t, c.cluster, 1), req).ErrorCode, kerr.FetchSessionIDNotFound)
}

func TestAWaitingFetchReturnsOnceThereIsEnough(t *testing.T) {
	c := connect(t)
	c.create("a", 1)
	b := plain("value")
	req := fetchRequest("a", 0)
	req.MinBytes, req.MaxWaitMillis = int32(2*len(b)), 600_000
	c.send(req)
	producer := dial(t, c.cluster, 1)
	producer.produce("a", 0, b)
	producer.produce("a", 0, b)
	resp := &kmsg.FetchResponse{Version: req.Version}
	if c.receive(resp); len(resp.Topics[0].Partitions[0].RecordBatches) != 2*len(b) {
		t.Errorf("the reply is %+v", resp)
	}
}

func TestAWaitingFetchHearsOfADeletion(t *testing.T) {
	c := connect(t)
	c.create("a", 1)
	req := fetchRequest("a", 0)
	req.MinBytes, req.MaxWaitMillis = 1, 600_000
	c.send(req)
	ask[*kmsg.DeleteTopicsResponse](dial(t, c.cluster, 1), &kmsg.DeleteTopicsRequest{Version: 1, TopicNames: []string{"a"}})
	resp := &kmsg.FetchResponse{Version: req.Version}
	if c.receive(resp); !kerr.IsRetriable(kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)) {
		t.Errorf("the reply is %+v", resp)
	}
}

func TestAConsumerIsToldWhereItsHistoryDiverges(t *testing.T) {
	c := connect(t)
	c.create("a", 1)
	c.produce("a", 0, plain("first epoch"))
	c.cluster.Restart(1)
	c = dial(t, c.cluster, c.cluster.Leader("a", 0))
	c.produce("a", 0, plain("later epoch"))

	req := fetchRequest("a", 2)
	req.Topics[0].Partitions[0].LastFetchedEpoch = 0
	if got := c.fetch(req)[0].DivergingEpoch; got.Epoch != 0 || got.EndOffset != 1 {
		t.Errorf("Fetch says %+v", got)
	}
	got := ask[*kmsg.OffsetForLeaderEpochResponse](c, &kmsg.OffsetForLeaderEpochRequest{Version: 4, ReplicaID: -1,
		Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
			{Topic: "a", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}}},
		}}).Topics[0].Partitions[0]
	if got.ErrorCode != 0 || got.LeaderEpoch != 0 || got.EndOffset != 1 {
		t.Errorf("OffsetForLeaderEpoch says %+v", got)
	}
}

func TestASessionKeepsNoMadeUpPartitions(t *testing.T) {
	c := connect(t)
	c.create("a", 1)
	for name, madeUp := range map[string]*kmsg.FetchRequest{
		"an impossible name": fetchRequest(strings.Repeat("x", 250), 0),
		"more than exist":    fetchRequest("b", make([]int64, 2000)...),
	} {
		madeUp.SessionEpoch = 0
		if answers := c.fetch(madeUp); len(answers) != len(madeUp.Topics[0].Partitions) || madeUp.SessionID != 0 {
			t.Errorf("%s: %d answers and session %d, want a full fetch without one", name, len(answers), madeUp.SessionID)
		}
		req := fetchRequest("a", 0)
		req.SessionEpoch = 0
		c.fetch(req)
		req.Topics = madeUp.Topics
		c.expectCode(name+", added later", ask[*kmsg.FetchResponse](c, req).ErrorCode, kerr.FetchSessionIDNotFound)
	}
}
