package controller

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/placement"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// movePlanner is the part of automatic balancing that runs in the background: it takes
// seconds in a large cluster, and waits for the brokers.
//
// It keeps a plan until all of its moves have begun. A plan that was made anew in each
// round could undo the first half of a swap, for ever.
type movePlanner struct {
	survey func(*metadata.Image) map[int32]status.Summary

	queue []plannedMove
	// The queue was planned with these brokers, of which some were nearly full.
	brokers    []placement.Broker
	nearlyFull []int32

	averaging placement.Averaging
	traffic   map[metadata.PartitionID]averageTraffic
	surveyed  time.Time
	answered  bool // Some broker has, in some round.
	warning   string
}

type plannedMove struct {
	metadata.PartitionID
	from, to []int32
	reason   placement.Reason
	why      string
	// takesBack is set if it undoes a move under way.
	takesBack bool
}

func (m plannedMove) adding() []int32 { return without(m.to, m.from...) }

// round is what the planner is given each time. Nothing else shares it.
type round struct {
	image     *metadata.Image
	now       time.Time
	interval  time.Duration
	settings  config.AutoBalance
	holds     map[metadata.PartitionID]hold
	overruled bool

	// The planner adds these.
	brokers []placement.Broker
	usable  map[int32]bool
	load    clusterLoad
}

// next returns the moves to start now.
func (m *movePlanner) next(r round) roundResult {
	r.brokers, r.usable = usableBrokers(r.image), map[int32]bool{}
	for _, b := range r.brokers {
		r.usable[b.ID] = true
	}
	if r.overruled || !slices.Equal(r.brokers, m.brokers) {
		m.queue = nil
	}
	result, budget := roundResult{image: r.image}, r.newMoveBudget()
	if len(m.queue) > 0 && !budget.hasSlot(m.queue[0]) && r.now.Sub(m.surveyed) < r.interval {
		result.unfinished = true
		return result
	}
	m.measure(&r)
	if result.moves = r.abandoned(); len(result.moves) > 0 {
		m.queue, result.unfinished = nil, true
		return result
	}
	if len(m.queue) == 0 {
		m.brokers, m.queue = r.brokers, m.plan(&r)
	}
	result.moves, m.queue = budget.take(&r, m.queue)
	result.unfinished = len(m.queue) > 0
	if warning := m.obstacle(&r); warning != m.warning {
		m.warning, result.warning = warning, warning
	}
	return result
}

// measure asks the brokers, and drops the plan if a disk has become nearly full since it was made.
func (m *movePlanner) measure(r *round) {
	var answers map[int32]status.Summary
	if m.survey != nil {
		answers = m.survey(r.image)
	}
	r.load, m.surveyed, m.answered = newClusterLoad(r.image, answers), r.now, m.answered || len(answers) > 0
	if len(r.load.silent) == 0 {
		_, weight := m.averaging.Sample(r.now, r.interval)
		m.traffic = r.load.averaged(m.traffic, weight)
	}
	var nearlyFull []int32
	for _, b := range r.brokers {
		if r.load.spaceAfterMoves(b.ID).NearlyFull() {
			nearlyFull = append(nearlyFull, b.ID)
		}
	}
	if len(without(nearlyFull, m.nearlyFull...)) > 0 || m.partlyBlind(r) {
		m.queue = nil
	}
	m.nearlyFull = nearlyFull
}

// partlyBlind reports whether loads are missing that other rounds had. If no broker has ever
// answered, the controller may lack a login for them, and balances counts alone.
func (m *movePlanner) partlyBlind(r *round) bool { return m.answered && len(r.load.silent) > 0 }

// obstacle completes "Automatic balancing ...", if an operator should know of something.
func (m *movePlanner) obstacle(r *round) string {
	switch {
	case m.partlyBlind(r):
		return fmt.Sprintf("only replaces lost replicas, until brokers %s tell their load", list(r.load.silent))
	case m.survey != nil && len(r.load.silent) > 0:
		return "goes by numbers of replicas alone, because no broker tells its load: give this controller the brokers' login for their inter-broker listener"
	case len(m.queue) == 0:
		if full := only(m.nearlyFull, func(b int32) bool { return r.load.spaceAfterMoves(b).NearlyFull() }); len(full) > 0 {
			return fmt.Sprintf("cannot relieve the nearly full disks of brokers %s: add disks or brokers, or lower the retention", list(full))
		}
	}
	return ""
}

// abandoned takes back the automatic moves whose new replica cannot be completed.
func (r *round) abandoned() (moves []plannedMove) {
	for id, p := range allPartitions(r.image) {
		if !p.Automatic {
			continue
		}
		for _, b := range without(within(p.Adding, p.Target()), p.ISR...) {
			if r.unusable(p, b) || !r.load.space[b].Fits(0) {
				why := fmt.Sprintf("automatic balancing gave up its move, since broker %d cannot take the replica", b)
				moves = append(moves, plannedMove{PartitionID: id, to: without(p.Replicas, p.Adding...), why: why, takesBack: true})
				break
			}
		}
	}
	return moves
}

