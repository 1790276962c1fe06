package raft

import (
	"fmt"
	"io"
	"log"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

const (
	// electionTicks make up the election timeout. The leader sends a heartbeat
	// at each tick.
	electionTicks = 4
	// stallTicks is how long one write may take before the node stops taking part.
	stallTicks = 3 * electionTicks

	maxMessageBytes = 1 << 20
	maxInFlight     = 64
)

// loop is all that only the goroutine of run may touch.
type loop struct {
	*Store
	node    *raft.RawNode
	state   *state
	peers   map[int32]*peer
	waiters []func() (done bool)

	locations map[int32]*location

	writes     []*pb.Message // The first is with the disk.
	toDisk     chan diskJob
	writeTicks int // Age of the first write.

	election
	silence
	active          *term
	proposal        chan<- *metadata.Image // Awaits the one entry of records that is on its way.
	changeTerm      uint64                 // Raft term in which a change of members is under way.
	needsEmptyEntry bool                   // That change has been applied, and proposeEmptyEntry has yet to follow it.
}

type diskJob struct {
	write   *pb.Message
	applied *state
}

// logView is the log as Raft reads it. Snapshots are made when asked for,
// because one must name the member that it is sent to.
type logView struct {
	*raft.MemoryStorage
	loop *loop
}

func (v logView) Snapshot() (*pb.Snapshot, error) {
	if first, _ := v.FirstIndex(); v.loop.state.index == 0 || v.loop.state.index+1 < first {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	return v.loop.state.snapshot(), nil
}

func newLoop(s *Store) (l *loop, err error) {
	l = &loop{Store: s, peers: map[int32]*peer{}, locations: map[int32]*location{}, toDisk: make(chan diskJob, 1), state: emptyState()}
	l.campaign, l.silenceTimer = time.NewTimer(0), time.NewTimer(0)
	l.silenceTimer.Stop()
	l.publish(s.disk.base)
	l.node, err = raft.NewRawNode(&raft.Config{
		ID: s.id.raftID(), ElectionTick: electionTicks, HeartbeatTick: 1,
		Storage: logView{s.disk.memory, l}, Applied: l.state.index,
		MaxSizePerMsg: maxMessageBytes, MaxInflightMsgs: maxInFlight,
		AsyncStorageWrites: true, CheckQuorum: true, PreVote: true,
		DisableProposalForwarding: true, StepDownOnRemoval: true,
		Logger: newSilentLogger(),
	})
	return l, err
}

func (l *loop) run() {
	ticker := time.NewTicker(l.config.Quorum.ElectionTimeout / electionTicks)
	defer ticker.Stop()
	defer l.campaign.Stop()
	defer l.silenceTimer.Stop()
	defer l.endTerm()
	l.startEarlyCampaigns(raft.None)
	for {
		if err := l.processReady(); err != nil {
			l.stop(err)
		}
		select {
		case call := <-l.calls:
			call(l)
		case <-ticker.C:
			l.tick()
		case <-l.campaign.C:
			l.campaignEarly()
		case <-l.silenceTimer.C:
			l.countSilence()
		case <-l.ctx.Done():
			return
		}
	}
}

// processReady does all the work that the last step left.
func (l *loop) processReady() error {
	for l.ctx.Err() == nil {
		for l.node.HasReady() {
			if err := l.dispatch(l.node.Ready().Messages); err != nil {
				return fmt.Errorf("the metadata log cannot be applied: %w", err)
			}
		}
		l.reviewTerm()
		l.waiters = slices.DeleteFunc(l.waiters, func(step func() bool) bool { return step() })
		l.reviewMembers()
		if !l.node.HasReady() {
			break
		}
	}
	return nil
}

func (l *loop) dispatch(messages []*pb.Message) error {
	for _, m := range messages {
		switch m.GetTo() {
		case raft.LocalAppendThread:
			if l.writes = append(l.writes, m); len(l.writes) == 1 {
				l.toDisk <- diskJob{m, l.state}
			}
		case raft.LocalApplyThread:
			for _, e := range m.GetEntries() {
				if err := l.apply(e); err != nil {
					return err
				}
			}
			l.respond(m)
		default:
			l.send(m)
		}
	}
	return nil
}

// respond delivers the messages that waited for a piece of local work.
func (l *loop) respond(work *pb.Message) {
	for _, m := range work.GetResponses() {
		if m.GetTo() == l.id.raftID() {
			_ = l.node.Step(m) // Fails only on a node that is no longer a member.
		} else {
			l.send(m)
		}
	}
}

// runWrites is the goroutine that owns the disk.
func (l *loop) runWrites() {
	for {
		job, err := receive(l.ctx, l.Store, l.toDisk)
		if err == nil {
			err = l.disk.save(l.ctx, job.write, job.applied, func() { l.post((*loop).stall) })
		}
		if err != nil {
			l.stop(err)
			return
		}
		base := l.disk.base
		l.post(func(l *loop) { l.written(base) })
	}
}

// written follows up the first write. base is the file's snapshot.
func (l *loop) written(base *state) {
	write := l.writes[0]
	l.writes, l.writeTicks = slices.Delete(l.writes, 0, 1), 0
	if write.Snapshot != nil {
		l.publish(base)
	}
	l.respond(write)
	if len(l.writes) > 0 {
		l.toDisk <- diskJob{l.writes[0], l.state}
	}
}

func (l *loop) apply(e *pb.Entry) error {
	if e.GetType() == pb.EntryNormal {
		next, err := l.state.after(e)
		if err != nil {
			return err
		}
		l.publish(next)
		if len(e.GetData()) > 0 {
			l.committed()
		} else if !l.needsEmptyEntry {
			l.changeTerm = 0 // See proposeEmptyEntry.
		}
		return nil
	}
	change := new(pb.ConfChangeV2)
	if err := proto.Unmarshal(e.GetData(), change); err != nil {
		return err
	}
	next, err := l.state.afterChange(e, change, l.node.ApplyConfChange(change))
	if err != nil {
		return err
	}
	l.publish(next)
	l.needsEmptyEntry = l.changing()
	return nil
}

func (l *loop) publish(next *state) {
	first := l.state.index == 0 && next.index > 0
	l.state = next
	l.applied.Store(next)
	if first {
		close(l.hasLog)
	}
}

// founded reports whether the node has a log, even one not yet written.
func (l *loop) founded() bool { return l.node.BasicStatus().GetCommit() > 0 }

// install starts a new cluster's log, as if a leader had sent its snapshot.
func (l *loop) install(first *state) error {
	self := l.id.raftID()
	err := l.node.Step(&pb.Message{
		Type: pb.MsgSnap.Enum(), From: &self, To: &self,
		Term: new(max(first.term, l.node.BasicStatus().GetTerm())), Snapshot: first.snapshot(),
	})
	l.leaderLost(self)
	return err
}

// silentLogger drops Raft's running commentary, which would be formatted at
// every step. A broken invariant still panics with its message.
type silentLogger struct{ *raft.DefaultLogger }

func newSilentLogger() raft.Logger {
	return silentLogger{&raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)}}
}

func (silentLogger) Infof(string, ...any) {}

func (silentLogger) Warningf(string, ...any) {}
