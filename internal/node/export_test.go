package node

import "time"

// SetOffsetsRetention goes below the minute that the setting allows.
func (n *Node) SetOffsetsRetention(d time.Duration) {
	changed := *n.config.Load()
	changed.Groups.OffsetsRetention = d
	n.config.Store(&changed)
}
