package replica

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// traffic counts what clients write to a replica and read from it.
type traffic struct {
	bytesIn, bytesOut, recordsIn, recordsOut atomic.Int64

	// Guarded by Partition.mu.
	sampled status.Traffic // the totals at the last sample
	rates   [4]float64     // in the order of status.Traffic's fields
}

// CountWrite adds a client's batch to the replica's traffic.
func (p *Partition) CountWrite(bytes, records int64) {
	p.traffic.bytesIn.Add(bytes)
	p.traffic.recordsIn.Add(records)
}

// CountRead adds what a consumer was sent to the replica's traffic.
func (p *Partition) CountRead(bytes, records int64) {
	p.traffic.bytesOut.Add(bytes)
	p.traffic.recordsOut.Add(records)
}

func (t *traffic) total() status.Traffic {
	return status.Traffic{BytesIn: t.bytesIn.Load(), BytesOut: t.bytesOut.Load(), RecordsIn: t.recordsIn.Load(), RecordsOut: t.recordsOut.Load()}
}

func (t *traffic) rate() status.Traffic {
	round := func(i int) int64 { return int64(math.Round(t.rates[i])) }
	return status.Traffic{BytesIn: round(0), BytesOut: round(1), RecordsIn: round(2), RecordsOut: round(3)}
}

// rateWindow is the time constant of the moving averages.
const rateWindow = time.Minute

// sample returns the traffic since the last sample, and moves the averages by that weight.
func (t *traffic) sample(seconds, weight float64) status.Traffic {
	added := t.total().Minus(t.sampled)
	t.sampled = t.sampled.Plus(added)
	for i, amount := range [...]int64{added.BytesIn, added.BytesOut, added.RecordsIn, added.RecordsOut} {
		t.rates[i] += weight * (float64(amount)/seconds - t.rates[i])
	}
	return added
}

// SampleTraffic updates every replica's rates, given the time since the last call.
// It returns that time's traffic by topic.
func (m *Manager) SampleTraffic(elapsed time.Duration) map[string]status.Traffic {
	seconds := max(elapsed, time.Microsecond).Seconds()
	weight, byTopic := -math.Expm1(-seconds/rateWindow.Seconds()), map[string]status.Traffic{}
	for _, p := range m.all() {
		p.mu.Lock()
		added := p.traffic.sample(seconds, weight)
		p.mu.Unlock()
		if added != (status.Traffic{}) {
			byTopic[p.topic] = byTopic[p.topic].Plus(added)
		}
	}
	return byTopic
}

// Loads returns the size and traffic of every replica, in no order. It waits for no disk.
func (m *Manager) Loads() []status.Load {
	partitions := m.all()
	loads := make([]status.Load, len(partitions))
	for i, p := range partitions {
		p.mu.Lock()
		loads[i] = status.Load{Topic: p.topic, Partition: p.id.Index, Total: p.traffic.total(), Rate: p.traffic.rate()}
		if p.log != nil {
			loads[i].Bytes, loads[i].Dir = p.log.Size(), p.log.Dir()
		}
		if p.move != nil {
			loads[i].MovingTo = p.move.dir
		}
		p.mu.Unlock()
	}
	return loads
}

// CleanerBacklog returns the bytes that wait for the cleaner in each compacted topic.
func (m *Manager) CleanerBacklog() map[string]int64 {
	byTopic := map[string]int64{}
	for _, p := range m.all() {
		p.mu.Lock()
		compacted := p.usable() && p.config.Compact
		p.mu.Unlock()
		if compacted {
			byTopic[p.topic] += p.log.CleanerBacklog()
		}
	}
	return byTopic
}

// Rate returns the sum of the replicas' rates.
func (m *Manager) Rate() (sum status.Traffic) {
	for _, p := range m.all() {
		p.mu.Lock()
		sum = sum.Plus(p.traffic.rate())
		p.mu.Unlock()
	}
	return sum
}
