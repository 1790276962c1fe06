package quorum

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// distrustFor is how long a broker that has found a controller takes no lease from an earlier one.
// By then that has stepped down, or else the metadata was recovered and the epochs went back.
const distrustFor = time.Minute

// lease is the time until which a broker may assume that it has not been fenced and
// has missed no election. A heartbeat renews it, once the broker has applied the
// metadata that the controller had then.
//
// It lasts half a session from when the heartbeat left. A controller fences after
// a whole session of silence, and one that has just taken over after two thirds.
// Under fast failover it lasts fastLease, and a controller fences after fastTimeout.
type lease struct {
	until atomic.Pointer[time.Time]

	mu      sync.Mutex
	applied metadata.Position
	// The oldest renewal that waits for its metadata, if next is set.
	next    *time.Time
	awaited metadata.Position
	// The latest controller that was found active, which may fence the broker whatever another says.
	controllerEpoch int64
	distrustUntil   time.Time
}

func (l *lease) noteController(epoch int64, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if epoch >= l.controllerEpoch || now.After(l.distrustUntil) {
		l.controllerEpoch, l.distrustUntil = epoch, now.Add(distrustFor)
	}
}

func (l *lease) renew(until time.Time, head metadata.Position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if head.ControllerEpoch < l.controllerEpoch && until.Before(l.distrustUntil) {
		return
	}
	if l.applied.Compare(head) >= 0 {
		l.until.Store(&until)
		l.next = nil
	} else if l.next == nil {
		l.next, l.awaited = &until, head
	}
}

func (l *lease) noteApplied(position metadata.Position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.applied = position; l.next != nil && position.Compare(l.awaited) >= 0 {
		l.until.Store(l.next)
		l.next = nil
	}
}

// revoke is for a broken session, which can get a broker fenced at once.
func (l *lease) revoke() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.until.Store(nil)
	l.next = nil
}

// Leased reports whether the active controller has lately confirmed that this broker
// is alive and its metadata current. It rests on timing, and takes no lock.
func (c *Client) Leased(now time.Time) bool {
	until := c.lease.until.Load()
	return until != nil && now.Before(*until)
}
