package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// spread returns how many replicas each broker holds and how many partitions it leads.
func spread(partitions []*cluster.Partition) string {
	replicas, leaders := make(map[int32]int), make(map[int32]int)
	for _, p := range partitions {
		leaders[p.Leader]++
		for _, id := range p.Replicas {
			replicas[id]++
		}
	}
	return fmt.Sprint(replicas, leaders)
}

func (s shell) hasSpread(pattern, want string) {
	s.t.Helper()
	if got := spread(s.partitions(pattern)); got != want {
		s.t.Fatalf("replicas and leaders are %s, want %s", got, want)
	}
}

func TestRebalanceEvensOutAndRespectsRacks(t *testing.T) {
	t.Parallel()
	sh := through(t, tidemarktest.Start(t, tidemarktest.Config{Brokers: 4, NodeSettings: racks("a", "b", "a", "b")}), 1)
	sh.run("topics --create --topic t --replica-assignment 1:2,1:2,1:2,1:3").ok()
	for partition := range 4 {
		sh.fill("t", partition)
	}
	sh.run("rebalance --dry-run").ok("PARTITION FROM TO COPY", "1 a 4 -> 2 4 -> 1", "4 b 0 -> 2 0 -> 1", "KiB to copy at up to 50.0 MiB/s", "nothing was changed")
	sh.hasSpread("t", "map[1:4 2:3 3:1] map[1:4]")
	sh.run("rebalance --topic missing").exits(exitFailed, "does not exist")

	var plan movePlan
	sh.run("rebalance --json").ok().decode(&plan)
	copies := 0
	for _, move := range plan.Moves {
		if copies += len(move.Adding()); move.To[0]%2 == move.To[1]%2 {
			t.Errorf("%s is on %s, in one rack", move.PartitionID, move.To)
		}
	}
	if copies != 3 || plan.Bytes < 3*20_000 || !plan.Executed {
		t.Errorf("three copies of 20 kB would do: %+v", plan)
	}
	sh.hasSpread("t", "map[1:2 2:2 3:2 4:2] map[1:1 2:1 3:1 4:1]")
	sh.unthrottled()
	sh.run("rebalance").prints("No replica needs to move.\n")
	sh.run("consume --topic t --partition 3 --from-beginning --max-messages 20").prints(numbered(20, 1000))
}

func TestAnInterruptedMoveIsResumed(t *testing.T) {
	t.Parallel()
	c := tidemarktest.Start(t, tidemarktest.Config{})
	sh := through(t, c, 1)
	sh.run("topics --create --topic t --replica-assignment 1,1,1").ok()
	for partition := range 3 {
		sh.fill("t", partition)
	}
	interrupt := func() {
		first := sh.start("rebalance --throttle 10")
		first.await("0/2 moved")
		first.interrupt()
		first.wait().exits(exitInterrupted, "Run the same command again")
		sh.run("configs --describe --broker 1").ok("leader.replication.throttled.rate=10 ")
	}
	interrupt()
	interrupt()
	moving := sh.partitions("t")

	// The moves end while nobody watches, and leave their throttles behind.
	for id := range 3 {
		sh.run(fmt.Sprintf("configs --alter --broker %d --add-config leader.replication.throttled.rate=999999999,follower.replication.throttled.rate=999999999", id+1)).ok()
	}
	sh.until("reassign-partitions --list", "No partition reassignments")
	sh.run("rebalance").prints("No replica needs to move.\n")
	sh.unthrottled()
	for i, p := range sh.partitions("t") {
		if !slices.Equal(p.Replicas, moving[i].Target()) {
			t.Errorf("%s was bound for %s, and is on %s", p.PartitionID, moving[i].Target(), p.Replicas)
		}
	}
}

func TestAMoveLeavesTheThrottlesThatWereSetByHand(t *testing.T) {
	t.Parallel()
	sh := through(t, tidemarktest.Start(t, tidemarktest.Config{Brokers: 3}), 1)
	sh.run("topics --create --topic t --replica-assignment 1").ok()
	sh.fill("t", 0)
	const own = "leader.replication.throttled.rate=123456789"
	describe := func(id int) string { return fmt.Sprint("configs --describe --broker ", id) }
	for id := 1; id <= 3; id++ {
		sh.run(fmt.Sprint("configs --alter --broker ", id, " --add-config ", own)).ok()
		sh.until(describe(id), own)
	}
	// Two brokers take part, and the third does not.
	sh.run("topics --alter --topic t --replication-factor 2").ok("Broker 1 has " + own)
	for id := 1; id <= 3; id++ {
		sh.run(describe(id)).ok(own).omits("follower")
	}
	sh.run("configs --describe --topic t").ok().omits("throttled")
}

func TestAMoveSurvivesTheLossOfAnyNode(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"controller", "sender", "receiver"} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			c := tidemarktest.Start(t, tidemarktest.Config{Brokers: 4, Controllers: 3})
			sh := through(t, c, 1)
			sh.run("topics --create --topic t --replica-assignment 1:2:3").ok()
			sh.fill("t", 0)
			reassigner := sh.start("decommission 3 --throttle 10")
			reassigner.await("0/1 moved")

			// Broker 1 is also the one that the command talks to.
			id := map[string]int32{"controller": c.Controller(), "sender": 1, "receiver": 4}[victim]
			c.Kill(id)
			sh = through(t, c, 2)
			if victim == "receiver" {
				sh.until("status", "Broker 4 is down")
				c.Restart(id)
			}
			for id := range 4 {
				sh.until(fmt.Sprintf("configs --alter --broker %d --delete-config leader.replication.throttled.rate,follower.replication.throttled.rate", id+1), "Completed")
			}
			reassigner.wait().ok("Broker 3 holds nothing")
			sh.until("topics --describe --topic t", "Replicas: 1,2,4\t")
			sh.unthrottled()
			sh.run("consume --topic t --from-beginning --max-messages 20").prints(numbered(20, 1000))
		})
	}
}

