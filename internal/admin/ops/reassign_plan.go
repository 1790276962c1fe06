package ops

import (
	"fmt"
	"slices"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/controller/placement"
)

// Move is a change of one partition's replicas.
type Move struct {
	cluster.PartitionID
	From cluster.IDs `json:"from"`
	To   cluster.IDs `json:"to"`
	// Bytes is what has to be copied: the partition's size, for each new replica.
	Bytes int64 `json:"bytes"`
	// Started is set if the cluster is already making this very move.
	Started bool `json:"started"`
}

// Adding returns the brokers that get a new copy.
func (m Move) Adding() cluster.IDs { return m.To.Without(m.From...) }

// MoveTo returns the move that takes p to these replicas.
func MoveTo(view *cluster.View, p *cluster.Partition, to cluster.IDs) Move {
	m := Move{PartitionID: p.PartitionID, From: p.Replicas.Without(p.Adding...), To: to, Started: p.Moving() && slices.Equal(to, p.Target())}
	m.Bytes = view.Log(p.Leader, p.PartitionID).Bytes * int64(len(m.Adding()))
	return m
}

// Goals say what a reassignment plan must achieve.
type Goals struct {
	// Selects picks the partitions that may change.
	Selects func(*cluster.Partition) bool
	// Factor is the number of replicas that they should have, or 0 for as many as now.
	Factor int
	// Leaving brokers lose their replicas of those, even if they are down. So do cordoned ones.
	Leaving   cluster.IDs
	Placement placement.Goal
}

// Plan returns few moves that meet the goals. It starts from where the moves
// under way will end, and includes those, so a plan that was interrupted comes
// out the same again.
func Plan(view *cluster.View, goals Goals) ([]Move, error) {
	var brokers []placement.Broker
	var down cluster.IDs
	for _, b := range view.Brokers {
		switch {
		case goals.Leaving.Has(b.ID) || b.Cordoned:
		case b.Down():
			down = append(down, b.ID)
		default:
			brokers = append(brokers, placement.Broker{ID: b.ID, Rack: b.Rack})
		}
	}
	for _, p := range view.Partitions() {
		if !goals.Selects(p) {
			continue
		}
		if err := movable(p, down, goals.Factor, len(brokers)); err != nil {
			return nil, err
		}
	}
	return PlanOn(view, brokers, goals)
}

func movable(p *cluster.Partition, down cluster.IDs, factor, brokers int) error {
	if factor == 0 {
		factor = len(p.Target())
	}
	if i := slices.IndexFunc(p.Target(), down.Has); i >= 0 {
		id := p.Target()[i]
		return fmt.Errorf("broker %d holds %s and is down: start it, or if it is gone for good run `tidemark decommission %d`", id, p.PartitionID, id)
	}
	if factor > brokers {
		return fmt.Errorf("%s would need %d brokers, and only %d can take replicas: add a broker, or choose a lower factor with `tidemark topics --alter --replication-factor`",
			p.PartitionID, factor, brokers)
	}
	if p.Leader < 0 {
		return fmt.Errorf("%s has no leader to copy from: start one of brokers %s, or delete the topic", p.PartitionID, p.Replicas)
	}
	return nil
}

// PlanOn is Plan for exactly these brokers, whatever their state.
func PlanOn(view *cluster.View, brokers []placement.Broker, goals Goals) ([]Move, error) {
	var all []*cluster.Partition
	var wanted []placement.Partition
	for _, p := range view.Partitions() {
		all, wanted = append(all, p), append(wanted, placement.Partition{Replicas: p.Target(), Factor: goals.Factor, Pinned: !goals.Selects(p)})
	}
	targets, err := placement.Plan(brokers, wanted, goals.Placement)
	if err != nil {
		return nil, err
	}
	moves := []Move{}
	for i, p := range all {
		if !wanted[i].Pinned && (p.Moving() || !slices.Equal(targets[i], p.Replicas)) {
			moves = append(moves, MoveTo(view, p, targets[i]))
		}
	}
	return moves, nil
}

// Load is what a broker holds before and after a plan.
type Load struct {
	Broker int32  `json:"broker"`
	Rack   string `json:"rack"`
	// Leaders counts the partitions that prefer it as their leader.
	Replicas Change `json:"replicas"`
	Leaders  Change `json:"leaders"`
}

// Change is a count before and after.
type Change struct {
	Before int `json:"before"`
	After  int `json:"after"`
}

func (c Change) String() string {
	if c.Before == c.After {
		return fmt.Sprint(c.Before)
	}
	return fmt.Sprintf("%d -> %d", c.Before, c.After)
}

// Loads returns what these moves do to each broker.
func Loads(view *cluster.View, moves []Move) []Load {
	after := make(map[cluster.PartitionID]cluster.IDs, len(moves))
	for _, m := range moves {
		after[m.PartitionID] = m.To
	}
	counts := func(replicasOf func(*cluster.Partition) cluster.IDs) (replicas, leaders map[int32]int) {
		replicas, leaders = make(map[int32]int), make(map[int32]int)
		for _, p := range view.Partitions() {
			for i, id := range replicasOf(p) {
				if replicas[id]++; i == 0 {
					leaders[id]++
				}
			}
		}
		return replicas, leaders
	}
	oldReplicas, oldLeaders := counts(func(p *cluster.Partition) cluster.IDs { return p.Replicas.Without(p.Adding...) })
	newReplicas, newLeaders := counts(func(p *cluster.Partition) cluster.IDs {
		if to, moves := after[p.PartitionID]; moves {
			return to
		}
		return p.Target()
	})
	var loads []Load
	for _, b := range view.Brokers {
		loads = append(loads, Load{b.ID, b.Rack, Change{oldReplicas[b.ID], newReplicas[b.ID]}, Change{oldLeaders[b.ID], newLeaders[b.ID]}})
	}
	return loads
}
