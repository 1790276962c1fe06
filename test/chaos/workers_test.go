//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/test/checker"
)

const (
	workersGroup = "workers"
	lettersTopic = "dlq.workers"
	lockDuration = 15 * time.Second
)

// theQueue is the log's first partition, as the share group sees it.
func theQueue() checker.Queue {
	return checker.Queue{Group: workersGroup, Partition: checker.Partition{Topic: logTopic}}
}

// openQueue starts the share group at offset 0, with dead letters.
func (r *run) openQueue(client *kgo.Client) {
	admin, ctx := kadm.NewClient(client), testkit.Context(r.t)
	testkit.CreateTopic(r.t, admin, lettersTopic, 1, nodes, "errors.deadletterqueue.group.enable=true")
	settings := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: workersGroup,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
			{Name: "errors.deadletterqueue.topic.name", Value: new(lettersTopic)},
			{Name: "share.record.lock.duration.ms", Value: new(fmt.Sprint(lockDuration.Milliseconds()))},
		},
	}}}
	reply, err := settings.RequestWith(ctx, client)
	testkit.Check(r.t, err)
	testkit.Check(r.t, kerr.ErrorForCode(reply.Resources[0].ErrorCode))
	testkit.Eventually(r.t, func() error {
		altered, err := admin.AlterShareGroupOffsets(ctx, workersGroup, kadm.OffsetsList{{Topic: logTopic}}.Offsets())
		return errors.Join(err, altered.Error())
	})
	testkit.Check(r.t, r.AwaitInSync(ctx, lettersTopic)) // Every broker knows the settings by then.
}

// worker is a share consumer. It is written out, as a library would hide when each fetch is sent.
type worker struct {
	*run
	client *kgo.Client
	id     string
	epoch  int32
	leader int32
	topic  [16]byte

	held       []*checker.Delivery
	offsets    []int64
	lockedTill time.Time
}

// work mostly accepts, and now and then releases or rejects.
func (r *run) work(ctx context.Context, progress func()) {
	w := &worker{run: r, client: r.client()}
	defer w.client.Close()
	verdict := func() kgo.AckStatus {
		if rand.IntN(10) > 0 {
			return kgo.AckAccept
		}
		return []kgo.AckStatus{kgo.AckRelease, kgo.AckReject}[rand.IntN(2)]
	}
	for wait.Sleep(ctx, 200*time.Millisecond) == nil {
		if had := len(w.held); w.exchange(ctx, verdict) == nil && had > 0 {
			progress()
		}
	}
}

// exchange acknowledges what the worker holds, and fetches more. After a failure it begins a new session.
func (w *worker) exchange(ctx context.Context, verdict func() kgo.AckStatus) (err error) {
	defer func() {
		if err != nil {
			w.epoch, w.held, w.offsets = 0, nil, nil
		}
	}()
	if w.epoch == 0 {
		topics, err := kadm.NewClient(w.client).ListTopics(ctx, logTopic)
		if err := errors.Join(err, topics.Error()); err != nil {
			return err
		}
		w.id, w.topic, w.leader = fmt.Sprint("w", w.numbers.Add(1)), topics[logTopic].ID, topics[logTopic].Partitions[0].Leader
	}
	var acks []kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch
	for i, d := range w.held {
		kind := verdict()
		w.history.Acknowledge(d, kind == kgo.AckAccept)
		acks = append(acks, kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{
			FirstOffset: w.offsets[i], LastOffset: w.offsets[i], AcknowledgeTypes: []int8{int8(kind)},
		})
	}
	asked, sent := w.history.Now(), time.Now()
	answer, err := w.fetch(ctx, acks)
	if err != nil {
		return err
	}
	for i, d := range w.held {
		w.history.Acknowledged(d, acks[i].AcknowledgeTypes[0] == int8(kgo.AckAccept), time.Now().Before(w.lockedTill))
	}
	w.held, w.offsets, w.lockedTill = nil, nil, sent.Add(lockDuration)
	decoded, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Topic: logTopic},
		&kmsg.FetchResponseTopicPartition{RecordBatches: answer.Records}, kgo.DefaultDecompressor(), nil)
	for _, e := range entriesOf(decoded.Records) {
		for _, a := range answer.AcquiredRecords {
			if a.FirstOffset <= e.Offset && e.Offset <= a.LastOffset {
				w.held, w.offsets = append(w.held, w.history.Deliver(theQueue(), w.id, asked, e)), append(w.offsets, e.Offset)
			}
		}
	}
	return errors.Join(decoded.Err, kerr.ErrorForCode(answer.ErrorCode))
}

func (w *worker) fetch(ctx context.Context, acks []kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch) (answer kmsg.ShareFetchResponseTopicPartition, err error) {
	request := &kmsg.ShareFetchRequest{
		GroupID: new(workersGroup), MemberID: &w.id, ShareSessionEpoch: w.epoch, MaxWaitMillis: 200, MaxBytes: 1 << 20, MaxRecords: 100,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: w.topic, Partitions: []kmsg.ShareFetchRequestTopicPartition{{AcknowledgementBatches: acks}}}},
	}
	reply, err := request.RequestWith(ctx, w.client.Broker(int(w.leader)))
	if err != nil {
		return answer, err
	}
	if w.epoch++; len(reply.Topics) > 0 {
		answer = reply.Topics[0].Partitions[0]
	}
	return answer, errors.Join(kerr.ErrorForCode(reply.ErrorCode), kerr.ErrorForCode(answer.AcknowledgeErrorCode))
}

// drainQueue accepts what the workers have left, and then reads the dead letters.
func (r *run) drainQueue(client *kgo.Client) {
	admin, ctx, last := kadm.NewClient(client), testkit.Context(r.t), &worker{run: r, client: client}
	testkit.Check(r.t, testkit.Await(ctx, func() error {
		if err := last.exchange(ctx, func() kgo.AckStatus { return kgo.AckAccept }); err != nil {
			return err
		}
		described, err := admin.DescribeShareGroupOffsets(ctx, workersGroup)
		if at, ok := described[workersGroup].Offsets[logTopic][0]; err == nil && (!ok || at.Lag != 0) {
			return fmt.Errorf("the queue is at %+v", at)
		}
		return err
	}))
	var end kadm.ListedOffset
	testkit.Check(r.t, testkit.Await(ctx, func() error {
		ends, err := admin.ListEndOffsets(ctx, lettersTopic)
		end, _ = ends.Lookup(lettersTopic, 0)
		return errors.Join(err, ends.Error())
	}))
	reader := r.client(testkit.FromStart(lettersTopic, 0))
	defer reader.Close()
	for next := int64(0); next < end.Offset; {
		fetches := reader.PollFetches(ctx)
		testkit.Check(r.t, ctx.Err())
		for letter := range fetches.RecordsAll() {
			next = letter.Offset + 1
			for _, h := range letter.Headers {
				if offset, err := strconv.ParseInt(string(h.Value), 10, 64); err == nil && h.Key == "__dlq.errors.offset" {
					r.history.DeadLetter(theQueue(), offset)
				}
			}
		}
	}
	r.history.Drained(theQueue())
	r.note("the queue is drained, with %d dead letters", end.Offset)
}
