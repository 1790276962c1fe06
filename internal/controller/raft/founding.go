package raft

import (
	"fmt"

	"github.com/tidemark-log/tidemark/internal/base/event"
)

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

func (c *courier) warnOfForeign() {
	if c.warned {
		return
	}
	c.warned = true
	c.store.logger.Error(fmt.Sprintf("Cluster %s was founded twice, and controller %d holds the other metadata log, so it is left alone. "+
		"Either it or the other controllers run without their data volumes: mount those, and restart the nodes.", c.store.clusterID(), c.id),
		event.Controller.Attr())
}
