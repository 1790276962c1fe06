package doctor

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// healthy has three brokers in three racks, and a topic that outlasts any of them.
func healthy() *cluster.View {
	c := &cluster.View{Level: 2, Topics: []*cluster.Topic{{Name: "orders", MinISR: 2}}}
	for i, rack := range []string{"a", "b", "c"} {
		id := int32(i + 1)
		c.Brokers = append(c.Brokers, &cluster.Broker{ID: id, Rack: rack, State: cluster.Up, MaxLevel: 2, Dirs: []status.Dir{{Path: "/data", Total: 100, Free: 16}}})
		c.Controllers = append(c.Controllers, voter(id))
		replicas := []int32{id, id%3 + 1, (id+1)%3 + 1}
		c.Topics[0].Partitions = append(c.Topics[0].Partitions, &cluster.Partition{
			PartitionID: cluster.PartitionID{Topic: "orders", Partition: int32(i)}, Leader: id, Replicas: replicas, ISR: replicas,
		})
	}
	return c
}

func voter(id int32) cluster.Controller { return cluster.Controller{ID: id, Voter: true, MaxLevel: 2} }

func shrink(t *cluster.Topic, factor int) {
	for _, p := range t.Partitions {
		p.Replicas, p.ISR = p.Replicas[:factor], p.ISR[:factor]
	}
}

func TestFindings(t *testing.T) {
	for _, tc := range []struct {
		name   string
		change func(*cluster.View, *cluster.Topic)
		checks string // all that are found, in order
		says   string // in the first one's subjects or commands
	}{
		{"healthy", func(*cluster.View, *cluster.Topic) {}, "", ""},
		{"acks=1", func(c *cluster.View, _ *cluster.Topic) {
			c.WeakWriters = []status.WeakWriter{{ClientID: "billing", Host: "10.0.0.7", Topic: "orders", Acks: 1}}
		}, "weak-acks", `client "billing" at 10.0.0.7, to orders with acks=1`},
		{"a stored min ISR of 1", func(c *cluster.View, _ *cluster.Topic) { c.DefaultMinISR, c.Level = 1, 2 }, "default-min-isr-1", "--entity-default --delete-config min.insync.replicas"},
		{"the same at level 1", func(c *cluster.View, _ *cluster.Topic) { c.DefaultMinISR, c.Level, c.Brokers[0].MaxLevel = 1, 1, 1 }, "default-min-isr-1", "--entity-default --add-config min.insync.replicas=2"},
		{"brokers that differ", func(c *cluster.View, _ *cluster.Topic) {
			c.Disagreements = []status.Disagreement{{Key: "log.retention.ms"}}
		}, "brokers-differ", "--add-config log.retention.ms="},
		{"min ISR 1", func(_ *cluster.View, t *cluster.Topic) { t.MinISR = 1 }, "min-isr-1", "--add-config min.insync.replicas=2"},
		{"unclean", func(_ *cluster.View, t *cluster.Topic) { t.UncleanElection = true }, "unclean-election", "enable=false"},
		{"one copy", func(_ *cluster.View, t *cluster.Topic) { shrink(t, 1) }, "single-copy broker-loss rack-loss", "--replication-factor 3"},
		{"two of two", func(_ *cluster.View, t *cluster.Topic) { shrink(t, 2) }, "min-isr-equals-factor broker-loss rack-loss", "--replication-factor 3"},
		{"three of three", func(_ *cluster.View, t *cluster.Topic) { t.MinISR = 3 }, "min-isr-equals-factor broker-loss rack-loss", "replicas=2"},
		{"weak internal", func(_ *cluster.View, t *cluster.Topic) { t.Internal, t.MinISR = true, 1 }, "weak-internal-topic", "replicas=2"},
		{"one rack", func(c *cluster.View, _ *cluster.Topic) { c.Brokers[1].Rack, c.Brokers[2].Rack = "a", "a" }, "one-rack rack-loss", "orders-2 in a"},
		{"two racks", func(c *cluster.View, _ *cluster.Topic) { c.Brokers[1].Rack = "a" }, "rack-loss",
			"without rack a, orders-0, orders-1, orders-2 would take no writes; the controllers would have no majority"},
		{"one voter", func(c *cluster.View, _ *cluster.Topic) { c.Controllers = []cluster.Controller{voter(9)} }, "quorum-size", "controller 9"},
		{"four voters", func(c *cluster.View, _ *cluster.Topic) { c.Controllers = append(c.Controllers, voter(4)) }, "quorum-size", "controller 4"},
		{"ZooKeeper", func(c *cluster.View, _ *cluster.Topic) { c.ZooKeeper, c.Controllers = true, c.Controllers[:1] }, "", ""},
		{"lagging", func(_ *cluster.View, t *cluster.Topic) { t.Partitions[0].ISR = []int32{1, 2} }, "lagging-replicas broker-loss rack-loss", "orders-0"},
		{"a move is no lag", func(_ *cluster.View, t *cluster.Topic) {
			p := t.Partitions[0]
			p.Replicas, p.Adding, t.Configs = []int32{1, 2, 3, 4}, []int32{4}, map[string]string{cluster.FollowerThrottledKey: "0:4"}
		}, "", ""},
		{"stale metadata", func(c *cluster.View, _ *cluster.Topic) {
			c.Controller, c.Brokers[0].State, c.Brokers[1].State, c.Controllers = -1, cluster.Silent, cluster.Silent, nil
		}, "no-controller offline under-min-isr node-down broker-loss rack-loss", "the cluster"},
		{"leaders not preferred", func(_ *cluster.View, t *cluster.Topic) { t.Partitions[1].Leader = 1 }, "uneven-leaders", "leader-election"},
		{"leaders badly placed", func(_ *cluster.View, t *cluster.Topic) { t.Partitions[1] = t.Partitions[0] }, "uneven-leaders", "rebalance"},
		{"filling", func(c *cluster.View, _ *cluster.Topic) { c.Brokers[2].Dirs[0].Free = 15 }, "disk-filling", "/data on broker 3, 85% used"},
		{"unmounted", func(c *cluster.View, _ *cluster.Topic) { c.Brokers[1].MissingLogs = 2 }, "disk-missing", "broker 2, for 2 partitions"},
		{"failed", func(c *cluster.View, _ *cluster.Topic) { c.Brokers[0].Dirs[0].Problem = "I/O error" }, "disk-failed", "I/O error"},
		{"upgraded", func(c *cluster.View, _ *cluster.Topic) { c.Level = 1 }, "unfinished-upgrade", "cluster-level raise"},
		{"half upgraded", func(c *cluster.View, _ *cluster.Topic) { c.Level, c.Brokers[0].MaxLevel = 1, 1 }, "", ""},
		{"throttle", func(c *cluster.View, _ *cluster.Topic) { c.Brokers[1].Throttled = true }, "forgotten-throttle", "brokers --entity-name=2 --delete-config"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := healthy()
			tc.change(c, c.Topics[0])
			findings := Examine(c)
			var checks []string
			for _, f := range findings {
				checks = append(checks, f.Check)
				if f.Summary == "" || f.Consequence == "" || f.Fix == "" || len(f.Commands) == 0 {
					t.Errorf("a finding lacks a part: %+v", f)
				}
			}
			if got := strings.Join(checks, " "); got != tc.checks {
				t.Fatalf("found %q, want %q", got, tc.checks)
			}
			if len(findings) > 0 {
				if text := strings.Join(slices.Concat(findings[0].Subjects, findings[0].Commands), "\n"); !strings.Contains(text, tc.says) {
					t.Errorf("%q is not in:\n%s", tc.says, text)
				}
			}
		})
	}
}

