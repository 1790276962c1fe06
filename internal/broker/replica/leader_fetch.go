package replica

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
)

// maxEarlyFetches bounds the partitions that followers fetch but this broker does not (yet) hold.
const maxEarlyFetches = 1 << 18

// remoteReplicas holds the latest fetch of each follower that has turned to this broker.
//
// It outlives the leader's role, because two brokers learn of an election at different
// moments. A fetch for another leader epoch is not refused, but parked until either
// side learns of the election. So a failover costs no retry and no back-off.
type remoteReplicas struct {
	*localReplica
	list     []remoteReplica
	detached bool      // the partition has left the manager's table
	tailSent time.Time // when it stopped leading, or last sent records to a draining follower
}

// remoteReplica is the state of one follower's latest fetch.
type remoteReplica struct {
	session     *fetchSession
	brokerEpoch int64
	fetch       fetchRequest
	status      fetchStatus
	diverging   EpochEnd
	told        followerState

	open      bool  // no response has closed the fetch
	streaming bool  // one has left it open
	urgent    bool  // the partition is on the session's urgent list
	lazyUntil int64 // it is on the lazy list while the session's lazyRound is below this
}

// takesAcks reports whether a repetition of the fetch may count. Once the follower is to be told
// to cut its log, it still acknowledges the batches before that response, but will not keep them.
func (r *remoteReplica) takesAcks() bool {
	return r.open && (r.status == matched || r.status == parked)
}

// followerState is what a follower will have once it has applied all responses to its fetch.
// It says only what to send next: it is the fetch that acknowledges.
type followerState struct {
	start, end, highWatermark int64
	cleaned                   cleanerProgress
	check                     int64
}

// recordFetch stores a fetch in a list. It returns the list and the fetch's index, or -1.
func recordFetch(list []remoteReplica, s *fetchSession, brokerEpoch int64, req fetchRequest) ([]remoteReplica, int) {
	i := slices.IndexFunc(list, func(r remoteReplica) bool { return r.session.broker == s.broker })
	switch {
	case req.serial == 0:
		return withoutSession(list, s), -1
	case req.flags&cancelled != 0:
		if i >= 0 && list[i].session == s && list[i].fetch.serial == req.serial {
			list[i].open = false
		}
		return list, -1
	case i < 0:
		i, list = len(list), append(list, remoteReplica{session: s})
	case list[i].session == s:
		if r := &list[i]; r.fetch.serial == req.serial && !r.takesAcks() {
			return list, -1
		}
	case cmp.Or(cmp.Compare(brokerEpoch, list[i].brokerEpoch), cmp.Compare(req.serial, list[i].fetch.serial)) < 0:
		return list, -1 // It was delayed on a connection that the partition has left.
	default:
		list[i] = remoteReplica{session: s}
	}
	r := &list[i]
	if s.version == lockstep && req.flags&appliedLast != 0 {
		req.check = r.told.check // Only one response can have been on its way.
	}
	if req.serial != r.fetch.serial {
		r.open, r.streaming = true, false
		r.told = followerState{start: req.Start, end: req.End, highWatermark: req.highWatermark, cleaned: req.cleaned, check: req.check}
	}
	r.brokerEpoch, r.fetch, r.status = brokerEpoch, req, parked
	return list, i
}

func withoutSession(list []remoteReplica, s *fetchSession) []remoteReplica {
	return slices.DeleteFunc(list, func(r remoteReplica) bool { return r.session == s })
}

// routeFetch hands a fetch to its partition, or keeps it until there is one.
func (m *Manager) routeFetch(s *fetchSession, brokerEpoch int64, req fetchRequest, now time.Time) error {
	for {
		if p := m.lookup(req.id); p != nil && p.receiveFetch(s, brokerEpoch, req, now) {
			return nil
		}
		m.mu.Lock()
		if m.partitions[req.id] == nil {
			defer m.mu.Unlock()
			if len(m.earlyFetches) >= maxEarlyFetches && req.serial != 0 {
				return errMalformed
			}
			list, _ := recordFetch(m.earlyFetches[req.id], s, brokerEpoch, req)
			m.setEarlyFetches(req.id, list)
			return nil
		}
		m.mu.Unlock()
	}
}

func (m *Manager) setEarlyFetches(id metadata.PartitionID, list []remoteReplica) {
	if m.earlyFetches[id] = list; len(list) == 0 {
		delete(m.earlyFetches, id)
	}
}

