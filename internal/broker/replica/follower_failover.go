package replica

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// failoverTimeout is how long after losing a leader's connection its replacement is waited for.
const failoverTimeout = time.Second

// Failover is the suspicion that a broker has just died, because a fetcher's connection to
// it broke. Followers see that as early as clients do, and so before any election.
type Failover struct {
	Broker int32

	deadline time.Time
	settled  chan struct{}
	image    *metadata.Image // the first that has the broker fenced; read it after settled is closed
}

// Await returns the metadata that has the broker fenced, once this broker has acted on it. It
// returns nil if the broker turns out to be alive, if that takes too long, or if ctx ends.
func (f *Failover) Await(ctx context.Context) *metadata.Image {
	ctx, cancel := context.WithDeadline(ctx, f.deadline)
	defer cancel()
	select {
	case <-f.settled:
		return f.image
	case <-ctx.Done():
		return nil
	}
}

// Failovers returns the brokers that have lately been suspected. It first asks the kernel about each
// fetcher's connection: on a busy broker, a client's request can be served before a fetcher has woken.
func (m *Manager) Failovers() []*Failover {
	m.fetchers.checkConnections()
	fs := &m.failovers
	fs.mu.Lock()
	defer fs.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(fs.byBroker, func(_ int32, f *Failover) bool { return now.After(f.deadline) })
	return slices.Collect(maps.Values(fs.byBroker))
}

func (fs *fetchers) checkConnections() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, f := range fs.byKey {
		f.mu.Lock()
		if f.answered && f.serving.conn.HungUp() {
			f.m.failovers.suspect(f.key.leader, time.Now())
		}
		f.mu.Unlock()
	}
}

func (f *fetcher) leaderAnswered() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.answered = true
	f.m.failovers.acquit(f.key.leader)
}

// connectionEnded suspects the leader if a connection that worked broke, and was not closed here.
func (f *fetcher) connectionEnded(broke bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if broke && f.answered {
		f.m.failovers.suspect(f.key.leader, time.Now())
	}
	f.answered = false
}

// failovers holds the latest Failover of each broker. Its mutex is taken after a fetcher's.
type failovers struct {
	mu       sync.Mutex
	byBroker map[int32]*Failover
}

func (fs *failovers) suspect(broker int32, now time.Time) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f := fs.byBroker[broker]; f == nil || now.After(f.deadline) {
		fs.byBroker[broker] = &Failover{Broker: broker, deadline: now.Add(failoverTimeout), settled: make(chan struct{})}
	}
}

// acquit is for a broker that has answered on a new connection.
func (fs *failovers) acquit(broker int32) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f := fs.byBroker[broker]; f != nil && f.image == nil {
		close(f.settled)
	}
	delete(fs.byBroker, broker)
}

// applied settles the failovers that an image completes. They stay listed, for the
// requests that began with an earlier one.
func (fs *failovers) applied(image *metadata.Image) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for id, f := range fs.byBroker {
		if b := image.Broker(id); f.image == nil && (b == nil || b.Fenced) {
			f.image = image
			close(f.settled)
		}
	}
}
