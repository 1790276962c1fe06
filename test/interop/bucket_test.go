//go:build interop

package interop

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/buckettest"
)

func TestSeaweedFS(t *testing.T) {
	t.Parallel()
	s3, err := testkit.StartSeaweedFS(testkit.Context(t), "")
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, s3.Close()) })

	t.Run("the store", func(t *testing.T) {
		store, err := s3.Open(s3.URL("store"))
		testkit.Check(t, err)
		defer store.Close()
		buckettest.Check(t, store)
	})
	t.Run("a wrong secret", func(t *testing.T) {
		at, _ := config.ParseBucketURL(s3.URL("store"))
		store, err := bucket.NewS3(at, credentials.NewStaticV4("test", "wrong", ""))
		testkit.Check(t, err)
		defer store.Close()
		if _, err := bucket.Read(t.Context(), store, "b"); !strings.Contains(fmt.Sprint(err), "SignatureDoesNotMatch") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("tiering and a restore", func(t *testing.T) { tierAndRestore(t, s3) })
}

const (
	tieredRecords = 3000
	tieredCommit  = 1234
)

func tieredValue(i int) string { return fmt.Sprintf("%01000d", i) }

func tierAndRestore(t *testing.T, s3 *testkit.SeaweedFS) {
	url, properties := s3.URL("prod"), smallInternalTopics()
	properties[config.BackupKey], properties[config.UploadIntervalKey], properties["log.retention.check.interval.ms"] = "true", "1000", "200"
	properties["remote.log.storage.system.enable"], properties["remote.log.manager.task.interval.ms"] = "true", "200"
	properties["tidemark.cluster.id"] = "q1Sh-9_ISia_zwGINzRvyQ" // As after `tidemark init`, the new cluster has the old one's id.
	c := start(t, testkit.Options{Properties: properties, Configure: func(n *testkit.Node) { s3.Attach(n, url) }})
	testkit.CreateTopic(t, c.admin, "orders", 1, 3, "remote.storage.enable=true", "segment.bytes=1048576", "local.retention.bytes=1")
	producer := c.Connect(t, testkit.Quick(kgo.DefaultProduceTopic("orders"), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(100_000))...)
	var records []*kgo.Record
	for i := range tieredRecords {
		records = append(records, kgo.StringRecord(tieredValue(i)))
	}
	testkit.Check(t, producer.ProduceSync(testkit.Context(t), records...).FirstErr())
	var commit kadm.Offsets
	commit.AddOffset("orders", 0, tieredCommit, -1)
	testkit.Eventually(t, func() error { return c.admin.CommitAllOffsets(t.Context(), "billing", commit) })

	testkit.Eventually(t, func() error {
		for _, n := range c.Nodes {
			segments, _ := filepath.Glob(filepath.Join(n.Data, "orders-0", "*.log"))
			if len(segments) == 0 || filepath.Base(segments[0]) == "00000000000000000000.log" {
				return fmt.Errorf("node %d has the segments %v", n.ID, segments)
			}
		}
		return nil
	})
	c.leader("orders").Kill()
	c.readTiered()

	restore := func(args ...string) testkit.Result {
		binary, err := testkit.Binary(t.Context())
		testkit.Check(t, err)
		cmd := testkit.Command(testkit.Context(t), slices.Concat([]string{binary, "restore", "--bootstrap-server", c.Bootstrap(), "--from", url}, args)...)
		cmd.Env = append(os.Environ(), s3.Environ()...)
		return testkit.Run(t, cmd)
	}
	testkit.Eventually(t, func() error {
		if r := restore("--dry-run", "--json"); !strings.Contains(r.Stdout, fmt.Sprintf(`"offsets":%d,`, tieredRecords)) || !strings.Contains(r.Stdout, `"groups":1,`) {
			return errors.New("the backup is not complete: " + r.Stdout + r.Stderr)
		}
		return nil
	})
	for _, n := range c.Nodes {
		n.Kill()
	}
	for _, n := range c.Nodes {
		testkit.Check(t, n.Wipe(t.Context()))
	}
	testkit.Check(t, c.Start(testkit.Context(t)))
	restore("--yes").OK(t)
	c.readTiered()
	offsets, err := kadm.NewClient(c.Connect(t)).FetchOffsets(testkit.Context(t), "billing")
	if o, _ := offsets.Lookup("orders", 0); err != nil || o.At != tieredCommit {
		t.Errorf("the group is at %d, want %d: %v", o.At, tieredCommit, err)
	}
	next, err := c.Connect(t).ProduceSync(testkit.Context(t), &kgo.Record{Topic: "orders"}).First()
	if err != nil || next.Offset != tieredRecords {
		t.Errorf("the next record got offset %d, want %d: %v", next.Offset, tieredRecords, err)
	}
}

// readTiered has franz-go and Java read every record at its offset.
func (c *cluster) readTiered() {
	ctx, consumer := testkit.Context(c.t), c.Connect(c.t, kgo.ConsumeTopics("orders"))
	defer consumer.Close()
	var want strings.Builder
	for next := 0; next < tieredRecords; {
		fetches := consumer.PollFetches(ctx)
		testkit.Check(c.t, fetches.Err())
		for _, r := range fetches.Records() {
			if r.Offset != int64(next) || string(r.Value) != tieredValue(next) {
				c.t.Fatalf("franz-go read record %s at offset %d, want record %d", strings.TrimLeft(string(r.Value), "0"), r.Offset, next)
			}
			fmt.Fprintf(&want, "Offset:%d\t%s\n", next, r.Value)
			next++
		}
	}
	got := c.RunTool(c.t, "console-consumer", "--topic", "orders", "--partition", "0", "--offset", "0",
		"--max-messages", fmt.Sprint(tieredRecords), "--formatter-property", "print.offset=true").OK(c.t)
	if got != want.String() {
		c.t.Fatalf("Java read %d bytes, want %d. They begin: %.100s", len(got), want.Len(), got)
	}
}
