package producer

import (
	"maps"
	"slices"

	"github.com/tidemark-log/tidemark/internal/storage/frame"
)

// Encode writes a snapshot of the table. Guards are left out: they do not outlive a leader.
//
//	count, then for each producer:
//	    id, epoch, coordinator epoch, transaction start, last offset, last timestamp, seen,
//	    count, then for each batch: first and last sequence, base and last offset, max timestamp
//	count, then for each transaction whose marker is not committed: first offset, marker offset
func (t *Table) Encode(body *frame.Body) {
	body.Put(int64(len(t.byID)))
	for _, id := range slices.Sorted(maps.Keys(t.byID)) {
		p := t.byID[id]
		body.Put(id, int64(p.epoch), int64(p.coordinatorEpoch), p.txnStart, p.lastOffset, p.lastTimestamp, p.seen, int64(len(p.batches)))
		for _, w := range p.batches {
			body.Put(int64(w.firstSequence), int64(w.lastSequence), w.Base, w.Last, w.MaxTimestamp)
		}
	}
	body.Put(int64(len(t.ended)))
	for _, s := range t.ended {
		body.Put(s.first, s.marker)
	}
}

// Decode is the inverse of Encode.
func Decode(r *frame.Reader) Table {
	var t Table
	n := r.Count()
	if n > 0 {
		t.byID = map[int64]*state{}
	}
	for range n {
		id := r.Int()
		p := &state{
			epoch: int16(r.Int()), coordinatorEpoch: int32(r.Int()),
			txnStart: r.Int(), lastOffset: r.Int(), lastTimestamp: r.Int(), seen: r.Int(),
		}
		count := r.Count()
		r.Require(count <= retainedBatches)
		p.batches = make([]Written, min(count, retainedBatches))
		for i := range p.batches {
			p.batches[i] = Written{int32(r.Int()), int32(r.Int()), r.Int(), r.Int(), r.Int()}
		}
		if t.byID[id] = p; p.txnStart != none {
			t.open = append(t.open, p.txnStart)
		}
	}
	slices.Sort(t.open)
	for range r.Count() {
		t.ended = append(t.ended, span{r.Int(), r.Int()})
	}
	return t
}

// Below returns what the table knows from the batches that end below an offset.
// Applying the later ones to it gives a table that recognises the same retries.
// Open transactions are left out: none of their records below the offset remains.
func (t *Table) Below(offset int64) Table {
	below := Table{byID: map[int64]*state{}}
	for id, p := range t.byID {
		past := *p
		kept := len(p.batches)
		for kept > 0 && p.batches[kept-1].Last >= offset {
			kept--
		}
		past.batches = slices.Clone(p.batches[:kept])
		if past.lastOffset >= offset {
			if kept == 0 {
				continue
			}
			last := past.batches[kept-1]
			past.lastOffset, past.lastTimestamp = last.Last, last.MaxTimestamp
		}
		past.txnStart = none
		below.byID[id] = &past
	}
	return below
}
