package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/test/checker"
)

const (
	maxInFlight    = 5
	produceVersion = 13
	tableKeys      = 12
)

// producer writes to one partition, with several requests in flight.
type producer struct {
	*client
	route      *route
	idempotent bool

	identity   *batch.Producer // Nil unless it is idempotent.
	next       checker.ID
	writesTo   checker.Partition
	outOfOrder bool  // It sends batches ahead of their turn.
	ackedTo    int64 // Where its last acknowledged batch ends.
	keyed      int   // How many records with a key it has made.

	conn   *wire.Duplex
	connTo int32
}

// pendingBatch is one batch, and the records in it.
type pendingBatch struct {
	batch batch.Batch
	ids   []checker.ID
	acked bool
	sends int
}

func (p *producer) run() {
	defer p.hangUp()
	p.repeat(8*time.Second, p.writeSome)
}

// writeSome sends a few batches. An idempotent producer goes on until all are
// acknowledged; a plain one sends each once.
func (p *producer) writeSome() {
	if !p.retryUntilDone(p.route, p.identify) {
		return
	}
	var window []*pendingBatch
	for range 1 + p.rng.IntN(maxInFlight) {
		window = append(window, p.newBatch(1+p.rng.IntN(3)))
	}
	if !p.idempotent {
		_ = p.attempt(p.route, func() error { return p.send(window) })
		return
	}
	// Only a log that is never trimmed is sure to remember the producer.
	if p.route.index == 1 && window[0].ids[0].Sequence > 1 && len(window) > 1 && p.rng.IntN(10) == 0 {
		p.outOfOrder = true // As if the first request had been lost.
		_ = p.attempt(p.route, func() error { return p.send(window[1:]) })
		p.outOfOrder = false
	}
	p.retryUntilDone(p.route, func() error {
		if p.route.partition() != p.writesTo {
			// The topic was deleted, or stale metadata names its predecessor. Either way
			// these batches are given up, so this producer's sequence cannot go on.
			p.writesTo = checker.Partition{}
			return nil
		}
		window = slices.DeleteFunc(window, func(b *pendingBatch) bool { return b.acked })
		return p.send(window)
	})
}

// identify starts a new producer when need be, and now and then anyway.
func (p *producer) identify() error {
	if p.writesTo == p.route.partition() && p.rng.IntN(15) > 0 {
		return nil
	}
	if p.idempotent {
		response, err := ask[*kmsg.InitProducerIDResponse](p.client, p.anyBroker(), 4, &kmsg.InitProducerIDRequest{ProducerID: -1, ProducerEpoch: -1})
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		if err != nil && p.writesTo == p.route.partition() {
			return nil // The old identity will do.
		} else if err != nil {
			return err
		}
		p.identity = &batch.Producer{ID: response.ProducerID, Epoch: response.ProducerEpoch}
	}
	p.next, p.writesTo = checker.ID{Producer: p.producers.Add(1)}, p.route.partition()
	return nil
}

func (p *producer) newBatch(records int) *pendingBatch {
	builder, b := batch.Builder{Producer: p.identity}, new(pendingBatch)
	for range records {
		p.next.Sequence++
		write := checker.Write{ID: p.next, Partition: p.writesTo, Idempotent: p.idempotent}
		if p.route.topic == tableTopic {
			// Keys fall out of use, so that a tombstone may be the last word on one.
			p.keyed++
			write.Key, write.Tombstone = fmt.Sprint("k", p.keyed/5+p.rng.IntN(tableKeys)), p.rng.IntN(2) == 0
		}
		p.history.Send(write)
		builder.Add(recordOf(write, p.rng.IntN(200)))
		b.ids = append(b.ids, write.ID)
	}
	b.batch = builder.Build()
	if p.identity != nil {
		p.identity.Sequence += int32(len(b.ids))
	}
	return b
}

// recordOf puts the record's id in its value or, for a tombstone, in a header.
func recordOf(write checker.Write, size int) batch.Record {
	r := batch.Record{Timestamp: time.Now().UnixMilli()}
	if write.Key != "" {
		r.Key = []byte(write.Key)
	}
	if write.Tombstone {
		r.Headers.Add("id", write.Value(0))
	} else {
		r.Value = write.Value(size)
	}
	return r
}

