package scenarios

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// racks puts broker i+1 in the rack named by the ith letter.
type racks string

func (r racks) config() tidemarktest.Config {
	config := tidemarktest.Config{
		Brokers: len(r), NodeSettings: map[int32]map[string]string{},
		Settings: map[string]string{"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector"},
	}
	for i, rack := range r {
		config.NodeSettings[int32(i+1)] = map[string]string{"broker.rack": string(rack)}
	}
	return config
}

// of returns the distinct racks of the brokers, in order.
func (r racks) of(brokers []int32) []string {
	var names []string
	for _, id := range brokers {
		names = append(names, string(r[id-1]))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func TestLosingARackLosesNothing(t *testing.T) {
	const layout = racks("abcabc")
	s := begin(t, layout.config())
	for _, p := range s.spread(2, "orders", 6) {
		testkit.Check(s.t, differs("racks of a partition", layout.of(p.Replicas), "a", "b", "c"))
	}
	load := startLoad(s.ctx, t, s.Addrs(), "orders", 6)
	load.advance()
	s.Kill(1, 4)
	load.finish()
}

func TestTwoRacksBothHoldACopyButTheISRMayShrinkIntoOne(t *testing.T) {
	const layout = racks("aabb")
	config := layout.config()
	config.Controllers = 1
	s := begin(t, config)
	for _, p := range s.spread(1, "spread", 4) {
		testkit.Check(s.t, differs("racks of a partition", layout.of(p.Replicas), "a", "b"))
	}
	s.create("orders", []int32{1, 2, 3})
	s.Stop(3)
	s.awaitISR(1, "orders", 1, 2)
	s.put(1, "orders", -1, "in one rack")
}

// fetchSource notes the broker that last gave a consumer records.
type fetchSource struct{ atomic.Int32 }

func (f *fetchSource) OnFetchBatchRead(from kgo.BrokerMetadata, _ string, _ int32, _ kgo.FetchBatchMetrics) {
	f.Store(from.NodeID)
}

func TestAConsumerReadsFromItsOwnRack(t *testing.T) {
	s := begin(t, racks("abc").config())
	s.create("orders", []int32{1, 2, 3})
	s.put(1, "orders", -1, "near")

	var source fetchSource
	consumer := s.client(kgo.Rack("c"), kgo.ConsumeTopics("orders"), kgo.WithHooks(&source))
	records := consumer.PollRecords(s.ctx, 1).Records()
	if len(records) != 1 || string(records[0].Value) != "near" || source.Load() != 3 {
		t.Errorf("read %d records from broker %d; want one from broker 3", len(records), source.Load())
	}
}
