package ops

import (
	"fmt"
	"slices"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/controller/placement"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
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
	// Reason is the planner's, if it chose the move.
	Reason string `json:"reason,omitempty"`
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
		load := view.Load(p)
		all, wanted = append(all, p), append(wanted, placement.Partition{
			Replicas: p.Target(), Factor: goals.Factor, Pinned: !goals.Selects(p), Bytes: load.Bytes, BytesIn: load.Rate.BytesIn, BytesOut: load.Rate.BytesOut,
		})
	}
	brokers, space := slices.Clone(brokers), spaceAfterMoves(view)
	for i, b := range brokers {
		brokers[i].Space = space[b.ID]
	}
	targets, err := placement.PlanWithReasons(brokers, wanted, goals.Placement)
	if err != nil {
		return nil, err
	}
	moves := []Move{}
	for i, p := range all {
		if !wanted[i].Pinned && (p.Moving() || targets[i].Reason != placement.Unchanged) {
			move := MoveTo(view, p, targets[i].Replicas)
			move.Reason = targets[i].Reason.String()
			moves = append(moves, move)
		}
	}
	return moves, nil
}

// spaceAfterMoves returns each broker's, as it will be when the moves under way have ended.
func spaceAfterMoves(view *cluster.View) map[int32]placement.Space {
	space := make(map[int32]placement.Space)
	for _, b := range view.Brokers {
		for _, dir := range b.Dirs {
			space[b.ID] = space[b.ID].Plus(spaceOf(dir))
		}
	}
	for _, p := range view.Partitions() {
		for _, id := range p.Adding {
			space[id] = space[id].With(view.Load(p).Bytes - view.Log(id, p.PartitionID).Bytes)
		}
		for _, id := range p.Removing {
			space[id] = space[id].With(-view.Load(p).Bytes)
		}
	}
	return space
}

func spaceOf(dir status.Dir) placement.Space {
	if dir.Problem != "" || dir.Total <= 0 { // Kafka says -1 if it does not know.
		return placement.Space{}
	}
	return placement.Space{Total: dir.Total, Free: dir.Free}
}

// Load is what a broker holds before and after a plan.
type Load struct {
	Broker int32  `json:"broker"`
	Rack   string `json:"rack"`
	// Leaders counts the partitions that prefer it as their leader.
	Replicas Change `json:"replicas"`
	Leaders  Change `json:"leaders"`
	Bytes    Change `json:"bytes"`
	// Traffic is, in bytes per second, the writes to its replicas and the reads of the partitions that prefer it.
	Traffic Change `json:"traffic"`
}

// Change is an amount before and after.
type Change struct {
	Before int64 `json:"before"`
	After  int64 `json:"after"`
}

func (c Change) String() string { return c.In(func(n int64) string { return fmt.Sprint(n) }) }

// In is String with a unit.
func (c Change) In(unit func(int64) string) string {
	if before, after := unit(c.Before), unit(c.After); before != after {
		return before + " -> " + after
	}
	return unit(c.Before)
}

// Loads returns what these moves do to each broker.
func Loads(view *cluster.View, moves []Move) []Load {
	moved := make(map[cluster.PartitionID]cluster.IDs, len(moves))
	for _, m := range moves {
		moved[m.PartitionID] = m.To
	}
	before := holdings(view, func(p *cluster.Partition) cluster.IDs { return p.Replicas.Without(p.Adding...) })
	after := holdings(view, func(p *cluster.Partition) cluster.IDs {
		if to, moves := moved[p.PartitionID]; moves {
			return to
		}
		return p.Target()
	})
	var loads []Load
	for _, b := range view.Brokers {
		x, y := before[b.ID], after[b.ID]
		loads = append(loads, Load{b.ID, b.Rack, Change{x.replicas, y.replicas}, Change{x.leaders, y.leaders}, Change{x.bytes, y.bytes}, Change{x.traffic, y.traffic}})
	}
	return loads
}

type holding struct{ replicas, leaders, bytes, traffic int64 }

func holdings(view *cluster.View, replicasOf func(*cluster.Partition) cluster.IDs) map[int32]holding {
	all := make(map[int32]holding)
	for _, p := range view.Partitions() {
		load := view.Load(p)
		for i, id := range replicasOf(p) {
			h := all[id]
			h.replicas, h.bytes, h.traffic = h.replicas+1, h.bytes+load.Bytes, h.traffic+load.Rate.BytesIn
			if i == 0 {
				h.leaders, h.traffic = h.leaders+1, h.traffic+load.Rate.BytesOut
			}
			all[id] = h
		}
	}
	return all
}
