package quorum

import (
	"context"
	"fmt"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// The session and election timeouts must allow for a node that is merely slow. Where
// nothing points to that, a silent node is given up sooner. That is fast failover: this
// file has it for brokers, and package raft for the active controller.
const (
	// fastTimeout is the silence after which a broker is fenced.
	fastTimeout = time.Second
	// fastLease is the lease of a broker that agrees to that.
	fastLease = 750 * time.Millisecond
	// overdueTicks without a heartbeat, of the default session's, make a broker overdue.
	overdueTicks = 3
	// minProbeTime is what a silent broker has, at the least, to answer a probe.
	minProbeTime = 200 * time.Millisecond
	// maxTimerDelay is how late the controller may wake, and still trust that it would
	// have heard a broker.
	maxTimerDelay = 100 * time.Millisecond
	// LateMemory is how long a node that was overdue, and yet alive, gets the full timeout.
	LateMemory = time.Minute
	// maxFastPartitions leaves out clusters in which one change of the metadata, or a
	// garbage collection, can hold a node up for a good part of a second.
	maxFastPartitions = 10_000
)

// FastFailover reports whether a node's settings and the cluster allow fast failover.
// Below level 2, a node may be of a release whose leases are too long for it.
func FastFailover(cfg *config.Node, image *metadata.Image) bool {
	return cfg.Quorum.FastFailover && image.Level() >= metadata.Level2 && image.NumPartitions() <= maxFastPartitions
}

func (s *session) overdue() bool {
	return s.shortLease && s.missedTicks >= overdueTicks && s.deadReason == ""
}

// markSilent takes a broker for dead, unless a heartbeat has come since the given count.
// If another is overdue too, the network or this node is the likelier cause.
func (s *sessions) markSilent(b *metadata.Broker, heartbeats uint64) {
	s.update(func() {
		session := s.of(b)
		for _, other := range s.byID {
			if other != session && other.overdue() {
				return
			}
		}
		if session.heartbeats == heartbeats && session.deadReason == "" {
			session.deadReason = fmt.Sprintf("no heartbeat for %v, and no answer to a probe", fastTimeout)
		}
	})
}

// checkOverdue follows each tick, and looks into the brokers that it has made overdue.
func (r *activeController) checkOverdue() {
	image := r.feed.current()
	if !FastFailover(r.server.config(), image) {
		return
	}
	for b := range image.Brokers() {
		if s := r.sessions.peek(b); s.overdue() && s.missedTicks == overdueTicks && time.Since(s.late) > LateMemory {
			r.wg.Go(func() { r.fenceIfSilent(b, s.heartbeats, s.heard) })
		}
	}
}

// checkPredecessor counts the silence that led to this controller's election against the
// broker on the silent node.
func (r *activeController) checkPredecessor() {
	term, ok := r.term.(MajorityTerm)
	if !ok {
		return
	}
	image := r.feed.current()
	id, heard := term.Predecessor()
	if b := image.Broker(id); b != nil && time.Since(heard) > fastTimeout/2 && FastFailover(r.server.config(), image) {
		r.wg.Go(func() { r.fenceIfSilent(b, 0, heard) })
	}
}

// fenceIfSilent takes a broker for dead fastTimeout after it was heard, unless it sends
// another heartbeat or answers a probe by then.
func (r *activeController) fenceIfSilent(b *metadata.Broker, heartbeats uint64, heard time.Time) {
	deadline := time.Now().Add(max(fastTimeout-time.Since(heard), minProbeTime))
	ctx, cancel := context.WithDeadline(r.ctx, deadline)
	defer cancel()
	if probe(ctx, r.server.dialer, b) != probeUnknown {
		return
	}
	if <-ctx.Done(); r.ctx.Err() != nil || time.Since(deadline) > maxTimerDelay {
		return
	}
	r.sessions.markSilent(b, heartbeats)
	notify(r.wake)
}
