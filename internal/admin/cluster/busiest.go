package cluster

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Reading is one broker's counters at a moment.
type Reading struct {
	At      time.Time
	Loads   []status.Load
	Clients []status.ClientTraffic
}

// Usage is the traffic of a topic, a partition or a client, per second.
type Usage struct {
	Topic     string `json:"topic,omitempty"`
	Partition *int32 `json:"partition,omitempty"`
	*status.Client
	BytesIn    float64 `json:"bytesIn"`
	BytesOut   float64 `json:"bytesOut"`
	RecordsIn  float64 `json:"recordsIn"`
	RecordsOut float64 `json:"recordsOut"`
	// Size is that of one copy, in bytes.
	Size int64 `json:"size,omitempty"`
	// Throttled is how many seconds in each second a client's connections waited, in sum.
	Throttled float64 `json:"throttled,omitempty"`
}

// add counts what came between two totals. One that has fallen began again from zero.
func (u *Usage) add(before, after status.Traffic, seconds float64) {
	if after.BytesIn >= before.BytesIn && after.BytesOut >= before.BytesOut {
		after = after.Minus(before)
	}
	u.BytesIn += float64(after.BytesIn) / seconds
	u.BytesOut += float64(after.BytesOut) / seconds
	u.RecordsIn += float64(after.RecordsIn) / seconds
	u.RecordsOut += float64(after.RecordsOut) / seconds
}

// Busiest is a cluster's traffic between two readings.
type Busiest struct {
	Total      Usage    `json:"total"`
	Topics     []*Usage `json:"topics"`
	Partitions []*Usage `json:"partitions"`
	Clients    []*Usage `json:"clients"`
}

// usages keeps them in the order first seen.
type usages[K comparable] struct {
	byKey map[K]*Usage
	all   []*Usage
}

func newUsages[K comparable]() *usages[K] { return &usages[K]{map[K]*Usage{}, []*Usage{}} }

func (u *usages[K]) of(key K, fresh Usage) *Usage {
	if u.byKey[key] == nil {
		u.byKey[key], u.all = &fresh, append(u.all, &fresh)
	}
	return u.byKey[key]
}

// Between returns the traffic of the brokers that are in both readings, which are by broker.
func Between(before, after map[int32]Reading) Busiest {
	var total Usage
	topics, partitions, clients := newUsages[string](), newUsages[PartitionID](), newUsages[status.Client]()
	for id, now := range after {
		then, known := before[id]
		if !known {
			then = now
		}
		seconds := max(now.At.Sub(then.At), time.Millisecond).Seconds()
		loads, traffic := map[PartitionID]status.Traffic{}, map[status.Client]status.ClientTraffic{}
		for _, l := range then.Loads {
			loads[PartitionID{l.Topic, l.Partition}] = l.Total
		}
		for _, c := range then.Clients {
			traffic[c.Client] = c
		}
		for _, l := range now.Loads {
			at := PartitionID{l.Topic, l.Partition}
			p, t := partitions.of(at, Usage{Topic: l.Topic, Partition: &l.Partition}), topics.of(l.Topic, Usage{Topic: l.Topic})
			grown := max(l.Bytes-p.Size, 0)
			for _, u := range []*Usage{p, t, &total} {
				u.add(loads[at], l.Total, seconds)
				u.Size += grown
			}
		}
		for _, c := range now.Clients {
			u := clients.of(c.Client, Usage{Client: &c.Client})
			u.add(traffic[c.Client].Traffic, c.Traffic, seconds)
			u.Throttled += max(c.Throttled-traffic[c.Client].Throttled, 0).Seconds() / seconds
		}
	}
	return Busiest{total, topics.all, partitions.all, clients.all}
}

// Keep leaves the rows with the highest measure in each list, the highest first.
func (b *Busiest) Keep(rows int, measure func(*Usage) float64) {
	for _, list := range []*[]*Usage{&b.Topics, &b.Partitions, &b.Clients} {
		slices.SortFunc(*list, func(u, v *Usage) int {
			if order := cmp.Or(cmp.Compare(measure(v), measure(u)), cmp.Compare(v.Size, u.Size), cmp.Compare(u.Topic, v.Topic)); order != 0 || u == v {
				return order
			} else if u.Client != nil {
				return cmp.Or(cmp.Compare(u.User, v.User), cmp.Compare(u.ClientID, v.ClientID))
			}
			return cmp.Compare(*u.Partition, *v.Partition)
		})
		*list = (*list)[:min(len(*list), rows)]
	}
}
