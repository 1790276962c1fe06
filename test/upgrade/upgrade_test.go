//go:build upgrade

package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// What the release says when it meets level 2.
const (
	newerRecord    = "is from a newer release of Tidemark"
	newerDirectory = "has format 2, but this release reads only up to format 1"
	newerLayout    = "it has layout 2, and this release knows 1"
	newerLevel     = "Upgrade the broker"
)

func TestCombinedNodes(t *testing.T) {
	t.Parallel()
	upgrade(start(t, testkit.Options{}, true))
}

func TestDedicatedControllers(t *testing.T) {
	t.Parallel()
	// These files leave out the keys whose defaults have changed.
	upgrade(start(t, testkit.Options{Roles: "cccbbb", Configure: func(n *testkit.Node) {
		delete(n.Properties, "min.insync.replicas")
		delete(n.Properties, "default.replication.factor")
	}}, false))
}

func TestZooKeeper(t *testing.T) {
	t.Parallel()
	ensemble := must(testkit.StartZooKeeper(testkit.Context(t), testkit.Options{}))(t)
	t.Cleanup(func() { testkit.Check(t, ensemble.Close()) })
	upgrade(start(t, testkit.Options{Properties: map[string]string{
		"zookeeper.connect": ensemble.Connect(), "tidemark.zookeeper.digest": "tidemark:secret",
	}}, true))
}

// rollout is an upgrade under way.
type rollout struct {
	*load
	steps    int
	metadata []string // Lines that describe must list.
}

func upgrade(c *cluster) {
	r := &rollout{load: c.startLoad()}
	open := r.fill()

	for _, n := range c.Nodes {
		r.replace(n, c.current, false)
	}
	c.says("status", 0, "tidemark cluster-level raise")
	c.says("doctor --fail-on note", 4, "unfinished-upgrade")

	// Going back with every node makes the release read all that this code has
	// written, as leader and as controller, and after a crash too.
	for i, n := range c.Nodes {
		r.replace(n, c.old, i%3 == 0)
		if i == 0 {
			r.blockedBy(n)
		}
	}
	for _, n := range slices.Backward(c.Nodes) {
		r.replace(n, c.current, false)
	}

	c.says("cluster-level raise", 1, "add --yes")
	c.says("cluster-level raise --dry-run", 0, "can be raised from 1 to 2")
	c.says("cluster-level", 0, "The cluster is at level 1.")
	c.says("configs --alter --group workers --add-config share.delivery.count.limit=3", 1, "cluster-level raise")
	c.says("consume --topic plain --share workers", 1, "cluster-level raise")
	c.says("cluster-level raise --yes", 0, "at level 2")
	c.says("groups --reset-offsets --group workers --type share --topic plain --to-earliest --execute", 0, "NEW-OFFSET")
	c.says("consume --topic plain --share workers --max-messages 1", 0, "total of 1 messages")
	r.addMetadata()
	r.advance(10)
	r.keepsTheReleaseOut()

	testkit.Check(c.t, open.EndTransaction(testkit.Context(c.t), kgo.TryCommit))
	r.stop()
	r.checkAll()
	for _, n := range c.Nodes {
		testkit.Check(c.t, n.Stop(testkit.Context(c.t)))
	}
	testkit.Check(c.t, c.Launch())
	c.settle()
	c.says("cluster-level", 0, "The cluster is at level 2.")
	r.checkEveryCopy()
	c.t.Logf("%d plain and %d compacted records, %d transactions", len(r.acked["plain"]), len(r.acked["compacted"]), len(r.transactions))
}

// fill has the release store some of everything. It returns a producer whose
// transaction stays open through the upgrade.
func (r *rollout) fill() *kgo.Client {
	r.createTopic("pending", 1, 3)
	open := r.client(kgo.TransactionalID("patient"), kgo.TransactionTimeout(15*time.Minute))
	testkit.Check(r.t, open.BeginTransaction())
	testkit.Check(r.t, open.ProduceSync(testkit.Context(r.t), &kgo.Record{Topic: "pending", Key: []byte("since"), Value: []byte("the release")}).FirstErr())
	r.advance(50)
	r.awaitCompaction()
	r.eventually(func(ctx context.Context) error {
		if _, err := r.admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Name: "message.max.bytes", Value: new("2000000")}}); err != nil {
			return err
		}
		return r.admin.CommitAllOffsets(ctx, "idle", kadm.OffsetsList{{Topic: "plain", At: 42, LeaderEpoch: -1, Metadata: "kept"}}.Offsets())
	})
	r.metadata = []string{"topic plain has max.message.bytes=2000000"}
	r.addMetadata()
	return open
}

func (r *rollout) addMetadata() {
	r.t.Helper()
	r.metadata = r.holds(append(r.metadata, r.cluster.addMetadata(fmt.Sprint("step-", r.steps), 100_000+r.steps)...))
	r.steps++
}

