package api

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/batch"
	"github.com/tidemark-log/tidemark/internal/errcode"
	"github.com/tidemark-log/tidemark/internal/replica"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// produceRoute is pipelined: the handler returns once the batches are in the
// leader's log, so the connection's next batches follow them at once, while the
// reply waits for the followers.
func produceRoute() route {
	r := serveInPlace(3, 13, (*call).produce, borrow)
	r.pipelined = true
	return r
}

// maxRecordErrors bounds the refused records that one reply lists. A thousand
// of them compress to a few bytes of the request.
const maxRecordErrors = 10_000

// produceReply gathers the answers of one request's partitions. Each answer has
// one writer, and whoever finishes last sends them all.
type produceReply struct {
	call    *call
	resp    kmsg.ProduceResponse
	acks    int16
	pending atomic.Int32
}

func (c *call) produce(req *kmsg.ProduceRequest) {
	reply := &produceReply{call: c, acks: req.Acks}
	reply.resp.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	reply.pending.Store(1) // held until every partition has been started
	deadline := time.Now().Add(c.patience(req.TimeoutMillis))
	verdicts := c.verifyTransaction(req)
	c.req.Conn.AtLull(c.session.deliver)
	listed := 0 // record errors
	for i, t := range req.Topics {
		ref := topicRef{name: t.Topic, id: t.TopicID}
		answers := make([]kmsg.ProduceResponseTopicPartition, len(t.Partitions))
		reply.resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: answers}
		for j, part := range t.Partitions {
			answer := &answers[j]
			answer.Default()
			answer.Partition, answer.BaseOffset = part.Partition, -1
			p, written, err := c.appendBatch(req, partitionRef{ref, part.Partition}, part.Records, verdicts)
			if err != nil {
				answer.ErrorCode, answer.ErrorMessage = outcome(err)
				answer.ErrorRecords = recordErrors(err, maxRecordErrors-listed)
				listed += len(answer.ErrorRecords)
				continue
			}
			c.countWrite(p, written, len(part.Records), req.Acks)
			answer.BaseOffset, answer.LogAppendTime, answer.LogStartOffset = written.Base, written.LogAppendTime, written.LogStart
			if written.Pending {
				reply.await(p, written, deadline, answer)
			}
		}
	}
	reply.finishOne()
}

// appendBatch writes one partition's batch, unless that would let it overtake
// an earlier one that was refused.
func (c *call) appendBatch(req *kmsg.ProduceRequest, to partitionRef, records []byte, verdicts *txnVerdicts) (*replica.Partition, replica.Written, error) {
	var written replica.Written
	var guard storage.Guard
	p, err := c.producePartition(to)
	if err == nil {
		err = c.vetBatch(req, records)
	}
	if err == nil {
		guard, err = verdicts.guard(to, records)
	}
	if err == nil {
		err = c.session.refusals.admit(to, records, p)
	}
	if err == nil {
		written, err = p.Append(replica.Write{Records: records, Acks: req.Acks, Origin: storage.FromClient, Guard: guard, Courier: &c.session.courier})
	}
	if err != nil && !c.session.refusals.note(to, records) {
		c.req.Conn.Close(errors.New("too many of the connection's batches were refused"))
	}
	return p, written, err
}

func (c *call) producePartition(to partitionRef) (*replica.Partition, error) {
	t, p, err := c.partition(to, kmsg.ACLOperationWrite)
	if t != nil && t.Internal() {
		return nil, errcode.New(kerr.InvalidTopicException, "Only its coordinator writes to the internal topic %s.", t.Name)
	}
	return p, err
}

// vetBatch makes the checks that depend on the request. The leader makes the rest.
func (c *call) vetBatch(req *kmsg.ProduceRequest, records []byte) error {
	if b, err := batch.Peek(records); err == nil && b.Codec() == batch.Zstd && req.Version < 7 {
		return errcode.New(kerr.UnsupportedCompressionType, "zstd needs Produce version 7 or later; upgrade the client.")
	}
	if req.Acks < replica.AcksAll || req.Acks > 1 {
		return errcode.New(kerr.InvalidRequiredAcks, "acks is %d; it must be 0, 1 or -1 (all).", req.Acks)
	}
	return nil
}

// recordErrors lists at most limit of the records that err blames.
func recordErrors(err error, limit int) (list []kmsg.ProduceResponseTopicPartitionErrorRecord) {
	culprits := batch.Culprits(err)
	for _, culprit := range culprits[:min(len(culprits), limit)] {
		list = append(list, kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: culprit.Index, ErrorMessage: &culprit.Message})
	}
	return list
}

func (r *produceReply) await(p *replica.Partition, w replica.Written, deadline time.Time, answer *kmsg.ProduceResponseTopicPartition) {
	r.pending.Add(1)
	p.AwaitCommit(w, deadline, func(err error) {
		if err != nil {
			answer.ErrorCode, answer.ErrorMessage = outcome(err)
		}
		r.finishOne()
	})
}

func (r *produceReply) finishOne() {
	if r.pending.Add(-1) > 0 {
		return
	}
	failure := r.explainFailures()
	switch {
	case r.acks != 0:
		r.call.reply(&r.resp)
	case failure != nil:
		// Closing is the only way to make such a producer refresh its metadata.
		r.call.req.Drop(fmt.Errorf("a write with acks=0 failed: %w", failure))
	default:
		r.call.req.NoReply()
	}
}

// explainFailures names the new leader where one is known, which saves the
// client a round of Metadata and its back-off. It returns the last failure.
func (r *produceReply) explainFailures() (failure error) {
	hints := leaderHints{call: r.call}
	for _, t := range r.resp.Topics {
		for i := range t.Partitions {
			answer := &t.Partitions[i]
			if answer.ErrorCode == 0 {
				continue
			}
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
