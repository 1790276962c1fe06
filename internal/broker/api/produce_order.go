package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// maxRejections bounds what one connection's refusals may cost.
const maxRejections = 50_000

// rejections keeps an idempotent producer's batches in order when one is refused
// while later ones are already on the wire.
//
// A log that knows the producer refuses those itself, by their sequence. One
// that does not must accept any sequence, since it may merely have forgotten the
// producer; it would take the second batch, and then never the first.
type rejections map[producerPartition]rejectedBatch

type producerPartition struct {
	partition partitionRef
	producer  int64
}

type rejectedBatch struct {
	epoch    int16
	sequence int32
}

// precedes reports whether b comes after the refused batch. Sequences wrap.
func (r rejectedBatch) precedes(b batch.Batch) bool {
	ahead := uint32(b.BaseSequence()-r.sequence) << 1
	return b.ProducerEpoch() == r.epoch && int32(ahead) > 0
}

// note remembers a refused batch, unless an earlier one is remembered. It
// returns false if there is no room.
func (r *rejections) note(at partitionRef, records []byte) bool {
	b, err := batch.Peek(records)
	if err != nil || b.ProducerID() < 0 || !at.topic.possible() {
		return true
	}
	key := producerPartition{at, b.ProducerID()}
	if earlier, ok := (*r)[key]; ok && earlier.precedes(b) {
		return true
	}
	if *r == nil {
		*r = rejections{}
	}
	(*r)[key] = rejectedBatch{b.ProducerEpoch(), b.BaseSequence()}
	return len(*r) <= maxRejections
}

// producerLister is the leader of a partition.
type producerLister interface {
	Producers() ([]storage.Producer, error)
}

// admit refuses a batch that would overtake a refused one.
func (r rejections) admit(at partitionRef, records []byte, leader producerLister) error {
	if len(r) == 0 {
		return nil
	}
	b, err := batch.Peek(records)
	if err != nil {
		return nil //nolint:nilerr // The leader's validation has the precise code.
	}
	key := producerPartition{at, b.ProducerID()}
	if earlier, ok := r[key]; ok && earlier.precedes(b) {
		known, err := leader.Producers()
		if err != nil {
			return err
		}
		// If the log knows the producer, the retry may have come another way.
		if !slices.ContainsFunc(known, func(p storage.Producer) bool { return p.ID == key.producer }) {
			return errcode.New(kerr.OutOfOrderSequenceNumber,
				"The batch with sequence %d was refused, and must be sent again before later ones.", earlier.sequence)
		}
	}
	delete(r, key)
	return nil
}
