package console

import (
	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/doctor"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

type overview struct {
	Controller    int32           `json:"controller"`
	Controllers   []status.Member `json:"controllers"`
	ZooKeeper     bool            `json:"zookeeper"`
	Brokers       []*broker       `json:"brokers"`
	Topics        int             `json:"topics"`
	Samples       []status.Sample `json:"samples"`
	SampleSeconds float64         `json:"sampleSeconds"`
	Findings      int             `json:"findings"`
	Events        []eventRow      `json:"events"`
}

// broker is a broker, and how many of its replicas are in each state.
type broker struct {
	ID       int32         `json:"id"`
	Rack     string        `json:"rack"`
	Down     bool          `json:"down"`
	Joining  bool          `json:"joining"` // it is down, but its process answers
	Stopping bool          `json:"stopping"`
	Replicas map[state]int `json:"replicas"`
	Dirs     []status.Dir  `json:"dirs,omitempty"`
}

const overviewEvents = 6

func (r *request) overview() (any, error) {
	if err := r.RequireCluster(); err != nil {
		return nil, err
	}
	events := foldBursts(r.events(func(status.Event) bool { return true }))
	o := overview{
		Controller: r.view.Controller, Controllers: r.snapshot.Quorum.Controllers, ZooKeeper: r.view.ZooKeeper,
		Brokers: r.brokers(), Topics: len(r.view.Topics),
		Samples: r.snapshots.samples(), SampleSeconds: status.SampleInterval.Seconds(),
		Findings: len(doctor.Examine(r.view)), Events: events[:min(len(events), overviewEvents)],
	}
	for _, b := range o.Brokers {
		b.Dirs = r.view.Broker(b.ID).Dirs
	}
	return o, nil
}

func (r *request) brokers() []*broker {
	all, byID := []*broker{}, map[int32]*broker{}
	for _, b := range r.view.Brokers {
		byID[b.ID] = &broker{ID: b.ID, Rack: b.Rack, Down: b.Down(), Joining: b.Down() && b.Answers(), Stopping: b.State == cluster.Stopping, Replicas: map[state]int{}}
		all = append(all, byID[b.ID])
	}
	for _, p := range r.view.Partitions() {
		for _, id := range p.Replicas {
			if b := byID[id]; b != nil {
				b.Replicas[r.stateOf(p, id)]++
			}
		}
	}
	return all
}
