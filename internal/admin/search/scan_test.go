package search

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// logs is a Source that reads as a leader does. A partition that it lacks fails.
type logs struct {
	partitions [][]batch.Batch
	records    []Hit // those that the search wants, oldest first
	bytesRead  int
	loading    func() bool // whether a read finds its records still in the bucket
}

func (l *logs) Read(_ context.Context, partition int32, offset int64, maxBytes int) (status.Batches, error) {
	if int(partition) >= len(l.partitions) {
		return status.Batches{}, errors.New("it has no leader")
	}
	if l.loading != nil && l.loading() {
		return status.Batches{}, kerr.RequestTimedOut
	}
	read := status.Batches{Next: offset}
	for _, b := range l.partitions[partition] {
		if b.NextOffset() <= offset {
			continue
		}
		if len(read.Data) > 0 && len(read.Data)+len(b) > maxBytes {
			break
		}
		read.Data, read.Next = append(read.Data, b...), b.NextOffset()
	}
	l.bytesRead += len(read.Data)
	return read, nil
}

func (l *logs) OffsetAt(context.Context, int32, int64) (int64, error) {
	return 0, errors.ErrUnsupported
}

func (l *logs) ranges() (ranges []Range) {
	for i, batches := range l.partitions {
		if len(batches) > 0 {
			ranges = append(ranges, Range{Partition: int32(i), To: batches[len(batches)-1].NextOffset()})
		}
	}
	return ranges
}

// add appends a batch after a gap. A negative size is for a record that the search wants.
func (l *logs) add(partition int, gap int64, timestamp func() int64, sizes ...int) {
	base := gap
	if n := len(l.partitions[partition]); n > 0 {
		base += l.partitions[partition][n-1].NextOffset()
	}
	var builder batch.Builder
	for i, size := range sizes {
		r := batch.Record{Timestamp: timestamp(), Value: make([]byte, max(size, -size))}
		if size < 0 {
			r.Value = append(r.Value, "needle"...)
			l.records = append(l.records, Hit{Partition: int32(partition), Offset: base + int64(i)})
		}
		builder.Add(r)
	}
	b := builder.Build()
	b.SetBaseOffset(base)
	l.partitions[partition] = append(l.partitions[partition], b)
}

func (l *logs) scan(backward bool, limit int, spent func() bool) *Scan {
	filter, _ := Query{Contains: "needle"}.Parse()
	return &Scan{
		Source: l, Filter: filter, Backward: backward, Limit: limit, Spent: spent,
		Decode: func(r batch.Record) (key, value Field) { return Field{Data: r.Key}, Field{Data: r.Value} },
	}
}

func newClock() func() int64 {
	var now int64
	return func() int64 { now++; return now }
}

func names(hits []Hit) (all []string) {
	for _, hit := range hits {
		all = append(all, fmt.Sprint(hit.Partition, "-", hit.Offset))
	}
	return all
}

func TestEveryRecordIsFoundOnceAndInOrder(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		l := &logs{partitions: make([][]batch.Batch, 1+random.IntN(4))}
		backward, orderly, timestamp := seed&1 == 0, seed&2 == 0, newClock()
		if !orderly {
			timestamp = func() int64 { return random.Int64N(50) - 1 }
			l.loading = func() bool { return seed&4 == 0 && random.IntN(8) == 0 }
		}
		for range random.IntN(25) {
			sizes := make([]int, 1+random.IntN(6))
			for i := range sizes {
				sizes[i] = []int{10, 10, -10, -10, -10, -10, 3000, -3000, -3000, 70_000}[random.IntN(10)]
			}
			l.add(random.IntN(len(l.partitions)), []int64{0, 0, 0, 3, 1e9}[random.IntN(5)], timestamp, sizes...)
		}
		scan := l.scan(backward, 1+random.IntN(12), func() bool { return !orderly && random.IntN(3) == 0 })
		var found []Hit
		for left := l.ranges(); len(left) > 0; {
			step := scan.Step(t.Context(), left)
			if slices.ContainsFunc(step.Left, func(r Range) bool { return r.Problem != "" }) || len(step.Hits) > scan.Limit {
				t.Fatalf("seed %d: %d hits, and left %+v", seed, len(step.Hits), step.Left)
			}
			found, left = append(found, step.Hits...), step.Left
		}
		if backward {
			slices.Reverse(found)
		}
		if !orderly { // Then only each partition has an order.
			byPartition := func(a, b Hit) int { return int(a.Partition - b.Partition) }
			slices.SortStableFunc(found, byPartition)
			slices.SortStableFunc(l.records, byPartition)
		}
		if got, want := names(found), names(l.records); !slices.Equal(got, want) {
			t.Fatalf("seed %d: found\n%v, want\n%v", seed, got, want)
		}
	}
}

func TestAScanReadsLittleMoreThanItNeeds(t *testing.T) {
	l := &logs{partitions: make([][]batch.Batch, 2)}
	clock, size := newClock(), 0
	l.add(0, 0, clock, -1)
	for i := range 1000 {
		l.add(i%2, 0, clock, slices.Repeat([]int{1000}, 16)...)
		size += 16_000
	}
	scan := l.scan(true, 50, func() bool { return false })
	if step := scan.Step(t.Context(), l.ranges()); len(step.Hits) != 1 || l.bytesRead > size*5/4 {
		t.Errorf("a search of %d bytes read %d, and found %v", size, l.bytesRead, names(step.Hits))
	}
	l.bytesRead, scan.Filter = 0, new(Filter)
	if step := scan.Step(t.Context(), l.ranges()); len(step.Hits) != 50 || l.bytesRead > 256<<10 {
		t.Errorf("a page of %d records read %d bytes", len(step.Hits), l.bytesRead)
	}
}

func TestAPartitionThatCannotBeReadIsReportedAndKept(t *testing.T) {
	l := &logs{partitions: make([][]batch.Batch, 2)}
	l.add(0, 0, newClock(), -1)
	step := l.scan(true, 50, func() bool { return false }).Step(t.Context(), []Range{{To: 1}, {Partition: 1, To: 5}, {Partition: 2, To: 5}})
	if len(step.Hits) != 1 || len(step.Left) != 2 || step.Left[0].Problem == "" || step.Left[1] != (Range{Partition: 2, To: 5, Problem: "it has no leader"}) {
		t.Errorf("found %v, and left %+v", names(step.Hits), step.Left)
	}
}

func TestAStepEndsWhereItWouldWaitForTheBucket(t *testing.T) {
	l := &logs{partitions: make([][]batch.Batch, 1), loading: func() bool { return true }}
	step := l.scan(true, 50, func() bool { return false }).Step(t.Context(), []Range{{To: 5}})
	if !step.Loading || !slices.Equal(step.Left, []Range{{To: 5}}) {
		t.Errorf("the step is %+v", step)
	}
}

func TestTextIsFoundWithEitherSigma(t *testing.T) {
	if newText("ΟΔΟΣ").index([]byte("οδος")) != 0 {
		t.Error("not found")
	}
}
