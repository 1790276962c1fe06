package cli

import (
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/tidemarktest"
)

func racks(names ...string) map[int32]map[string]string {
	settings := make(map[int32]map[string]string)
	for i, name := range names {
		settings[int32(i+1)] = map[string]string{"broker.rack": name}
	}
	return settings
}

func TestStatusFromHealthToALostQuorum(t *testing.T) {
	t.Parallel()
	c := tidemarktest.Start(t, tidemarktest.Config{NodeSettings: racks("east", "west", "north")})
	sh := through(t, c, 1)
	sh.run("topics --create --topic orders --replica-assignment 1:2:3").ok()
	sh.piping(numbered(5, 10)).run("produce --topic orders").ok()
	sh.until("status", "is healthy: 1 topic, 1 partition.", "1 "+c.Addrs()[0]+" east up 1 1 ", "% (", " active ").ok().omits("PARTITION", "\x1b")
	sh.until("status --topic orders", "orders-0 healthy 1 leader 5 0 -", "orders-0 healthy 3 in-sync 5 0 -")
	sh.run("status --topic missing").exits(exitFailed, "does not exist")

	watcher := through(t, c, 3).start("status --watch --interval 50ms")
	watcher.await("is healthy")
	c.Kill(3)
	sh.piping(numbered(7, 10)).run("produce --topic orders").ok()
	sh.until("status", "is degraded", "1 under-replicated", "Broker 3 is down.", "holds with 2 of 3 voters. Missing: 3.",
		"north down 0 1", "orders-0 under-replicated 3 out-of-sync 5 7 20").exits(exitNo)
	watcher.await("Broker 3 is down.") // It outlives its only seed.
	watcher.interrupt()
	watcher.wait().ok()

	// No controller is left to fence broker 1, so the metadata still names it as leader.
	c.Kill(1)
	sh = shellAt(t, c.Addrs()...)
	sh.until("status", "is failing", "1 offline", "quorum is lost: 1 of 3 voters answer, and it takes 2. Missing: 1,3.",
		"Broker 1 does not answer", "orders-0 offline 2 in-sync 12").exits(exitNo)
	var report struct {
		Healthy    bool
		Controller int32
		Brokers    []struct{ State string }
	}
	sh.run("status --json").decode(&report)
	if report.Healthy || report.Controller != -1 || len(report.Brokers) != 3 || report.Brokers[1].State != "up" {
		t.Errorf("got %+v", report)
	}
}

func TestStatusIsNotHeldUpByFrozenNodes(t *testing.T) {
	t.Parallel()
	sh, c := startCluster(t, tidemarktest.Config{})
	sh.run("topics --create --topic wide --partitions 30").ok()
	c.Leader("wide", 29)
	c.Pause(1)
	c.Pause(2)
	o := sh.until("status", "quorum is lost", "Missing: 1,2.", "and 22 more; --all shows them")
	if lines := strings.Count(o.stdout, "\n"); lines > 45 {
		t.Errorf("%d lines are more than a screen\n%s", lines, o)
	}
}

func TestCanStop(t *testing.T) {
	t.Parallel()
	c := tidemarktest.Start(t, tidemarktest.Config{Brokers: 4})
	sh := through(t, c, 1)
	sh.run("topics --create --topic orders --replica-assignment 1:2:4").ok()
	sh.run("topics --create --topic solo --replica-assignment 3").ok()
	sh.until("can-stop 1", "Yes").ok()
	sh.until("can-stop 3", "solo-0 - 1").exits(exitNo, "No: do not stop node 3")
	sh.until("can-stop 1 2", "quorum would be lost: 1 of 3", "orders-0 4 2").exits(exitNo)
	sh.run("can-stop 9 --wait 1h").exits(exitFailed, "no node 9")

	c.Kill(4)
	sh.run("can-stop 2").exits(exitNo, "orders-0") // at once, before the ISR has shrunk
	sh.until("can-stop 4", "Yes").ok()
	waiter := sh.start("can-stop 2 --wait 1m")
	c.Restart(4)
	waiter.wait().ok("Yes")

	c.Stop(3)
	sh.until("can-stop 2 --json", `"safe":false,"quorum":"The controller quorum would be lost`, `"partitions":[]`).exits(exitNo)
}

func TestControllersLeaveAndReturn(t *testing.T) {
	t.Parallel()
	c := tidemarktest.Start(t, tidemarktest.Config{Brokers: 1, Controllers: 3})
	sh := through(t, c, 1)
	var quorum struct{ Controllers []struct{ Address string } }
	sh.until("controllers --json", `"id":2`, `"id":3`, `"id":4`).decode(&quorum)
	address := quorum.Controllers[2].Address

	sh.run("controllers add 4@"+address).exits(exitFailed, "already a voter")
	sh.run("controllers add 5@"+closedPort(t)).exits(exitFailed, "Start the new controller first")
	sh.run("controllers remove 9").exits(exitFailed, "not in the quorum")
	sh.run("controllers remove 4").ok("The voters are 2,3.", "It takes three")
	sh.run("controllers add 4@" + address).prints("Controller 4 is a voter.\n")
	c.Kill(2)
	sh.until("topics --create --topic after --if-not-exists --json", `"topic":"after"`)
	sh.until("controllers", "2 "+quorum.Controllers[0].Address+" missing", " active ")

	// With every broker gone, a controller still tells who is missing.
	c.Kill(1)
	shellAt(t, address).until("status", "Missing: 2.", "Broker 1 is down.", "give a broker's").exits(exitNo)
}

func TestTheDefaultMinISRFollowsEachPartitionsFactor(t *testing.T) {
	t.Parallel()
	sh, _ := startCluster(t, tidemarktest.Config{})
	sh.run("topics --create --topic orders --replica-assignment 1:2:3,2:3:1").ok()
	sh.until("topics --describe --topic orders", "min.insync.replicas=2")
	if o := sh.run("topics --alter --topic orders --replication-factor 2 --dry-run").ok(); o.stderr != "" {
		t.Errorf("with two replicas, one in sync is enough:\n%s", o)
	}

	sh.run("reassign-partitions --execute", sh.plan(entry("orders", 1, "2,3"))).ok()
	sh.until("status --topic orders --json", `"partition":1,"condition":"healthy","leader":2,"minIsr":1`)
	sh.until("can-stop 3", "Yes")
}
