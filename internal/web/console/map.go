package console

import (
	"slices"

	"github.com/tidemark-log/tidemark/internal/admin/doctor"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// state is how one replica stands.
type state string

const (
	leader  state = "leader"
	inSync  state = "insync"
	lagging state = "lagging"
	offline state = "offline"
	moving  state = "moving"
)

func stateOf(p *metadata.Partition, broker int32, down []int32) state {
	switch {
	case slices.Contains(down, broker) || slices.Contains(p.Offline, broker):
		return offline
	case p.Leader == broker:
		return leader
	case slices.Contains(p.Adding, broker) || slices.Contains(p.Removing, broker):
		return moving
	case slices.Contains(p.ISR, broker):
		return inSync
	default:
		return lagging
	}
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
	Topic     string           `json:"topic"`
	Index     int32            `json:"index"`
	Condition doctor.Condition `json:"condition"`
	States    map[int32]state  `json:"states"`
}

func (v *visit) partitionMap() (any, error) {
	matches, troubled, down := v.matcher(), v.param("troubled") != "", v.facts.Down()
	var columns []column
	for _, t := range internalLast(v.facts.Topics) {
		if !matches(t.Name) {
			continue
		}
		for _, p := range t.Partitions {
			if condition := t.Condition(p, down); !troubled || condition != doctor.Whole || len(p.Adding)+len(p.Removing) > 0 {
				columns = append(columns, column{Topic: t.Name, Index: p.Index, Condition: condition})
			}
		}
	}
	m := partitionMap{Brokers: v.brokers()}
	m.Partitions, m.paging = pageOf(v, columns, mapPage)
	v.fillStates(m.Partitions)
	return m, nil
}

func (v *visit) fillStates(columns []column) {
	down := v.facts.Down()
	for i := range columns {
		c := &columns[i]
		p := v.survey.Image.Topic(c.Topic).Partition(c.Index)
		c.States = map[int32]state{}
		for _, id := range p.Replicas {
			c.States[id] = stateOf(p, id, down)
		}
	}
}

func internalLast(topics []*doctor.Topic) []*doctor.Topic {
	only := func(internal bool) []*doctor.Topic {
		return slices.DeleteFunc(slices.Clone(topics), func(t *doctor.Topic) bool { return t.Internal != internal })
	}
	return append(only(false), only(true)...)
}
