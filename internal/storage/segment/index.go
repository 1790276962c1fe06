// Package segment knows the two files that make up a log segment.
//
// <base offset>.log is record batches end to end, exactly as in Apache Kafka.
//
// <base offset>.seek is a Checkpoint. It is written only after the bytes that it
// describes were synced, and can be rebuilt from them.
//
// Nothing here locks. An Index only ever grows at its end, so a copy stays valid
// while the original is added to.
package segment

import (
	"cmp"
	"fmt"
	"math"
	"sort"
	"strconv"
	"strings"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/producer"
)

// The endings of a segment's files. Kafka's dump-log would misread an index under any name that it knows.
const (
	LogSuffix        = ".log"
	CheckpointSuffix = ".seek"
)

// FileName names a file after an offset.
func FileName(offset int64, suffix string) string { return fmt.Sprintf("%020d%s", offset, suffix) }

// ParseName is the inverse of FileName.
func ParseName(name, suffix string) (offset int64, ok bool) {
	digits, ok := strings.CutSuffix(name, suffix)
	if !ok || len(digits) != 20 {
		return 0, false
	}
	n, err := strconv.ParseUint(digits, 10, 63)
	return int64(n), err == nil
}

// Summary is what is always in memory of a segment.
type Summary struct {
	// Base and Next bound its offsets. One segment's Next is the next one's Base.
	Base, Next int64
	Size       int64
	// FirstTimestamp is the greatest timestamp of the first batch, MaxTimestamp of all.
	FirstTimestamp, MaxTimestamp int64
	// AbortedFrom is the lowest first offset of the transactions aborted here.
	AbortedFrom int64
	// Digest covers the batches' offsets and epochs, which their own checksums do not.
	Digest  int64
	Arrival Arrival
}

// Arrival is when a segment's first and last batches were written to this replica, by the
// broker's clock and in Unix milliseconds. Last may be too late, never too early. Zero is unknown.
type Arrival struct{ First, Last int64 }

// Add records that a batch arrived.
func (a *Arrival) Add(now int64) { a.First, a.Last = cmp.Or(a.First, now), max(a.Last, now) }

// Boundary is a place between two batches: all before Position are below Offset, and no others.
type Boundary struct {
	Offset, Position int64
}

// End returns the boundary after the last batch.
func (s *Summary) End() Boundary { return Boundary{s.Next, s.Size} }

// Add extends the summary by a batch, of which it needs the header.
func (s *Summary) Add(b batch.Batch) {
	if s.Size == 0 {
		s.FirstTimestamp = b.MaxTimestamp()
	}
	s.Next, s.Size = b.NextOffset(), s.Size+int64(b.Size())
	s.MaxTimestamp = max(s.MaxTimestamp, b.MaxTimestamp())
	s.Digest = ((s.Digest^b.BaseOffset())*prime ^ int64(b.LeaderEpoch())) * prime
}

const (
	prime   = 1099511628211        // FNV's
	inverse = -3560570117845248645 // of prime, modulo 2^64
)

// DigestBefore returns the digest that a batch turned into the given one.
func DigestBefore(after int64, b batch.Batch) int64 {
	return (after*inverse^int64(b.LeaderEpoch()))*inverse ^ b.BaseOffset()
}

// Entry serves lookups by offset, by position and by time alike.
type Entry struct {
	Boundary
	// MaxBefore is the greatest timestamp before the boundary.
	MaxBefore int64
	// Digest is the summary's at the boundary.
	Digest int64
}

// Index is a segment's summary, a sparse list of its boundaries, and the
// transactions whose abort markers it holds.
type Index struct {
	Summary
	Entries []Entry
	Aborted []producer.Aborted
	// NoDigests is set if entries came from a checkpoint that lacks their digests.
	NoDigests bool
}

// NewIndex returns the index of an empty segment.
func NewIndex(base int64) Index {
	return Index{Summary: Summary{
		Base: base, Next: base, FirstTimestamp: batch.NoTimestamp, MaxTimestamp: batch.NoTimestamp, AbortedFrom: math.MaxInt64,
	}}
}

// Add extends the index by a batch. Entries are at least spacing bytes apart.
func (x *Index) Add(b batch.Batch, spacing int64) {
	var last int64
	if n := len(x.Entries); n > 0 {
		last = x.Entries[n-1].Position
	}
	if x.Size-last >= max(spacing, 1) {
		x.Entries = append(x.Entries, Entry{x.End(), x.MaxTimestamp, x.Digest})
	}
	x.Summary.Add(b)
}

// Abort records a transaction whose marker was just added.
func (x *Index) Abort(a producer.Aborted) {
	x.Aborted, x.AbortedFrom = append(x.Aborted, a), min(x.AbortedFrom, a.First)
}

// Floor returns the last indexed boundary whose entry satisfies ok, or else the
// segment's start. Once false, ok must stay false.
func (x *Index) Floor(ok func(Entry) bool) Boundary {
	i := sort.Search(len(x.Entries), func(i int) bool { return !ok(x.Entries[i]) })
	if i == 0 {
		return Boundary{Offset: x.Base}
	}
	return x.Entries[i-1].Boundary
}

// Before returns the last indexed boundary at or before an offset.
func (x *Index) Before(offset int64) Boundary {
	return x.Floor(func(e Entry) bool { return e.Offset <= offset })
}

// Around returns the entries on either side of the batch at a position. The segment's start and
// end count as entries.
func (x *Index) Around(position int64) (before, after Entry) {
	before, after = Entry{Boundary: Boundary{Offset: x.Base}}, Entry{Boundary: x.End(), Digest: x.Digest}
	i := sort.Search(len(x.Entries), func(i int) bool { return x.Entries[i].Position > position })
	if i > 0 {
		before = x.Entries[i-1]
	}
	if i < len(x.Entries) {
		after = x.Entries[i]
	}
	return before, after
}

// AppendAborted appends the aborted transactions that overlap from..to.
func (x *Index) AppendAborted(dst []producer.Aborted, from, to int64) []producer.Aborted {
	i := sort.Search(len(x.Aborted), func(i int) bool { return x.Aborted[i].Last >= from })
	for _, a := range x.Aborted[i:] {
		if a.First < to {
			dst = append(dst, a)
		}
	}
	return dst
}
