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
	if !d.config.Replication.AutoReplicaBalance || d.now.Before(d.balancer.replicasDue) {
		return
	}
	d.balancer.replicasDue = d.now.Add(d.config.Replication.ImbalanceCheckInterval)
	brokers, steady := d.balancer.usableBrokers(d.image())
	if steady && d.startBalancingMoves(brokers) {
		d.balancer.replicasDue = d.now.Add(min(replanInterval, d.config.Replication.ImbalanceCheckInterval))
	}
}

// usableBrokers returns the brokers that may hold replicas, and whether none has gone
// down since the last call.
func (b *balancer) usableBrokers(image *metadata.Image) (brokers []placement.Broker, steady bool) {
	down, steady := map[int32]int64{}, true
	for broker := range image.Brokers() {
		if !broker.Active() {
			down[broker.ID] = broker.Epoch
			steady = steady && b.down[broker.ID] == broker.Epoch
		} else if !cordoned(image, broker) {
			brokers = append(brokers, placement.Broker{ID: broker.ID, Rack: broker.Rack})
		}
	}
	b.down = down
	return brokers, steady
}

// startBalancingMoves reports whether there is work left.
func (d *decision) startBalancingMoves(brokers []placement.Broker) bool {
	var ids []metadata.PartitionID
	var partitions []placement.Partition
	moving := 0
	for t := range d.image().Topics() {
		for index, p := range t.Partitions() {
			if p.Moving() {
				moving++
			}
			ids = append(ids, metadata.PartitionID{TopicID: t.ID, Index: index})
			partitions = append(partitions, placement.Partition{Replicas: p.Target(), Pinned: p.Moving() || leaderless(p) || len(p.Replicas) > len(brokers)})
		}
	}
	if moving >= maxAutoMoves {
		return true
	}
	targets, err := placement.Plan(brokers, partitions, placement.Balance)
	if err != nil {
		return false // cannot happen: what does not fit is pinned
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
		chosen = reorders
	}
	for _, i := range chosen {
		c := d.changePartition(ids[i], "automatic balancing is evening out the brokers")
		c.startReassignment(targets[i])
		d.reconcile(c)
	}
	return moving+len(copies) > 0
}
