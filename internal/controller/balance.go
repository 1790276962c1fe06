package controller

import (
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/placement"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

const (
	// maxAutoElections bounds the leaders that change in one tick, so that
	// clients do not all have to look for new ones at once.
	maxAutoElections = 1000
	// maxAutoMoves bounds the moves under way, and so the copying.
	maxAutoMoves = 10
	// replanInterval is how soon unfinished balancing of replicas goes on.
	replanInterval = 5 * time.Second
)

// balancer remembers when the automatic balancing is next due.
type balancer struct {
	leadersDue, replicasDue time.Time
	planning                bool // in the background
	// down holds the brokers that were not active, by epoch, at the last check.
	down map[int32]int64
}

func (b *balancer) start(now time.Time, settings *config.Node) {
	b.leadersDue = now.Add(settings.Replication.ImbalanceCheckInterval)
	b.replicasDue = b.leadersDue
}

// balanceLeaders gives partitions back to their preferred leaders.
func (d *decision) balanceLeaders() {
	if !d.config.Replication.AutoLeaderRebalance || d.now.Before(d.balancer.leadersDue) {
		return
	}
	elections := 0
	d.changeAll("it is the preferred leader, and auto.leader.rebalance.enable is on",
		func(p *metadata.Partition) bool {
			return elections < maxAutoElections && p.Leader != p.Replicas[0] && slices.Contains(p.ISR, p.Replicas[0])
		},
		func(c *partitionChange) {
			c.preferred = true
			elections++
		})
	if elections < maxAutoElections {
		d.balancer.leadersDue = d.now.Add(d.config.Replication.ImbalanceCheckInterval)
	}
}

// balanceReplicas evens out replicas over the active brokers, a few moves at a
// time. It empties brokers that are cordoned or have been down for a whole
// check interval. While one has been down for less, it may only be restarting,
// and nothing moves.
func (d *decision) balanceReplicas() {
	if !d.config.Replication.AutoReplicaBalance || d.balancer.planning || d.now.Before(d.balancer.replicasDue) {
		return
	}
	d.balancer.replicasDue = d.now.Add(d.config.Replication.ImbalanceCheckInterval)
	image := d.image()
	switch {
	case !d.balancer.steady(image):
	case d.options.Background == nil:
		d.startMoves(planMoves(image))
	default:
		d.balancer.planning = true
		d.options.Background(func() Event { return planMoves(image) })
	}
}

// steady reports whether no broker has gone down since the last call.
func (b *balancer) steady(image *metadata.Image) bool {
	down, steady := map[int32]int64{}, true
	for broker := range image.Brokers() {
		if !broker.Active() {
			down[broker.ID] = broker.Epoch
			steady = steady && b.down[broker.ID] == broker.Epoch
		}
	}
	b.down = down
	return steady
}

// usableBrokers returns the brokers that may hold replicas.
func usableBrokers(image *metadata.Image) (brokers []placement.Broker) {
	for broker := range image.Brokers() {
		if broker.Active() && !cordoned(image, broker) {
			brokers = append(brokers, placement.Broker{ID: broker.ID, Rack: broker.Rack})
		}
	}
	return brokers
}

// balancingPlan is the next moves of automatic balancing, and the image that they were planned on.
type balancingPlan struct {
	image      *metadata.Image
	moves      []plannedMove
	unfinished bool // There will be more to plan.
}

type plannedMove struct {
	metadata.PartitionID
	target []int32
}

func (p balancingPlan) decide(d *decision) (any, error) {
	d.balancer.planning = false
	d.startMoves(p)
	return nil, nil
}

// startMoves skips those for which the brokers or the partition have changed since the plan.
func (d *decision) startMoves(p balancingPlan) {
	sameBrokers := slices.Equal(usableBrokers(p.image), usableBrokers(d.image()))
	for _, move := range p.moves {
		c := d.changePartition(move.PartitionID, "automatic balancing is evening out the brokers")
		if sameBrokers && c != nil && c.Equal(p.image.Partition(move.PartitionID)) {
			c.startReassignment(move.target)
			d.reconcile(c)
		}
	}
	if p.unfinished {
		d.balancer.replicasDue = d.now.Add(min(replanInterval, d.config.Replication.ImbalanceCheckInterval))
	}
}

// planMoves takes seconds in a large cluster, and reads nothing but the image.
func planMoves(image *metadata.Image) balancingPlan {
	brokers := usableBrokers(image)
	var ids []metadata.PartitionID
	var partitions []placement.Partition
	moving := 0
	for t := range image.Topics() {
		for index, p := range t.Partitions() {
			if p.Moving() {
				moving++
			}
			ids = append(ids, metadata.PartitionID{TopicID: t.ID, Index: index})
			partitions = append(partitions, placement.Partition{Replicas: p.Target(), Pinned: p.Moving() || leaderless(p) || len(p.Replicas) > len(brokers)})
		}
	}
	if moving >= maxAutoMoves {
		return balancingPlan{image: image, unfinished: true}
	}
	targets, err := placement.Plan(brokers, partitions, placement.Balance)
	if err != nil {
		return balancingPlan{image: image} // cannot happen: what does not fit is pinned
	}
	var copies, reorders []int
	for i, target := range targets {
		if len(without(target, partitions[i].Replicas...)) > 0 {
			copies = append(copies, i)
		} else if !slices.Equal(target, partitions[i].Replicas) {
			reorders = append(reorders, i)
		}
	}
	// Leaders are evened out last, when the replicas have stopped changing.
	chosen := copies[:min(len(copies), maxAutoMoves-moving)]
	if len(copies) == 0 && moving == 0 {
		chosen = reorders[:min(len(reorders), maxAutoElections)]
	}
	plan := balancingPlan{image: image, unfinished: moving+len(copies) > 0 || len(reorders) > maxAutoElections}
	for _, i := range chosen {
		plan.moves = append(plan.moves, plannedMove{ids[i], targets[i]})
	}
	return plan
}
