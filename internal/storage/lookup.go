package storage

import (
	"cmp"
	"slices"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// Found is a record found by time.
type Found struct {
	Offset, Timestamp int64
	Epoch             int32
}

// views returns those of the segments from an offset on that satisfy want, and the log's start.
func (l *logState) views(from int64, want func(*segment.Summary) bool) (views []view, start int64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := l.find(max(from, l.offsets.Start)); i < len(l.segments); i++ {
		if seg := l.segments[i]; seg.Size > 0 && want(&seg.Summary) {
			views = append(views, l.view(i))
		}
	}
	return views, l.offsets.Start, l.err()
}

// Aborted returns the aborted transactions that overlap from..to (exclusive).
func (rd *reader) Aborted(from, to int64) ([]Aborted, error) {
	return retryExclusively(rd, func(exclusive bool) (aborted []Aborted, err error) {
		views, _, err := rd.views(from, func(s *segment.Summary) bool { return s.AbortedFrom < to })
		if err != nil {
			return nil, err
		}
		for i := range views {
			if err := rd.loadIndex(&views[i], exclusive); err != nil {
				return nil, err
			}
			aborted = views[i].AppendAborted(aborted, from, to)
		}
		return aborted, nil
	})
}

// OffsetForTime finds the first record with that timestamp or a later one.
func (rd *reader) OffsetForTime(timestamp int64) (Found, bool, error) {
	return orNone(retryExclusively(rd, func(exclusive bool) (*Found, error) {
		views, start, err := rd.views(0, func(s *segment.Summary) bool { return s.MaxTimestamp >= timestamp })
		t := timeSearch{start: start, timestamp: timestamp}
		for i := 0; i < len(views) && err == nil && t.found == nil; i++ {
			err = rd.searchSegment(&views[i], &t, exclusive)
		}
		return t.found, err
	}))
}

// MaxTimestamp finds the first record with the greatest timestamp.
func (rd *reader) MaxTimestamp() (Found, bool, error) {
	return orNone(retryExclusively(rd, func(exclusive bool) (best *Found, err error) {
		views, start, err := rd.views(0, func(s *segment.Summary) bool { return s.MaxTimestamp >= 0 })
		// The first is nearly always enough, but its greatest may be deleted or compacted away.
		slices.SortStableFunc(views, func(a, b view) int { return cmp.Compare(b.MaxTimestamp, a.MaxTimestamp) })
		for i := 0; i < len(views) && err == nil; i++ {
			t := timeSearch{start: start, greatest: true, found: best}
			if best != nil && views[i].Base < best.Offset {
				t.timestamp = best.Timestamp
			} else if best != nil {
				t.timestamp = justAfter(best.Timestamp)
			}
			err = rd.searchSegment(&views[i], &t, exclusive)
			best = t.found
		}
		return best, err
	}))
}

// justAfter returns the next timestamp, or the greatest rather than overflow.
func justAfter(timestamp int64) int64 { return max(timestamp+1, timestamp) }

func orNone(found *Found, err error) (Found, bool, error) {
	if err != nil || found == nil {
		return Found{}, false, err
	}
	return *found, true, nil
}

// timeSearch looks for the first record at or after a time or, if greatest is
// set, for the first with the greatest such time.
type timeSearch struct {
	start, timestamp int64
	greatest         bool
	found            *Found
}

func (rd *reader) searchSegment(v *view, t *timeSearch, exclusive bool) error {
	if v.MaxTimestamp < t.timestamp {
		return nil
	}
	h, err := rd.open(v, true, exclusive)
	if err != nil {
		return err
	}
	defer h.Release()
	scanFor := func(timestamp int64) error {
		s := *t
		s.timestamp = timestamp
		at := v.Floor(func(e segment.Entry) bool { return e.Offset <= t.start || e.MaxBefore < timestamp })
		at, err := v.scan(h, at, func(b batch.Batch) (bool, error) {
			err := s.visit(b)
			return s.found == t.found || s.greatest && s.timestamp <= v.MaxTimestamp, err
		})
		if s.found != t.found {
			*t = s
		}
		return rd.finishRead(v, at, err, exclusive)
	}
	// The index leads straight to the segment's greatest, unless that record was deleted.
	if before := t.found; t.greatest {
		if err := scanFor(v.MaxTimestamp); err != nil || t.found != before {
			return err
		}
	}
	return scanFor(t.timestamp)
}

func (t *timeSearch) visit(b batch.Batch) error {
	if b.MaxTimestamp() < t.timestamp || b.NextOffset() <= t.start {
		return nil
	}
	for r, err := range b.Records() {
		if err != nil {
			return err
		}
		if r.Offset < t.start || r.Timestamp < t.timestamp {
			continue
		}
		t.found = &Found{r.Offset, r.Timestamp, b.LeaderEpoch()}
		t.timestamp = justAfter(r.Timestamp)
		if !t.greatest || r.Timestamp == b.MaxTimestamp() {
			break
		}
	}
	return nil
}
