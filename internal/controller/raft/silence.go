package raft

import (
	"encoding/binary"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Under fast failover (see quorum.FastFailover), a follower gives up its leader after 750 ms,
// which is three heartbeats. The time passes in steps, so that a pause of the follower
// itself counts as one of them, and it reads what the leader has sent meanwhile.
const (
	firstSilenceStep = 375 * time.Millisecond
	silenceStep      = 125 * time.Millisecond
	silenceSteps     = 4
	// lateSteps make a leader late, if it is then heard after all.
	lateSteps = 2
)

// silence is the loop's record of the last leader.
type silence struct {
	silenceTimer *time.Timer
	silentSteps  int

	lastLeader uint64
	leaderFast bool      // It offered fast failover.
	leaderLate time.Time // When it was last late.
	// leaderHeard is the latest time at which this node, or one that has voted for
	// it, may have heard a leader.
	leaderHeard time.Time
}

// noteMessage follows Raft's handling of a message, whose sender may offer fast failover.
func (l *loop) noteMessage(m *pb.Message, fast bool) {
	status := l.node.BasicStatus()
	if m.GetTerm() != status.GetTerm() {
		return
	}
	switch m.GetType() {
	case pb.MsgHeartbeat, pb.MsgApp, pb.MsgSnap:
		l.noteLeader(m.GetFrom(), fast)
	case pb.MsgVoteResp:
		l.noteVoterSilence(m.GetContext())
	}
}

// noteHeartbeatAnswer takes the stamp off an answer, before Raft mistakes it for a ReadIndex request's.
// Only the stamp tells which heartbeat arrived: several may be unanswered, and the later ones lost.
func (l *loop) noteHeartbeatAnswer(m *pb.Message, from *peer) {
	stamp := m.GetContext()
	m.Context = nil
	if len(stamp) != 8 || l.active == nil || m.GetTerm() != l.active.raftTerm {
		return
	}
	if sent := l.active.began.Add(time.Duration(binary.BigEndian.Uint64(stamp))); sent.After(from.confirmed) {
		from.confirmed = sent
		l.reviewConfirmed()
	}
}

func (l *loop) noteLeader(id uint64, fast bool) {
	now := time.Now()
	if id != l.lastLeader {
		l.leaderLate = time.Time{}
	} else if l.silentSteps >= lateSteps {
		l.leaderLate = now
	}
	l.lastLeader, l.leaderFast, l.leaderHeard, l.silentSteps = id, fast, now, 0
	if fast && l.config.Quorum.FastFailover {
		l.silenceTimer.Reset(firstSilenceStep)
	} else {
		l.silenceTimer.Stop()
	}
}

func (l *loop) leaderPunctual() bool { return time.Since(l.leaderLate) > quorum.LateMemory }

func (l *loop) countSilence() {
	if l.silentSteps++; l.silentSteps < silenceSteps {
		l.silenceTimer.Reset(silenceStep)
	} else if l.leaderPunctual() {
		l.leaderLost(l.lastLeader)
	}
}

// noteSending stamps a heartbeat with the term's age, which the answer repeats. To a vote it adds for
// how many milliseconds this node has heard no leader. Raft has no other use for either's context here.
func (l *loop) noteSending(m *pb.Message) {
	switch kind := m.GetType(); {
	case kind == pb.MsgHeartbeat && l.active != nil && l.state.image.Level() >= metadata.Level2:
		m.Context = binary.BigEndian.AppendUint64(nil, uint64(time.Since(l.active.began)))
	case kind == pb.MsgVoteResp && l.leaderFast:
		m.Context = binary.BigEndian.AppendUint64(nil, uint64(time.Since(l.leaderHeard).Milliseconds()))
	}
}

// noteVoterSilence takes a vote that does not tell to mean no silence at all.
func (l *loop) noteVoterSilence(context []byte) {
	heard := time.Now()
	if len(context) == 8 {
		heard = heard.Add(-time.Duration(binary.BigEndian.Uint64(context)) * time.Millisecond)
	}
	if heard.After(l.leaderHeard) {
		l.leaderHeard = heard
	}
}

// succeed starts a term's records of its predecessor and of its majority. The commit
// with which the term takes over will bear the latter out.
func (l *loop) succeed(t *term) {
	t.predecessor, t.predecessorHeard = metadata.NoBroker, l.leaderHeard
	if l.leaderFast && l.leaderPunctual() {
		t.predecessor = nodeOf(l.lastLeader)
	}
	l.lastLeader, l.leaderFast = raft.None, false
	l.silenceTimer.Stop()
	t.began = time.Now()
	l.reviewConfirmed()
}

// reviewConfirmed works out when a majority was last known to follow this leader.
func (l *loop) reviewConfirmed() {
	if l.active == nil {
		return
	}
	voters := l.state.conf.GetVoters()
	if len(voters) <= 1 {
		l.active.confirmed.Store(nil)
		return
	}
	times := make([]time.Time, len(voters))
	for i, id := range voters {
		times[i] = l.active.began
		if p := l.peers[nodeOf(id)]; id == l.id.raftID() {
			times[i] = time.Now()
		} else if p != nil && p.confirmed.After(times[i]) {
			times[i] = p.confirmed
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	l.active.confirmed.Store(&times[(len(times)-1)/2])
}

// Predecessor implements quorum.MajorityTerm.
func (t *term) Predecessor() (id int32, heard time.Time) { return t.predecessor, t.predecessorHeard }

// Unconfirmed implements quorum.MajorityTerm. Below level 2, heartbeats have no stamps, and no
// successor relies on it.
func (t *term) Unconfirmed() time.Duration {
	if confirmed := t.confirmed.Load(); confirmed != nil && t.store.Image().Level() >= metadata.Level2 {
		return time.Since(*confirmed)
	}
	return 0
}
