package console

import (
	"slices"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
)

// state is the role of one replica, as the pages colour it.
type state string

const (
	leader  state = "leader"
	inSync  state = "insync"
	lagging state = "lagging"
	offline state = "offline"
	moving  state = "moving"
)

func (r *request) stateOf(p *cluster.Partition, broker int32) state {
	switch {
	case r.view.Down(broker) || p.Offline.Has(broker):
		return offline
	case p.Leader == broker:
		return leader
	case p.Adding.Has(broker) || p.Removing.Has(broker):
		return moving
	case p.ISR.Has(broker):
		return inSync
	default:
		return lagging
	}
}

// conditionName returns the pages' name for a condition. They show a move on the
// replicas, so a moving partition is as "whole" as a healthy one.
func conditionName(c cluster.Condition) string {
	if c == cluster.Healthy || c == cluster.Moving {
		return "whole"
	}
	return string(c)
}

// mapPage is how many partitions are drawn at once, whatever the cluster has.
const mapPage = 400

type partitionMap struct {
	paging
	Brokers    []*broker `json:"brokers"`
	Partitions []column  `json:"partitions"`
}

// column is one partition of the map.
type column struct {
	Topic     string          `json:"topic"`
	Index     int32           `json:"index"`
	Condition string          `json:"condition"`
	States    map[int32]state `json:"states"`
}

func (r *request) partitionMap() (any, error) {
	matches, troubled := r.matcher(), r.param("troubled") != ""
	var partitions []*cluster.Partition
	for _, t := range r.matchingTopics() {
		whole := matches(t.Name)
		for _, p := range t.Partitions {
			if (whole || matches(p.String())) && (!troubled || r.view.Condition(t, p) != cluster.Healthy) {
				partitions = append(partitions, p)
			}
		}
	}
	m := partitionMap{Brokers: r.brokers(), Partitions: []column{}}
	partitions, m.paging = pageOf(r, partitions, mapPage)
	for _, p := range partitions {
		m.Partitions = append(m.Partitions, r.columnOf(p))
	}
	return m, nil
}

func (r *request) columnOf(p *cluster.Partition) column {
	c := column{Topic: p.Topic, Index: p.Partition, Condition: conditionName(r.view.Condition(r.view.Topic(p.Topic), p)), States: map[int32]state{}}
	for _, id := range p.Replicas {
		c.States[id] = r.stateOf(p, id)
	}
	return c
}

// matchingTopics returns those that pass the page's filter, by their own name or a partition's, the internal ones last.
func (r *request) matchingTopics() []*cluster.Topic {
	matches := r.matcher()
	only := func(internal bool) []*cluster.Topic {
		return r.view.TopicsWhere(func(t *cluster.Topic) bool {
			return t.Internal == internal && (matches(t.Name) || slices.ContainsFunc(t.Partitions, func(p *cluster.Partition) bool { return matches(p.String()) }))
		})
	}
	return append(only(false), only(true)...)
}