// plan replaces lost replicas, and balances only if there are none to replace.
func (m *movePlanner) plan(r *round) []plannedMove {
	moves := m.planFor(r, r.brokers, placement.Fit, r.mayRepair)
	if len(moves) == 0 {
		moves = m.planForFailedDirs(r)
	}
	if len(moves) > 0 || m.partlyBlind(r) {
		inSync := func(move plannedMove) int { return len(r.image.Partition(move.PartitionID).ISR) }
		slices.SortStableFunc(moves, func(a, b plannedMove) int { return inSync(a) - inSync(b) })
		return moves
	}
	moves = m.planFor(r, r.brokers, placement.Balance, r.mayBalance)
	slices.SortStableFunc(moves, func(a, b plannedMove) int { return cmp.Compare(a.reason, b.reason) })
	return moves
}

// planForFailedDirs replaces the offline replicas of one broker that still runs, by planning
// those partitions as if it did not.
func (m *movePlanner) planForFailedDirs(r *round) []plannedMove {
	failed := map[int32]bool{}
	for _, p := range allPartitions(r.image) {
		for _, b := range p.Offline {
			failed[b] = true
		}
	}
	for i, b := range r.brokers {
		if !failed[b.ID] {
			continue
		}
		others := slices.Concat(r.brokers[:i], r.brokers[i+1:])
		moves := m.planFor(r, others, placement.Fit, func(id metadata.PartitionID, p *metadata.Partition) bool {
			// The plan could choose an offline replica that the partition is already leaving.
			return slices.Contains(p.Offline, b.ID) && len(within(p.Offline, p.Removing)) == 0 && len(p.Target()) <= len(others) && r.mayRepair(id, p)
		})
		if len(moves) > 0 {
			return moves
		}
	}
	return nil
}

type partitionTest func(metadata.PartitionID, *metadata.Partition) bool

func (m *movePlanner) planFor(r *round, brokers []placement.Broker, goal placement.Goal, mayMove partitionTest) (moves []plannedMove) {
	var ids []metadata.PartitionID
	var partitions []placement.Partition
	for id, p := range allPartitions(r.image) {
		partition := placement.Partition{Replicas: p.Target(), Pinned: !mayMove(id, p), Bytes: r.load.partitions[id].bytes}
		if m.averaging.Ready(r.interval) {
			partition.BytesIn, partition.BytesOut = int64(m.traffic[id].in), int64(m.traffic[id].out)
		}
		ids, partitions = append(ids, id), append(partitions, partition)
	}
	if !slices.ContainsFunc(partitions, func(p placement.Partition) bool { return !p.Pinned }) {
		return nil
	}
	brokers = slices.Clone(brokers)
	for i, b := range brokers {
		brokers[i].Space = r.load.spaceAfterMoves(b.ID)
	}
	targets, _ := placement.PlanWithReasons(brokers, partitions, goal) // What has too many replicas is pinned.
	for i, target := range targets {
		move := plannedMove{PartitionID: ids[i], from: partitions[i].Replicas, to: target.Replicas, reason: target.Reason}
		if move.reason != placement.Unchanged && r.load.fits(move.PartitionID, move.adding()) {
			moves = append(moves, move)
		}
	}
	return moves
}

// movable reports whether a partition is one that automatic balancing can move, and may.
func (r *round) movable(id metadata.PartitionID, p *metadata.Partition) bool {
	return !leaderless(p) && len(p.Replicas)-len(p.Removing) <= len(r.brokers) && !r.settings.Excludes(r.image.TopicByID(id.TopicID).Name)
}

// unusable reports whether a replica's broker is dead or cordoned, or its directory has failed.
func (r *round) unusable(p *metadata.Partition, broker int32) bool {
	return !r.usable[broker] || slices.Contains(p.Offline, broker)
}

// lost returns the partition's unusable replicas, but for those that it is moving off.
func (r *round) lost(p *metadata.Partition) []int32 {
	return only(p.Replicas, func(b int32) bool { return r.unusable(p, b) && !slices.Contains(p.Removing, b) })
}

func (r *round) mayRepair(id metadata.PartitionID, p *metadata.Partition) bool {
	return len(r.lost(p)) > 0 && (!p.Moving() || p.Automatic) && !r.holds[id].cancelled && r.movable(id, p)
}

// mayBalance leaves out a partition that is written so fast that a throttled copy would hardly catch up.
func (r *round) mayBalance(id metadata.PartitionID, p *metadata.Partition) bool {
	_, held := r.holds[id]
	return !held && !p.Moving() && len(p.ISR) == len(p.Replicas) && len(r.lost(p)) == 0 &&
		r.load.partitions[id].in <= r.settings.Rate/2 && r.movable(id, p)
}

// explain completes "Partition orders-3 is moving to brokers 1,2, adding 2 and removing 3: ...".
func (r *round) explain(move plannedMove) string {
	if move.reason != placement.Required {
		return "automatic balancing does so to " + move.reason.Purpose()
	}
	lost, state := without(move.from, move.to...)[0], "stays down"
	if r.usable[lost] {
		state = "has it in a failed directory"
	} else if r.image.Broker(lost).Active() {
		state = "is cordoned"
	}
	why := fmt.Sprintf("automatic balancing replaces the replica of broker %d, which %s", lost, state)
	if r.load.partitions[move.PartitionID].in > r.settings.Rate/2 {
		why += ". Raise tidemark.auto.replica.rebalance.rate, or the copy may never catch up with the writes"
	}
	return why
}
