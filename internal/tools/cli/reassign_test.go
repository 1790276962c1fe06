package cli

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/tools/cli/planfile"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// plan writes a reassignment with one entry on each line, from the second.
func (s shell) plan(entries ...string) string {
	return "--reassignment-json-file=" + s.file("plan.json", "{\"version\":1,\"partitions\":[\n"+strings.Join(entries, ",\n")+"]}")
}

func entry(topic string, partition int, replicas string) string {
	return fmt.Sprintf(`{"topic":%q,"partition":%d,"replicas":[%s]}`, topic, partition, replicas)
}

// fill writes batches enough that a throttle of a few bytes a second holds a move for good.
func (s shell) fill(topic string, partition int) {
	s.t.Helper()
	s.piping(numbered(20, 1000)).run(fmt.Sprintf("produce --sync --topic %s --partition %d", topic, partition)).ok()
}

// unthrottled checks that no throttle is left on any topic or running broker.
func (s shell) unthrottled() {
	s.t.Helper()
	var left string
	await(s.t, func() bool {
		brokers := s.run("configs --describe --entity-type brokers") // It fails until a dead broker is fenced.
		left = s.run("configs --describe --entity-type topics").ok().stdout + brokers.stdout + brokers.stderr
		return brokers.code == 0 && !strings.Contains(left, "throttled") && !strings.Contains(left, "per.second")
	}, func() string { return left })
}

func TestReassignmentRunbook(t *testing.T) {
	t.Parallel()
	sh := through(t, tidemarktest.Start(t, tidemarktest.Config{Brokers: 4}), 1)
	sh.run("topics --create --topic move --replica-assignment 1:2").ok()
	sh.fill("move", 0)
	plan := sh.plan(entry("move", 0, "1,4"))
	sh.run("reassign-partitions --verify", plan).exits(exitFailed, "replica set is 1,2 rather than 1,4", "has not been run")

	const rollback = `{"version":1,"partitions":[{"topic":"move","partition":0,"replicas":[1,2],"log_dirs":["any","any"]}]}` + "\n"
	sh.run("reassign-partitions --execute --throttle 10", plan).
		ok("Current partition replica assignment\n\n"+rollback, "limit was set to 10 B/s\nSuccessfully started partition reassignment for move-0\n")
	sh.run("reassign-partitions --list").prints("Current partition reassignments:\nmove-0: replicas: 1,4,2. adding: 4. removing: 2.\n")
	sh.run("topics --describe --topic move").ok("ReplicationFactor: 2", "Replicas: 1,4,2\tIsr: 1,2\tAdding Replicas: 4\tRemoving Replicas: 2",
		"follower.replication.throttled.replicas=0:4,leader.replication.throttled.replicas=0:1,0:2")
	sh.run("topics --describe --under-replicated-partitions").prints("")
	sh.until("status", "is healthy", "move-0 moving 4 copying").ok()
	sh.run("reassign-partitions --verify", plan).ok("Reassignment of partition move-0 is still in progress.").omits("Clearing")
	sh.run("reassign-partitions --execute", plan).exits(exitFailed, "--additional")

	sh.run("reassign-partitions --cancel", plan).ok("Successfully cancelled partition reassignment for: move-0\n")
	sh.run("topics --describe --topic move").ok("Replicas: 1,2\t")
	sh.unthrottled()

	sh.run("reassign-partitions --execute --throttle 10", plan).ok()
	sh.run("reassign-partitions --execute --additional --throttle 1GiB", plan).ok()
	sh.until("reassign-partitions --verify "+plan, "Reassignment of partition move-0 is completed.\n\n"+
		"Clearing broker-level throttles on brokers 1,2,3,4\nClearing topic-level throttles on topic move\n").ok()
	sh.unthrottled()
}

