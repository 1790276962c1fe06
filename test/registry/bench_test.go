package registry

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

// sized returns a record of about 500 bytes.
func sized(n int) string {
	var fields []string
	for i := range 8 {
		fields = append(fields, fmt.Sprintf(`{"name":"field_%d_%d","type":["null","string"],"default":null}`, i, n))
	}
	return `{"type":"record","name":"R","fields":[` + strings.Join(fields, ",") + `]}`
}

// fill writes schemas to the topic, ten to a subject.
func (c *cluster) fill(count int) {
	testkit.CreateTopic(c.t, c.admin(), schemasTopic, 1, 3, "cleanup.policy=compact")
	var records []*kgo.Record
	for n := range count {
		key := fmt.Sprintf(`{"keytype":"SCHEMA","subject":"s%d","version":%d,"magic":1}`, n/10, n%10+1)
		records = append(records, kgo.KeyStringRecord(key, body(sized(n), fmt.Sprintf(`"id":%d`, n+1))))
	}
	producer := c.kafka(kgo.DefaultProduceTopic(schemasTopic), kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer producer.Close()
	testkit.Check(c.t, producer.ProduceSync(testkit.Context(c.t), records...).FirstErr())
}

func heap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkRegistry asks a broker that does not lead the topic, over HTTP. All
// three nodes and the client share the process.
func BenchmarkRegistry(b *testing.B) {
	for _, count := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			c := start(b, "xxx", nil)
			c.fill(count)
			follower := c.Node(c.leader().ID%3 + 1)
			u, next := c.at(follower.ID), 0
			pick := func() int { next++; return next * 7919 % count }
			b.Run("load", func(b *testing.B) {
				var cpu, memory float64
				for b.Loop() {
					b.StopTimer()
					c.restart(follower)
					before, used := heap(), processorTime()
					b.StartTimer()
					u.expect(200, "", fmt.Sprint("GET /schemas/ids/", count))
					b.StopTimer()
					cpu += processorTime() - used
					memory += heap() - before
					b.StartTimer()
				}
				b.ReportMetric(cpu/float64(b.N), "cpu-ns/op")
				b.ReportMetric(memory/float64(b.N*count), "heap-B/schema")
			})
			b.Run("id", func(b *testing.B) {
				testutil.Benchmark(b, func() { u.expect(200, "", fmt.Sprint("GET /schemas/ids/", pick()+1)) })
			})
			b.Run("known", func(b *testing.B) {
				testutil.Benchmark(b, func() { n := pick(); u.register(fmt.Sprint("s", n/10), sized(n)) })
			})
			u.register("s0", numbered(0)) // The leader loads its copy.
			b.Run("new", func(b *testing.B) {
				testutil.Benchmark(b, func() { n := pick(); u.register(fmt.Sprint("s", n/10), sized(count+next)) })
			})
		})
	}
}

func processorTime() float64 {
	usage, _ := testutil.Measure(os.Getpid())
	return float64(usage.CPU)
}
