package raft

import (
	"fmt"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/tidemark-log/tidemark/internal/base/event"
)

// A controller that has lost its disk looks just like a new one, and its settings may
// still make it a first voter. It can learn otherwise only from the rest of its
// cluster: members contact it at every tick, and brokers that have no controller five
// times a second. So it waits to be contacted before it helps to bootstrap a cluster.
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

// called notes that a node of an existing cluster has made contact, and reports
// whether that keeps this node from bootstrapping one. That lasts until the process
// ends, or a second cluster could start while the callers restart.
func (s *Store) called(who, clusterID string) bool {
	// Settings that name another cluster, and a seed, show what the operator wants.
	if s.applied.Load().index > 0 || conflict(clusterID, s.expected) || s.seed != nil || s.source != nil {
		return false
	}
	s.caller.Store(new(fmt.Sprintf("%s of cluster %s", who, clusterID)))
	return true
}

// pingMembers pings the members that have been quiet, while this node knows no leader.
// Raft itself would send nothing for up to two election timeouts, and a learner never
// would.
func (l *loop) pingMembers() {
	if l.node.BasicStatus().Lead != raft.None {
		return
	}
	for _, m := range l.state.sortedMembers() {
		if !l.alive(m.raftID()) && len(l.peer(m.Node).queue) == 0 {
			l.peer(m.Node).queue <- outbound{address: l.addressOf(m.Node)}
		}
	}
}

// foreign reports whether a node holds the log of another quorum with the same
// cluster id. First voters whose files state the id found one if they all start
// without their volumes. When a volume returns, its node must not be taken for a
// replaced disk, or the real log would be overwritten.
//
// Nor may the real quorum take in a node of the other: Raft matches logs by index and
// term, which the two share, so the node would keep the wrong metadata and vote.
// Only a recovered quorum overwrites any log, as its index is far above them all.
// That and a quorum that release 1 founded have no founding id.
func (s *state) foreign(who identity, foundingID [16]byte) bool {
	recovered := s.foundingID == [16]byte{} && s.image.RecoveryEpoch() > 0
	return s.index > 0 && !recovered && foundingID != s.foundingID && who != s.members[who.Node].identity
}

func (c *sender) warnOfForeign() {
	if c.warned {
		return
	}
	c.warned = true
	c.store.logger.Error(fmt.Sprintf("Cluster %s was founded twice, and controller %d holds the other metadata log, so it is left alone. "+
		"Either it or the other controllers run without their data volumes: mount those, and restart the nodes.", c.store.clusterID(), c.id),
		event.Controller.Attr())
}
