//go:build linux

package saturation

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

var (
	duration = flag.Duration("for", 0, "how long to keep the processors saturated")
	spinners = flag.Int("spinners", 4*runtime.NumCPU(), "threads that only burn processor time; with 0, other programs are the load")
	rate     = flag.Int("rate", 20, "the most writes a second, of 1 KiB each, one at a time")
)

func TestSaturationCausesNoFailover(t *testing.T) {
	if *duration == 0 {
		t.Skip("it takes minutes: make saturation")
	}
	if *rate < 1 {
		t.Fatal("-rate must be at least 1")
	}
	cluster := testkit.Start(t, testkit.Options{Properties: map[string]string{"log.retention.check.interval.ms": "10000"}})
	// By default a write that has been sent is retried for ever, whatever its context.
	client := cluster.Connect(t, kgo.DefaultProduceTopic("load"), kgo.ConsumeTopics("load"), kgo.AllowIdempotentProduceCancellation())
	admin := kadm.NewClient(client)
	testkit.CreateTopic(t, admin, "load", 12, 3, "segment.bytes=4194304", "retention.bytes=4194304")
	testkit.Check(t, client.ProduceSync(testkit.Context(t), kgo.StringRecord("first")).FirstErr())

	seen := events(cluster)
	idleBefore, totalBefore := processorTime(t)
	reportEvents := func() {
		for line := range events(cluster) {
			if !seen[line] {
				seen[line] = true
				t.Error(line)
			}
		}
	}
	writes, slowest := saturate(t, client, reportEvents)
	idle, total := processorTime(t)
	busy := 100 - 100*(idle-idleBefore)/(total-totalBefore)
	t.Logf("%v with the processors %.1f%% busy: %d writes, the slowest in %v", *duration, busy, writes, slowest.Round(time.Millisecond))

	if busy < 95 && *spinners > 0 {
		t.Error("the processors were not saturated")
	}
	reportEvents()
	topics, err := admin.ListTopics(t.Context(), "load")
	testkit.Check(t, err)
	testkit.Check(t, topics.Error())
	for _, p := range topics["load"].Partitions {
		if p.LeaderEpoch != 0 || len(p.ISR) != 3 {
			t.Errorf("partition %d is in epoch %d, with ISR %v", p.Partition, p.LeaderEpoch, p.ISR)
		}
	}
	checkThatAFailoverShows(t, cluster, client)
}

// checkThatAFailoverShows freezes the active controller, to prove that events would have told.
func checkThatAFailoverShows(t *testing.T, cluster *testkit.Cluster, client *kgo.Client) {
	seen := events(cluster)
	quorum, err := (&kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{
		Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}},
	}}}).RequestWith(testkit.Context(t), client)
	testkit.Check(t, err)
	testkit.Check(t, kerr.ErrorForCode(quorum.ErrorCode))
	frozen := cluster.Nodes[quorum.Topics[0].Partitions[0].LeaderID-1]
	testkit.Check(t, frozen.Freeze())
	defer func() { testkit.Check(t, frozen.Thaw()) }()
	for _, text := range []string{"is the active controller", "no heartbeat for"} {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
			lines := slices.Collect(maps.Keys(events(cluster)))
			if i := slices.IndexFunc(lines, func(line string) bool { return !seen[line] && strings.Contains(line, text) }); i >= 0 {
				t.Logf("after a real freeze: %s", lines[i])
				break
			}
			if time.Now().After(deadline) {
				t.Fatalf("after a real freeze, no event says %q", text)
			}
		}
	}
}

// saturate writes and reads while the spinners run, and calls report now and then.
func saturate(t *testing.T, client *kgo.Client, report func()) (writes int, slowest time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), *duration)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	// The last write may outlast the spinners.
	writing, giveUp := context.WithTimeout(t.Context(), *duration+time.Minute)
	defer giveUp()
	runtime.GOMAXPROCS(*spinners + runtime.NumCPU())
	for range *spinners {
		wg.Go(func() {
			for ctx.Err() == nil {
				_ = time.Now()
			}
		})
	}
	wg.Go(func() {
		for ctx.Err() == nil {
			client.PollFetches(ctx)
		}
	})
	wg.Go(func() {
		for wait.Sleep(ctx, 10*time.Second) == nil {
			report()
		}
	})
	pace := time.NewTicker(max(time.Second/time.Duration(*rate), 1))
	defer pace.Stop()
	for ; ctx.Err() == nil; <-pace.C {
		start := time.Now()
		testkit.Check(t, client.ProduceSync(writing, &kgo.Record{Key: fmt.Append(nil, writes), Value: make([]byte, 1024)}).FirstErr())
		writes, slowest = writes+1, max(slowest, time.Since(start))
	}
	return writes, slowest
}

// events returns the lines in which nodes have logged an election, a fenced
// broker, a change of ISR or controller, or any other event.
func events(cluster *testkit.Cluster) map[string]bool {
	lines := map[string]bool{}
	for _, n := range cluster.Nodes {
		for line := range strings.Lines(n.LogTail(math.MaxInt)) {
			if strings.Contains(line, " event=") {
				lines[strings.TrimSpace(line)] = true
			}
		}
	}
	return lines
}

// processorTime returns the machine's idle and total ticks so far.
func processorTime(t *testing.T) (idle, total float64) {
	stat, err := os.ReadFile("/proc/stat")
	testkit.Check(t, err)
	var user, nice, system, ioWait, irq, softIRQ float64
	_, err = fmt.Sscanf(string(stat), "cpu %f %f %f %f %f %f %f", &user, &nice, &system, &idle, &ioWait, &irq, &softIRQ)
	testkit.Check(t, err)
	return idle + ioWait, user + nice + system + idle + ioWait + irq + softIRQ
}
