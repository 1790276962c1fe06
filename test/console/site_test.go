package console

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// site is one node's HTTP side, as one visitor reaches it.
type site struct {
	t       *testing.T
	base    string
	client  *http.Client
	prepare func(*http.Request)
}

// serve starts a cluster in which one node has the console on.
func serve(t *testing.T, config tidemarktest.Config, node int32, settings map[string]string) (site, *tidemarktest.Cluster) {
	t.Helper()
	t.Parallel()
	addr := testutil.Address(t)
	own := map[string]string{"tidemark.http.listen": addr}
	maps.Copy(own, settings)
	config.NodeSettings = map[int32]map[string]string{node: own}
	return site{t: t, base: "http://" + addr, client: new(http.Client)}, tidemarktest.Start(t, config)
}

func (s site) with(prepare func(*http.Request)) site {
	s.prepare = prepare
	return s
}

func (s site) do(method, path string) (status int, body string) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(testkit.Context(s.t), method, s.base+path, nil)
	testkit.Check(s.t, err)
	if s.prepare != nil {
		s.prepare(req)
	}
	resp, err := s.client.Do(req)
	testkit.Check(s.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	testkit.Check(s.t, err)
	return resp.StatusCode, string(text)
}

// await waits until a path gives that status, with every one of wanted in its body.
func (s site) await(path string, status int, wanted ...string) page {
	s.t.Helper()
	var body string
	testkit.Eventually(s.t, func() error {
		var got int
		got, body = s.do(http.MethodGet, path)
		if got != status || slices.ContainsFunc(wanted, func(text string) bool { return !strings.Contains(body, text) }) {
			return fmt.Errorf("%s gave %d, want %d and %q:\n%s", path, got, status, wanted, body[max(0, len(body)-6000):])
		}
		return nil
	})
	return page{s.t, path, body}
}

type page struct {
	t          *testing.T
	path, body string
}

func (p page) omits(unwanted ...string) {
	p.t.Helper()
	for _, text := range unwanted {
		if strings.Contains(p.body, text) {
			p.t.Errorf("%s tells of %s:\n%.3000s", p.path, text, p.body)
		}
	}
}

// user is a client of the cluster.
type user struct {
	*kgo.Client
	t     *testing.T
	ctx   context.Context
	admin *kadm.Client
}

func connect(t *testing.T, addrs []string, opts ...kgo.Opt) user {
	t.Helper()
	client := testkit.Connect(t, addrs, testkit.Quick(opts...)...)
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(int32(time.Minute.Milliseconds())) // for thousands of partitions on a busy machine
	return user{client, t, testkit.Context(t), admin}
}

func (u user) create(topic string, partitions int32) {
	u.t.Helper()
	testkit.CreateTopic(u.t, u.admin, topic, partitions, 3)
}

func (u user) write(records ...*kgo.Record) {
	u.t.Helper()
	testkit.Check(u.t, u.ProduceSync(u.ctx, records...).FirstErr())
}

func (u user) commit(group, topic string, offset int64) {
	u.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	testkit.Check(u.t, testkit.Await(u.ctx, func() error { return u.admin.CommitAllOffsets(u.ctx, group, offsets) }))
}
