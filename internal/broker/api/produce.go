package api

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// produceRoute is pipelined: the handler returns once the batches are in the
// leader's log, so the connection's next batches follow them at once, while the
// reply waits for the followers.
func produceRoute() route {
	r := serveEncoded(kmsg.Produce.Int16(), 3, 13, (*call).produce)
	r.pipelined = true
	return r
}

func (c *call) produce() error {
	req := produceRequests.Get().(*produceRequest)
	defer req.release()
	if err := req.decode(c.req.Version, c.req.Body, c.image); err != nil {
		return err
	}
	deadline := time.Now().Add(c.timeout(req.timeoutMillis))
	verifications := c.verifyTransaction(req)
	c.req.Conn.AfterBurst(c.session.deliver)
	reply := newProduceReply(c, req)
	for i, b := range req.batches {
		p, written, err := c.appendBatch(req, b, verifications)
		if err != nil {
			if !c.session.rejections.note(b.to, b.records) {
				c.req.Conn.Close(errors.New("too many of the connection's batches were refused"))
			}
			reply.refuse(i, err)
			continue
		}
		c.countWrite(p, written, len(b.records), req.acks)
		reply.accept(i, p, written, deadline)
	}
	reply.finishOne()
	return nil
}

// appendBatch writes one partition's batch, unless that would let it overtake
// an earlier one that was refused.
func (c *call) appendBatch(req *produceRequest, b producedBatch, verifications *txnVerifications) (p *replica.Partition, w replica.Written, err error) {
	if p, err = c.producePartition(b.to); err != nil {
		return nil, w, err
	}
	if err := c.checkBatch(req, b.records); err != nil {
		return nil, w, err
	}
	guard, err := verifications.guard(b.to, b.records)
	if err != nil {
		return nil, w, err
	}
	if err := c.session.rejections.admit(b.to, b.records, p); err != nil {
		return nil, w, err
	}
	w, err = p.Append(replica.Write{Records: b.records, Acks: req.acks, Origin: storage.FromClient, Guard: guard, Batcher: &c.session.batcher})
	return p, w, err
}

func (c *call) producePartition(to partitionRef) (*replica.Partition, error) {
	t, p, err := c.partition(to, kmsg.ACLOperationWrite)
	if t != nil && t.Internal() {
		return nil, errcode.New(kerr.InvalidTopicException, "Only its coordinator writes to the internal topic %s.", t.Name)
	}
	return p, err
}

// checkBatch makes the checks that depend on the request. The leader makes the rest.
func (c *call) checkBatch(req *produceRequest, records []byte) error {
	if b, err := batch.Peek(records); err == nil && b.Codec() == batch.Zstd && c.req.Version < 7 {
		return errcode.New(kerr.UnsupportedCompressionType, "zstd needs Produce version 7 or later; upgrade the client.")
	}
	if req.acks < replica.AcksAll || req.acks > 1 {
		return errcode.New(kerr.InvalidRequiredAcks, "acks is %d; it must be 0, 1 or -1 (all).", req.acks)
	}
	return nil
}
