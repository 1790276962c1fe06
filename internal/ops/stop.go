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
		running = running || b != nil && b.State != Down && b.State != Silent || c != nil && !c.Missing
	}
	now, voters := s.votes(nil)
	switch left, _ := s.votes(nodes); {
	case !s.ZooKeeper && left < now && left <= voters/2:
		v.Quorum = fmt.Sprintf("The controller quorum would be lost: %d of %d voters would be left, and it takes %d.", left, voters, voters/2+1)
	case running && s.Controller < 0:
		v.Quorum = "There is no active controller to hand its partitions to other brokers."
	}
	for _, t := range s.Layout.Topics {
		for _, p := range t.Partitions {
			left := s.inSync(p).Without(nodes...)
			if len(p.ISR.Without(nodes...)) < len(p.ISR) && len(left) < t.Needed(p) {
				v.Partitions = append(v.Partitions, Shortfall{p.PartitionID, left, t.Needed(p)})
			}
		}
	}
	v.Safe = v.Quorum == "" && len(v.Partitions) == 0
	return v, nil
}
