package search

import (
	"cmp"
	"container/heap"
	"context"
	"math"
	"slices"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Source reads a topic's partitions.
type Source interface {
	// Read returns at least one batch from an offset on. The next call may overwrite it.
	Read(ctx context.Context, partition int32, offset int64, maxBytes int) (status.Batches, error)
	// OffsetAt returns the first offset whose timestamp is at least millis, or the end if none is.
	OffsetAt(ctx context.Context, partition int32, millis int64) (int64, error)
}

// Range is the offsets of a partition that are still to be searched: From up to To.
type Range struct {
	Partition int32 `json:"partition"`
	From      int64 `json:"from"`
	To        int64 `json:"to"`
	// Seek is a time to which the scan has yet to move its start.
	Seek *int64 `json:"seek,omitempty"`
	// Reached is the timestamp at which the scan stands, once it has seen a record.
	Reached *int64 `json:"reached,omitempty"`
	// Problem says why the last step could not read the partition.
	Problem string `json:"problem,omitempty"`
}

// Scan searches a topic in steps. All its progress is in the ranges that one step
// returns and the next is given, so a node keeps nothing between them.
//
// A partition's records come in the order of their offsets. The partitions are merged
// by timestamp: the one that stands at the newest time, or the oldest, is read next.
type Scan struct {
	Source Source
	Filter *Filter
	// Decode returns a record's key and value, with their JSON if they name a schema.
	Decode func(batch.Record) (key, value Field)
	// Backward is for the newest first.
	Backward bool
	// Limit is the most hits of a step.
	Limit int
	// Spent ends a step early. It is asked after each few MiB.
	Spent func() bool
}

// Step is what a step found, and what it left.
type Step struct {
	Hits []Hit   `json:"hits"`
	Left []Range `json:"left"`
	// Bytes is the size of the batches that it searched.
	Bytes int64 `json:"bytes"`
	// Loading is set if it ended to wait for records from the bucket.
	Loading bool `json:"loading,omitempty"`
}

// cursor is a Range during a step.
type cursor struct {
	Range
	// floor is the rank of its last hit. No later one ranks before it, whatever its timestamp.
	floor int64
	// closed is set once it has a hit that there was no room for.
	closed bool

	windowBytes    int
	bytesPerOffset float64
}

// Step searches the ranges until it has the first Limit hits, or is spent. Over all
// steps, every record that passes the filter is returned exactly once.
func (s *Scan) Step(ctx context.Context, ranges []Range) Step {
	step := Step{Hits: []Hit{}, Left: []Range{}}
	cursors, next := make(map[int32]*cursor, len(ranges)), &queue{scan: s}
	for _, r := range ranges {
		r.Problem = ""
		cursors[r.Partition] = &cursor{Range: r, floor: math.MinInt64, windowBytes: firstWindowBytes, bytesPerOffset: guessedBytesPerOffset}
		if r.From < r.To {
			next.cursors = append(next.cursors, cursors[r.Partition])
		}
	}
	for heap.Init(next); next.Len() > 0 && ctx.Err() == nil; {
		c := heap.Pop(next).(*cursor)
		if c.closed {
			continue
		}
		if len(step.Hits) == s.Limit && c.Reached != nil && s.rankOf(c) >= step.Hits[s.Limit-1].rank {
			break
		}
		err := s.advance(ctx, c, &step)
		if step.Loading = status.IsLoading(err); step.Loading {
			break // The other partitions' records come later, and would only pile up.
		}
		if err != nil {
			c.Problem = err.Error()
		} else if c.From < c.To {
			heap.Push(next, c)
		}
		if s.keepFirst(&step, cursors); s.Spent() {
			break
		}
	}
	for _, r := range ranges {
		if c := cursors[r.Partition]; c.From < c.To {
			if c.closed {
				c.Reached = new(s.rank(c.floor))
			}
			step.Left = append(step.Left, c.Range)
		}
	}
	return step
}

// rank turns a timestamp into a number that is lower for what comes first, and back.
func (s *Scan) rank(timestamp int64) int64 {
	const exact = 1 << 53 // A browser hands ranges back, and would round anything larger.
	if timestamp = min(max(timestamp, -exact), exact); s.Backward {
		return -timestamp
	}
	return timestamp
}

func (s *Scan) rankOf(c *cursor) int64 {
	if c.Reached == nil {
		return math.MinInt64
	}
	return s.rank(*c.Reached)
}

// advance searches a partition's next window, and adds its hits to the step.
func (s *Scan) advance(ctx context.Context, c *cursor, step *Step) error {
	if err := s.seek(ctx, c); err != nil || c.From >= c.To {
		return err
	}
	read := s.readForward
	if s.Backward {
		read = s.readBackward
	}
	w, err := read(ctx, c)
	if err != nil {
		return err
	}
	if s.Backward {
		c.To = w.from
	} else {
		c.From = w.to
	}
	for _, hit := range w.hits {
		c.floor = max(c.floor, s.rank(hit.Timestamp))
		hit.Partition, hit.rank = c.Partition, c.floor
		step.Hits = append(step.Hits, hit)
	}
	if w.records > 0 {
		c.Reached = new(s.rank(max(c.floor, s.rank(w.reached))))
	}
	step.Bytes += w.bytes
	c.windowBytes = min(4*c.windowBytes, maxWindowBytes)
	return nil
}

func (s *Scan) seek(ctx context.Context, c *cursor) error {
	if c.Seek == nil {
		return nil
	}
	millis := *c.Seek
	if s.Backward {
		millis++ // Records of that very time are wanted.
	}
	offset, err := s.Source.OffsetAt(ctx, c.Partition, millis)
	if err != nil {
		return err
	}
	if c.Seek = nil; s.Backward {
		c.To = min(c.To, offset)
	} else {
		c.From = max(c.From, offset)
	}
	return nil
}

// keepFirst cuts the hits to the limit, and gives those that it drops back to their ranges.
func (s *Scan) keepFirst(step *Step, cursors map[int32]*cursor) {
	slices.SortStableFunc(step.Hits, func(a, b Hit) int { return cmp.Compare(a.rank, b.rank) })
	for ; len(step.Hits) > s.Limit; step.Hits = step.Hits[:len(step.Hits)-1] {
		hit := step.Hits[len(step.Hits)-1]
		c := cursors[hit.Partition]
		if c.closed, c.floor = true, hit.rank; s.Backward {
			c.To = hit.Offset + 1
		} else {
			c.From = hit.Offset
		}
	}
}

// queue is a heap of the partitions to read, by where each stands.
type queue struct {
	scan    *Scan
	cursors []*cursor
}

func (q *queue) Len() int           { return len(q.cursors) }
func (q *queue) Less(i, j int) bool { return q.scan.rankOf(q.cursors[i]) < q.scan.rankOf(q.cursors[j]) }
func (q *queue) Swap(i, j int)      { q.cursors[i], q.cursors[j] = q.cursors[j], q.cursors[i] }
func (q *queue) Push(c any)         { q.cursors = append(q.cursors, c.(*cursor)) }

func (q *queue) Pop() any {
	last := q.cursors[len(q.cursors)-1]
	q.cursors = q.cursors[:len(q.cursors)-1]
	return last
}
