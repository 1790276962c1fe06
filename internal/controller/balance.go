package controller

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/placement"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

const (
	// maxAutoElections bounds the leaders that change in one tick, so that
	// clients do not all have to look for new ones at once.
	maxAutoElections = 1000
	// roundInterval is how soon unfinished balancing of replicas goes on.
	roundInterval = 5 * time.Second
)

// balancer is the part of automatic balancing that runs among the controller's decisions. It
// says when a round is due, and starts the round's moves. A new controller needs none of
// its state: the metadata marks the moves under way, and the rest is planned again.
type balancer struct {
	leadersDue, replicasDue time.Time
	// planner belongs to the background while planning is set.
	planner  *movePlanner
	planning bool

	down  map[int32]outage
	holds map[metadata.PartitionID]hold
	// overruled is set if an operator has moved a partition since the last round began.
	overruled bool

	settings config.AutoBalance
	// The settings were made from these.
	file    *config.Node
	dynamic map[string]string
}

// outage is when a broker's process was first seen not to be active.
type outage struct {
	epoch int64
	since time.Time
}

// hold keeps a partition where an operator put it, for placement.OperatorHold.
type hold struct {
	since time.Time
	// cancelled is set if the operator cancelled a move. Not even a dead replica is then replaced.
	cancelled bool
}

func (b *balancer) start(now time.Time, settings *config.Node) {
	b.leadersDue = now.Add(settings.Replication.ImbalanceCheckInterval)
	b.replicasDue = b.leadersDue
	b.holds = map[metadata.PartitionID]hold{}
}

// yield notes that an operator has taken charge of a partition.
func (b *balancer) yield(id metadata.PartitionID, h hold) { b.holds[id], b.overruled = h, true }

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

// balanceReplicas begins a round of automatic balancing, if one is due.
func (d *decision) balanceReplicas() {
	b, image, interval := &d.balancer, d.image(), d.config.Replication.ImbalanceCheckInterval
	b.readSettings(d.config, image)
	if restarting := b.watchOutages(image, d.now, interval); restarting || b.planning || d.now.Before(b.replicasDue) {
		return
	}
	b.expireHolds(image, d.now)
	if !b.settings.Enabled {
		b.planner = nil
		return
	}
	b.replicasDue, b.planner = d.now.Add(interval), cmp.Or(b.planner, &movePlanner{survey: d.options.Survey})
	planner, r := b.planner, round{image: image, now: d.now, interval: interval, settings: b.settings, holds: maps.Clone(b.holds), overruled: b.overruled}
	if b.overruled = false; d.options.Background == nil {
		d.startMoves(planner.next(r))
		return
	}
	b.planning = true
	d.options.Background(func() Event { return planner.next(r) })
}

// readSettings adds the cluster's dynamic settings, which a node that is only a controller does not apply to its own.
func (b *balancer) readSettings(file *config.Node, image *metadata.Image) {
	if dynamic := image.Config(metadata.ClusterResource()); file != b.file || !maps.Equal(dynamic, b.dynamic) {
		b.file, b.dynamic, b.settings = file, dynamic, file.WithDynamic(dynamic, nil).Replication.AutoBalance
	}
}

// watchOutages reports whether a broker has been down for less than limit. It may only be
// restarting, so nothing moves.
func (b *balancer) watchOutages(image *metadata.Image, now time.Time, limit time.Duration) (restarting bool) {
	before := b.down
	b.down = map[int32]outage{}
	for broker := range image.Brokers() {
		if broker.Active() {
			continue
		}
		o, known := before[broker.ID]
		if !known || o.epoch != broker.Epoch {
			o = outage{broker.Epoch, now}
		}
		b.down[broker.ID], restarting = o, restarting || now.Sub(o.since) < limit
	}
	return restarting && b.settings.Enabled
}

// expireHolds counts each hold from the end of the operator's move.
func (b *balancer) expireHolds(image *metadata.Image, now time.Time) {
	if !b.settings.Enabled && now.Sub(b.replicasDue) < placement.OperatorHold {
		return // No round will read them, so there is no hurry.
	}
	b.replicasDue = now
	for id, h := range b.holds {
		if p := image.Partition(id); p != nil && p.Moving() && !p.Automatic {
			b.holds[id] = hold{now, h.cancelled}
		} else if p == nil || now.Sub(h.since) >= placement.OperatorHold {
			delete(b.holds, id)
		}
	}
}

// roundResult is the moves to start now, and the image that they were chosen on.
type roundResult struct {
	image      *metadata.Image
	moves      []plannedMove
	unfinished bool // More are planned.
	warning    string
}

func (r roundResult) decide(d *decision) (any, error) {
	d.balancer.planning = false
	d.startMoves(r)
	return nil, nil
}

// startMoves skips those for which the brokers, the settings or the partition have changed during the round.
func (d *decision) startMoves(r roundResult) {
	b, image := &d.balancer, d.image()
	if r.warning != "" {
		d.note(event.Move, slog.LevelWarn, fmt.Sprintf("Automatic balancing %s.", r.warning))
	}
	if r.unfinished {
		b.replicasDue = d.now.Add(min(roundInterval, d.config.Replication.ImbalanceCheckInterval))
	}
	b.readSettings(d.config, image)
	if !b.settings.Enabled || b.overruled || !slices.Equal(usableBrokers(r.image), usableBrokers(image)) {
		return
	}
	for _, move := range r.moves {
		t := image.TopicByID(move.TopicID)
		if p := t.Partition(move.Index); p == nil || !p.Equal(r.image.Partition(move.PartitionID)) {
			continue
		}
		// Nothing else is planned until a move that cannot end is taken back.
		if b.settings.Excludes(t.Name) && !move.takesBack {
			continue
		}
		c := newPartitionChange(image, t, move.Index, move.why)
		c.Automatic = image.Level() >= metadata.Level2
		c.startReassignment(move.to)
		d.reconcile(c)
	}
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
