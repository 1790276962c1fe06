package share

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/broker/share/inflight"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// headerWindow is read for each batch's header, and holds those of many small batches.
const headerWindow = 2 << 10

var headerBuffers = sync.Pool{New: func() any { return new([headerWindow]byte) }}

// Budget is what a fetch may still take.
type Budget struct {
	Records, Bytes int
	// Exact is the acquire mode record_limit (KIP-1206). Otherwise Records is rounded up to a whole batch.
	Exact bool

	started bool // a batch has been taken, so no other may exceed Bytes
}

// Delivery is what a fetch has acquired in one partition.
type Delivery struct {
	// Spans hold whole batches, which may include records that were not acquired.
	Spans    []vfs.Span
	Acquired []inflight.Acquired
}

// Size returns the length of the spans, and the number of records acquired.
func (d *Delivery) Size() (bytes, records int64) {
	for _, s := range d.Spans {
		bytes += s.Length
	}
	for _, a := range d.Acquired {
		records += a.Last - a.First + 1
	}
	return bytes, records
}

func (d *Delivery) release() {
	for _, s := range d.Spans {
		s.Release()
	}
	*d = Delivery{}
}

// acquire takes records for a member. Again says that another call may get more at once.
// If it is false, the item is woken when that changes. Changed says that a write is needed.
func (p *partition) acquire(it *item, member string, b Budget) (d Delivery, again, changed bool, err error) {
	if err := p.checkLeader(); err != nil {
		return d, false, false, err
	}
	p.reading.Lock()
	defer p.reading.Unlock()
	plan, ok := p.plan(it, b)
	if !ok {
		return d, false, false, p.err()
	}
	r := reader{partition: p, committed: p.service.settings(p.group).Share.ReadCommitted}
	readErr := r.read(plan, b)
	d.Spans = r.spans
	err = p.use(func(w *inflight.Window) {
		before := w.Changes()
		switch {
		case readErr == nil:
			d.Acquired = w.Acquire(member, plan, r.batches, time.Now())
			p.setTimer()
		case errors.Is(readErr, kerr.OffsetOutOfRange): // If the start offset is ahead of the log, it waits.
			w.Retain(r.logStart)
			readErr = nil
		}
		changed = w.Changes() != before
	})
	if err == nil && readErr != nil {
		if err = p.checkLeader(); err == nil {
			err = readErr
		}
	}
	if len(d.Acquired) == 0 {
		d.release()
	}
	return d, changed || len(r.batches) > 0 || r.tooLarge, changed, err
}

// plan first lists the item as idle, so that it misses no change.
func (p *partition) plan(it *item, b Budget) (plan inflight.Plan, ok bool) {
	p.mu.Lock()
	p.idle[it] = struct{}{}
	p.mu.Unlock()
	_ = p.use(func(w *inflight.Window) { // The caller checks whether it has been dropped.
		plan, ok = w.Plan(b.Records, b.Exact)
		p.stalled = p.stalled || !ok
	})
	return plan, ok
}

// reader finds the batches of a plan, and leaves their bytes in the log.
type reader struct {
	*partition
	committed bool

	spans    []vfs.Span
	batches  []inflight.Batch
	logStart int64
	tooLarge bool // there is a batch, but the budget has no room for it
}

// read takes the batches that lie within the plan, and then the one in which it ends.
func (r *reader) read(plan inflight.Plan, b Budget) error {
	ask := replica.Read{
		Offset: plan.First, Before: plan.End, MaxBytes: b.Bytes, AtLeastOne: !b.started,
		CurrentLeaderEpoch: r.epoch, LastFetchedEpoch: replica.AnyEpoch, Committed: r.committed, NoWait: true,
	}
	within, err := r.log.Read(ask)
	if r.logStart = within.LogStart; err != nil {
		return err
	}
	if err := r.add(within); err != nil || within.Next >= plan.End || within.Span.Length > 0 && !within.More {
		return err
	}
	if within.Loading || within.Next >= within.HighWatermark || r.committed && within.Next >= within.LastStable {
		return nil
	}
	ask.Offset, ask.Before, ask.MaxBytes, ask.AtLeastOne = within.Next, 0, 0, true
	last, err := r.log.Read(ask)
	switch first := len(r.spans) == 0; {
	case err != nil && first:
		r.logStart = last.LogStart
		return err
	case err != nil:
		return nil // The next fetch starts there, and is told.
	case within.Span.Length+last.Span.Length > int64(b.Bytes) && (b.started || !first):
		r.tooLarge = last.Span.Length > 0
		last.Span.Release()
		return nil
	}
	return r.add(last)
}

// add takes over what was fetched, and reads its batches' headers.
func (r *reader) add(f replica.Fetched) error {
	span := f.Span
	if span.Length == 0 {
		return nil
	}
	if last := len(r.spans) - 1; last >= 0 && r.spans[last].Owner != nil && r.spans[last].Owner == span.Owner &&
		r.spans[last].Offset+r.spans[last].Length == span.Offset {
		r.spans[last].Length += span.Length
		defer span.Release()
	} else {
		r.spans = append(r.spans, span)
	}
	known := len(r.batches)
	gaps, err := r.scan(f, false)
	if gaps && err == nil {
		r.batches = r.batches[:known]
		_, err = r.scan(f, true)
	}
	if err != nil {
		return errcode.New(kerr.KafkaStorageError, "The log cannot be read: %v", err)
	}
	return nil
}

// scan lists the batches, and reports whether there are gaps between them. Storage does not check
// what was just written, and an offset that is skipped is skipped for good. So a batch is skipped
// only if its checksum holds, and gaps are believed only after checkAll.
func (r *reader) scan(f replica.Fetched, checkAll bool) (gaps bool, err error) {
	buffer := headerBuffers.Get().(*[headerWindow]byte)
	defer headerBuffers.Put(buffer)
	headers, end := segment.NewScanner(f.Span.File, f.Span.Offset, f.Span.Offset+f.Span.Length, buffer[:]), int64(-1)
	for {
		h, err := headers.Next()
		switch {
		case err != nil:
			return false, err
		case h == nil && end == f.Next:
			return gaps, nil
		case h == nil || h.BaseOffset() < end:
			return false, segment.ErrOrder
		}
		b := inflight.Batch{First: h.BaseOffset(), End: h.NextOffset(), Skip: h.Control() || h.Count() == 0 || aborted(h, f.Aborted)}
		if b.Skip || checkAll {
			if err := headers.Check(); err != nil {
				return false, err
			}
		}
		gaps, end, r.batches = gaps || end >= 0 && b.First > end, b.End, append(r.batches, b)
	}
}

func aborted(h batch.Batch, transactions []storage.Aborted) bool {
	return h.Transactional() && slices.ContainsFunc(transactions, func(a storage.Aborted) bool {
		return a.ProducerID == h.ProducerID() && a.First <= h.BaseOffset() && h.BaseOffset() <= a.Last
	})
}
