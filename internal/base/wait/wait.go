// Package wait pauses a goroutine, and spaces out retries. It holds no state.
package wait

import (
	"context"
	"time"
)

// Sleep waits for d. It returns ctx's error if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Backoff bounds the pause between attempts at something that keeps failing.
type Backoff struct{ Min, Max time.Duration }

// Next returns the pause that follows one of length previous: twice as long.
// Pass 0 for the first.
func (b Backoff) Next(previous time.Duration) time.Duration { return b.clamp(2 * previous) }

// Since returns the pause for something that has been failing since start: a
// tenth of the time spent. It adds little to a short outage, so it suits
// retries on the path of a failover.
func (b Backoff) Since(start time.Time) time.Duration { return b.clamp(time.Since(start) / 10) }

func (b Backoff) clamp(d time.Duration) time.Duration { return min(max(d, b.Min), b.Max) }
