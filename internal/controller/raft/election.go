package raft

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/tidemark-log/tidemark/internal/controller/quorum"
)

// Raft's timeouts find a leader that has gone silent. At start-up, and when the
// leader's connection breaks, nothing is gained by waiting for them, so the
// voters campaign early, in turn. A mistake costs nothing: voters that still
// hear a leader ignore the pre-vote.
const (
	earlyCampaignPeriod = 2 * time.Second
	// campaignStagger separates the voters' first campaigns, so that votes rarely split.
	campaignStagger = 25 * time.Millisecond
	// voteGracePeriod is how long this node refrains from campaigning after it has voted.
	voteGracePeriod = 250 * time.Millisecond
)

// election is the loop's state for early campaigns.
type election struct {
	campaign   *time.Timer
	earlySince time.Time
	delay      time.Duration // This node's turn.
	quietUntil time.Time
	yieldUntil time.Time // See yields.
	resigning  bool
}

// startEarlyCampaigns starts early campaigns. The voter named gone does not get a turn.
func (l *loop) startEarlyCampaigns(gone uint64) {
	l.earlySince, l.delay = time.Now(), 0
	for _, id := range l.state.conf.GetVoters() {
		if id != gone && id < l.id.raftID() {
			l.delay += campaignStagger
		}
	}
	l.campaign.Reset(l.delay)
}

func (l *loop) campaignEarly() {
	if l.node.BasicStatus().Lead != raft.None || time.Since(l.earlySince) > earlyCampaignPeriod {
		return
	}
	if pause := time.Until(l.quietUntil); pause > 0 {
		l.campaign.Reset(pause)
		return
	}
	// While the disk is busy, this node's last campaign may still be on its way.
	if l.eligible() && len(l.writes) == 0 {
		_ = l.node.Campaign() // Ignored on a node that may not lead.
	}
	l.campaign.Reset(quorum.Backoff(l.earlySince))
}

// noteVote keeps early campaigns from disturbing an election under way.
func (l *loop) noteVote(sent *pb.Message) {
	switch kind := sent.GetType(); {
	case kind == pb.MsgVote, (kind == pb.MsgVoteResp || kind == pb.MsgPreVoteResp) && !sent.GetReject():
		l.quietUntil = time.Now().Add(voteGracePeriod + 2*l.delay)
		if kind == pb.MsgPreVoteResp && sent.GetTo() < l.id.raftID() {
			l.yieldUntil = time.Now().Add(voteGracePeriod)
		}
	case kind == pb.MsgPreVoteResp && time.Since(l.earlySince) > earlyCampaignPeriod:
		l.startEarlyCampaigns(sent.GetTo()) // This node has the better log.
	}
}

// yields reports whether this node should pass up a pre-vote, because it has just given its own
// to a voter with an earlier turn. Voters that are further apart than campaignStagger would
// otherwise both stand, and split the vote.
func (l *loop) yields(m *pb.Message) bool {
	return m.GetType() == pb.MsgPreVoteResp && !m.GetReject() && time.Now().Before(l.yieldUntil)
}

// leaderLost acts on a sign that a node has died, if that is the leader.
func (l *loop) leaderLost(id uint64) {
	if l.node.BasicStatus().Lead == id {
		_ = l.node.ForgetLeader() // Cannot fail.
		l.quietUntil, l.yieldUntil = time.Time{}, time.Time{}
		l.startEarlyCampaigns(id)
	}
}

func (l *loop) leading() bool { return l.node.BasicStatus().RaftState == raft.StateLeader }

func (l *loop) stalled() bool { return l.writeTicks >= stallTicks }

// stall keeps the node out of elections until its disk has finished the current write.
func (l *loop) stall() { l.writeTicks = stallTicks }

func (l *loop) eligible() bool { return !l.resigning && !l.stalled() }

func (l *loop) tick() {
	if len(l.writes) > 0 {
		l.writeTicks++
	}
	if !l.eligible() {
		l.handOver()
	}
	if l.eligible() || l.leading() {
		l.node.Tick()
	} else {
		_ = l.node.ForgetLeader() // Without ticks it would wait for that leader for ever.
	}
	l.reviewConfirmed()
	l.reviewAddresses()
	l.pingMembers()
	l.dropIdlePeers()
}

// handOver asks the best follower to take over. It reports whether this node
// still leads and there is such a follower.
func (l *loop) handOver() bool {
	if !l.leading() {
		return false
	}
	var best, bestMatch uint64
	l.node.WithProgress(func(id uint64, kind raft.ProgressType, p tracker.Progress) {
		if id != l.id.raftID() && kind == raft.ProgressTypePeer && l.alive(id) && p.Match > bestMatch {
			best, bestMatch = id, p.Match
		}
	})
	if best != raft.None && l.node.BasicStatus().LeadTransferee == raft.None {
		l.node.TransferLeader(best)
	}
	return best != raft.None
}

// alive reports whether a member has spoken lately and not refused since.
func (l *loop) alive(id uint64) bool {
	p := l.peers[nodeOf(id)]
	return id == l.id.raftID() || p != nil && !p.refused && time.Since(p.heard) < l.config.Quorum.ElectionTimeout
}

// reviewQuorum makes a leader step down at once when so many voters refuse
// connections that nothing can commit. Requests then fail fast.
func (l *loop) reviewQuorum() {
	voters := l.state.conf.GetVoters()
	left := slices.DeleteFunc(slices.Clone(voters), func(id uint64) bool {
		p := l.peers[nodeOf(id)]
		return p != nil && p.refused
	})
	// Raft checks its quorum once per election timeout, and forgives the first.
	for ticks := 0; len(left) <= len(voters)/2 && l.leading() && ticks < 2*electionTicks; ticks++ {
		l.node.Tick()
	}
}
