//go:build browser

package browser

import (
	"context"
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
	"github.com/tidemark-log/tidemark/internal/tools/cli"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// site is a cluster of three whose node 1 serves the console, and a client that chooses its partitions.
type site struct {
	*tidemarktest.Cluster
	t       *testing.T
	ctx     context.Context
	console string
	client  *kgo.Client
	admin   *kadm.Client
}

func startSite(t *testing.T, settings map[string]string, opts ...kgo.Opt) site {
	t.Helper()
	t.Parallel()
	address := testutil.Address(t)
	all := map[string]string{"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "1", "group.initial.rebalance.delay.ms": "0"}
	maps.Copy(all, settings)
	s := site{t: t, ctx: t.Context(), console: "http://" + address}
	s.Cluster = tidemarktest.Start(t, tidemarktest.Config{Settings: all, NodeSettings: map[int32]map[string]string{1: {"tidemark.http.listen": address}}})
	s.client = s.connect(opts...)
	s.admin = kadm.NewClient(s.client)
	return s
}

func (s site) connect(opts ...kgo.Opt) *kgo.Client {
	s.t.Helper()
	return testkit.Connect(s.t, s.Addrs(), testkit.Quick(append(opts, kgo.RecordPartitioner(kgo.ManualPartitioner()))...)...)
}

func (s site) write(records ...*kgo.Record) {
	s.t.Helper()
	testkit.Check(s.t, s.client.ProduceSync(testkit.Context(s.t), records...).FirstErr())
}

func (s site) commit(group, topic string, partition int32, offset int64) {
	s.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, partition, offset, -1)
	testkit.Eventually(s.t, func() error { return s.admin.CommitAllOffsets(s.ctx, group, offsets) })
}

// tidemark runs a command that must succeed, and returns its output and its notes.
func (s site) tidemark(args ...string) string {
	s.t.Helper()
	var stdout, stderr strings.Builder
	args = append(append([]string{"tidemark"}, args...), "--bootstrap-server", strings.Join(s.Addrs(), ","))
	if code := cli.Run(testkit.Context(s.t), cli.Env{Args: args, Stdin: strings.NewReader(""), Stdout: &stdout, Stderr: &stderr}); code != 0 {
		s.t.Fatalf("%q ended with %d: %s", args, code, &stderr)
	}
	return strings.Join(strings.Fields(stdout.String()+stderr.String()), " ")
}
