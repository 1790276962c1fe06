package controller

import (
	"slices"

	"github.com/tidemark-log/tidemark/internal/controller/placement"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

const (
	// maxAutoMoves bounds the moves under way that balance, and apart from them those that replace lost replicas.
	maxAutoMoves = 10
	// maxAutoReorders bounds the preferred leaders that change in one round, and so the time that it takes from other decisions.
	maxAutoReorders = 200
)

// moveBudget says which of a plan's moves may begin beside those under way.
type moveBudget struct {
	repairs, others, reorders int
	underWay                  []metadata.PartitionID
	// operatorBusy is set while a move is under way that automatic balancing did not begin.
	operatorBusy bool
	// writes is, by broker, the rate at which the partitions are written that it sends or receives.
	writes map[int32]int64
}

func (r *round) newMoveBudget() *moveBudget {
	b := &moveBudget{writes: map[int32]int64{}}
	for id, p := range allPartitions(r.image) {
		switch {
		case !p.Moving():
			continue
		case !p.Automatic && r.image.Level() >= metadata.Level2: // At level 1 the two cannot be told apart.
			b.operatorBusy = true
			continue
		case len(r.lost(p)) > 0: // It waits for a dead broker, and must not keep its own repair from starting.
		case slices.ContainsFunc(p.Removing, func(id int32) bool { return r.unusable(p, id) }):
			b.repairs++
		default:
			b.others++
		}
		b.underWay = append(b.underWay, id)
	}
	return b
}

func (b *moveBudget) hasSlot(move plannedMove) bool {
	switch move.reason {
	case placement.Required:
		return b.repairs < maxAutoMoves
	case placement.Leaders:
		return b.reorders < maxAutoReorders
	}
	return b.others < maxAutoMoves
}

// take splits a plan into the moves to start now and those that wait. It drops those that no longer apply.
func (b *moveBudget) take(r *round, plan []plannedMove) (start, wait []plannedMove) {
	for _, id := range b.underWay {
		p := r.image.Partition(id)
		b.addWrites(with(without(p.Adding, p.ISR...), p.Leader), r.load.partitions[id].in)
	}
	for _, move := range plan {
		switch {
		case !b.applies(r, move):
		case !b.hasSlot(move) || !b.keepsUp(r, move):
			wait = append(wait, move)
		default:
			b.spend(r, move)
			move.why = r.explain(move)
			start = append(start, move)
		}
	}
	return start, wait
}

func (b *moveBudget) applies(r *round, move plannedMove) bool {
	p := r.image.Partition(move.PartitionID)
	if p == nil || !slices.Equal(p.Target(), move.from) || !r.load.fits(move.PartitionID, move.adding()) {
		return false
	}
	if move.reason == placement.Required {
		return r.mayRepair(move.PartitionID, p)
	}
	return r.mayBalance(move.PartitionID, p) && (!b.operatorBusy || move.reason == placement.DiskSpace)
}

// copiers returns the brokers that send or receive for a move.
func (r *round) copiers(move plannedMove) []int32 {
	if adding := move.adding(); len(adding) > 0 {
		return with(adding, r.image.Partition(move.PartitionID).Leader)
	}
	return nil
}

// keepsUp reports whether half of each broker's throttle is left for catching up. If new
// writes took all of it, none of its moves would ever end.
func (b *moveBudget) keepsUp(r *round, move plannedMove) bool {
	in := r.load.partitions[move.PartitionID].in
	return in == 0 || !slices.ContainsFunc(r.copiers(move), func(id int32) bool { return b.writes[id] > 0 && b.writes[id]+in > r.settings.Rate/2 })
}

func (b *moveBudget) addWrites(brokers []int32, rate int64) {
	for _, id := range brokers {
		b.writes[id] += rate
	}
}

func (b *moveBudget) spend(r *round, move plannedMove) {
	switch move.reason {
	case placement.Required:
		b.repairs++
	case placement.Leaders:
		b.reorders++
	default:
		b.others++
	}
	load := r.load.partitions[move.PartitionID]
	b.addWrites(r.copiers(move), load.in)
	for _, id := range move.adding() {
		r.load.reserve(id, load.bytes)
	}
	for _, id := range without(move.from, move.to...) {
		r.load.leaving[id] += load.bytes
	}
}
