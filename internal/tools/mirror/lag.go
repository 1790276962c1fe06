package mirror

import (
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// freshness tracks the last moment at which the source had nothing that a partition's copy
// lacks now. It goes by this machine's clock, so an idle partition is not behind, and one
// whose source cannot be reached is.
type freshness struct {
	asOf time.Time
	// The source's log ended at end at the time seen, which is zero once the copy has come so far.
	end  int64
	seen time.Time
	// exact is false until the copy has caught up once. Until then only the records' timestamps tell.
	exact bool
}

// sawEnd notes where the source's log ended, when asked at that time.
func (f *freshness) sawEnd(end, copied int64, asked time.Time) {
	if f.seen.IsZero() || copied >= end {
		f.end, f.seen = end, asked
	}
	if f.asOf.IsZero() {
		f.asOf = asked
	}
	f.reached(copied, nil)
}

// reached notes where the copy ends, and the batches that took it there.
func (f *freshness) reached(copied int64, batches []byte) {
	if !f.seen.IsZero() && copied >= f.end {
		f.asOf, f.seen, f.exact = f.seen, time.Time{}, true
	}
	for !f.exact {
		b, rest, err := batch.Next(batches)
		if err != nil {
			return
		}
		if stamp := time.UnixMilli(b.MaxTimestamp()); b.MaxTimestamp() > 0 && stamp.Before(f.seen) {
			f.asOf = stamp
		}
		batches = rest
	}
}

// SecondsBehind is how much of the source's time the copy lacks, as of now.
func (t TopicStatus) SecondsBehind(now time.Time) float64 {
	if t.CompleteAsOf.IsZero() {
		return 0
	}
	return max(now.Sub(t.CompleteAsOf), 0).Seconds()
}

// SecondsBehind is that of the topic which is furthest behind.
func (s Status) SecondsBehind(now time.Time) (seconds float64) {
	for _, t := range s.Topics {
		seconds = max(seconds, t.SecondsBehind(now))
	}
	return seconds
}