func TestDecommission(t *testing.T) {
	t.Parallel()
	c := tidemarktest.Start(t, tidemarktest.Config{Brokers: 5})
	sh := through(t, c, 1)
	sh.run("topics --create --topic t --replica-assignment 4:1:2,5:2:3,1:3:5").ok()
	sh.fill("t", 0)
	sh.run("decommission 9").exits(exitFailed, "broker 9 is unknown")
	sh.run("decommission 3 4 5").exits(exitFailed, "would need 3 brokers, and only 2")
	sh.run("decommission 4 --dry-run").ok("t-0 4,1,2", "4 - 1 -> 0 1 -> 0")
	sh.run("configs --describe --broker 4").ok().omits("cordoned")

	// One that is running is emptied, and stays empty.
	sh.run("decommission 4").ok("Stop it, then run `tidemark decommission 4` again")
	sh.run("topics --create --topic later --partitions 8").ok()
	sh.run("rebalance").ok()
	if got := spread(sh.partitions(".*")); strings.Contains(got, "4:") {
		t.Errorf("broker 4 holds replicas: %s", got)
	}
	c.Stop(4)
	sh.until("status", "Broker 4 is down and holds nothing")
	sh.run("decommission 4").ok("Broker 4 holds nothing, and is no longer registered.")

	// One that is dead is replaced from the other copies.
	c.Kill(5)
	sh.until("status", "Broker 5 is down.")
	sh.run("rebalance").exits(exitFailed, "broker 5 holds", "`tidemark decommission 5`")
	sh.run("decommission 5").ok("no longer registered")
	sh.until("status", "is healthy").omits("\n4 ", "\n5 ")
	sh.unthrottled()
	sh.run("consume --topic t --partition 0 --from-beginning --max-messages 20").prints(numbered(20, 1000))
}

func TestTheLastCopyIsNeverDecommissioned(t *testing.T) {
	t.Parallel()
	c := tidemarktest.Start(t, tidemarktest.Config{})
	sh := through(t, c, 1)
	sh.run("topics --create --topic solo --replica-assignment 3").ok()
	c.Stop(3)
	sh.until("status", "Broker 3 is down.")
	sh.run("decommission 3").exits(exitFailed, "solo-0 has no leader to copy from")
	sh.run("topics --delete --topic solo").ok()
	sh.run("decommission 3").ok("no longer registered", "node 3 is still a controller")
}

func TestChangingTheReplicationFactor(t *testing.T) {
	t.Parallel()
	sh := through(t, tidemarktest.Start(t, tidemarktest.Config{}), 1)
	sh.run("topics --create --topic t --replica-assignment 1,2,3 --config min.insync.replicas=2").ok()
	sh.run("topics --create --topic other --replica-assignment 1,2,3").ok()
	sh.fill("t", 1)
	sh.run("topics --alter --topic t --replication-factor 3 --dry-run").ok("3 partitions to change, and 41.")
	sh.run("topics --alter --topic t --replication-factor 3 --throttle 0").ok("Done: 3 partitions changed.")
	sh.hasSpread("t", "map[1:3 2:3 3:3] map[1:1 2:1 3:1]")
	sh.hasSpread("other", "map[1:1 2:1 3:1] map[1:1 2:1 3:1]")

	sh.run("topics --alter --topic t --replication-factor 2").exits(exitFailed, "the loss of one broker stops its writes", "add --yes to delete copies of 3 partitions")
	sh.run("topics --alter --topic t --replication-factor 2 --yes").ok()
	sh.hasSpread("t", "map[1:2 2:2 3:2] map[1:1 2:1 3:1]")
}

func TestTheControllerEvensOutReplicasIfAskedTo(t *testing.T) {
	t.Parallel()
	sh := through(t, tidemarktest.Start(t, tidemarktest.Config{Settings: map[string]string{
		"tidemark.auto.replica.rebalance.enable": "true", "leader.imbalance.check.interval.seconds": "1",
	}}), 1)
	sh.run("topics --create --topic t --replica-assignment 1:2,1:2,1:2").ok()
	var got string
	await(t, func() bool {
		got = spread(sh.partitions("t"))
		return got == "map[1:2 2:2 3:2] map[1:1 2:1 3:1]"
	}, func() string { return got })
}

func TestByteRates(t *testing.T) {
	rates := map[string]byteRate{"0": 0, "50000000": 50_000_000, "50MB": 50_000_000, "50m": 50_000_000, "1.5 KiB/s": 1536, "2GiB": 2 << 30}
	for text, want := range rates {
		var got byteRate
		if err := got.Set(text); err != nil || got != want {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "-1", "50,000", "50.000", "1e6", "MB", "50Mbit"} {
		if err := new(byteRate).Set(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func TestProgressTellsTheTimeLeft(t *testing.T) {
	p := ops.Progress{Done: 1, Moves: 4, Copied: 3 << 20, Bytes: 12 << 20}
	if got, want := describeProgress(p, 1<<20, 10*time.Second), "1/4 moved, 3.00 MiB of 12.0 MiB, 1m30s left"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	p.WaitingFor = "broker 4 is down"
	if got := describeProgress(p, 1<<20, 10*time.Second); !strings.HasSuffix(got, "waiting: broker 4 is down") {
		t.Errorf("got %q", got)
	}
}
