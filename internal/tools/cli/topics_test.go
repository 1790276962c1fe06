package cli

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// partitions describes every partition of the topics that match.
func (s shell) partitions(pattern string) (all []*cluster.Partition) {
	s.t.Helper()
	var topics []cluster.Topic
	s.run("topics --describe --json --topic " + pattern).ok().decode(&topics)
	for _, t := range topics {
		all = append(all, t.Partitions...)
	}
	return all
}

// through returns a shell that talks to one broker. A command then sees what
// the one before it did, which another broker may learn a moment later.
func through(t *testing.T, c *tidemarktest.Cluster, id int32) shell {
	return shellAt(t, c.Addrs()[id-1])
}

func TestTopicsPrintsKafkasLayout(t *testing.T) {
	t.Parallel()
	sh := through(t, tidemarktest.Start(t, tidemarktest.Config{}), 1)
	sh.run("topics --create --topic orders --replica-assignment 2:3:1,3:1:2 --config retention.ms=86400000").prints("Created topic orders.\n")
	sh.run("topics --create --topic orders --if-not-exists").prints("")
	sh.run("topics --create --topic audit --partitions 3 --replication-factor 2").ok()
	sh.run("topics --list").prints("audit\norders\n")
	sh.run("topics --list --topic o.*").prints("orders\n")

	o := sh.until("topics --describe --topic orders", "Isr: 2,3,1\tElr: \tLastKnownElr: \tBytes: 0", "Isr: 3,1,2\tElr: \tLastKnownElr: \tBytes: 0")
	sh.startAs("kafka-topics.sh", "--describe --topic orders").wait().prints(strings.ReplaceAll(o.stdout, "\tBytes: 0", ""))
	id := regexp.MustCompile(`TopicId: ([\w-]{22})\t`).FindStringSubmatch(o.ok("TopicId").stdout)[1]
	o.prints("Topic: orders\tTopicId: " + id + "\tPartitionCount: 2\tReplicationFactor: 3\tConfigs: min.insync.replicas=2,retention.ms=86400000\n" +
		"\tTopic: orders\tPartition: 0\tLeader: 2\tReplicas: 2,3,1\tIsr: 2,3,1\tElr: \tLastKnownElr: \tBytes: 0\n" +
		"\tTopic: orders\tPartition: 1\tLeader: 3\tReplicas: 3,1,2\tIsr: 3,1,2\tElr: \tLastKnownElr: \tBytes: 0\n")
	sh.run("topics --describe --topic-id=" + id).prints(o.stdout)
	sh.run("topics --describe --topics-with-overrides").ok("Topic: orders").omits("audit", "Leader")

	sh.run("topics --alter --topic orders --partitions 3 --replica-assignment 2:3:1,3:1:2,1:3:2").prints("")
	sh.run("topics --describe --topic orders").ok("Partition: 2\tLeader: 1\tReplicas: 1,3,2")
	sh.run("topics --delete --topic orders").prints("")
	sh.run("topics --delete --topic orders --if-exists").prints("")
	sh.run("topics --list").prints("audit\n")
}

func TestTopicsFailuresNameCauseAndCure(t *testing.T) {
	t.Parallel()
	sh, _ := startCluster(t, tidemarktest.Config{Brokers: 1})
	sh.run("topics --create --topic a.b --partitions 2").ok()
	for line, want := range map[string]string{
		"--create --topic a.b":                        "already exists. [TOPIC_ALREADY_EXISTS] Add --if-not-exists",
		"--create --topic a_b":                        "INVALID_TOPIC_EXCEPTION",
		"--create --topic a/b":                        "INVALID_TOPIC_EXCEPTION",
		"--create --topic t --replication-factor 2":   "INVALID_REPLICATION_FACTOR",
		"--create --topic t --replica-assignment 9":   "INVALID_REPLICA_ASSIGNMENT",
		"--create --topic t --config retention.mss=1": "retention.mss",
		"--create --topic t --config retention.ms=1d": "INVALID_CONFIG",
		"--alter --topic a.b --partitions 1":          "INVALID_PARTITIONS",
		"--alter --topic a.b --replication-factor 2":  "add a broker",
		"--describe --topic missing":                  "topic 'missing' does not exist",
		"--delete --topic missing":                    "topic 'missing' does not exist",
	} {
		sh.run("topics "+line).exits(exitFailed, want)
	}
	sh.run("topics --create --topic t --replica-assignment 1:1").exits(exitUsage, "names 1 twice")
	if o := sh.run("topics --describe --topic", "x\x1bc\nError: forged").exits(exitFailed); strings.Count(o.stderr, "\x1b") > 0 {
		t.Errorf("an escape reached the terminal\n%s", o)
	}
	sh.run("topics --list").prints("a.b\n")
}

func TestADeleteOfMoreThanWasNamedNeedsConsent(t *testing.T) {
	t.Parallel()
	sh, _ := startCluster(t, tidemarktest.Config{Brokers: 1})
	for _, name := range []string{"a1b", "a2b", "x1y"} {
		sh.run("topics --create --topic " + name).ok()
	}
	sh.run("groups --reset-offsets --group g --topic x1y --to-earliest --execute").ok()
	sh.run("topics --delete --topic a.b").exits(exitFailed, "a1b\n", "a2b\n", "add --yes to delete 2 topics")
	sh.run("topics --delete --topic x.y").exits(exitFailed, "x1y\n", "--yes")
	sh.run("topics --delete --topic __consumer_offsets").exits(exitFailed, "internal", "--yes")
	sh.run("topics --list --exclude-internal").prints("a1b\na2b\nx1y\n")
	sh.run("topics --delete --topic .* --yes").ok()
	sh.run("topics --list").prints("__consumer_offsets\n")
}

func TestTopicsFiltersPartitionsInTrouble(t *testing.T) {
	t.Parallel()
	c := tidemarktest.Start(t, tidemarktest.Config{})
	sh := through(t, c, 1)
	for name, replicas := range map[string]string{"three": "1:2:3", "two": "1:3 --config min.insync.replicas=2", "solo": "3", "fine": "1:2 --config min.insync.replicas=1"} {
		sh.run("topics --create --topic " + name + " --replica-assignment " + replicas).ok()
	}
	c.Stop(3)
	sh.until("topics --describe --topic solo", "Leader: none\tReplicas: 3\tIsr: \tElr: 3")
	for flag, want := range map[string]string{"under-replicated": "[solo three two]", "under-min-isr": "[solo two]", "at-min-isr": "[three]", "unavailable": "[solo]"} {
		var got []string
		for line := range strings.Lines(sh.run("topics --describe --" + flag + "-partitions").ok().stdout) {
			got = append(got, strings.Fields(line)[1])
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", flag, got, want)
		}
	}
}
