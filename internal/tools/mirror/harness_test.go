package mirror_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/tools/cli"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// cluster is a source or a target, of either kind.
type cluster struct {
	*kadm.Client
	t     *testing.T
	ctx   context.Context
	addrs []string
	nodes *tidemarktest.Cluster // nil for Kafka
	plain *kgo.Client           // a producer that is not idempotent
}

// quickCleaner makes compaction happen within a test.
func quickCleaner() map[string]string { return map[string]string{"log.cleaner.backoff.ms": "50"} }

func start(t *testing.T, config tidemarktest.Config) *cluster {
	nodes := tidemarktest.Start(t, config)
	c := at(t, nodes.Addrs())
	c.nodes = nodes
	return c
}

func single(t *testing.T) *cluster {
	return start(t, tidemarktest.Config{Brokers: 1, Settings: quickCleaner()})
}

func at(t *testing.T, addrs []string) *cluster {
	c := &cluster{t: t, ctx: testkit.Context(t), addrs: addrs}
	c.plain = c.client(kgo.DisableIdempotentWrite())
	c.Client = kadm.NewClient(c.plain)
	return c
}

func (c *cluster) client(opts ...kgo.Opt) *kgo.Client {
	return testkit.Connect(c.t, c.addrs, testkit.Quick(append(opts, kgo.ProducerLinger(0))...)...)
}

// create makes a topic with settings written key=value.
func (c *cluster) create(topic string, partitions int32, settings ...string) {
	c.t.Helper()
	testkit.CreateTopic(c.t, c.Client, topic, partitions, -1, settings...)
}

// send writes one batch for each text, which is a value or key=value.
func (c *cluster) send(producer *kgo.Client, topic string, partition int32, texts ...string) error {
	for _, text := range texts {
		r := &kgo.Record{Topic: topic, Partition: partition, Value: []byte(text), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("v")}}}
		if key, _, keyed := strings.Cut(text, "="); keyed {
			r.Key = []byte(key)
		}
		if err := producer.ProduceSync(c.ctx, r).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) write(topic string, partition int32, texts ...string) {
	c.t.Helper()
	testkit.Check(c.t, c.send(c.plain, topic, partition, texts...))
}

// span returns where a partition starts and ends.
func (c *cluster) span(topic string, partition int32) (span [2]int64) {
	c.t.Helper()
	testkit.Eventually(c.t, func() error {
		for i, list := range []func(context.Context, ...string) (kadm.ListedOffsets, error){c.ListStartOffsets, c.ListEndOffsets} {
			offsets, err := list(c.ctx, topic)
			o, ok := offsets.Lookup(topic, partition)
			if span[i] = o.Offset; !ok || o.Err != nil {
				return fmt.Errorf("no offsets of %s: %v", topic, []error{err, o.Err})
			}
		}
		return nil
	})
	return span
}

// read returns all of a partition that is committed, markers included.
func (c *cluster) read(topic string, partition int32) (records []*kgo.Record) {
	c.t.Helper()
	consumer := c.client(testkit.FromStart(topic, partition),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer consumer.Close()
	for span := c.span(topic, partition); span[0] < span[1]; {
		fetches := consumer.PollFetches(c.ctx)
		testkit.Check(c.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			records, span[0] = append(records, r), r.Offset+1
		}
	}
	return records
}

// values lists the records that an application sees, as offset:value.
func (c *cluster) values(topic string, partition int32) (texts []string) {
	c.t.Helper()
	for _, r := range c.read(topic, partition) {
		if !r.Attrs.IsControl() {
			texts = append(texts, fmt.Sprintf("%d:%s", r.Offset, r.Value))
		}
	}
	return texts
}

// expectCopyOf compares all that a consumer can see of a partition.
func (c *cluster) expectCopyOf(source *cluster, topic string, partition int32) {
	c.t.Helper()
	all := func(c *cluster) []any {
		seen := []any{c.span(topic, partition)}
		for _, r := range c.read(topic, partition) {
			seen = append(seen, r.Offset, r.Key, r.Value, r.Headers, r.Timestamp, r.Attrs, r.ProducerID, r.ProducerEpoch)
		}
		return seen
	}
	expect(c.t, fmt.Sprint("copy of ", topic, "-", partition), all(c), all(source))
}

func (c *cluster) setting(topic, key string) string {
	c.t.Helper()
	req := kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{key}},
	}}
	described, err := req.RequestWith(c.ctx, c.plain)
	testkit.Check(c.t, err)
	for _, config := range described.Resources[0].Configs {
		if config.Value != nil {
			return *config.Value
		}
	}
	return ""
}

