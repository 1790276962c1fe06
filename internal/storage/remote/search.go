package remote

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// search looks for a record by time, from the manifest's start up to an offset.
type search struct {
	*reader
	limit int64
	found *storage.Found
}

// OffsetForTime finds the first record below limit with that timestamp or a later one, or returns nil.
func (l *Log) OffsetForTime(ctx context.Context, m *Manifest, timestamp, limit int64) (*storage.Found, error) {
	return l.search(ctx, m, search{limit: limit}, func(s *search) error { return s.first(timestamp) })
}

// MaxTimestamp finds the first record with the greatest timestamp, or returns nil. It starts from
// the best of the local log, which may be nil and begins at limit.
func (l *Log) MaxTimestamp(ctx context.Context, m *Manifest, local *storage.Found, limit int64) (*storage.Found, error) {
	return l.search(ctx, m, search{limit: limit, found: local}, func(s *search) error { return s.greatest(s.m.Entries) })
}

// search starts over if it misses an object and the log's start has moved, as that may be why.
func (l *Log) search(ctx context.Context, m *Manifest, initial search, run func(*search) error) (*storage.Found, error) {
	for {
		s := initial
		s.reader = l.reader(ctx, m)
		err := run(&s)
		if m = l.Manifest(); !errors.Is(err, bucket.ErrNotFound) || m.Start <= s.m.Start {
			return s.found, l.ClientError(err)
		}
	}
}

func (s *search) first(timestamp int64) error {
	return s.walk(s.m.Entries, func(e Entry) (bool, error) {
		if s.found != nil || e.Base >= s.limit {
			return false, nil
		}
		if possible := e.MaxTimestamp >= timestamp || e.lacksRecords(); e.Level > 0 || !possible {
			return possible, nil
		}
		return false, s.scan(e, timestamp, func(f storage.Found) bool {
			s.found = &f
			return false
		})
	})
}

func (s *search) beats(timestamp, offset int64) bool {
	return timestamp >= 0 && (s.found == nil || timestamp > s.found.Timestamp || timestamp == s.found.Timestamp && offset < s.found.Offset)
}

func (s *search) greatest(entries []Entry) error {
	// The first is nearly always enough, but its greatest may be outside the log.
	byTime := slices.SortedStableFunc(slices.Values(entries), func(a, b Entry) int { return cmp.Compare(b.MaxTimestamp, a.MaxTimestamp) })
	for _, e := range byTime {
		if e.Base >= s.limit || !s.beats(e.MaxTimestamp, e.Base) && !e.lacksRecords() {
			continue
		}
		if err := s.greatestIn(e); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) greatestIn(e Entry) error {
	if e.Level > 0 {
		below, err := s.page(e)
		if err != nil {
			return err
		}
		return s.greatest(below)
	}
	reached := false
	visit := func(f storage.Found) bool {
		if s.beats(f.Timestamp, f.Offset) {
			s.found = &f
		}
		reached = f.Timestamp >= e.MaxTimestamp
		return !reached
	}
	if err := s.scan(e, e.MaxTimestamp, visit); err != nil || reached {
		return err
	}
	return s.scan(e, 0, visit)
}

// scan visits an object's records that are not before a time, until visit returns false.
func (s *search) scan(e Entry, timestamp int64, visit func(storage.Found) bool) error {
	if e.lacksRecords() {
		return missing(s.prefix, e.Base, e.Next) // The answer may have been there.
	}
	x, err := s.index(e)
	if err != nil {
		return err
	}
	from, to := s.m.Start, min(e.Next, s.limit)
	offset := x.Floor(func(at segment.Entry) bool { return at.Offset <= from || at.MaxBefore < timestamp }).Offset
	for more := true; more && offset < to && err == nil; {
		var chunk *Chunk
		if chunk, offset, err = s.chunk(e, x, offset); err != nil {
			break
		}
		err = eachBatch(chunk.batches, func(b batch.Batch) (err error) {
			if more && b.MaxTimestamp() >= timestamp {
				more, err = visitRecords(b, func(f storage.Found) bool {
					return f.Offset < from || f.Offset >= to || f.Timestamp < timestamp || visit(f)
				})
			}
			return err
		})
		chunk.Release()
	}
	return err
}

func visitRecords(b batch.Batch, visit func(storage.Found) bool) (more bool, err error) {
	for r, err := range b.Records() {
		if err != nil || !visit(storage.Found{Offset: r.Offset, Timestamp: r.Timestamp, Epoch: b.LeaderEpoch()}) {
			return false, err
		}
	}
	return true, nil
}
