package cli

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/tidemark-log/tidemark/tidemarktest"
)

// fillHeavily writes 1.5 MB, which is more than a plan ignores.
func (s shell) fillHeavily(topic string, partitions ...int) {
	s.t.Helper()
	for _, partition := range partitions {
		s.piping(numbered(15, 100_000)).run(fmt.Sprintf("produce --topic %s --partition %d --compression-codec none", topic, partition)).ok()
	}
}

func TestRebalanceEvensOutBytesWhenCountsAreEven(t *testing.T) {
	t.Parallel()
	sh := through(t, tidemarktest.Start(t, tidemarktest.Config{}), 1)
	sh.run("topics --create --topic t --replica-assignment 1,1,1,2,2,2,3,3,3").ok()
	sh.fillHeavily("t", 0, 1, 2, 3, 4, 5)
	sh.run("rebalance --dry-run").ok("COPY REASON", "MiB bytes", "DATA TRAFFIC", "4.29 MiB -> 2.86 MiB", "4 partitions to change")

	var plan movePlan
	sh.run("rebalance --json").ok().decode(&plan)
	if plan.Bytes > 3_100_000 {
		t.Errorf("two of the large partitions would do: %+v", plan)
	}
	held := map[int32]int{}
	for _, p := range sh.partitions("t")[:6] {
		held[p.Replicas[0]]++
	}
	if fmt.Sprint(held) != "map[1:2 2:2 3:2]" {
		t.Errorf("the brokers have %v of the large partitions", held)
	}
	sh.hasSpread("t", "map[1:3 2:3 3:3] map[1:3 2:3 3:3]")
	sh.unthrottled()
	sh.run("rebalance").prints("No replica needs to move.\n")
}

func TestRebalanceEvensOutABrokersDirectories(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	dirs := filepath.Join(root, "a") + "," + filepath.Join(root, "b")
	sh := through(t, tidemarktest.Start(t, tidemarktest.Config{Brokers: 1, NodeSettings: map[int32]map[string]string{1: {"log.dirs": dirs}}}), 1)
	sh.run("topics --create --topic t --partitions 4").ok()
	sh.fillHeavily("t", 0, 2) // New logs go to the directories in turn.
	sh.run("rebalance --dry-run").ok("PARTITION BROKER FROM TO COPY REASON", "2 replicas to move between directories, and 1.43 MiB")

	slow := sh.start("rebalance --throttle 10")
	slow.await("/2 moved between directories")
	sh.until("configs --describe --broker 1", "per.second=10 ")
	slow.interrupt()
	slow.wait().exits(exitInterrupted, "Run the same command again")
	sh.unthrottled()

	const own = "replica.alter.log.dirs.io.max.bytes.per.second=123456789"
	sh.run("configs --alter --broker 1 --add-config " + own).ok()
	sh.until("configs --describe --broker 1", own)
	sh.until("rebalance --dry-run", "1.43 MiB to copy") // The cancelled move has ended.
	sh.run("rebalance").ok("moved between directories.")
	sh.until("configs --describe --broker 1", own)
	sh.run("rebalance").prints("No replica needs to move.\n")
	sh.run("consume --topic t --partition 2 --from-beginning --max-messages 15").prints(numbered(15, 100_000))
}
