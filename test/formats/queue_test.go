package formats

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// shareFetch has a member of the group "queue" fetch from "events", after acknowledging from offset 3 on.
func (b *broker) shareFetch(client *kgo.Client, epoch, maxRecords int32, types ...int8) *kmsg.ShareFetchResponse {
	var p kmsg.ShareFetchRequestTopicPartition
	if len(types) > 0 {
		p.AcknowledgementBatches = []kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{{FirstOffset: 3, LastOffset: int64(2 + len(types)), AcknowledgeTypes: types}}
	}
	req := &kmsg.ShareFetchRequest{
		GroupID: new("queue"), MemberID: new("worker"), ShareSessionEpoch: epoch, MaxWaitMillis: 100, MaxBytes: 1 << 20, MaxRecords: maxRecords,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: b.node.Image().Topic("events").ID, Partitions: []kmsg.ShareFetchRequestTopicPartition{p}}},
	}
	return must(req.RequestWith(b.ctx, client.Broker(1)))
}

// workOnQueue leaves offset 3 released and offset 4 accepted.
func (b *broker) workOnQueue() {
	testkit.Check(b.t, must(b.AlterShareGroupOffsets(b.ctx, "queue", kadm.OffsetsList{{Topic: "events", At: 3}}.Offsets())).Error())
	worker := b.client()
	b.shareFetch(worker, 0, 1)
	b.shareFetch(worker, 1, 1)
	reply := b.shareFetch(worker, 2, 0, int8(kgo.AckRelease), int8(kgo.AckAccept))
	testkit.Check(b.t, kerr.ErrorForCode(reply.Topics[0].Partitions[0].AcknowledgeErrorCode))
}

func TestOpensStoredShareState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, load(t, directory(metadata.Level2)), slog.New(slog.DiscardHandler))
		at := must(b.DescribeShareGroupOffsets(b.ctx, "queue"))["queue"].Offsets["events"][0]
		b.expect("start and lag", []int64{at.StartOffset, at.Lag}, "[3 2]")
		first := b.shareFetch(b.client(), 0, 1).Topics[0].Partitions[0].AcquiredRecords[0]
		b.expect("the released record", []any{first.FirstOffset, first.DeliveryCount}, "[3 2]")
	})
}

func TestShareFetchBeginsAtLevel2(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, load(t, directory(metadata.Level1)), slog.New(slog.DiscardHandler))
		b.expect("at level 1", kerr.ErrorForCode(b.shareFetch(b.client(), 0, 1).ErrorCode), kerr.UnsupportedVersion.Error())
		testkit.Check(t, (&ops.Client{Any: b.client(), Timeout: time.Minute}).RaiseLevel(b.ctx, metadata.Level2, false))
		b.workOnQueue()
	})
}
