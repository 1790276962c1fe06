package cluster

import "github.com/tidemark-log/tidemark/internal/protocol/status"

// SetLoads replaces the broker's Logs with those that it reported.
func (b *Broker) SetLoads(loads []status.Load) {
	b.Logs = make(map[PartitionID]Log, len(loads))
	for _, l := range loads {
		b.Logs[PartitionID{l.Topic, l.Partition}] = Log{Bytes: l.Bytes, Dir: l.Dir, MovingTo: l.MovingTo, Total: l.Total, Rate: l.Rate}
	}
}

// Load is the size and traffic of a partition or a topic, as far as the brokers' Logs tell.
type Load struct {
	// Bytes is the size of one copy, the largest. AllBytes is that of all copies.
	Bytes, AllBytes int64
	// Total and Rate are sums over the replicas. Total falls when one is removed or restarts.
	Total, Rate status.Traffic
}

// Plus returns the sum of the two.
func (l Load) Plus(m Load) Load {
	return Load{l.Bytes + m.Bytes, l.AllBytes + m.AllBytes, l.Total.Plus(m.Total), l.Rate.Plus(m.Rate)}
}

// Load returns a partition's.
func (v *View) Load(p *Partition) (load Load) {
	for _, id := range p.Replicas {
		log := v.Log(id, p.PartitionID)
		load = Load{max(load.Bytes, log.Bytes), load.AllBytes + log.Bytes, load.Total.Plus(log.Total), load.Rate.Plus(log.Rate)}
	}
	return load
}

// TopicLoad returns the sum over a topic's partitions.
func (v *View) TopicLoad(t *Topic) (load Load) {
	for _, p := range t.Partitions {
		load = load.Plus(v.Load(p))
	}
	return load
}
