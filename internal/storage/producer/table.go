// Package producer is a partition's producer state (KIP-98), as Kafka's ProducerStateManager
// keeps it for idempotent and transactional producers: enough to recognise a retry, to refuse what is out of
// order or fenced, and to know which transactions are undecided.
//
// A Table is a function of the batches applied to it, so a follower's agrees with
// its leader's. It does no I/O and no locking, and is told the time.
package producer

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

const (
	// retainedBatches is how many requests a producer may have in flight.
	retainedBatches = 5
	none            = -1
)

// Table holds a partition's producers. Its zero value is empty.
type Table struct {
	byID   map[int64]*state
	guards map[int64]*verification
	// open holds the first offsets of the open transactions, in order.
	open []int64
	// ended holds transactions whose markers are not yet committed. One that both
	// starts and ends inside another is left out, so first offsets rise too.
	ended []span
	// swept is when MakeRoom last looked through the table, in Unix milliseconds.
	swept int64
}

type span struct{ first, marker int64 }

type state struct {
	epoch            int16
	coordinatorEpoch int32
	txnStart         int64 // or none
	lastOffset       int64 // of its last batch, which may be a marker
	lastTimestamp    int64
	// seen is by the broker's clock, in Unix milliseconds. Going by record
	// timestamps would forget at once a producer that replays old events.
	seen    int64
	batches []Written // oldest first
}

// Written is where one of a producer's batches went.
type Written struct {
	firstSequence, lastSequence int32
	Base, Last, MaxTimestamp    int64
}

// Aborted is an aborted transaction. Last is its marker's offset.
type Aborted struct {
	ProducerID  int64
	First, Last int64
}

// Apply takes note of a batch that is now in the log, and returns the
// transaction that it aborts, if any. Of a data batch it needs only the header.
func (t *Table) Apply(b batch.Batch, now time.Time) (Aborted, bool) {
	id := b.ProducerID()
	if id < 0 {
		return Aborted{}, false
	}
	p := t.byID[id]
	if p == nil {
		p = &state{epoch: b.ProducerEpoch(), coordinatorEpoch: none, txnStart: none}
		if t.byID == nil {
			t.byID = map[int64]*state{}
		}
		t.byID[id] = p
	}
	if p.epoch != b.ProducerEpoch() {
		p.epoch, p.batches = b.ProducerEpoch(), p.batches[:0]
	}
	p.lastOffset, p.lastTimestamp, p.seen = b.LastOffset(), b.MaxTimestamp(), now.UnixMilli()
	if b.Control() {
		return t.end(p, b)
	}
	p.addBatch(b)
	if b.Transactional() && p.txnStart == none {
		p.txnStart = b.BaseOffset()
		t.open = append(t.open, p.txnStart)
		delete(t.guards, id)
	}
	return Aborted{}, false
}

func (p *state) addBatch(b batch.Batch) {
	if b.BaseSequence() < 0 {
		return
	}
	switch len(p.batches) {
	case 1: // Many producers write to a partition only once, so the first batch got no spare room.
		p.batches = slices.Grow(p.batches, retainedBatches-1)
	case retainedBatches:
		p.batches = slices.Delete(p.batches, 0, 1)
	}
	p.batches = append(p.batches, Written{b.BaseSequence(), b.LastSequence(), b.BaseOffset(), b.LastOffset(), b.MaxTimestamp()})
}

func (p *state) lastSequence() int32 {
	if len(p.batches) == 0 {
		return none
	}
	return p.batches[len(p.batches)-1].lastSequence
}

func (t *Table) end(p *state, b batch.Batch) (Aborted, bool) {
	marker, err := b.Marker()
	if err == nil {
		p.coordinatorEpoch = marker.CoordinatorEpoch
	}
	first := p.txnStart
	if first == none {
		return Aborted{}, false
	}
	t.close(p)
	for len(t.ended) > 0 && t.ended[len(t.ended)-1].first >= first {
		t.ended = t.ended[:len(t.ended)-1]
	}
	t.ended = append(t.ended, span{first, b.LastOffset()})
	// A marker that compaction has emptied has no records left to decide.
	return Aborted{b.ProducerID(), first, b.LastOffset()}, err == nil && !marker.Commit
}

func (t *Table) close(p *state) {
	if i, ok := slices.BinarySearch(t.open, p.txnStart); ok {
		t.open = slices.Delete(t.open, i, i+1)
	}
	p.txnStart = none
}

// Commit tells the table that the high watermark has reached an offset.
func (t *Table) Commit(highWatermark int64) {
	n := 0
	for n < len(t.ended) && t.ended[n].marker < highWatermark {
		n++
	}
	if n > 0 {
		t.ended = slices.Delete(t.ended, 0, n)
	}
}

// Stable lowers the high watermark to the start of the first undecided transaction.
func (t *Table) Stable(highWatermark int64) int64 {
	if len(t.open) > 0 {
		highWatermark = min(highWatermark, t.open[0])
	}
	if len(t.ended) > 0 {
		highWatermark = min(highWatermark, t.ended[0].first)
	}
	return highWatermark
}

// Expire forgets the producers last seen before a time, unless their transaction is open.
func (t *Table) Expire(before time.Time) {
	cutoff := before.UnixMilli()
	maps.DeleteFunc(t.byID, func(_ int64, p *state) bool { return p.seen < cutoff && p.txnStart == none })
	maps.DeleteFunc(t.guards, func(_ int64, v *verification) bool { return v.seen < cutoff })
	if len(t.byID) == 0 {
		t.byID = nil // A map never gives its memory back.
	}
}

// DropOpen forgets the open transactions of the producers that empty accepts, and reports whether there were any.
func (t *Table) DropOpen(empty func(producerID int64) bool) bool {
	before := len(t.open)
	for id, p := range t.byID {
		if p.txnStart != none && empty(id) {
			t.close(p)
		}
	}
	return len(t.open) < before
}

// Len counts the producers.
func (t *Table) Len() int { return len(t.byID) }

// Info describes a producer.
type Info struct {
	ID               int64
	Epoch            int16
	LastSequence     int32
	LastTimestamp    int64
	CoordinatorEpoch int32
	TxnStart         int64 // first offset of its open transaction, or -1
}

// List describes the producers, by id.
func (t *Table) List() []Info {
	list := make([]Info, 0, len(t.byID))
	for id, p := range t.byID {
		list = append(list, Info{id, p.epoch, p.lastSequence(), p.lastTimestamp, p.coordinatorEpoch, p.txnStart})
	}
	slices.SortFunc(list, func(a, b Info) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

// LastBatches returns the last offsets of the batches from which a replica that
// copies the log learns each producer's epoch, and all that it may yet retry.
func (t *Table) LastBatches() map[int64]bool {
	offsets := make(map[int64]bool, len(t.byID))
	for _, p := range t.byID {
		offsets[p.lastOffset] = true
		batches := p.batches
		if p.coordinatorEpoch != none {
			// Compaction sees only transactions that have ended, of which nothing is retried.
			batches = batches[max(len(batches)-1, 0):]
		}
		for _, w := range batches {
			offsets[w.Last] = true
		}
	}
	return offsets
}
