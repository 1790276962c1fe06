package inspect

import (
	"maps"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// minSamples keeps the chart of a young cluster a minute wide.
const minSamples = 30

// History adds up the brokers' samples. A broker loses its samples when it stops,
// so History keeps those last received: a failure must not change the chart's past.
type History struct {
	current map[int32]series
	ended   []series // of brokers that have restarted since
}

// series is a broker's samples since it last started. They are placed by when they were
// received, so that the brokers' clocks do not matter.
type series struct {
	samples  []status.Sample
	received time.Time
}

// age returns how many intervals ago the series's last sample was received.
func (r series) age(now time.Time) int { return int(now.Sub(r.received) / status.SampleInterval) }

// Add takes in what the brokers have just said.
func (h *History) Add(summaries map[int32]status.Summary, now time.Time) {
	if h.current == nil {
		h.current = map[int32]series{}
	}
	for id, s := range summaries {
		// A broker that had not restarted would have more samples than this.
		if old := h.current[id]; len(s.Samples) < min(max(len(old.samples), old.age(now)), status.KeptSamples) {
			h.ended = append(h.ended, old)
		}
		h.current[id] = series{s.Samples, now}
	}
	expired := func(r series) bool { return len(r.samples) == 0 || r.age(now) >= status.KeptSamples }
	h.ended = slices.DeleteFunc(h.ended, expired)
	maps.DeleteFunc(h.current, func(_ int32, r series) bool { return expired(r) })
}

// Sum returns the cluster's samples, oldest first.
func (h *History) Sum(now time.Time) []status.Sample {
	sum, first := make([]status.Sample, status.KeptSamples), status.KeptSamples-minSamples
	for _, r := range slices.AppendSeq(slices.Clone(h.ended), maps.Values(h.current)) {
		for i, s := range r.samples {
			if at := status.KeptSamples - r.age(now) - len(r.samples) + i; at >= 0 {
				t := sum[at]
				sum[at] = status.Sample{BytesIn: t.BytesIn + s.BytesIn, BytesOut: t.BytesOut + s.BytesOut, RecordsIn: t.RecordsIn + s.RecordsIn, Lag: t.Lag + s.Lag}
				first = min(first, at)
			}
		}
	}
	return sum[first:]
}
