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
// to be over. Until it knows, it answers as the leader that it takes itself for.
func (p *Partition) wantsTail(l *line) bool {
	return l.open && l.ask.flags&draining != 0 && l.ask.leaderEpoch < p.state.LeaderEpoch && p.state.Leader != p.m.id
}

// offerTail has the followers that are draining answered.
func (p *Partition) offerTail() {
	for i := range p.lines {
		switch l := &p.lines[i]; {
		case !p.wantsTail(l):
		case l.urgent:
			l.session.alert(nil) // The courier that was to see to it may be held up.
		default:
			l.urgent = true
			l.session.list(p, true, true)
		}
	}
}

// prepareTail closes an ask of a draining follower. The answer brings records and
// nothing else: only a leader may tell a follower to cut or to commit.
func (p *Partition) prepareTail(l *line, maxBytes int) parcel {
	a := &l.ask
	out := parcel{from: a.End, to: a.End, maxBytes: maxBytes}
	if p.continues(a) {
		_, out.to = p.log.EndOfEpoch(a.leaderEpoch)
	}
	if out.from < out.to {
		p.tailSent = time.Now()
	}
	out.answer = answer{
		id: p.id, serial: a.serial, verdict: matched, flags: draining, diverging: EpochEnd{Epoch: a.leaderEpoch, End: out.to},
		highWatermark: a.highWatermark, start: a.Start, compaction: a.compaction,
	}
	l.open = false
	return out
}

// continues reports whether the follower's log is a prefix of this one.
func (p *Partition) continues(a *ask) bool {
	if p.retired || p.offline != nil || a.End < p.log.Start() {
		return false
	}
	if a.lastEpoch < 0 {
		return a.End == p.log.Start()
	}
	_, diverges := p.diverges(a.lastEpoch, a.End)
	return !diverges
}

// beingDrained reports whether a follower that may need the tail has yet to leave, and
// is still worth waiting for. It leaves only after it has written what it was sent.
func (p *Partition) beingDrained(now time.Time) bool {
	if p.leader != nil || p.retired || now.Sub(p.tailSent) > p.m.view.Load().limits.Stall {
		return false
	}
	return slices.ContainsFunc(p.lines, func(l line) bool {
		return l.ask.leaderEpoch < p.state.LeaderEpoch && p.reliedOn(l.session.broker)
	})
}

// unassign removes a replica that has been moved to another broker. One that was
// the leader stays until it is drained.
func (u *update) unassign(id metadata.PartitionID, state *metadata.Partition) {
	switch p := u.m.lookup(id); {
	case p == nil:
	case !p.staysForDrain(state):
		cmp.Or(p.unassignedBy, u).remove(id)
	case p.unassignedBy == nil:
		p.unassignedBy = u
	}
}

func (p *Partition) staysForDrain(state *metadata.Partition) bool {
	p.mu.Lock()
	defer p.unlock()
	now := time.Now()
	p.setState(state, now)
	p.takeRole(now)
	p.offerTail()
	p.patrol()
	return p.beingDrained(now)
}

func (p *Partition) assigned() bool { return slices.Contains(p.state.Replicas, p.m.id) }

// tickUnassigned has a replica that stayed for a drain removed when that is over. It
// reports whether the replica still stays.
func (p *Partition) tickUnassigned(now time.Time) bool {
	if p.retired || p.assigned() {
		return false
	}
	if p.beingDrained(now) {
		return true
	}
	p.m.drained.push(p)
	return false
}

// removeDrained removes those replicas, unless they have been assigned again since.
func (m *Manager) removeDrained(ctx context.Context) {
	for m.drained.filled.wait(ctx, 0) {
		for _, p := range m.drained.drain(nil) {
			m.applying.Lock()
			if p.unassignedBy != nil && m.lookup(p.id) == p {
				p.unassignedBy.remove(p.id)
			}
			m.applying.Unlock()
		}
	}
}
