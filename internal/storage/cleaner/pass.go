package cleaner

import (
	"math"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/producer"
)

// Rules are the parameters of one pass. Times are in Unix milliseconds.
type Rules struct {
	// From and To bound the offsets that have not been compacted, and now may be.
	// Every transaction below To is decided.
	From, To int64
	// BufferBytes bounds the memory for keys.
	BufferBytes int64
	// PurgeBelow is the offset below which every replica has compacted.
	PurgeBelow int64
	Now        int64
	// Horizon is the delete horizon (KIP-534) for the tombstones, and the markers of empty
	// transactions, that this pass is the first to see.
	Horizon int64
	// Aborted lists the aborted transactions that start below To, in the order of their markers.
	Aborted []producer.Aborted
	// LastBatches holds the last offsets of the batches whose headers producers depend on.
	LastBatches map[int64]bool
}

// Pass is one compaction of one log.
type Pass struct {
	rules Rules
	keys  *offsetMap
	// Reached is the offset below which AddKeys has seen every key.
	Reached int64
	// PurgeOffset and PurgeTime are those of the kept tombstone or marker that may go soonest, or 0.
	PurgeOffset, PurgeTime int64

	keyAborts, filterAborts abortedTxns
	// undecided holds the producers of which a batch was kept since their last marker.
	undecided map[int64]bool
	epoch     int32
}

// NewPass begins a pass. Close it.
func NewPass(rules Rules) *Pass {
	return &Pass{
		rules: rules, keys: newOffsetMap(rules.From, rules.To-rules.From, rules.BufferBytes), Reached: rules.From,
		keyAborts: newAbortedTxns(rules.Aborted), filterAborts: newAbortedTxns(rules.Aborted),
		undecided: map[int64]bool{}, epoch: math.MinInt32,
	}
}

// Close frees the memory for keys. AddKeys and Filter must not be called afterwards.
func (p *Pass) Close() { p.keys.release() }

// AddKeys takes note of the keys in the next batch, and reports whether there is room for more.
func (p *Pass) AddKeys(b batch.Batch) (bool, error) {
	if _, aborted := p.keyAborts.find(b); !aborted && !b.Control() {
		for r, err := range b.Records() {
			if err != nil {
				return false, err
			}
			if r.Offset < p.rules.From || r.Key == nil {
				continue
			}
			if !p.keys.put(r.Key, r.Offset) {
				p.Reached = r.Offset
				return false, nil
			}
		}
	}
	p.Reached = max(p.Reached, b.NextOffset())
	return true, nil
}

// Filter returns what remains of the next batch, or nil, and the transaction that
// it aborts, if any. The last batch of a segment keeps at least its header, so that
// readers and followers reach the segment's end.
func (p *Pass) Filter(b batch.Batch, last bool) (kept batch.Batch, aborts *producer.Aborted, err error) {
	// So does the first of an epoch: followers learn from it where the epoch starts.
	needed := last || b.LeaderEpoch() != p.epoch || p.rules.LastBatches[b.LastOffset()]
	p.epoch = b.LeaderEpoch()
	txn, aborted := p.filterAborts.find(b)
	switch {
	case b.BaseOffset() >= p.Reached:
		kept = b
	case b.Control():
		kept, err = p.filterMarker(b, needed)
	default:
		kept, err = batch.Filter(b, batch.FilterOptions{
			Keep:      func(r batch.Record) bool { return !aborted && p.keeps(b, r) },
			KeepEmpty: needed, DeleteHorizon: p.rules.Horizon,
		})
	}
	if kept != nil && b.Transactional() && !b.Control() {
		p.undecided[b.ProducerID()] = true
	}
	if kept != nil && aborted && b.Control() {
		aborts = &txn
	}
	return kept, aborts, err
}

// TxnEmpty reports whether nothing is left of the producer's present transaction, as far as Filter has come.
func (p *Pass) TxnEmpty(producerID int64) bool { return !p.undecided[producerID] }

func (p *Pass) keeps(b batch.Batch, r batch.Record) bool {
	switch {
	case r.Offset >= p.Reached:
		return true
	case r.Key == nil || p.keys.superseded(r.Key, r.Offset):
		return false
	}
	return r.Value != nil || !p.purges(b, r.Offset)
}

// filterMarker treats a marker as a tombstone once nothing is left of its transaction.
func (p *Pass) filterMarker(b batch.Batch, needed bool) (batch.Batch, error) {
	empty := p.TxnEmpty(b.ProducerID())
	delete(p.undecided, b.ProducerID())
	if !empty || needed {
		return b, nil
	}
	return batch.Filter(b, batch.FilterOptions{
		Keep:          func(r batch.Record) bool { return !p.purges(b, r.Offset) },
		DeleteHorizon: p.rules.Horizon,
	})
}

// purges reports whether a tombstone or an empty transaction's marker goes now. Time alone is not
// enough: a replica that has not compacted past it would keep what it deletes forever.
func (p *Pass) purges(b batch.Batch, offset int64) bool {
	horizon, stamped := b.DeleteHorizon()
	if !stamped {
		horizon = p.rules.Horizon
	} else if horizon <= p.rules.Now && offset < p.rules.PurgeBelow {
		return true
	}
	if p.PurgeTime == 0 || max(horizon, 1) < p.PurgeTime {
		p.PurgeOffset, p.PurgeTime = offset, max(horizon, 1)
	}
	return false
}

// abortedTxns holds each producer's aborted transactions that are not yet behind, oldest first.
type abortedTxns map[int64][]producer.Aborted

func newAbortedTxns(list []producer.Aborted) abortedTxns {
	a := abortedTxns{}
	for _, txn := range list {
		a[txn.ProducerID] = append(a[txn.ProducerID], txn)
	}
	return a
}

// find returns the aborted transaction that the next batch belongs to.
func (a abortedTxns) find(b batch.Batch) (producer.Aborted, bool) {
	list := a[b.ProducerID()]
	if !b.Transactional() || len(list) == 0 {
		return producer.Aborted{}, false
	}
	for len(list) > 0 && list[0].Last < b.BaseOffset() {
		list = list[1:]
	}
	if a[b.ProducerID()] = list; len(list) == 0 || list[0].First > b.BaseOffset() {
		return producer.Aborted{}, false
	}
	return list[0], true
}
