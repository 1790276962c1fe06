//go:build flood

package security

import (
	"context"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

const memoryCap = 512 << 20

// abusiveClient is a way to misbehave. Each of its connections sends the same bytes,
// and is replaced if the node closes it.
type abusiveClient struct {
	name        string
	connections int
	sends       []byte
	repeats     bool // and does not just go silent
	reads       bool
	// enough is how many times the bytes must have been sent, in all.
	enough int64
}

func abusiveClients() []abusiveClient {
	bomb := func(codec batch.Codec) []byte {
		return framed(produceRequest("flooded", batchOf(codec, nil, 70<<20)))
	}
	settings := &kmsg.DescribeConfigsRequest{Version: 4, IncludeDocumentation: true, IncludeSynonyms: true,
		Resources: slices.Repeat([]kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}}, 1000)}
	names := &kmsg.MetadataRequest{Version: 12}
	for i := range 20_000 {
		names.Topics = append(names.Topics, kmsg.MetadataRequestTopic{Topic: new(strconv.Itoa(i))})
	}
	unacked := write("flooded", 1_000_000)
	unacked.Acks = 0
	return []abusiveClient{
		{"producers that outrun the disk", 200, framed(unacked), true, false, 800},
		{"huge length prefixes", 200, append(claim(90_000_000), make([]byte, 1000)...), false, false, 200},
		{"halves of huge requests", 12, append(claim(90_000_000), make([]byte, 45_000_000)...), false, false, 3},
		{"halves of ordinary requests", 600, append(claim(1_000_000), make([]byte, 500_000)...), false, false, 600},
		{"fetches that are never read", 200, slices.Repeat(framed(read("flooded")), 10), false, false, 200},
		{"replies that are never read", 100, slices.Concat(framed(settings), slices.Repeat(framed(names), 2)), false, false, 100},
		{"zstd bombs", 80, bomb(batch.Zstd), true, true, 85},
		{"gzip bombs", 100, bomb(batch.Gzip), true, true, 105},
	}
}

// flood misbehaves until ctx ends.
func (n *abusiveClient) flood(ctx context.Context, address string, sent *atomic.Int64) {
	for ctx.Err() == nil {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return // The well-behaved client finds out why.
		}
		stop := context.AfterFunc(ctx, func() { conn.Close() })
		for err == nil {
			if _, err = conn.Write(n.sends); err == nil {
				sent.Add(1)
			}
			switch {
			case err != nil:
			case n.reads:
				err = skipFrame(conn)
			case !n.repeats:
				<-ctx.Done()
				err = io.EOF
			}
		}
		stop()
		conn.Close()
	}
}

// TestANodeKeepsServingWithin512MiB measures the peak of a real process. Making
// a cgroup takes privileges, so the node is told what it would read from one.
// It takes all of a small machine, and so has a build tag and runs alone.
func TestANodeKeepsServingWithin512MiB(t *testing.T) {
	cluster := testkit.Start(t, testkit.Options{
		Nodes: 1, Properties: props{"log.retention.check.interval.ms": "200", "log.segment.delete.delay.ms": "0", "auto.create.topics.enable": "false"},
		Configure: func(n *testkit.Node) { n.Prefix = []string{"env", "GOMEMLIMIT=" + strconv.Itoa(memoryCap*3/4)} },
	})
	node := cluster.Node(1)
	good := cluster.Connect(t, kgo.DefaultProduceTopic("calm"), kgo.ConsumeTopics("calm"), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.SnappyCompression()))
	_, err := kadm.NewClient(good).CreateTopics(testkit.Context(t), 1, 1,
		map[string]*string{"flush.messages": new("1"), "segment.bytes": new("16000000"), "retention.bytes": new("32000000")}, "calm", "flooded")
	testkit.Check(t, err)

	for _, n := range abusiveClients() {
		ctx, stop := context.WithCancel(testkit.Context(t))
		var pests sync.WaitGroup
		var sent atomic.Int64
		for range n.connections {
			pests.Go(func() { n.flood(ctx, node.Addr, &sent) })
		}
		var slowest time.Duration
		began := time.Now()
		for after := 0; after < 20 && err == nil; {
			asked := time.Now()
			if err = good.ProduceSync(ctx, &kgo.Record{Value: make([]byte, 1000)}).FirstErr(); err == nil {
				err = good.PollFetches(ctx).Err()
			}
			if slowest = max(slowest, time.Since(asked)); sent.Load() >= n.enough {
				after++
			}
			time.Sleep(5 * time.Millisecond)
		}
		stop()
		pests.Wait()
		usage, usageErr := node.Usage()
		t.Logf("%s: %v, slowest round trip %v, peak so far %d MiB", n.name, time.Since(began).Round(time.Millisecond), slowest.Round(time.Millisecond), usage.PeakResident>>20)
		if err != nil || usageErr != nil || usage.PeakResident > memoryCap {
			t.Fatalf("%s: the client: %v; the node: %v, with a peak of %d MiB", n.name, err, usageErr, usage.PeakResident>>20)
		}
	}
}
