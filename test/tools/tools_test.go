//go:build interop

package tools

import (
	"bufio"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// TestKafkasTools shares one cluster and one JVM. Each step has topics of its own.
func TestKafkasTools(t *testing.T) {
	t.Parallel()
	o := start(t, testkit.Options{
		Nodes:      4,
		Properties: map[string]string{"offsets.topic.num.partitions": "1"},
		Configure: func(n *testkit.Node) {
			n.Properties["broker.rack"] = fmt.Sprint("rack", n.ID)
			n.Properties["log.dirs"] = filepath.Join(n.Data, "a") + "," + filepath.Join(n.Data, "b")
		},
	})
	for _, step := range []struct {
		tool string
		run  func(operator)
	}{
		{"topics", topics},
		{"configs", configs},
		{"get-offsets and delete-records", offsets},
		{"consumer-groups", consumerGroups},
		{"log-dirs", logDirs},
		{"reassign-partitions", reassignPartitions},
		{"replica-verification", replicaVerification},
		{"metadata-quorum", metadataQuorum},
		{"features", features},
		{"broker-api-versions", brokerAPIVersions},
		{"leader-election", leaderElection},
		{"cluster", cluster},
	} {
		if !t.Run(step.tool, func(t *testing.T) { step.run(operator{o.Cluster, t, o.jvm, o.binary}) }) {
			return // It may have left a node down, or a move under way.
		}
	}
}

// create makes a topic, and writes records to its first partition, each in a batch of its own.
func (o operator) create(topic, assignment string, records int) {
	o.t.Helper()
	o.kafka("topics --create --topic %s --replica-assignment %s", topic, assignment).ok("^Created topic " + topic)
	testkit.Check(o.t, o.AwaitInSync(testkit.Context(o.t), topic))
	o.tidemark(strings.Repeat(strings.Repeat("x", 1000)+"\n", records), "produce --sync --partition 0 --topic %s", topic).ok()
}

func topics(o operator) {
	o.kafka("topics --create --topic orders --partitions 2 --replication-factor 3 --config retention.ms=86400000").ok("^Created topic orders.$")
	o.kafka("topics --create --topic orders").fails("Topic 'orders' already exists")
	o.kafka("topics --create --topic wide --replication-factor 5").fails("InvalidReplicationFactorException")
	o.kafka("topics --create --topic odd --config retention.mss=1").fails("InvalidConfigurationException", "retention.mss")
	testkit.Check(o.t, o.AwaitInSync(testkit.Context(o.t), "orders"))
	o.kafka("topics --list").ok("^orders$")
	o.kafka("topics --alter --topic orders --partitions 3").ok()
	o.shows("topics --describe --topic orders", "PartitionCount: 3 ReplicationFactor: 3 Configs: min.insync.replicas=2,retention.ms=86400000",
		`Partition: 2 Leader: \d Replicas: \d,\d,\d Isr: \d,\d,\d Elr: LastKnownElr: $`)
	o.agree("topics --describe --topic orders")
	o.kafka("topics --alter --topic orders --partitions 2").fails("InvalidPartitionsException")
	o.kafka("topics --delete --topic orders").ok()
	o.shows("topics --list --topic orders", `\A\s*\z`)
}

func configs(o operator) {
	o.create("tuned", "1:2:3", 0)
	o.kafka("configs --alter --topic tuned --add-config retention.ms=1000000,cleanup.policy=[compact,delete]").ok("^Completed updating config for topic tuned.$")
	o.kafka("configs --alter --topic tuned --delete-config retention.ms").ok()
	o.kafka("configs --alter --topic tuned --add-config retention.ms=1d").fails("InvalidConfigurationException")
	o.shows("configs --describe --topic tuned",
		`are:\n cleanup.policy=compact,delete sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:cleanup.policy=compact,delete, DEFAULT_CONFIG:log.cleanup.policy=delete}\n\z`)
	o.agree("configs --describe --topic tuned")
	o.agree("configs --describe --topic tuned --all")

	o.kafka("configs --alter --broker 2 --add-config log.cleaner.threads=2").ok("^Completed updating config for broker 2.$")
	o.kafka("configs --alter --broker 2 --add-config log.dirs=elsewhere").fails("log.dirs")
	o.kafka("configs --alter --entity-type brokers --entity-default --add-config num.io.threads=4").ok("default config for brokers")
	o.shows("configs --describe --broker 2 --all", "log.cleaner.threads=2 ", "broker.rack=rack2 ", "num.io.threads=4 ")
	o.agree("configs --describe --broker 2")
	o.agree("configs --describe --broker-defaults")

	o.kafka("configs --alter --user alice --add-config producer_byte_rate=1048576").ok()
	o.kafka("configs --alter --user alice --add-config SCRAM-SHA-512=[iterations=4096,password=secret]").ok()
	o.shows("configs --describe --user alice", "producer_byte_rate=1048576", "SCRAM-SHA-512=iterations=4096")
	o.agree("configs --describe --user alice")
}

func offsets(o operator) {
	o.create("trimmed", "1:2:3,2:3:4", 10)
	o.kafka("get-offsets --topic trimmed").ok(`\Atrimmed:0:10\ntrimmed:1:0\n\z`)
	o.kafka("get-offsets --topic-partitions trimmed:0 --time 1").ok(`\Atrimmed:0:0\n\z`)
	o.kafka("get-offsets --topic-partitions trimmed:0 --time max-timestamp").ok(`\Atrimmed:0:\d\n\z`)
	o.kafka("get-offsets --topic missing").fails("Could not match any topic-partitions")

	const deletion = `{"version":1,"partitions":[{"topic":"trimmed","partition":0,"offset":%d}]}`
	o.kafka("delete-records --offset-json-file %s", o.file(fmt.Sprintf(deletion, 4))).ok("partition: trimmed-0 low_watermark: 4")
	o.kafka("delete-records --offset-json-file %s", o.file(fmt.Sprintf(deletion, 11))).ok("OffsetOutOfRangeException")
	o.kafka("get-offsets --topic trimmed --time earliest").ok(`\Atrimmed:0:4\n`)
}

func consumerGroups(o operator) {
	o.create("read", "1:2:3", 10)
	o.tidemark("", "consume --topic read --group billing --from-beginning --max-messages 4").ok()
	o.kafka("consumer-groups --list").ok("^billing$")
	o.kafka("consumer-groups --describe --group billing").ok("^billing read 0 4 10 6 - - -")
	o.kafka("consumer-groups --describe --group billing --state").ok(`^billing 127.0.0.1:\d+ \(\d\) - Empty 0`)
	o.kafka("consumer-groups --reset-offsets --group billing --topic read --shift-by 3 --execute").ok("^billing read 0 7")
	o.tidemark("", "groups --describe --group billing").ok("^billing read 0 7 10 3 ")
	o.kafka("consumer-groups --delete-offsets --group billing --topic read").ok("^read 0 Successful")
	o.kafka("consumer-groups --delete --group billing").ok("was successful")
	o.kafka("consumer-groups --describe --group billing").ok("GroupIdNotFoundException|does not exist|not found")
}

func logDirs(o operator) {
	o.create("placed", "1:2", 5)
	o.kafka("log-dirs --describe --topic-list placed --broker-list 1").ok(`"broker":1`, `{"partition":"placed-0","size":5\d\d\d,"offsetLag":0,"isFuture":false}`)
	for _, name := range []string{"a", "b"} {
		dir := filepath.Join(o.Node(1).Data, name)
		plan := o.file(fmt.Sprintf(`{"version":1,"partitions":[{"topic":"placed","partition":0,"replicas":[1,2],"log_dirs":[%q,"any"]}]}`, dir))
		o.kafka("reassign-partitions --execute --reassignment-json-file %s", plan).ok("Successfully started moving log directory")
		o.shows("reassign-partitions --verify --reassignment-json-file "+plan, "replica placed-0-1 completed successfully")
		o.kafka("log-dirs --describe --topic-list placed --broker-list 1").ok(`"isFuture":false}\],"error":null,"logDir":"` + regexp.QuoteMeta(dir))
	}
}

func reassignPartitions(o operator) {
	o.create("move", "1:2", 20)
	o.kafka("reassign-partitions --generate --broker-list 3,4 --topics-to-move-json-file %s", o.file(`{"version":1,"topics":[{"topic":"move"}]}`)).
		ok(`Proposed partition reassignment configuration\n.*"replicas":\[(3,4|4,3)\]`)
	plan := o.file(`{"version":1,"partitions":[{"topic":"move","partition":0,"replicas":[1,3,4]}]}`)
	o.kafka("reassign-partitions --execute --throttle 10 --reassignment-json-file %s", plan).ok("Successfully started partition reassignment for move-0")
	o.shows("reassign-partitions --list", `^move-0: replicas: 1,3,4,2. adding: 3,4. removing: 2.$`)
	o.agree("reassign-partitions --list")
	o.shows("topics --describe --topic move", "Replicas: 1,3,4,2 Isr: 1,2 Adding Replicas: 3,4 Removing Replicas: 2 ")
	o.agree("reassign-partitions --verify --reassignment-json-file " + plan)
	o.kafka("reassign-partitions --cancel --reassignment-json-file %s", plan).ok("Successfully cancelled partition reassignment for: move-0")
	o.shows("topics --describe --topic move", "Configs: min.insync.replicas=2$", "Replicas: 1,2 Isr")
	testkit.Check(o.t, o.AwaitInSync(testkit.Context(o.t)))

	// The move outlasts the controller, whichever part that has in it.
	o.kafka("reassign-partitions --execute --additional --throttle 10 --reassignment-json-file %s", plan).ok()
	client := o.Connect(o.t)
	controller, err := testkit.ActiveController(testkit.Context(o.t), client)
	testkit.Check(o.t, err)
	o.Node(controller).Kill()
	testkit.Check(o.t, o.Start(testkit.Context(o.t)))
	o.shows("reassign-partitions --list", `^move-0: replicas: 1,3,4,2.`)
	o.shows("reassign-partitions --execute --additional --throttle 1000000000 --reassignment-json-file "+plan, "limit was set to 1000000000 B/s")
	o.shows("reassign-partitions --verify --reassignment-json-file "+plan, "move-0 is completed", "Clearing broker-level throttles on brokers 1,2,3,4")
	o.agree("reassign-partitions --verify --reassignment-json-file " + plan)
	o.shows("topics --describe --topic move", "Configs: min.insync.replicas=2$", `Replicas: 1,3,4 Isr: \d,\d,\d `)
	o.shows("get-offsets --topic move", "^move:0:20$")
}

// replicaVerification has a JVM of its own, since the tool never ends.
func replicaVerification(o operator) {
	o.create("verified", "1:2:3", 5)
	cmd, err := testkit.Tool(testkit.Context(o.t), "replica-verification", "--broker-list", o.Bootstrap(), "--topics-include", "verified", "--time", "-2", "--report-interval-ms", "100")
	testkit.Check(o.t, err)
	stdout, err := cmd.StdoutPipe()
	testkit.Check(o.t, err)
	cmd.Stderr = cmd.Stdout
	testkit.Check(o.t, cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	var seen strings.Builder
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if seen.WriteString(lines.Text() + "\n"); strings.Contains(lines.Text(), "max lag is 0 for partition verified-0 at offset 5 among 1 partitions") {
			return
		}
	}
	o.t.Fatalf("it never found the replicas equal:\n%.4000s", &seen)
}

func metadataQuorum(o operator) {
	o.shows("metadata-quorum describe --status", `^ClusterId: [\w-]{22}$`, `^LeaderId: [123]$`, `^MaxFollowerLag: 0$`,
		`^CurrentVoters: .*"id": 1.*"CONTROLLER://127.0.0.1.*"id": 2.*"id": 3`, `^CurrentObservers: .*"id": 4`)
	o.shows("metadata-quorum describe --replication", `^[123] \S+ \d+ 0 \d+ \d+ Leader`, `^[123] .* Follower`, `^4 .* Observer`)
	o.shows("metadata-quorum --bootstrap-controller "+o.Node(1).ControllerAddr+" describe --status", `^LeaderId: [123]$`)
}

func features(o operator) {
	o.kafka("features describe").ok(`Feature: metadata.version SupportedMinVersion: \S+ SupportedMaxVersion: 4\.\S+ FinalizedVersionLevel: 4\.`,
		"Feature: tidemark.version .* FinalizedVersionLevel: 2 ")
	o.kafka("features downgrade --feature transaction.version=1").ok("transaction.version was downgraded to 1")
	o.shows("features describe", "Feature: transaction.version .* FinalizedVersionLevel: 1 ")
	o.kafka("features upgrade --feature transaction.version=2").ok("transaction.version was upgraded to 2")
	o.kafka("features upgrade --feature tidemark.version=99").fails("Could not upgrade tidemark.version to 99")
}

func brokerAPIVersions(o operator) {
	listing := o.kafka("broker-api-versions")
	for _, n := range o.Nodes {
		listing.ok(fmt.Sprintf(`^%s \(id: %d rack: rack%[2]d isFenced: false\) -> \(\n Produce\(0\): 0 to \d+ \[usable: \d+\]`, n.Addr, n.ID))
	}
}

func leaderElection(o operator) {
	o.create("elected", "4:1:2", 1)
	o.create("pair", "4:3 --config min.insync.replicas=1", 1)
	const preferred, unclean = "leader-election --election-type preferred --topic elected --partition 0", "leader-election --election-type unclean --topic pair --partition 0"
	o.kafka(preferred).ok("Valid replica already elected for partitions elected-0")
	o.agree(preferred)

	testkit.Check(o.t, o.Node(4).Stop(testkit.Context(o.t)))
	o.tidemark("only on 3\n", "produce --topic pair").ok()
	o.kafka(preferred).fails("PreferredLeaderNotAvailableException")
	o.shows("topics --describe --under-replicated-partitions", "Topic: elected Partition: 0 Leader: 1 Replicas: 4,1,2 Isr: 1,2 ")
	testkit.Check(o.t, o.Node(3).Stop(testkit.Context(o.t)))
	o.kafka(unclean).fails("EligibleLeadersNotAvailableException")
	o.shows("topics --describe --unavailable-partitions", "Topic: pair Partition: 0 Leader: none Replicas: 4,3 Isr: Elr: 3 ")

	testkit.Check(o.t, o.Node(4).Start())
	o.shows(unclean, `Successfully completed leader election \(UNCLEAN\) for partitions pair-0`)
	o.shows("get-offsets --topic pair", "^pair:0:1$")
	testkit.Check(o.t, o.Start(testkit.Context(o.t)))
	o.shows(preferred, `Successfully completed leader election \(PREFERRED\) for partitions elected-0`)
}

func cluster(o operator) {
	o.create("held", "4:1", 1)
	o.kafka("cluster cluster-id").ok(`^Cluster ID: [\w-]{22}$`)
	o.kafka("cluster list-endpoints").ok(`^4 127.0.0.1 \d+ rack4 unfenced broker`)
	o.kafka("cluster list-endpoints --bootstrap-controller %s", o.Node(1).ControllerAddr).ok(`^3 127.0.0.1 \d+ .*controller`)
	o.kafka("cluster unregister --id 9").fails("not currently registered")
	o.kafka("cluster unregister --id 4").fails("still holds", "tidemark decommission 4")

	o.until(func() output { return o.tidemark("", "decommission 4") }, "Broker 4 holds nothing")
	testkit.Check(o.t, o.Node(4).Stop(testkit.Context(o.t)))
	o.shows("cluster list-endpoints --include-fenced-brokers", `^4 .* fenced broker`)
	o.kafka("cluster unregister --id 4").ok("^Broker 4 is no longer registered.$")
	o.until(func() output { return o.tidemark("", "status") }, "is healthy")
}
