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
// A quorum without a founding id is the real one: it was recovered by an operator,
// or founded by an earlier release.
func (s *state) foreign(who identity, foundingID [16]byte) bool {
	return s.foundingID != [16]byte{} && foundingID != s.foundingID && who != s.members[who.Node].identity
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
