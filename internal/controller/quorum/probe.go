package quorum

import (
	"context"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// probeResult is what a probe of a broker's address found.
type probeResult int

const (
	probeUnknown probeResult = iota
	probeRunning
	probeRefused
	probeReplaced // Another process answers there.
)

// A dying process may close its session before its listener, and then accept
// the probe only to reset it. So a probe that breaks is tried again.
const (
	probeTimeout = time.Second
	probeTries   = 8
)

func probe(ctx context.Context, dialer wire.Dialer, b *metadata.Broker) probeResult {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	peer := wire.NewPeer(dialer.On(b.InterBrokerListener), b.InternalAddress())
	defer peer.Close()
	for try := range probeTries {
		var reply probeReply
		switch err := wire.CallJSON(ctx, peer, apikey.ProbeBroker, struct{}{}, &reply); {
		case err == nil && reply.Incarnation == b.Incarnation:
			return probeRunning
		case err == nil:
			return probeReplaced
		case wire.IsRefused(err):
			return probeRefused
		case wait.Sleep(ctx, 2*time.Millisecond<<try) != nil:
			return probeUnknown
		}
	}
	return probeUnknown
}

// ProbeBroker probes the process that made a registration. If sure is false, it may be dead
// or only unreachable.
func ProbeBroker(ctx context.Context, dialer wire.Dialer, r metadata.Registration) (alive, sure bool) {
	found := probe(ctx, dialer, &metadata.Broker{Registration: r})
	return found == probeRunning, found != probeUnknown
}

// queueProbe has a broker probed soon.
func (r *activeController) queueProbe(id int32) {
	select {
	case r.probeQueue <- id:
	default: // The session timeout remains.
	}
}

// watch advances the sessions' clock and starts probes. It does not run on the
// deciding goroutine, which may be waiting for a commit.
func (r *activeController) watch() {
	for b := range r.feed.current().Brokers() {
		r.check(b)
	}
	r.checkPredecessor()
	ticker := time.NewTicker(r.sessions.timeout / sessionTicks)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			r.sessions.tick()
			r.checkOverdue()
			notify(r.wake)
		case id := <-r.probeQueue:
			r.check(r.feed.current().Broker(id))
		case <-r.ctx.Done():
			return
		}
	}
}

// check probes a broker in the background, unless it is known to be gone.
func (r *activeController) check(b *metadata.Broker) {
	if b == nil {
		return
	}
	if before := r.sessions.peek(b); before.deadReason == "" {
		r.wg.Go(func() {
			r.sessions.markDead(b, before.heartbeats, probe(r.ctx, r.server.dialer, b))
			notify(r.wake)
		})
	}
}
