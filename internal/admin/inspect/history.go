package inspect

import (
	"maps"
	"slices"
	"time"
)

// leastSamples keeps the chart of a young cluster a minute wide.
const leastSamples = 30

// History adds up the brokers' samples. A broker's own samples die with it, so
// History keeps what it last heard: a failure must not rewrite the chart's past.
type History struct {
	current map[int32]run
	ended   []run // of brokers that have restarted since
}

// run is the samples of one life of a broker. They are placed by when they were
// heard, so that the brokers' clocks do not matter.
type run struct {
	samples []Sample
	heard   time.Time
}

// age returns how many intervals ago the run's last sample was heard.
func (r run) age(now time.Time) int { return int(now.Sub(r.heard) / SampleInterval) }

// Add takes in what the brokers have just said.
func (h *History) Add(summaries map[int32]Summary, now time.Time) {
	if h.current == nil {
		h.current = map[int32]run{}
	}
	for id, s := range summaries {
		// A broker that had run all along would have more samples than this.
		if old := h.current[id]; len(s.Samples) < min(max(len(old.samples), old.age(now)), KeptSamples) {
			h.ended = append(h.ended, old)
		}
		h.current[id] = run{s.Samples, now}
	}
	spent := func(r run) bool { return len(r.samples) == 0 || r.age(now) >= KeptSamples }
	h.ended = slices.DeleteFunc(h.ended, spent)
	maps.DeleteFunc(h.current, func(_ int32, r run) bool { return spent(r) })
}

// Sum returns the cluster's samples, oldest first.
func (h *History) Sum(now time.Time) []Sample {
	sum, first := make([]Sample, KeptSamples), KeptSamples-leastSamples
	for _, r := range slices.AppendSeq(slices.Clone(h.ended), maps.Values(h.current)) {
		for i, s := range r.samples {
			if at := KeptSamples - r.age(now) - len(r.samples) + i; at >= 0 {
				t := sum[at]
				sum[at], first = Sample{t.BytesIn + s.BytesIn, t.BytesOut + s.BytesOut, t.RecordsIn + s.RecordsIn, t.Lag + s.Lag}, min(first, at)
			}
		}
	}
	return sum[first:]
}
