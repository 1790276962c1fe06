package raft

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// AddVoter takes in the controller at address as a learner, and returns once it
// has caught up and been promoted. Of a voter, it changes the address.
func (s *Store) AddVoter(ctx context.Context, id int32, address string) error {
	m, known := s.applied.Load().members[id]
	voter := known && s.applied.Load().votes(m)
	if voter && (m.Address == address || id == s.id.Node) {
		return errcode.New(kerr.DuplicateVoter, "Controller %d is already a voter.", id)
	}
	g, err := s.askNodeInfo(ctx, id, address)
	if err != nil && voter {
		return errcode.New(kerr.DuplicateVoter, "Controller %d is already a voter, at %s. To move it, start it at the new address first: %v.", id, m.Address, err)
	} else if err != nil {
		return errcode.New(kerr.InvalidRequest, "Start the new controller first: %v.", err)
	}
	if conflict(g.ClusterID, s.clusterID()) {
		return errcode.New(kerr.InconsistentClusterID, "Controller %d belongs to cluster %s, not %s.", id, g.ClusterID, s.clusterID())
	}
	if level := s.Image().Level(); g.knownLevel() < level {
		return errcode.New(kerr.InvalidRequest,
			"The cluster runs at %s %d, but the release of controller %d knows only %d. Upgrade the controller.", metadata.LevelFeature, level, id, g.knownLevel())
	}
	if err := s.onLoop(ctx, func(l *loop) error { return l.useAddress(g, address) }); err != nil {
		return err
	}
	return s.await(ctx, func(l *loop) (bool, error) {
		m, known := l.state.members[id]
		switch {
		case known && l.state.votes(m) && m == member{g.identity, address}:
			return !l.changing(), nil
		case l.active == nil:
			return false, kerr.NotController
		case !known && l.mayChange():
			l.change(fmt.Sprintf("Controller %d joins the quorum, and will vote once it has caught up.", id),
				&member{g.identity, address}, confChange(pb.ConfChangeAddLearnerNode, g.identity))
		}
		return false, nil
	})
}

// useAddress sends a node's messages to the address at which it has just described
// itself. If it is a member, reviewMembers does the rest.
func (l *loop) useAddress(g nodeInfo, address string) error {
	if m, known := l.state.members[g.Node]; known && m.identity != g.identity && address != l.addressOf(g.Node) {
		if l.alive(m.raftID()) {
			return errcode.New(kerr.DuplicateVoter, "Controller %d is running at %s. Stop it first, or give the new one another node.id.", g.Node, l.addressOf(g.Node))
		}
		if err := g.standsFor(m, l.clusterID()); err != nil {
			return errcode.New(kerr.InvalidRequest, "Controller %d cannot move to %s: %v. Start it on its own directory, or on an empty one.", g.Node, address, err)
		}
	}
	l.location(g.Node).found = address
	return nil
}

// RemoveVoter takes a voter or a learner out, unless that would cost the quorum.
// The leader, asked to remove itself, hands over and answers NOT_CONTROLLER.
func (s *Store) RemoveVoter(ctx context.Context, id int32) error {
	if _, ok := s.applied.Load().members[id]; !ok {
		return errcode.New(kerr.VoterNotFound, "Controller %d is not in the quorum.", id)
	}
	return s.await(ctx, func(l *loop) (bool, error) {
		m, known := l.state.members[id]
		switch {
		case !known:
			return !l.changing(), nil
		case l.active == nil:
			return false, kerr.NotController
		case !l.mayChange():
			return false, nil
		case !l.quorumWithout(m):
			return false, errcode.New(kerr.InvalidRequest,
				"Without controller %d, no majority of the voters would be running. Start or remove the missing ones, or add another, first.", id)
		case id == s.id.Node:
			l.handOver()
			return false, kerr.NotController
		}
		l.change(fmt.Sprintf("Controller %d leaves the quorum, as requested.", id), nil, confChange(pb.ConfChangeRemoveNode, m.identity))
		return false, nil
	})
}

func (l *loop) quorumWithout(m member) bool {
	var voters, alive int
	for _, id := range l.state.conf.GetVoters() {
		if id == m.raftID() {
			continue
		}
		if voters++; l.alive(id) {
			alive++
		}
	}
	return alive > voters/2
}

