package wait

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		if err := Sleep(ctx, time.Second); err != nil || time.Since(start) != time.Second {
			t.Errorf("a full sleep returned %v after %v", err, time.Since(start))
		}
		if err := Sleep(ctx, time.Hour); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 3*time.Second {
			t.Errorf("an interrupted sleep returned %v after %v", err, time.Since(start))
		}
	})
}

func TestBackoffStaysWithinItsBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const s = time.Second
		b, now := Backoff{Min: s, Max: 5 * s}, time.Now()
		got := []time.Duration{b.Next(0), b.Next(s), b.Next(4 * s), b.Since(now), b.Since(now.Add(-30 * s)), b.Since(now.Add(-time.Hour))}
		if want := []time.Duration{s, 2 * s, 5 * s, s, 3 * s, 5 * s}; !slices.Equal(got, want) {
			t.Errorf("pauses are %v, want %v", got, want)
		}
	})
}
