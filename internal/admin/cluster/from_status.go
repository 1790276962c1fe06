package cluster

import (
	"math"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// FromStatus returns a view, without topics, of the cluster as one node describes it.
// That description must include the quorum. answers holds, by id, what the brokers
// said of themselves; a broker that has an address and is not in it did not answer.
func FromStatus(node status.Node, answers map[int32]status.Node) *View {
	v := &View{
		ClusterID: node.ClusterID, ZooKeeper: node.ZooKeeper, Brokers: []*Broker{},
		DefaultMinISR: node.DefaultMinISR, Disagreements: node.Disagreements, LeftOut: node.LeftOut, Withheld: node.Withheld,
	}
	if node.ClusterID != "" {
		v.Level = max(node.Level, metadata.Level1)
	}
	v.setQuorum(node.Quorum)
	for _, registered := range node.Brokers {
		own, answered := answers[registered.ID]
		v.WeakWriters = append(v.WeakWriters, own.WeakWriters...)
		v.Brokers = append(v.Brokers, &Broker{
			ID: registered.ID, Address: registered.Address, Rack: registered.Rack, State: stateOf(registered, answered, own.ClusterID == node.ClusterID),
			MaxLevel: max(registered.MaxLevel, metadata.Level1), MissingLogs: registered.MissingLogs,
			Version: own.Version, Rate: own.Rate, Dirs: append([]status.Dir{}, own.Dirs...), Bucket: own.Bucket,
		})
	}
	return v
}

func stateOf(b status.Broker, answered, joined bool) BrokerState {
	switch {
	case b.Fenced && answered:
		return Fenced
	case b.Fenced:
		return Stopped
	case !answered && b.Address != "":
		return Silent
	case answered && !joined:
		return Joining
	case b.ShuttingDown:
		return Stopping
	}
	return Up
}

func (v *View) setQuorum(q *status.Quorum) {
	v.Controller, v.Controllers = q.Leader, []Controller{}
	for _, m := range q.Controllers {
		c := Controller{ID: m.ID, Address: m.Address, Voter: !m.Learner, Missing: m.Missing, Empty: m.Empty, Lag: -1}
		if !m.Missing {
			c.MaxLevel = max(m.MaxLevel, metadata.Level1)
		}
		if m.End >= 0 && !m.Empty {
			c.Lag = max(q.Committed-m.End, 0)
		}
		v.Controllers = append(v.Controllers, c)
	}
	// For a moment after the loss of a majority, the rest still name their last leader.
	voters, present := v.Voters()
	if leader := v.controller(v.Controller); leader != nil && leader.Missing || !v.ZooKeeper && len(present) <= len(voters)/2 {
		v.Controller = -1
	}
	if v.Controller < 0 {
		v.MetadataAge = int64(math.Ceil(q.Silence.Seconds()))
	}
}
