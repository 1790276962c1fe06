package raft

import (
	"fmt"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/tidemark-log/tidemark/internal/base/event"
)

// A controller that has lost its disk looks just like a new one, and its file may
// still make it a first voter. Only the rest of its cluster can tell it apart, by
// calling it: members do at every tick, and brokers that have no controller five
// times a second. So it listens before it helps to found a cluster.
const minListenTime = 600 * time.Millisecond

// listenTime is how long a node with an empty disk waits to be called: over two ticks.
func listenTime(o Options) time.Duration {
	if o.Address == "" || o.NewCluster {
		return 0
	}
	return max(minListenTime, o.Config.Quorum.ElectionTimeout/electionTicks*12/5)
}

func (s *Store) listening() bool { return time.Now().Before(s.listenUntil) }

// CalledByBroker implements quorum.RaftStore.
func (s *Store) CalledByBroker(clusterID string) error {
	if !s.called("a broker", clusterID) || s.calledByMember.Load() {
		return nil
	}
	s.warnOnce.Do(func() {
		s.logger.Warn(fmt.Sprintf("This controller has no metadata, but a broker of cluster %s is calling it, so it founds no cluster. "+
			"It waits for that cluster's other controllers. If there are none, check that its volume is mounted, or run `tidemark controllers recover`.", clusterID),
			event.Controller.Attr())
	})
	return fmt.Errorf("controller %d has lost the metadata of cluster %s, and no other controller has taken it in: "+
		"check that its volume is mounted, or else run `tidemark controllers recover`", s.id.Node, clusterID)
}

// called notes that a node of an existing cluster has called, and reports whether
// that keeps this node from founding one. It does so until the process ends, or a
// restart of the callers would let a second cluster in.
func (s *Store) called(who, clusterID string) bool {
	// Settings that name another cluster, and a seed, show what the operator wants.
	if s.applied.Load().index > 0 || conflict(clusterID, s.expected) || s.seed != nil {
		return false
	}
	s.caller.Store(new(fmt.Sprintf("%s of cluster %s", who, clusterID)))
	return true
}

// callMembers lets the other members hear from one that knows no leader. Raft
// itself would be silent for up to two election timeouts, and a learner for ever.
func (l *loop) callMembers() {
	if l.node.BasicStatus().Lead != raft.None {
		return
	}
	for _, m := range l.state.sortedMembers() {
		if !l.alive(m.raftID()) && len(l.peer(m.Node).queue) == 0 {
			l.peer(m.Node).queue <- parcel{address: l.addressOf(m.Node)}
		}
	}
}