// closeSession forgets every fetch of a session that has ended.
func (m *Manager) closeSession(s *fetchSession) {
	m.mu.Lock()
	for id, list := range m.earlyFetches {
		m.setEarlyFetches(id, withoutSession(list, s))
	}
	m.mu.Unlock()
	for _, p := range m.all() {
		p.receiveFetch(s, 0, fetchRequest{}, time.Time{})
	}
}

// receiveFetch returns false if the partition has left the manager's table.
func (p *Partition) receiveFetch(s *fetchSession, brokerEpoch int64, req fetchRequest, now time.Time) bool {
	p.mu.Lock()
	defer p.unlock()
	rs := &p.remotes
	if rs.detached {
		return false
	}
	before := len(rs.list)
	var i int
	switch rs.list, i = recordFetch(rs.list, s, brokerEpoch, req); {
	case p.leader == nil:
		rs.offerTail()
	case i >= 0:
		p.leader.handleFetch(&rs.list[i], now)
		p.leader.step(now)
	case len(rs.list) < before:
		p.leader.isr.Disconnected(s.broker)
	}
	return true
}

// detach gives up the fetches of a partition that is leaving the manager's table.
func (rs *remoteReplicas) detach() (list []remoteReplica) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	list, rs.list, rs.detached = rs.list, nil, true
	for i := range list {
		list[i].urgent, list[i].lazyUntil = false, 0
	}
	return list
}

// beginEpoch has every fetch compared with the log anew. A replica that has repaired its log
// leads again in the same epoch, and cannot vouch for what it streamed before: those
// followers must reconnect, and say what they have.
func (rs *remoteReplicas) beginEpoch() {
	for i := range rs.list {
		r := &rs.list[i]
		if r.status = parked; r.streaming && r.fetch.leaderEpoch == rs.epoch {
			r.open = false
			r.session.conn.Close(nil)
		}
	}
}

// handleFetch gives a parked fetch its status, if it is for the leader's epoch. Its
// offset counts as an acknowledgement only if the follower's log matches the leader's.
func (l *leader) handleFetch(r *remoteReplica, now time.Time) {
	req, follower := &r.fetch, r.session.broker
	if r.status != parked || req.leaderEpoch != l.epoch || !slices.Contains(l.state.Replicas, follower) {
		return
	}
	if l.damage != nil && l.damage.Blocking {
		return // The log seems shorter than it is: followers would truncate good records.
	}
	status := l.compareLogs(r)
	if status != matched {
		l.isr.Disconnected(follower)
	} else if !l.isr.Acked(follower, r.brokerEpoch, req.Position, l.m.view.Load().env(now)) {
		return
	}
	if r.status = status; status == matched {
		l.isr.AckedCheck(follower, req.check, now)
	}
	if req.flags&sawCorruption != 0 {
		l.verifyAt(req.End)
	}
}

func (l *leader) compareLogs(r *remoteReplica) fetchStatus {
	req, follower, start := &r.fetch, r.session.broker, l.log.Start()
	if req.End < start {
		return outOfRange
	}
	outsider := !l.electable(follower) && !l.isr.InSync(follower)
	if req.lastEpoch < 0 {
		// An empty log has no epochs to compare. After an election that lost
		// records, its offset may belong to a history that was abandoned.
		from := l.copyFrom()
		abandoned := req.End > from && l.state.LossEpoch >= 0
		if outsider && (abandoned || req.End < from) || req.End > l.isr.End() {
			return outOfRange
		}
		return matched
	}
	var diverges bool
	if r.diverging, diverges = l.divergingEpoch(req.lastEpoch, req.End); diverges {
		return diverged
	}
	// A log that began at another leader's start has no epochs from before that, so it cannot tell
	// whether the follower's last records were committed. Those of an electable follower were.
	if outsider && l.log.EpochAt(req.End-1) == epoch.None && l.log.EpochAt(req.End) != req.lastEpoch {
		return outOfRange
	}
	// Holding the tombstones is not enough: if it led with the records that they delete,
	// it could hand those to a new replica, and drop the tombstones before they follow.
	// An electable follower is spared, unless its log ends too early to be complete.
	if max(req.Cleaned, start, req.cleaned.byAll) < l.cleaned.byAll && (req.End < l.cleaned.byAll || !l.electable(follower)) {
		return missedPurge
	}
	return matched
}

// verifyAt checks the leader's own copy of a batch that a follower found corrupt.
// The leader sends what it just wrote unread, so a follower may be the first to see damage.
func (l *leader) verifyAt(offset int64) {
	if l.verifying || l.damage != nil {
		return
	}
	l.verifying = l.m.tasks.start(func(ctx context.Context) {
		l.self.Verify(ctx, offset, offset+1)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.verifying = false
	})
}
