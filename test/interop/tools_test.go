//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func mustContain(t *testing.T, out string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(out, part) {
			t.Errorf("%q is missing from:\n%.2000s", part, out)
		}
	}
}

func TestKafkasToolsCreateFillAndDumpATopic(t *testing.T) {
	t.Parallel()
	c := start(t, testkit.Options{})
	mustContain(t, c.RunTool(t, "topics", "--create", "--topic", "perf", "--config", "retention.ms=86400000").OK(t), "Created topic perf.")
	testkit.Check(t, c.AwaitInSync(testkit.Context(t), "perf"))
	mustContain(t, c.RunTool(t, "topics", "--describe", "--topic", "perf").OK(t),
		"PartitionCount: 1\tReplicationFactor: 3", "retention.ms=86400000", "\tPartition: 0\tLeader: ")
	mustContain(t, c.RunTool(t, "producer-perf-test", "--topic", "perf", "--num-records", "5000", "--record-size", "100", "--throughput", "-1").OK(t),
		"5000 records sent")
	testkit.Check(t, c.Connect(c.t).ProduceSync(testkit.Context(t), &kgo.Record{Topic: "perf", Key: []byte("last"), Value: []byte("word")}).FirstErr())

	testkit.Eventually(c.t, func() error { return c.compareCopies("perf-0") }) // A stalled node 2 would have been left out.
	dump := testkit.RunTool(t, "dump-log", "--print-data-log", "--files", strings.Join(c.segments(c.Node(2), "perf-0"), ",")).OK(t)
	mustContain(t, dump, "baseOffset: 0 ", "isvalid: true", "| offset: 5000 ", "key: last payload: word")
	if records := strings.Count(dump, "| offset: "); records != 5001 || strings.Contains(dump, "isvalid: false") {
		t.Errorf("dump-log found %d records, or a bad checksum", records)
	}
	mustContain(t, c.RunTool(t, "consumer-perf-test", "--topic", "perf", "--num-records", "5001", "--timeout", "100000").OK(t), ", 5001, ")
	mustContain(t, testkit.Run(t, testkit.Command(testkit.Context(t), "kcat", "-b", c.Bootstrap(), "-L")).OK(t), "3 brokers:", `topic "perf" with 1 partitions`)

	c.RunTool(t, "topics", "--delete", "--topic", "perf").OK(t)
	testkit.Eventually(c.t, func() error { // The tool asks any broker.
		if out := c.RunTool(t, "topics", "--list", "--exclude-internal").OK(t); strings.TrimSpace(out) != "" {
			return fmt.Errorf("after the deletion: %q", out)
		}
		return nil
	})
}

func TestFranzGoTakesTheBrokerForKafka44ButForTheMissingAPIs(t *testing.T) {
	t.Parallel()
	c := start(t, testkit.Options{Nodes: 1})
	reply, err := kmsg.NewPtrApiVersionsRequest().RequestWith(testkit.Context(t), c.direct)
	testkit.Check(t, err)
	served := kversion.FromApiVersionsResponse(reply)
	var missing []int16
	kversion.V4_4_0().EachMaxKeyVersion(func(key, _ int16) {
		if !served.HasKey(key) {
			missing = append(missing, key)
		}
	})
	if guess := served.VersionGuess(kversion.SkipKeys(missing...)); guess != "v4.4" {
		t.Errorf("the guess is %q", guess)
	}
}
