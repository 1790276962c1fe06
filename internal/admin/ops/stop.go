package ops

import "fmt"

// StopVerdict says what stopping some nodes would cost.
type StopVerdict struct {
	Nodes IDs  `json:"nodes"`
	Safe  bool `json:"safe"`
	// Quorum says why there would be no controller, or is empty.
	Quorum     string      `json:"quorum,omitempty"`
	Partitions []Shortfall `json:"partitions"`
}

// Shortfall is a partition that would be left with too few replicas in sync.
type Shortfall struct {
	PartitionID
	Left   IDs `json:"left"`
	MinISR int `json:"minIsr"`
}

// CanStop judges stopping these nodes together. It holds against them only
// what they would make worse, so one that is down already may stay so.
func (s *Survey) CanStop(nodes IDs) (StopVerdict, error) {
	v := StopVerdict{Nodes: nodes, Partitions: []Shortfall{}}
	if s.Layout == nil {
		return v, fmt.Errorf("cannot tell, because the topics are not known: %w", s.NoLayout)
	}
	running := false
	for _, id := range nodes {
		b, c := s.Broker(id), s.controller(id)
		if b == nil && c == nil {
			return v, fmt.Errorf("the cluster has no node %d: see `tidemark status`", id)
		}
		running = running || b != nil && b.State.answers() || c != nil && !c.Missing
	}
	facts := s.nodeFacts()
	facts.Topics = topicFacts(s.Layout)
	loss := facts.Losing(nodes...)
	switch {
	case loss.LosesQuorum:
		v.Quorum = fmt.Sprintf("The controller quorum would be lost: %d of %d voters would be left, and it takes %d.", loss.Voting, len(facts.Voters), loss.Majority)
	case running && s.Controller < 0:
		v.Quorum = "There is no active controller to hand its partitions to other brokers."
	}
	for _, short := range loss.Short {
		v.Partitions = append(v.Partitions, Shortfall{PartitionID{short.Topic, short.Index}, short.Left, short.Needed})
	}
	v.Safe = v.Quorum == "" && len(v.Partitions) == 0
	return v, nil
}
