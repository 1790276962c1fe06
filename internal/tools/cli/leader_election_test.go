package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestPreferredElection(t *testing.T) {
	t.Parallel()
	c := tidemarktest.Start(t, tidemarktest.Config{})
	sh := through(t, c, 1)
	const elect = "leader-election --election-type preferred "
	sh.run("topics --create --topic orders --replica-assignment 3:1:2,3:2:1,3:1:2,1:2:3").ok()
	sh.run(elect + "--all-topic-partitions").prints("")
	sh.run(elect + "--topic orders --partition 0").prints("Valid replica already elected for partitions orders-0\n")
	sh.run(elect+"--topic orders --partition 4").exits(exitFailed, "partitions are 0 to 3")

	c.Stop(3)
	sh.run(elect+"--topic orders --partition 0").exits(exitFailed, "orders-0", "PREFERRED_LEADER_NOT_AVAILABLE")
	c.Restart(3)
	sh.until("status", "is healthy")

	sh.run(elect+"--path-to-json-file", sh.file("p.json", `{"partitions":[{"topic":"orders","partition":0},`+"\n"+`{"topic":"ordres","partition":1}]}`)).
		exits(exitFailed, "p.json:2: topic 'ordres' does not exist")
	sh.run(elect + "--topic orders --dry-run").prints("A leader election (PREFERRED) would be held for partitions orders-0, orders-1, orders-2\n")
	sh.run(elect+"--path-to-json-file", sh.file("p.json", `{"partitions":[{"topic":"orders","partition":0}]}`)).
		prints("Successfully completed leader election (PREFERRED) for partitions orders-0\n")
	sh.run(elect + "--all-topic-partitions").prints("Successfully completed leader election (PREFERRED) for partitions orders-1, orders-2\n")
	if leader := c.Leader("orders", 2); leader != 3 {
		t.Errorf("broker %d leads", leader)
	}
}

func TestUncleanElectionShowsTheLossAndKeepsTheTail(t *testing.T) {
	t.Parallel()
	c := tidemarktest.Start(t, tidemarktest.Config{Brokers: 3, Controllers: 1, Settings: map[string]string{"min.insync.replicas": "1"}})
	sh := through(t, c, 1)
	const elect = "leader-election --election-type unclean --all-topic-partitions"
	sh.run("topics --create --topic __consumer_offsets --replica-assignment 1 --config cleanup.policy=compact").ok()
	sh.run("topics --create --topic orders --replica-assignment 2:3").ok()
	sh.run(elect).prints("")
	sh.piping("kept\nkept\n").run("produce --topic orders").ok()
	c.Stop(3)
	sh.piping("doomed\ndoomed\ndoomed\n").run("produce --topic orders").ok()
	sh.run("consume --topic orders --group billing --from-beginning --max-messages 4").ok()
	c.Stop(2)
	sh.until(elect+" --dry-run", "No replica is running")
	sh.run(elect+" --yes").exits(exitFailed, "ELIGIBLE_LEADERS_NOT_AVAILABLE")

	c.Restart(3)
	sh.until(elect+" --dry-run", "Every committed record was on broker 2.", "The log of broker 3 ends at offset 2.",
		"at least 2 records: group billing has read up to offset 4").ok()
	sh.run(elect).exits(exitFailed, "orders-0 has no leader", "nothing was changed: add --yes")
	sh.run("topics --describe --topic orders").ok("Leader: none")
	sh.run(elect + " --yes").prints("Successfully completed leader election (UNCLEAN) for partitions orders-0\n")

	sh.piping("new\n").run("produce --topic orders").ok()
	c.Restart(2)
	sh.until("status --topic orders", "orders-0 healthy 2 in-sync 3 0")
	sh.run("consume --topic orders --from-beginning --max-messages 3").prints("kept\nkept\nnew\n")
	aside, _ := filepath.Glob(filepath.Join(c.Dir(2), "set-aside", "orders-0", "*", "*.log"))
	if len(aside) != 1 {
		t.Fatalf("set aside: %v", aside)
	}
	if tail, err := os.ReadFile(aside[0]); strings.Count(string(tail), "doomed") != 3 {
		t.Errorf("the tail holds %q (%v)", tail, err)
	}
}
