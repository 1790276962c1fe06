//go:build linux

package saturation

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

var (
	duration = flag.Duration("for", 0, "how long to keep the processors saturated")
	spinners = flag.Int("spinners", 4*runtime.NumCPU(), "threads that only burn processor time")
)

func TestSaturationCausesNoFailover(t *testing.T) {
	if *duration == 0 {
		t.Skip("it takes minutes: make saturation")
	}
	cluster := testkit.Start(t, testkit.Options{})
	// By default a write that has been sent is retried for ever, whatever its context.
	client := cluster.Connect(t, kgo.DefaultProduceTopic("load"), kgo.ConsumeTopics("load"), kgo.AllowIdempotentProduceCancellation())
	admin := kadm.NewClient(client)
	testkit.CreateTopic(t, admin, "load", 12, 3)
	testkit.Check(t, client.ProduceSync(testkit.Context(t), kgo.StringRecord("first")).FirstErr())

	eventsBefore := events(cluster)
	if len(eventsBefore) == 0 {
		t.Fatal("the logs do not even show the start, so they would not show a failover")
	}
	idleBefore, totalBefore := processorTime(t)
	writes, slowest := saturate(t, client)
	idle, total := processorTime(t)
	busy := 100 - 100*(idle-idleBefore)/(total-totalBefore)
	t.Logf("%v with the processors %.1f%% busy: %d writes, the slowest in %v", *duration, busy, writes, slowest.Round(time.Millisecond))

	if busy < 95 {
		t.Error("the processors were not saturated")
	}
	for line := range events(cluster) {
		if !eventsBefore[line] {
			t.Error(line)
		}
	}
	topics, err := admin.ListTopics(t.Context(), "load")
	testkit.Check(t, err)
	testkit.Check(t, topics.Error())
	for _, p := range topics["load"].Partitions {
		if p.LeaderEpoch != 0 || len(p.ISR) != 3 {
			t.Errorf("partition %d is in epoch %d, with ISR %v", p.Partition, p.LeaderEpoch, p.ISR)
		}
	}
}

// saturate writes and reads while the spinners run.
func saturate(t *testing.T, client *kgo.Client) (writes int, slowest time.Duration) {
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
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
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
		for line := range strings.Lines(n.LogTail(10_000)) {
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