func (l *loop) changing() bool { return l.active != nil && l.changeTerm == l.active.raftTerm }

func (l *loop) mayChange() bool {
	return l.active != nil && !l.changing() && len(l.state.conf.GetVotersOutgoing()) == 0
}

// proposeEmptyEntry follows a change of members with an empty entry, whose commit completes the
// change. A member acts on a change only once it learns that it is committed, which
// that entry tells it. Until a majority knows, they may be unable to replace this
// leader.
func (l *loop) proposeEmptyEntry() {
	if l.needsEmptyEntry && (!l.changing() || l.node.Propose(nil) == nil) { // Raft takes none during a hand-over.
		l.needsEmptyEntry = false
	}
}

func confChange(kind pb.ConfChangeType, id identity) *pb.ConfChangeSingle {
	return &pb.ConfChangeSingle{Type: kind.Enum(), NodeId: new(id.raftID())}
}

func (l *loop) change(why string, added *member, changes ...*pb.ConfChangeSingle) {
	change := &pb.ConfChangeV2{Changes: changes}
	if added != nil {
		change.Context, _ = json.Marshal(added) // Plain values cannot fail.
	}
	if l.node.ProposeConfChange(change) == nil {
		l.changeTerm = l.active.raftTerm
		l.logger.Info(why, event.Controller.Attr())
	}
}

// reviewMembers lets the leader replace a member that has lost its log, store the
// address of one that has moved, and promote a learner that has caught up.
func (l *loop) reviewMembers() {
	l.proposeEmptyEntry()
	for id, m := range l.state.members {
		p := l.peers[id]
		switch {
		case p == nil || !l.mayChange():
		case p.repliedAs != identity{} && p.repliedAs != m.identity:
			l.change(fmt.Sprintf("Controller %d came back without its metadata log. It will vote again once it has caught up.", id),
				&member{p.repliedAs, m.Address}, confChange(pb.ConfChangeRemoveNode, m.identity), confChange(pb.ConfChangeAddLearnerNode, p.repliedAs))
		case p.repliedAs == m.identity && l.movedTo(m) != "":
			l.commitAddress(m, l.movedTo(m))
		case !l.state.votes(m) && l.alive(m.raftID()) && l.matched(m.raftID()) >= l.state.index:
			l.change(fmt.Sprintf("Controller %d has caught up, and becomes a voter.", id), nil, confChange(pb.ConfChangeAddNode, m.identity))
		}
	}
}

// matched returns the last index that a leader knows a member to hold.
func (l *loop) matched(member uint64) (match uint64) {
	l.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if id == member {
			match = p.Match
		}
	})
	return match
}

func (l *loop) describe() status.Quorum {
	basic := l.node.BasicStatus()
	current := status.Quorum{
		ClusterID: l.clusterID(), Node: l.id.Node, Leader: metadata.NoBroker,
		Epoch: int64(basic.GetTerm()), Committed: int64(basic.GetCommit()) + 1, Empty: !l.founded(),
	}
	if basic.Lead != raft.None {
		current.Leader = nodeOf(basic.Lead)
	}
	for _, m := range l.state.sortedMembers() {
		described := status.Member{ID: m.Node, Directory: m.Directory, Address: l.addressOf(m.Node), Learner: !l.state.votes(m), End: -1}
		if p := l.peers[m.Node]; p != nil {
			described.Heard, described.CaughtUp = p.heard, p.caughtUp
		}
		if at := l.locations[m.Node]; at != nil && at.problem != nil {
			described.Unreachable = at.problem.Error()
		}
		if m.identity == l.id {
			described.End, described.Heard, described.CaughtUp = int64(l.disk.lastIndex())+1, time.Now(), time.Now()
		} else if match := l.matched(m.raftID()); l.leading() && match > 0 {
			described.End = int64(match) + 1
		}
		current.Controllers = append(current.Controllers, described)
	}
	if len(current.Controllers) == 0 { // The cluster waits for its founders.
		for _, v := range l.config.Quorum.Voters {
			current.Controllers = append(current.Controllers, status.Member{ID: v.ID, Address: v.Address, End: -1})
		}
	}
	return current
}
