package metadata

import (
	"github.com/tidemark-log/tidemark/internal/base/version"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// NodeStatus returns the part of a node's status that comes from its configuration
// and this metadata. The brokers' addresses are those of the named listener.
func (m *Image) NodeStatus(cfg *config.Node, listener string) status.Node {
	node := status.Node{
		ID: cfg.ID, Broker: cfg.Broker, Controller: cfg.Controller, ZooKeeper: len(cfg.ZooKeeper.Servers) > 0,
		Version: version.String(), ClusterID: m.ClusterID, Level: m.Level(), MaxLevel: MaxLevel,
		DefaultMinISR: m.DefaultMinISR(), Disagreements: m.Disagreements(), LeftOut: m.leftOut(cfg),
	}
	if cfg.Migrating && m.ClusterID != "" && m.ControllerID != NoBroker && m.Broker(m.ControllerID) == nil {
		node.ZooKeeper = false // The controller is one of the voters.
	}
	missing := m.MissingLogs()
	for b := range m.Brokers() {
		broker := status.Broker{ID: b.ID, Rack: b.Rack, Fenced: b.Fenced, ShuttingDown: b.ShuttingDown, MissingLogs: missing[b.ID], MaxLevel: b.MaxLevel}
		if at, ok := b.Endpoint(listener); ok {
			broker.Address = at.Address()
		}
		node.Brokers = append(node.Brokers, broker)
	}
	return node
}
