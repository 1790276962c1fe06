package inspect

import (
	"context"
	"time"
)

// A broker keeps five minutes of samples.
const (
	SampleInterval = 2 * time.Second
	KeptSamples    = 150
)

// Sample is a broker's traffic in one SampleInterval, per second.
type Sample struct {
	BytesIn   int64 `json:"in,omitempty"`
	BytesOut  int64 `json:"out,omitempty"`
	RecordsIn int64 `json:"records,omitempty"`
	// Lag is how many records the followers of its partitions lacked at the end.
	Lag int64 `json:"lag,omitempty"`
}

// Run takes samples until ctx ends. Only a broker needs it.
func (n *Node) Run(ctx context.Context) {
	ticker := time.NewTicker(SampleInterval)
	defer ticker.Stop()
	var before Sample
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := time.Now()
		total := Sample{BytesIn: n.Traffic.BytesIn.Load(), BytesOut: n.Traffic.BytesOut.Load(), RecordsIn: n.Traffic.RecordsIn.Load()}
		rate := func(amount int64) int64 { return int64(float64(amount) / max(now.Sub(last), SampleInterval).Seconds()) }
		sample := Sample{
			BytesIn: rate(total.BytesIn - before.BytesIn), BytesOut: rate(total.BytesOut - before.BytesOut),
			RecordsIn: rate(total.RecordsIn - before.RecordsIn), Lag: n.Replicas.Lag(),
		}
		n.mu.Lock()
		n.samples.add(sample, KeptSamples)
		n.mu.Unlock()
		before, last = total, now
	}
}
