package console

import (
	"github.com/tidemark-log/tidemark/internal/admin/doctor"
	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

type overview struct {
	Controller    int32            `json:"controller"`
	Controllers   []quorum.Member  `json:"controllers"`
	ZooKeeper     bool             `json:"zookeeper"`
	Brokers       []*broker        `json:"brokers"`
	Topics        int              `json:"topics"`
	Samples       []inspect.Sample `json:"samples"`
	SampleSeconds float64          `json:"sampleSeconds"`
	Findings      int              `json:"findings"`
	Events        []inspect.Event  `json:"events"`
}

// broker is a broker, and how many of its replicas are in each state.
type broker struct {
	ID       int32         `json:"id"`
	Rack     string        `json:"rack"`
	Down     bool          `json:"down"`
	Stopping bool          `json:"stopping"`
	Replicas map[state]int `json:"replicas"`
	Dirs     []status.Dir  `json:"dirs,omitempty"`
}

const overviewEvents = 6

func (v *visit) overview() (any, error) {
	if err := v.requireCluster(); err != nil {
		return nil, err
	}
	s, events := v.survey, v.events(func(inspect.Event) bool { return true })
	o := overview{
		Controller: s.Quorum.Leader, Controllers: s.Quorum.Controllers, ZooKeeper: len(s.Config.ZooKeeper.Servers) > 0,
		Brokers: v.brokers(), Topics: len(v.facts.Topics),
		Samples: v.surveys.samples(), SampleSeconds: inspect.SampleInterval.Seconds(),
		Findings: len(doctor.Examine(v.facts)), Events: events[:min(len(events), overviewEvents)],
	}
	for _, b := range o.Brokers {
		b.Dirs = s.Summaries[b.ID].Dirs
	}
	return o, nil
}

func (v *visit) brokers() []*broker {
	all, byID := []*broker{}, map[int32]*broker{}
	for b := range v.survey.Image.Brokers() {
		byID[b.ID] = &broker{ID: b.ID, Rack: b.Rack, Down: v.survey.Down(b.ID), Stopping: b.ShuttingDown, Replicas: map[state]int{}}
		all = append(all, byID[b.ID])
	}
	down := v.facts.Down()
	for _, t := range v.facts.Topics {
		for _, p := range v.survey.Image.Topic(t.Name).Partitions() {
			for _, id := range p.Replicas {
				if b := byID[id]; b != nil {
					b.Replicas[stateOf(p, id, down)]++
				}
			}
		}
	}
	return all
}
