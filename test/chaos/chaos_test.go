//go:build chaos && linux

package chaos

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/test/checker"
)

var (
	duration = flag.Duration("duration", 30*time.Second, "how long faults go on, at the least")
	seed     = flag.Uint64("seed", 1, "picks the faults; 0 for a random seed")
)

const (
	logTopic   = "log"
	tableTopic = "table" // Compacted.
	bankTopic  = "bank"  // Written in transactions.
	partitions = 3
)

// settings make a short run reach what a cluster does only now and then.
func settings() map[string]string {
	return map[string]string{
		"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3", "share.coordinator.state.topic.num.partitions": "1",
		"log.roll.ms": "10000", "log.cleaner.backoff.ms": "3000", "log.cleaner.delete.retention.ms": "5000",
		"log.cleaner.min.cleanable.ratio": "0.1", "leader.imbalance.check.interval.seconds": "10",
		"group.consumer.session.timeout.ms": "6000", "group.consumer.heartbeat.interval.ms": "1000",
	}
}

func TestRaft(t *testing.T) {
	t.Parallel()
	start(t, newNetwork(t, 1), settings()).runFaults()
}

func (r *run) actors() map[string]actor {
	actors := map[string]actor{
		"the log's producer":   r.produce(logTopic, 40*time.Millisecond),
		"the table's producer": r.produce(tableTopic, 100*time.Millisecond),
		"the version 1 bank":   r.bank("bank-1", kversion.V3_5_0()),
		"the version 2 bank":   r.bank("bank-2", kversion.Stable()),
		"the first worker":     r.work,
		"the second worker":    r.work,
	}
	for _, g := range []*group{
		{name: "classic", topic: logTopic, isolation: checker.Uncommitted, protocol: kgo.Balancers(kgo.CooperativeStickyBalancer())},
		{name: "consumer", topic: bankTopic, isolation: checker.Committed, protocol: kgo.ServerSideBalancer()},
	} {
		actors["the auditor of group "+g.name] = r.audit(g)
		for i := range 2 {
			actors[fmt.Sprintf("member %d of group %s", i+1, g.name)] = r.member(g)
		}
	}
	return actors
}

// runFaults is the whole test: load, faults, recovery and checks.
func (r *run) runFaults(more ...fault) {
	t, client := r.t, r.client()
	defer client.Close()
	for topic, policy := range map[string]string{logTopic: "delete", tableTopic: "compact", bankTopic: "delete"} {
		_, err := kadm.NewClient(client).CreateTopic(testkit.Context(t), partitions, nodes, map[string]*string{"cleanup.policy": &policy}, topic)
		testkit.Check(t, err)
	}
	r.openQueue(client)
	actors := r.launch(r.actors())
	testkit.Check(t, actors.awaitProgress(testkit.Context(t)))

	seed, end := cmp.Or(*seed, rand.Uint64()), time.Now().Add(*duration)
	r.note("seed %d", seed)
	lanes, ctx := errgroup.WithContext(t.Context())
	for lane, faults := range [][]fault{append(r.machineFaults(), more...), r.networkFaults()} {
		lanes.Go(func() error { return r.injectFaults(ctx, rand.New(rand.NewPCG(seed, uint64(lane))), faults, end) })
	}
	testkit.Check(t, lanes.Wait())

	r.note("the faults are over")
	testkit.Check(t, r.AwaitInSync(testkit.Context(t)))
	testkit.Check(t, actors.awaitProgress(testkit.Context(t)))
	r.note("the cluster has recovered")
	actors.stop()
	r.checkHistory(client)
}

func (r *run) checkHistory(client *kgo.Client) {
	t, ctx := r.t, testkit.Context(r.t)
	var logs map[checker.Partition][]checker.Copy
	testkit.Check(t, testkit.Await(ctx, func() (err error) {
		if logs, err = readBack(ctx, client); err != nil {
			_ = wait.Sleep(ctx, time.Second) // A transaction that was left open has to time out.
		}
		return err
	}))
	r.drainQueue(client)
	for _, finding := range r.history.Check(logs) {
		t.Error(finding)
	}
	metadata, err := kadm.NewClient(client).Metadata(ctx)
	testkit.Check(t, err)
	var epochs int32
	metadata.Topics.EachPartition(func(p kadm.PartitionDetail) { epochs += p.LeaderEpoch })
	totals, packets := r.history.Totals(), r.network.faultyPackets.Load()
	r.note("%d faults, %d packets lost or delayed, %d changes of leader; %d records acknowledged, %d read; %d transactions committed",
		r.faults.Load(), packets, epochs, totals.Acked, totals.Read, totals.Transactions)
	if packets == 0 || epochs == 0 {
		t.Error("the faults did not reach the cluster")
	}
}
