package cluster

import (
	"fmt"
	"slices"
)

// Outage is what would stop working if some nodes were lost now.
type Outage struct {
	// Partitions would lose an in-sync replica, and be below min ISR without it.
	// One that is below it already counts, since it would be worse off.
	Partitions []Shortfall
	// LosesQuorum is set if a voter would be lost, and no majority be left.
	LosesQuorum bool
}

// Shortfall is a partition that would be left with too few replicas in sync.
type Shortfall struct {
	PartitionID
	Left   IDs `json:"left"`
	MinISR int `json:"minIsr"`
}

// None reports whether everything would go on working.
func (o Outage) None() bool { return len(o.Partitions) == 0 && !o.LosesQuorum }

// Without returns what would follow from the loss of these nodes.
func (v *View) Without(lost ...int32) Outage {
	outage := Outage{Partitions: []Shortfall{}}
	for t, p := range v.Partitions() {
		if slices.ContainsFunc(lost, p.ISR.Has) && v.inSync(p, lost) < t.RequiredISR(p) {
			outage.Partitions = append(outage.Partitions, Shortfall{p.PartitionID, v.Live(p.ISR).Without(lost...), t.RequiredISR(p)})
		}
	}
	voters, present := v.Voters()
	left := present.Without(lost...)
	outage.LosesQuorum = len(left) < len(present) && len(left) <= len(voters)/2
	return outage
}

// StopVerdict says what stopping some nodes would cost.
type StopVerdict struct {
	Nodes IDs  `json:"nodes"`
	Safe  bool `json:"safe"`
	// Quorum says why there would be no controller, or is empty.
	Quorum     string      `json:"quorum,omitempty"`
	Partitions []Shortfall `json:"partitions"`
}

// CanStop says whether these nodes can be stopped together. Only what that would
// make worse counts, so a node that is down already may be stopped.
func (v *View) CanStop(nodes IDs) (StopVerdict, error) {
	if v.TopicsErr != nil {
		return StopVerdict{}, fmt.Errorf("cannot tell, because the topics are not known: %w", v.TopicsErr)
	}
	running := false
	for _, id := range nodes {
		b, c := v.Broker(id), v.controller(id)
		if b == nil && c == nil {
			return StopVerdict{}, fmt.Errorf("the cluster has no node %d: see `tidemark status`", id)
		}
		running = running || b != nil && b.Answers() || c != nil && !c.Missing
	}
	outage := v.Without(nodes...)
	verdict := StopVerdict{Nodes: nodes, Partitions: outage.Partitions}
	switch voters, present := v.Voters(); {
	case outage.LosesQuorum:
		verdict.Quorum = fmt.Sprintf("The controller quorum would be lost: %d of %d voters would be left, and it takes %d.",
			len(present.Without(nodes...)), len(voters), len(voters)/2+1)
	case running && v.Controller < 0:
		verdict.Quorum = "There is no active controller to hand its partitions to other brokers."
	}
	verdict.Safe = verdict.Quorum == "" && len(verdict.Partitions) == 0
	return verdict, nil
}
