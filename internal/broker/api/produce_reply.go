package api

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// maxRecordErrors bounds the refused records that one reply lists. A thousand
// of them compress to a few bytes of the request.
const maxRecordErrors = 10_000

var produceReplies = sync.Pool{New: func() any { return new(produceReply) }}

// produceReply gathers the answers to one request's batches. Each answer has one
// writer, and whoever finishes last sends them all and releases the reply.
type produceReply struct {
	call         call
	acks         int16
	resp         kmsg.ProduceResponse
	answers      []kmsg.ProduceResponseTopicPartition // by batch; resp's topics share them out
	committed    []func(error)                        // by batch; kept for the next request
	recordErrors int
	pending      atomic.Int32
}

// newProduceReply returns a reply that waits for one call of finishOne, and for
// the commits of the batches that it accepts before that.
func newProduceReply(c *call, req *produceRequest) *produceReply {
	r := produceReplies.Get().(*produceReply)
	r.call, r.acks = c.detach(), req.acks
	r.pending.Store(1)
	r.answers = slices.Grow(r.answers, len(req.batches))[:len(req.batches)]
	for i, b := range req.batches {
		r.answers[i].Default()
		r.answers[i].Partition, r.answers[i].BaseOffset = b.to.index, -1
	}
	rest := r.answers
	for _, t := range req.topics {
		r.resp.Topics = append(r.resp.Topics, kmsg.ProduceResponseTopic{Topic: t.name, TopicID: t.id, Partitions: rest[:t.batches]})
		rest = rest[t.batches:]
	}
	for len(r.committed) < len(r.answers) {
		i := len(r.committed)
		r.committed = append(r.committed, func(err error) { r.onCommit(i, err) })
	}
	return r
}

func (r *produceReply) release() {
	if cap(r.resp.Topics)+cap(r.answers) <= maxPooledEntries {
		clear(r.resp.Topics)
		clear(r.answers)
		*r = produceReply{resp: kmsg.ProduceResponse{Topics: r.resp.Topics[:0]}, answers: r.answers[:0], committed: r.committed}
		produceReplies.Put(r)
	}
}

// refuse answers a batch that was not written, and lists the invalid records.
func (r *produceReply) refuse(i int, err error) {
	answer, recordErrors := &r.answers[i], batch.RecordErrors(err)
	answer.ErrorCode, answer.ErrorMessage = errcode.Fields(err)
	for _, recordError := range recordErrors[:min(len(recordErrors), maxRecordErrors-r.recordErrors)] {
		answer.ErrorRecords = append(answer.ErrorRecords,
			kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: recordError.Index, ErrorMessage: &recordError.Message})
	}
	r.recordErrors += len(answer.ErrorRecords)
}

// accept answers a batch that was written, and holds the reply for its commit.
func (r *produceReply) accept(i int, p *replica.Partition, w replica.Written, deadline time.Time) {
	answer := &r.answers[i]
	answer.BaseOffset, answer.LogAppendTime, answer.LogStartOffset = w.Base, w.LogAppendTime, w.LogStart
	if w.Pending {
		r.pending.Add(1)
		p.AwaitCommit(w, deadline, r.committed[i])
	}
}

func (r *produceReply) onCommit(i int, err error) {
	if err != nil {
		r.answers[i].ErrorCode, r.answers[i].ErrorMessage = errcode.Fields(err)
	}
	r.finishOne()
}

func (r *produceReply) finishOne() {
	if r.pending.Add(-1) > 0 {
		return
	}
	failure := r.explainFailures()
	switch {
	case r.acks != 0:
		r.call.send(&r.resp)
	case failure != nil:
		// Closing is the only way to make such a producer refresh its metadata.
		r.call.req.Drop(fmt.Errorf("a write with acks=0 failed: %w", failure))
	default:
		r.call.req.NoReply()
	}
	r.release()
}

// explainFailures names the new leader where one is known, which saves the
// client a round of Metadata and its back-off. It returns the last failure.
func (r *produceReply) explainFailures() (failure error) {
	hints := leaderHints{call: &r.call}
	for _, t := range r.resp.Topics {
		for i := range t.Partitions {
			answer := &t.Partitions[i]
			if answer.ErrorCode == 0 {
				continue
			}
			r.call.Errors.Add(kmsg.Produce.Int16(), answer.ErrorCode)
			failure = errcode.FromReply(answer.ErrorCode, answer.ErrorMessage)
			if answer.ErrorCode == kerr.KafkaStorageError.Code && r.call.req.Version < 4 {
				answer.ErrorCode = kerr.NotLeaderForPartition.Code // the nearest that these clients retry
			}
			if r.call.req.Version >= 10 {
				at := partitionRef{topicRef{name: t.Topic, id: t.TopicID}, answer.Partition}
				answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch = hints.leaderOf(at, answer.ErrorCode)
			}
		}
	}
	for _, b := range hints.brokers {
		r.resp.Brokers = append(r.resp.Brokers, kmsg.ProduceResponseBroker(b))
	}
	return failure
}
