package replica

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// throttleBurst is how much unused time a throttle remembers. It makes up for
// round trips and late timers, and is too short to allow a noticeable spike.
const throttleBurst = 100 * time.Millisecond

// throttle holds traffic to a rate in bytes per second (KIP-73). Batches cannot be
// split, so it runs on debt: whatever is sent is spent, and the next waits until that
// is paid off. The rate is given with each call, so a change acts at once.
type throttle struct {
	mu   sync.Mutex
	debt float64 // in bytes; negative for credit
	at   time.Time
}

func (t *throttle) spend(bytes int, rate int64, now time.Time) time.Duration {
	if rate == config.Unlimited {
		return 0
	}
	perSecond := float64(max(rate, 1))
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.After(t.at) {
		t.debt = max(t.debt-now.Sub(t.at).Seconds()*perSecond, -throttleBurst.Seconds()*perSecond)
		t.at = now
	}
	t.debt += float64(bytes)
	return time.Duration(max(t.debt, 0) / perSecond * float64(time.Second))
}

// delay returns how long to wait before sending more.
func (t *throttle) delay(rate int64, now time.Time) time.Duration { return t.spend(0, rate, now) }

// pace returns the throttle as storage takes it.
func (t *throttle) pace(rate func() int64) storage.Throttle {
	return func(ctx context.Context, bytes int) error {
		delay := t.spend(bytes, rate(), time.Now())
		for delay > 0 && wait.Sleep(ctx, min(delay, time.Second)) == nil {
			delay = t.delay(rate(), time.Now())
		}
		return ctx.Err()
	}
}

// burstBytes returns how much to send at a time for an even flow at that rate.
func burstBytes(rate int64) int {
	return int(min(max(rate/int64(time.Second/throttleBurst), 1), math.MaxInt32))
}
