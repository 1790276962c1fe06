package search

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// A partition's windows grow, so that a page of records reads little and a long search makes few requests.
const (
	firstWindowBytes      = 64 << 10
	maxWindowBytes        = 4 << 20
	guessedBytesPerOffset = 1 << 10
)

// window is a run of offsets that has been searched.
type window struct {
	from, to int64
	// hits are in the scan's order. If the window has more than a step can return, it has just
	// one more here. Dropping that one gives the rest back to the range too.
	hits []Hit
	// reached is the timestamp of the last record in the scan's order.
	reached        int64
	records, bytes int64
}

// read fails where a log cannot be read on, which would otherwise be tried for ever.
func (s *Scan) read(ctx context.Context, c *cursor, offset int64, maxBytes int) (status.Batches, error) {
	read, err := s.Source.Read(ctx, c.Partition, offset, maxBytes)
	if err == nil && read.Next <= offset {
		err = fmt.Errorf("its leader has no committed record at offset %d just now", offset)
	}
	return read, err
}

func (s *Scan) readForward(ctx context.Context, c *cursor) (window, error) {
	read, err := s.read(ctx, c, c.From, c.windowBytes)
	if err != nil {
		return window{}, err
	}
	w := window{from: c.From, to: min(read.Next, c.To)}
	err = s.search(&w, read)
	return w, err
}

// readBackward searches the offsets before c.To. A log can only be read forward, so it starts
// where the sizes seen so far suggest, and starts again closer if that was much too far.
func (s *Scan) readBackward(ctx context.Context, c *cursor) (window, error) {
	w := c.lastWindow()
	for at := w.from; at < w.to; {
		expected := float64(w.to-at) * c.bytesPerOffset
		read, err := s.read(ctx, c, at, int(min(expected*1.125+batch.HeaderSize, 2*maxWindowBytes)))
		if err != nil {
			return w, err
		}
		if first, err := batch.Peek(read.Data); err == nil && at == w.from {
			w.from = min(w.from, max(first.BaseOffset(), c.From)) // The next window need not read that batch again.
			at = w.from
		}
		c.bytesPerOffset = max(float64(len(read.Data))/float64(read.Next-at), c.bytesPerOffset/16)
		if float64(w.to-read.Next)*c.bytesPerOffset > float64(4*c.windowBytes) {
			w = c.lastWindow()
			at = w.from
			continue
		}
		if err := s.search(&w, read); err != nil {
			return w, err
		}
		at = read.Next
	}
	slices.Reverse(w.hits)
	return w, nil
}

// lastWindow returns the end of the range, of about windowBytes.
func (c *cursor) lastWindow() window {
	offsets := min(float64(c.windowBytes)/c.bytesPerOffset, 1<<52)
	return window{from: max(c.From, c.To-max(1, int64(offsets))), to: c.To}
}

// search adds what the batches hold of the window.
func (s *Scan) search(w *window, read status.Batches) error {
	for rest := read.Data; len(rest) > 0; {
		b, after, err := batch.Next(rest)
		if err != nil || b.BaseOffset() >= w.to {
			return err
		}
		if rest, w.bytes = after, w.bytes+int64(len(b)); b.Control() {
			continue
		}
		if err := s.searchBatch(w, b, read.IsAborted(b)); err != nil {
			return fmt.Errorf("the batch at offset %d: %w", b.BaseOffset(), err)
		}
	}
	return nil
}

func (s *Scan) searchBatch(w *window, b batch.Batch, aborted bool) error {
	var r batch.Record
	headers := func(yield func(key, value []byte) bool) { r.Headers.All()(yield) } // One closure serves all records.
	var err error
	for r, err = range b.Records() {
		if err != nil || !s.Backward && len(w.hits) > s.Limit {
			return err
		}
		if r.Offset < w.from || r.Offset >= w.to {
			continue
		}
		if w.records++; w.records == 1 || !s.Backward {
			w.reached = r.Timestamp
		}
		if key, value := s.Decode(r); s.Filter.Match(key, value, headers) {
			hit := s.Filter.hitOf(r, key, value)
			hit.Aborted = aborted
			w.hits = append(w.hits[max(0, len(w.hits)-s.Limit):], hit)
		}
	}
	return nil
}