func TestTheVerdictNamesTheWorst(t *testing.T) {
	c := healthy()
	expect := func(severity Severity, verdict string) {
		t.Helper()
		if h := HealthOf(c); h.Severity != severity || h.Verdict != verdict {
			t.Errorf("got %+v, want %s: %s", h, severity, verdict)
		}
	}
	expect(Note, "Healthy")
	p := c.Topics[0].Partitions[0]
	p.ISR = []int32{1, 2}
	expect(Warning, "Serving, with fewer copies")
	p.ISR = []int32{1}
	expect(Critical, "Some writes are refused")
	p.Leader = -1
	expect(Critical, "Some data cannot be reached")
	c.Brokers[1].State, c.Brokers[2].State = cluster.Silent, cluster.Silent
	expect(Critical, "Every write has stopped")
	if detail := HealthOf(c).Detail; !strings.Contains(detail, "in 3 of 3 partitions") || !strings.HasSuffix(detail, "Nodes 2 and 3 do not answer.") {
		t.Errorf("the detail is %q", detail)
	}
}

func TestAPartitionThatIsShortAlreadyCanBeMadeWorse(t *testing.T) {
	c := healthy()
	c.Topics[0].MinISR, c.Topics[0].Partitions = 3, c.Topics[0].Partitions[:1]
	c.Topics[0].Partitions[0].ISR = []int32{1, 2}
	if short := c.Without(2).Partitions; len(short) != 1 || !slices.Equal(short[0].Left, []int32{1}) || short[0].MinISR != 3 {
		t.Errorf("without a copy that is in sync: %+v", short)
	}
	if outage := c.Without(3); !outage.None() {
		t.Errorf("without the copy that is out: %s", describe(outage))
	}
}