func (c *cluster) commit(group, topic string, offset int64, epoch int32) {
	c.t.Helper()
	offsets := kadm.OffsetsList{{Topic: topic, At: offset, LeaderEpoch: epoch, Metadata: "note"}}.Offsets()
	testkit.Eventually(c.t, func() error { return c.CommitAllOffsets(c.ctx, group, offsets) })
}

func (c *cluster) committed(group, topic string) string {
	offsets, _ := c.FetchOffsets(c.ctx, group)
	o, _ := offsets.Lookup(topic, 0)
	return fmt.Sprint(o.At, " ", o.Metadata)
}

func differs(what string, got, want any) error {
	if g, w := fmt.Sprint(got), fmt.Sprint(want); g != w {
		return fmt.Errorf("%s:\n got %.1500s\nwant %.1500s", what, g, w)
	}
	return nil
}

func expect(t *testing.T, what string, got, want any) {
	t.Helper()
	testkit.Check(t, differs(what, got, want))
}

// job is a run of a command.
type job struct {
	t      *testing.T
	kill   func()
	done   chan struct{}
	code   int
	output testkit.Transcript
}

func mirrorArgs(from, to *cluster, flags ...string) []string {
	return append([]string{"mirror", "--from", strings.Join(from.addrs, ","), "--to", strings.Join(to.addrs, ",")}, flags...)
}

func mirror(from, to *cluster, flags ...string) *job {
	return to.run(mirrorArgs(from, to, flags...)...)
}

// run runs a command inside the test's process.
func (c *cluster) run(args ...string) *job {
	return c.launch(args, func(ctx context.Context, output io.Writer) int {
		return cli.Run(ctx, cli.Env{Args: append([]string{"tidemark"}, args...), Stdout: output, Stderr: output})
	})
}

// asMain, in the environment, makes the test binary act as tidemark.
const asMain = "TIDEMARK_TEST_AS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asMain) != "" {
		os.Exit(cli.Main())
	}
	m.Run()
}

// spawn runs a command as a process of its own, so that its kill is a SIGKILL.
func (c *cluster) spawn(args ...string) *job {
	self, err := os.Executable()
	testkit.Check(c.t, err)
	return c.launch(args, func(ctx context.Context, output io.Writer) int {
		cmd := testkit.Command(ctx, append([]string{self}, args...)...)
		cmd.Env, cmd.Stdout, cmd.Stderr = []string{asMain + "=1"}, output, output
		fmt.Fprintln(output, cmd.Run())
		return cmd.ProcessState.ExitCode()
	})
}

func (c *cluster) launch(args []string, run func(context.Context, io.Writer) int) *job {
	ctx, cancel := context.WithCancel(c.ctx)
	j := &job{t: c.t, kill: cancel, done: make(chan struct{})}
	go func() {
		defer close(j.done)
		j.code = run(ctx, &j.output)
	}()
	j.t.Cleanup(func() {
		cancel()
		if <-j.done; j.t.Failed() {
			j.t.Logf("tidemark %s:\n%s", args, &j.output)
		}
	})
	return j
}

// exits waits for the end, and checks the exit code and the output, in which spaces do not count.
func (j *job) exits(code int, wanted ...string) {
	j.t.Helper()
	<-j.done
	expect(j.t, "exit code", j.code, code)
	for _, want := range wanted {
		if !strings.Contains(strings.Join(strings.Fields(j.output.String()), " "), want) {
			j.t.Fatalf("the output lacks %q", want)
		}
	}
}