// replace restarts a node on a program. Records and metadata are written while it
// is away, and it leads its partitions again before the next step.
func (r *rollout) replace(n *testkit.Node, program testkit.Program, crash bool) {
	r.t.Helper()
	r.t.Logf("node %d goes to %s", n.ID, program.Name)
	if crash {
		n.Kill()
	} else {
		testkit.Check(r.t, n.Stop(testkit.Context(r.t)))
	}
	r.addMetadata()
	r.advance(3)
	r.run(n, program)
	r.says("leader-election --election-type preferred --all-topic-partitions", 0)
	r.advance(3)
}

// blockedBy checks that the one node on the release keeps the level down.
func (r *rollout) blockedBy(n *testkit.Node) {
	r.t.Helper()
	role := "Broker"
	if n.Addr == "" {
		role = "Controller"
	}
	r.says("cluster-level raise --yes", 1, fmt.Sprintf("%s %d runs an older release", strings.ToLower(role), n.ID))
	// Kafka's own tool relies on the controller alone.
	err := (&ops.Client{Any: r.client(), Timeout: time.Minute}).RaiseLevel(testkit.Context(r.t), metadata.Level2, false)
	// The node may have become the active controller, which then speaks for itself.
	if text := fmt.Sprint(err); !strings.Contains(text, fmt.Sprintf("%s %d only supports versions up to 1", role, n.ID)) &&
		!strings.Contains(text, "The controller only supports versions 1-1") {
		r.t.Fatalf("raising the level past node %d gave %v", n.ID, err)
	}
}

// keepsTheReleaseOut starts the release in the cluster at level 2: on the files of
// each kind of node, and then on an empty disk.
func (r *rollout) keepsTheReleaseOut() {
	r.t.Helper()
	for _, n := range []*testkit.Node{r.Nodes[0], r.Nodes[len(r.Nodes)-1]} {
		n.Kill()
		r.refuses(n, newerDirectory, newerRecord)
		r.advance(3)
		r.run(n, r.current)
	}
	n := r.Nodes[0]
	testkit.Check(r.t, n.Wipe(r.t.Context()))
	r.refuses(n, newerRecord, newerLayout, newerLevel)
	r.advance(3)
	r.run(n, r.current)
}

func (r *rollout) checkAll() {
	r.t.Helper()
	r.check()
	r.same("the open transaction", r.read("pending"), map[place]string{{topic: "pending"}: "since=the release"})
	r.holds(r.metadata)
	if idle, _ := must(r.admin.FetchOffsets(testkit.Context(r.t), "idle"))(r.t).Lookup("plain", 0); idle.At != 42 || idle.Metadata != "kept" {
		r.t.Errorf("the idle group is at %+v", idle)
	}
	if r.login != "" {
		r.checkLogin("step-0")
	}
}

// checkEveryCopy has each broker in turn lead every partition that the load wrote.
func (r *rollout) checkEveryCopy() {
	r.t.Helper()
	var replicas []int32
	for _, n := range r.Brokers() {
		replicas = append(replicas, n.ID)
	}
	topics := []string{"plain", "compacted", "payments"}
	for range replicas {
		replicas = append(replicas[1:], replicas[0])
		var plan kadm.AlterPartitionAssignmentsReq
		for _, topic := range topics {
			for p := range int32(partitions) {
				plan.Assign(topic, p, replicas)
			}
		}
		r.eventually(func(ctx context.Context) error {
			_, assignErr := r.admin.AlterPartitionAssignments(ctx, plan)
			_, electErr := r.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, nil)
			described, err := r.admin.ListTopics(ctx, topics...)
			described.EachPartition(func(p kadm.PartitionDetail) {
				if p.Leader != replicas[0] {
					err = fmt.Errorf("%s-%d is led by %d, not %d", p.Topic, p.Partition, p.Leader, replicas[0])
				}
			})
			return errors.Join(assignErr, electErr, err)
		})
		r.checkAll()
	}
}

func TestMixedFirstVotersFoundAtTheLevelThatAllKnow(t *testing.T) {
	for _, upgraded := range [][]int32{{1, 2}, {2, 3}} { // Node 1 is the founder.
		t.Run(fmt.Sprint(upgraded), func(t *testing.T) {
			t.Parallel()
			c := start(t, testkit.Options{}, false, upgraded...)
			c.createTopic("t", 1, 3)
			c.settle()
			c.says("cluster-level", 0, "The cluster is at level 1.", "runs an older release")
		})
	}
}

func TestAControllerOfTheReleaseIsNotAddedAtLevel2(t *testing.T) {
	t.Parallel()
	c := start(t, testkit.Options{Nodes: 1}, false, 1)
	n := must(c.Add(t.Context()))(t)
	n.Addr, n.ControllerAddr = "", n.Addr
	n.Properties["process.roles"], n.Properties["listeners"] = "controller", "CONTROLLER://"+n.ControllerAddr
	n.Properties["controller.quorum.bootstrap.servers"] = c.Node(1).ControllerAddr
	delete(n.Properties, "controller.quorum.voters")
	testkit.Check(t, n.Start())
	c.says("controllers add 2@"+n.ControllerAddr, 1, "the release of controller 2 knows only 1")
}
