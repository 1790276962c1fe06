package quorum

import (
	"context"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// verdict is what a probe of a broker's address found.
type verdict int

const (
	unsure verdict = iota
	running
	refused
	replaced // Another process answers there.
)

// A dying process may close its session before its listener, and then accept
// the probe only to reset it. So a probe that breaks is tried again.
const (
	probeTimeout = time.Second
	probeTries   = 8
)

func probe(ctx context.Context, dialer wire.Dialer, b *metadata.Broker) verdict {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	peer := wire.NewPeer(dialer, b.InternalAddress())
	defer peer.Close()
	for try := range probeTries {
		var reply probeReply
		switch err := wire.CallJSON(ctx, peer, keyProbe, struct{}{}, &reply); {
		case err == nil && reply.Incarnation == b.Incarnation:
			return running
		case err == nil:
			return replaced
		case wire.IsRefused(err):
			return refused
		case !Sleep(ctx, 2*time.Millisecond<<try):
			return unsure
		}
	}
	return unsure
}

// Lives probes the process that made a registration. Unless sure, it may be
// either dead or out of reach.
func Lives(ctx context.Context, dialer wire.Dialer, r metadata.Registration) (lives, sure bool) {
	found := probe(ctx, dialer, &metadata.Broker{Registration: r})
	return found == running, found != unsure
}

// suspect has a broker probed soon.
func (r *runner) suspect(id int32) {
	select {
	case r.suspects <- id:
	default: // The session timeout remains.
	}
}

// watch keeps the sessions' time and starts probes. It is apart from the
// deciding goroutine, which may be waiting for a commit.
func (r *runner) watch() {
	for b := range r.feed.current().Brokers() {
		r.check(b)
	}
	ticker := time.NewTicker(r.sessions.timeout / sessionTicks)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			r.sessions.tick()
			nudge(r.wake)
		case id := <-r.suspects:
			r.check(r.feed.current().Broker(id))
		case <-r.ctx.Done():
			return
		}
	}
}

// check probes a broker in the background, unless it is known to be gone.
func (r *runner) check(b *metadata.Broker) {
	if b == nil {
		return
	}
	if before := r.sessions.peek(b); before.gone == "" {
		r.wg.Go(func() {
			r.sessions.bury(b, before.beats, probe(r.ctx, r.server.dialer, b))
			nudge(r.wake)
		})
	}
}
