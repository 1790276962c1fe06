package replica

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// This file is the old leader's side of a drain. It takes no more writes, and sends
// followers the tail of its log: the records of their epoch that they lack.

// wantsTail reports whether a follower is draining an epoch that this replica knows
// to be over. Until it knows, it responds as the leader.
func (rs *remoteReplicas) wantsTail(r *remoteReplica) bool {
	return r.open && r.fetch.flags&draining != 0 && r.fetch.leaderEpoch < rs.state.LeaderEpoch && rs.state.Leader != rs.m.id
}

// offerTail queues a response to each follower that is draining.
func (rs *remoteReplicas) offerTail() {
	for i := range rs.list {
		switch r := &rs.list[i]; {
		case !rs.wantsTail(r):
		case r.urgent:
			r.session.wakeOrDefer(nil) // The batcher that was to respond may be stuck.
		default:
			r.urgent = true
			r.session.addUrgent(rs.self, true, true)
		}
	}
}

// prepareTail closes the fetch of a draining follower. The response has records and
// nothing else: only a leader may tell a follower to truncate or to commit.
func (rs *remoteReplicas) prepareTail(r *remoteReplica, maxBytes int) partitionData {
	req := &r.fetch
	out := partitionData{from: req.End, to: req.End, maxBytes: maxBytes}
	if rs.hasPrefix(req) {
		_, out.to = rs.log.EndOfEpoch(req.leaderEpoch)
	}
	if out.from < out.to {
		rs.tailSent = time.Now()
	}
	out.fetchResponse = fetchResponse{
		id: rs.id, serial: req.serial, status: matched, flags: draining, diverging: EpochEnd{Epoch: req.leaderEpoch, End: out.to},
		highWatermark: req.highWatermark, start: req.Start, cleaned: req.cleaned,
	}
	r.open = false
	return out
}

// hasPrefix reports whether the follower's log is a prefix of this one.
func (rs *remoteReplicas) hasPrefix(req *fetchRequest) bool {
	if !rs.usable() || req.End < rs.log.Start() {
		return false
	}
	if req.lastEpoch < 0 {
		// An empty follower of a tiered topic begins where the uploads had come to.
		return req.End == rs.log.Start() || rs.config.Remote.Tiered && req.End <= rs.log.HighWatermark()
	}
	_, diverges := rs.divergingEpoch(req.lastEpoch, req.End)
	return !diverges
}

// beingDrained reports whether a follower that may need the tail is still fetching, and
// has not stalled. It stops fetching only after it has written what it was sent.
func (p *Partition) beingDrained(now time.Time) bool {
	if p.leader != nil || p.closed || now.Sub(p.remotes.tailSent) > p.m.view.Load().limits.Stall {
		return false
	}
	return slices.ContainsFunc(p.remotes.list, func(r remoteReplica) bool {
		return r.fetch.leaderEpoch < p.state.LeaderEpoch && p.electable(r.session.broker)
	})
}

// unassign removes a replica that has been moved to another broker. One that was
// the leader stays until it is drained.
func (u *metadataUpdate) unassign(id metadata.PartitionID, state *metadata.Partition) {
	switch p := u.m.lookup(id); {
	case p == nil:
	case !p.unassign(state):
		cmp.Or(p.unassignedBy, u).remove(id)
	case p.unassignedBy == nil:
		p.unassignedBy = u
	}
}

func (p *Partition) unassign(state *metadata.Partition) (stays bool) {
	p.mu.Lock()
	defer p.unlock()
	now := time.Now()
	p.setState(state, now)
	p.updateRole(now)
	p.remotes.offerTail()
	p.startTicking()
	return p.beingDrained(now)
}

// tickUnassigned has an unassigned replica removed once it is drained.
func (p *Partition) tickUnassigned(now time.Time) (stays bool) {
	if p.closed || p.assigned() {
		return false
	}
	if stays = p.beingDrained(now); !stays {
		p.m.drained.push(p)
	}
	return stays
}

// removeDrained removes those replicas, unless they have been assigned again since.
func (m *Manager) removeDrained(ctx context.Context) {
	for m.drained.filled.wait(ctx, 0) {
		for _, p := range m.drained.takeAll(nil) {
			m.applying.Lock()
			if p.unassignedBy != nil && m.lookup(p.id) == p {
				p.unassignedBy.remove(p.id)
			}
			m.applying.Unlock()
		}
	}
}
