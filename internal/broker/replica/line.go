package replica

import (
	"cmp"
	"slices"
	"time"
)

// maxEarly bounds the partitions that are asked for but not (yet) held here.
const maxEarly = 1 << 18

// line is a follower's latest ask, as its leader keeps it.
//
// The two learn of an election at different moments. An ask for another epoch
// is therefore not refused: it waits, unheard, until this broker catches up or
// the follower does. Failover costs no retry and no back-off.
type line struct {
	session     *session
	brokerEpoch int64
	ask         ask
	standing    verdict
	diverging   EpochEnd
	roll        int64 // the latest roll call when the last answer left

	open         bool // the ask is yet to be answered
	urgent, lazy bool // the partition is on that list of the session's
}

// record files an ask among a partition's lines. It returns them, and the index
// of the line that now holds the ask, or -1.
func record(lines []line, s *session, brokerEpoch int64, a ask) ([]line, int) {
	i := slices.IndexFunc(lines, func(l line) bool { return l.session.broker == s.broker })
	switch {
	case a.serial == 0:
		return dropLine(lines, s), -1
	case i < 0:
		i, lines = len(lines), append(lines, line{session: s})
	case lines[i].session == s:
	case cmp.Or(cmp.Compare(brokerEpoch, lines[i].brokerEpoch), cmp.Compare(a.serial, lines[i].ask.serial)) < 0:
		return lines, -1 // It was delayed on a connection that the partition has left.
	default:
		lines[i] = line{session: s}
	}
	l := &lines[i]
	l.brokerEpoch, l.ask, l.standing, l.open = brokerEpoch, a, unheard, true
	return lines, i
}

func dropLine(lines []line, s *session) []line {
	return slices.DeleteFunc(lines, func(l line) bool { return l.session == s })
}

// route hands an ask to its partition, or keeps it until there is one.
func (m *Manager) route(s *session, brokerEpoch int64, a ask, now time.Time) error {
	for {
		if p := m.lookup(a.id); p != nil && p.take(s, brokerEpoch, a, now) {
			return nil
		}
		m.mu.Lock()
		if m.partitions[a.id] == nil {
			defer m.mu.Unlock()
			if len(m.early) >= maxEarly && a.serial != 0 {
				return errMalformed
			}
			if m.early[a.id], _ = record(m.early[a.id], s, brokerEpoch, a); len(m.early[a.id]) == 0 {
				delete(m.early, a.id)
			}
			return nil
		}
		m.mu.Unlock()
	}
}

// hangUp forgets every ask of a session that has ended.
func (m *Manager) hangUp(s *session) {
	m.mu.Lock()
	for id, lines := range m.early {
		if m.early[id] = dropLine(lines, s); len(m.early[id]) == 0 {
			delete(m.early, id)
		}
	}
	m.mu.Unlock()
	for _, p := range m.all() {
		p.take(s, 0, ask{}, time.Time{})
	}
}

// take receives an ask. It returns false if the partition has left the table.
func (p *Partition) take(s *session, brokerEpoch int64, a ask, now time.Time) bool {
	p.mu.Lock()
	defer p.unlock()
	if p.removed {
		return false
	}
	before := len(p.lines)
	var i int
	p.lines, i = record(p.lines, s, brokerEpoch, a)
	switch {
	case p.leader == nil:
		p.offerTail()
	case i >= 0:
		p.hear(&p.lines[i], now)
		p.step(now)
	case len(p.lines) < before:
		p.leader.Disconnected(s.broker)
	}
	return true
}

// surrenderLines gives up the asks of a partition that is leaving the table.
func (p *Partition) surrenderLines() []line {
	p.mu.Lock()
	defer p.mu.Unlock()
	lines := p.lines
	p.lines, p.removed = nil, true
	for i := range lines {
		lines[i].urgent, lines[i].lazy = false, false
	}
	return lines
}

// hear judges an ask, if the time has come. Only one that matches the leader's
// log, in the leader's epoch, counts as an acknowledgement.
func (p *Partition) hear(l *line, now time.Time) {
	a, follower := &l.ask, l.session.broker
	if l.standing != unheard || a.leaderEpoch != p.epoch || !slices.Contains(p.state.Replicas, follower) {
		return
	}
	if p.damage != nil && p.damage.Blocking {
		return // Its log seems shorter than it is: followers would cut good records.
	}
	standing := p.judge(l)
	if standing != matched {
		p.leader.Disconnected(follower)
	} else if !p.leader.Acked(follower, l.brokerEpoch, a.Position, p.m.view.Load().env(now)) {
		return
	}
	l.standing = standing
	if standing == matched && a.flags&prompted != 0 {
		p.leader.Present(follower, l.roll, now)
	}
	if a.flags&suspect != 0 {
		p.verifyAt(a.End)
	}
}

func (p *Partition) judge(l *line) verdict {
	a, start := &l.ask, p.log.Start()
	if a.End < start {
		return outOfRange
	}
	if a.lastEpoch < 0 {
		// An empty log has no history to compare. After an election that lost
		// records, its offset may belong to a history that was abandoned.
		stray := a.End > start && p.state.LossEpoch >= 0 && !p.reliedOn(l.session.broker) && !p.leader.InSync(l.session.broker)
		if stray || a.End > p.leader.End() {
			return outOfRange
		}
		return matched
	}
	var diverges bool
	if l.diverging, diverges = p.diverges(a.lastEpoch, a.End); diverges {
		return diverged
	}
	// Holding the tombstones is not enough: if it led with the records that they delete,
	// it could hand those to a new replica, and drop the tombstones before they follow.
	if max(a.Cleaned, start) < p.floor && a.floor < p.floor && !p.reliedOn(l.session.broker) {
		return missedPurge
	}
	return matched
}