func idOf(r batch.Record) checker.ID {
	for _, value := range r.Headers.All() {
		return checker.ParseValue(value)
	}
	return checker.ParseValue(r.Value)
}

func produceRequest(r *route, version, acks int16, b batch.Batch) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: version, Acks: acks, TimeoutMillis: millis(serverTimeout), Topics: []kmsg.ProduceRequestTopic{{
		Topic: r.topic, TopicID: r.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: r.index, Records: b}},
	}}}
}

// send writes all requests, then reads all replies. It returns the first error.
func (p *producer) send(window []*pendingBatch) (first error) {
	if p.route.partition() != p.writesTo {
		return nil
	}
	if err := p.transmit(window); err != nil {
		p.hangUp()
		return err
	}
	for _, b := range window {
		answer, err := p.receive()
		if err != nil {
			p.hangUp()
			return err
		}
		switch err := kerr.ErrorForCode(answer.ErrorCode); {
		case err == nil:
			p.acknowledge(b, answer.BaseOffset)
		case !p.idempotent && errors.Is(err, kerr.NotEnoughReplicas):
			for _, id := range b.ids {
				p.history.Refuse(id)
			}
			first = cmp.Or(first, err)
		case first == nil && errors.Is(err, kerr.OutOfOrderSequenceNumber) && p.mayBeForgotten(b):
			p.writesTo, first = checker.Partition{}, err
		case first == nil && !kerr.IsRetriable(err) && !p.outOfOrder:
			// All before this batch were acknowledged, so a real client would fail.
			p.history.Report(checker.Stuck, "%v: broker %d refused %v for good: %v", p.writesTo, p.connTo, b.ids[0],
				errcode.FromReply(answer.ErrorCode, answer.ErrorMessage))
			p.writesTo, first = checker.Partition{}, err
		case first == nil:
			first = err
		}
	}
	return first
}

// mayBeForgotten reports whether an earlier copy of the batch may have been written,
// and then deleted or compacted away before the present leader could copy it.
func (p *producer) mayBeForgotten(b *pendingBatch) bool {
	return b.sends > 1 && (p.route.topic == tableTopic || p.history.Trimmed(p.writesTo) > p.ackedTo)
}

func (p *producer) acknowledge(b *pendingBatch, base int64) {
	b.acked, p.ackedTo = true, base+int64(len(b.ids))
	for i, id := range b.ids {
		if p.plan.acks == 0 {
			p.history.Ack(id, -1)
		} else {
			p.history.Ack(id, base+int64(i))
		}
	}
}

func (p *producer) transmit(window []*pendingBatch) error {
	if p.conn == nil || p.connTo != p.route.leader {
		p.hangUp()
		ctx, cancel := context.WithTimeout(p.ctx, clientTimeout)
		defer cancel()
		conn, err := p.dialer.Dial(ctx, brokerAt(p.route.leader))
		if err != nil {
			return err
		}
		p.conn, p.connTo = conn.Duplex(), p.route.leader
	}
	deadline := time.Now().Add(clientTimeout)
	err := errors.Join(p.conn.SetWriteDeadline(deadline), p.conn.SetReadDeadline(deadline))
	for i := 0; err == nil && i < len(window); i++ {
		window[i].sends++
		request := produceRequest(p.route, produceVersion, p.plan.acks, window[i].batch)
		p.conn.BeginSend(request.Key(), produceVersion, request.AppendTo([]byte{0})) // After the header's empty tags.
		err = p.conn.Finish()
	}
	return err
}

func (p *producer) receive() (answer kmsg.ProduceResponseTopicPartition, err error) {
	if p.plan.acks == 0 {
		return answer, nil
	}
	_, size, from, err := p.conn.Receive()
	if err != nil {
		return answer, err
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(from, body); err != nil {
		return answer, err
	}
	response := kmsg.ProduceResponse{Version: produceVersion}
	if err := response.ReadFrom(body[1:]); err != nil {
		return answer, err
	}
	return response.Topics[0].Partitions[0], nil
}

func (p *producer) hangUp() {
	if p.conn != nil {
		p.conn.Close()
		p.conn = nil
	}
}
