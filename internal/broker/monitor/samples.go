package monitor

import (
	"context"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Run takes samples until ctx ends. Only a broker needs it.
func (n *Node) Run(ctx context.Context) {
	ticker := time.NewTicker(status.SampleInterval)
	defer ticker.Stop()
	var before status.Sample
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := time.Now()
		total := status.Sample{BytesIn: n.Traffic.BytesIn.Load(), BytesOut: n.Traffic.BytesOut.Load(), RecordsIn: n.Traffic.RecordsIn.Load()}
		rate := func(amount int64) int64 {
			return int64(float64(amount) / max(now.Sub(last), status.SampleInterval).Seconds())
		}
		sample := status.Sample{
			BytesIn: rate(total.BytesIn - before.BytesIn), BytesOut: rate(total.BytesOut - before.BytesOut),
			RecordsIn: rate(total.RecordsIn - before.RecordsIn), Lag: n.Replicas.Lag(),
		}
		n.topics.mu.Lock()
		n.sampleTopics()
		n.topics.mu.Unlock()
		n.mu.Lock()
		n.samples.Add(sample, status.KeptSamples)
		n.mu.Unlock()
		before, last = total, now
	}
}
