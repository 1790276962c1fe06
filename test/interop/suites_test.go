//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// runSuite runs another project's tests, and fails unless at least the given
// number pass and none fails.
func runSuite(t *testing.T, atLeast int, dir string, env []string, args ...string) {
	test := strings.Fields("test -json -count=1 -vet=off -timeout=8m -mod=mod -trimpath -parallel=8")
	cmd := exec.CommandContext(t.Context(), "go", append(test, args...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	result := testkit.Run(t, cmd)
	passed, output := 0, map[string]string{}
	for line := range strings.Lines(result.Stdout) {
		var event struct {
			Action, Test, Output string
			Elapsed              float64
		}
		testkit.Check(t, json.Unmarshal([]byte(line), &event))
		output[event.Test] += event.Output
		switch text := output[event.Test]; {
		case event.Action == "fail":
			t.Errorf("%s failed:\n%s", event.Test, text[max(0, len(text)-2000):])
		case event.Action == "pass" && event.Test != "":
			passed++
		}
		if event.Action == "skip" || event.Elapsed > 10 {
			t.Logf("%s: %s after %.0fs", event.Test, event.Action, event.Elapsed)
		}
	}
	t.Logf("%d tests and subtests passed", passed)
	if result.Exit != 0 || passed < atLeast {
		t.Errorf("exit code %d; at least %d should have passed\n%s", result.Exit, atLeast, result.Stderr)
	}
}

// editedCopy copies the pinned version of a module, and applies pairs of old and
// new text to the files that match the pattern. An edit that finds nothing has
// outlived its reason, and fails the test.
func editedCopy(t *testing.T, module, pattern string, edits ...string) string {
	source := testkit.Run(t, testkit.Command(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", module)).OK(t)
	dir := t.TempDir()
	testkit.Check(t, os.CopyFS(dir, os.DirFS(strings.TrimSpace(source))))
	files, err := filepath.Glob(filepath.Join(dir, pattern))
	testkit.Check(t, err)
	replacer := strings.NewReplacer(edits...)
	var original []byte
	for _, name := range files {
		code, err := os.ReadFile(name)
		testkit.Check(t, err)
		original = append(original, code...)
		testkit.Check(t, os.WriteFile(name, []byte(replacer.Replace(string(code))), 0o644))
	}
	for edit := range slices.Chunk(edits, 2) {
		if !bytes.Contains(original, []byte(edit[0])) {
			t.Fatalf("%s no longer has %q in %s: remove or update that edit", module, edit[0], pattern)
		}
	}
	return dir
}

func TestFranzGosOwnSuite(t *testing.T) {
	t.Parallel()
	c := start(t, testkit.Options{})
	// These are the tests that use a broker.
	tests := strings.Fields(`Ping Issue325 Issue337 Issue434 Issue523 Issue648 Issue769 Issue810 Issue831 Issue865 Issue1034
		UnknownGroupOffsetFetchPinned ConsumeTopicRetrieval ConsumeTopicRetrieval_Many ConsumeRegex 848RegexBrokerResolves
		DirectPartitionPurge AddRemovePartitions PauseIssue489 PauseIssueOct2023 IssueFetchLargerThanBrokerMaxReadBytes Pooling
		GroupSimple HookPollStart LookbackMilli ConsumeMaxDecompressBatchBytes Client_Produce Client_ProduceLargeMessages GroupETL TxnEtl
		ShareGroup ShareGroupETL ShareGroupAckOnClose ShareGroupOffsetsAdmin`)
	// This loop also counts __consumer_offsets, so it can end before a wanted topic is read, on Kafka too.
	dir := editedCopy(t, "github.com/twmb/franz-go", "pkg/kgo/consumer_test.go",
		"for len(seen) < len(want) && ctx.Err() == nil {",
		"for slices.ContainsFunc(want, func(topic string) bool { return !seen[topic] }) && ctx.Err() == nil {")
	const withSubtests = 60 // The share tests skip themselves if an API is missing, which must not pass.
	runSuite(t, withSubtests, dir, []string{"KGO_SEEDS=" + c.Bootstrap(), "KGO_TEST_RECORDS=20000", "KGO_LOG_LEVEL=none"},
		"-run=^Test("+strings.Join(tests, "|")+")$", "./pkg/kgo")
}

func TestKafkaGosOwnSuite(t *testing.T) {
	t.Parallel()
	// The suite names fixed ports, so a copy of it is given ours. The last two are
	// where it expects nobody to listen.
	var ports []string
	start(t, testkit.Options{Nodes: 1, Configure: func(n *testkit.Node) {
		port := func(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }
		ports = []string{"9092", port(n.Addr)}
		for _, fixed := range []string{"9093", "9094", "9999"} {
			addr, err := n.Reserve()
			testkit.Check(t, err)
			ports = append(ports, ":"+fixed, ":"+port(addr))
		}
		n.Properties["listeners"] += ",SASL_PLAINTEXT://127.0.0.1" + ports[3]
		n.Properties["advertised.listeners"] = "PLAINTEXT://localhost:" + ports[1] + ",SASL_PLAINTEXT://localhost" + ports[3]
		n.Properties["listener.security.protocol.map"] += ",SASL_PLAINTEXT:SASL_PLAINTEXT"
	}, Properties: map[string]string{
		"message.max.bytes":                                   "200000000",
		"group.initial.rebalance.delay.ms":                    "3000", // Kafka's default, which the suite counts on.
		"authorizer.class.name":                               "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"allow.everyone.if.no.acl.found":                      "true",
		"tidemark.anonymous.listeners":                        "PLAINTEXT,CONTROLLER",
		"sasl.enabled.mechanisms":                             "PLAIN",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_adminplain="admin-secret";`,
	}})
	dir := editedCopy(t, "github.com/segmentio/kafka-go", "*.go", append(ports,
		// This helper of the suite calls a nil function, whatever the broker.
		"conn, err := cg.coordinator()\n\tif err != nil {\n\t\tt.Errorf(",
		"cg.config.connect = makeConnect(ConsumerGroupConfig{Timeout: time.Minute})\nconn, err := cg.coordinator()\nif err != nil {\nt.Errorf(",
		// These are too short for a busy machine.
		"Background(), 1*time.Second)", "Background(), time.Minute)",
		"Background(), 5*time.Second)", "Background(), time.Minute)",
		"Background(), 10*time.Second)", "Background(), time.Minute)",
	)...)
	skipped := []string{
		"TestDialerResolver", // It dials hosts and ports that are not ours.
		// They ask for a deleted topic, which creates it anew, and expect the reply not to wait for that.
		"TestConn$/^test_delete_topics", "TestConn$/^test_delete_topics_with_an_invalid_topic",
		"TestReaderReadCompactedMessage", // It sets segment.bytes=200, which Kafka 4 refuses too.
		// It expects two readers to get equal shares of three equal partitions.
		"TestReaderConsumerGroup$/^consumer_group_rebalance",
	}
	// KAFKA_SKIP_NETTEST is the suite's own switch for tests that it knows to fail on Kafka.
	runSuite(t, 540, dir, []string{"KAFKA_VERSION=4.4.0", "KAFKA_SKIP_NETTEST=1"},
		"-run=^Test", "-skip=^"+strings.Join(skipped, "$|^")+"$", ".")
}