func TestAPlanWithAMistakeIsRefusedWhole(t *testing.T) {
	t.Parallel()
	sh := through(t, tidemarktest.Start(t, tidemarktest.Config{}), 1)
	sh.run("topics --create --topic t --replica-assignment 1,1").ok()
	for mistake, want := range map[string]string{
		entry("t", 1, "9"):   "t-1: broker 9 is unknown: the cluster has 1,2,3",
		entry("u", 0, "2"):   "topic 'u' does not exist",
		entry("t", 2, "2"):   "partition t-2 does not exist",
		entry("t", 1, "2,2"): `t-1: "replicas" names broker 2 twice`,
		entry("t", 0, "3"):   "t-0 is also on line 2",
		entry("t", 1, "2,3"): "t-1: the replication factor would change from 1 to 2",
		`{"topic":"t","partition":1,"replicas":[2],"log_dirs":["/nowhere"]}`: "t-1: broker 2 has no directory /nowhere",
	} {
		sh.run("reassign-partitions --execute --throttle 10 --disallow-replication-factor-change", sh.plan(entry("t", 0, "2"), mistake)).
			exits(exitFailed, "plan.json:3: "+want, "nothing was changed")
	}
	sh.run("topics --describe --topic t").ok("Partition: 0\tLeader: 1\tReplicas: 1\t").omits("throttled")
}

func TestGenerateMovesOnlyWhatItMust(t *testing.T) {
	t.Parallel()
	sh := through(t, tidemarktest.Start(t, tidemarktest.Config{}), 1)
	sh.run("topics --create --topic t --replica-assignment 1:2,2:1,1:2").ok()
	generate := "reassign-partitions --generate --topics-to-move-json-file " + sh.file("topics.json", `{"version":1,"topics":[{"topic":"t"}]}`) + " --broker-list "
	if lines := strings.Split(sh.run(generate+"1,2").ok().stdout, "\n"); len(lines) != 6 || lines[0] != "Current partition replica assignment" ||
		lines[3] != "Proposed partition reassignment configuration" || lines[1] != lines[4] {
		t.Errorf("an even topic should stay as it is: %q", lines)
	}
	sh.run(generate+"1,2,9").exits(exitFailed, "broker 9 is unknown")
	sh.run(generate+"1").exits(exitFailed, "factor of 2", "--broker-list")

	proposal := sh.run(generate + "1,2,3 --json").ok()
	var parsed planfile.Plan
	if proposal.decode(&parsed); len(parsed.Partitions) != 3 || strings.Count(proposal.stdout, "3") != 2 {
		t.Fatalf("want two replicas on broker 3\n%s", proposal)
	}
	plan := "--reassignment-json-file " + sh.file("plan.json", proposal.stdout)
	sh.run("reassign-partitions --execute " + plan).ok("Successfully started partition reassignments for t-0,t-1,t-2\n")
	sh.until("reassign-partitions --verify --json "+plan, `"completed":[{"topic":"t","partition":0},{"topic":"t","partition":1},{"topic":"t","partition":2}]`).ok()
}

func TestAPlanMovesReplicasBetweenDirectories(t *testing.T) {
	t.Parallel()
	dirs := []string{filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")}
	sh, _ := startCluster(t, tidemarktest.Config{Brokers: 1, Settings: map[string]string{"log.dirs": strings.Join(dirs, ",")}})
	sh.run("topics --create --topic t").ok()
	sh.fill("t", 0)
	if held, _ := filepath.Glob(filepath.Join(dirs[1], "t-0")); held != nil {
		dirs[0], dirs[1] = dirs[1], dirs[0]
	}
	plan := sh.plan(fmt.Sprintf(`{"topic":"t","partition":0,"replicas":[1],"log_dirs":[%q]}`, dirs[1]))
	sh.run("reassign-partitions --execute --replica-alter-log-dirs-throttle 10", plan).ok("Successfully started moving log directory to " + dirs[1])
	sh.run("reassign-partitions --verify", plan).ok("replica t-0-1 is still in progress")
	sh.run("reassign-partitions --cancel", plan).ok("cancelled the move of replica t-0-1")
	sh.unthrottled()
	sh.until("reassign-partitions --verify "+plan, "is not being moved there").exits(exitFailed)

	sh.run("reassign-partitions --execute", plan).ok()
	sh.until("reassign-partitions --verify "+plan, "replica t-0-1 completed successfully").ok()
	sh.run("consume --topic t --from-beginning --max-messages 20").prints(numbered(20, 1000))
}
