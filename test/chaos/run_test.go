//go:build chaos && linux

package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/test/checker"
)

// run is one cluster, its surroundings, and all that its clients have seen.
type run struct {
	*testkit.Cluster
	t       *testing.T
	network *network
	disks   [nodes + 1]disk

	history checker.History
	numbers atomic.Int64 // for producers and transactions
	faults  atomic.Int64
}

// start runs a cluster that has the settings. Unless they name a ZooKeeper, its
// nodes are its controllers.
func start(t *testing.T, net *network, settings map[string]string) *run {
	r := &run{t: t, network: net}
	r.Cluster = testkit.Start(t, testkit.Options{Nodes: nodes, Properties: settings, Host: net.address, Configure: r.place, ClientOptions: []kgo.Opt{
		kgo.DialTimeout(2 * time.Second), kgo.RequestTimeoutOverhead(2 * time.Second), kgo.ProduceRequestTimeout(3 * time.Second),
		kgo.FetchMaxWait(time.Second), kgo.MetadataMinAge(250 * time.Millisecond), kgo.UnknownTopicRetries(-1),
		kgo.RetryBackoffFn(func(int) time.Duration { return 250 * time.Millisecond }), kgo.RecordPartitioner(kgo.ManualPartitioner()),
	}})
	t.Cleanup(r.keepLogs)
	return r
}

// place gives a node its namespace and its disk.
func (r *run) place(n *testkit.Node) {
	// The clients write well under 100 kB a second.
	r.disks[n.ID] = newDisk(r.t, 32<<20+int64(duration.Seconds())*100_000)
	n.Prefix = []string{"ip", "netns", "exec", r.network.name(n.ID)}
	n.Data = r.disks[n.ID].data()
	n.Properties["log.dirs"] = n.Data
}

// keepLogs saves the nodes' logs where go test -artifacts says.
func (r *run) keepLogs() {
	for _, n := range r.Nodes {
		log, err := os.ReadFile(filepath.Join(n.Dir, "server.log"))
		testkit.Check(r.t, err)
		testkit.Check(r.t, os.WriteFile(filepath.Join(r.t.ArtifactDir(), fmt.Sprintf("node-%d.log", n.ID)), log, 0o644))
	}
}

// note adds to the timeline, which a failure or -v shows.
func (r *run) note(format string, args ...any) {
	fmt.Fprintln(r.t.Output(), time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (r *run) client(opts ...kgo.Opt) *kgo.Client {
	client, err := r.Client(opts...)
	if err != nil {
		panic(err) // Only options that contradict each other fail.
	}
	return client
}

func (r *run) newProducer() checker.ID { return checker.ID{Producer: int32(r.numbers.Add(1))} }

// An actor is an application. It calls progress whenever the cluster has done
// something for it, and returns when ctx ends.
type actor func(ctx context.Context, progress func())

// actorSet is a set of running actors.
type actorSet struct {
	stop func()
	busy map[string]*atomic.Bool
}

func (r *run) launch(actors map[string]actor) *actorSet {
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	c := &actorSet{busy: map[string]*atomic.Bool{}, stop: func() { cancel(); running.Wait() }}
	for name, act := range actors {
		busy := new(atomic.Bool)
		c.busy[name] = busy
		running.Go(func() { act(ctx, func() { busy.Store(true) }) })
	}
	r.t.Cleanup(c.stop)
	return c
}

// awaitProgress waits until every actor has made progress anew.
func (c *actorSet) awaitProgress(ctx context.Context) error {
	for _, busy := range c.busy {
		busy.Store(false)
	}
	return testkit.Await(ctx, func() error {
		for name, busy := range c.busy {
			if !busy.Load() {
				return fmt.Errorf("%s gets nothing done", name)
			}
		}
		return nil
	})
}
