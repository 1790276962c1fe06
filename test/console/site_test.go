package console

import (
	"context"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit/freeport"
	"github.com/tidemark-log/tidemark/internal/testkit/rig"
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
	port, err := freeport.Reserve()
	rig.Check(t, err)
	t.Cleanup(port.Release)
	own := map[string]string{"tidemark.http.listen": port.Addr}
	maps.Copy(own, settings)
	config.NodeSettings = map[int32]map[string]string{node: own}
	return site{t: t, base: "http://" + port.Addr, client: new(http.Client)}, tidemarktest.Start(t, config)
}

func (s site) with(prepare func(*http.Request)) site {
	s.prepare = prepare
	return s
}

func (s site) do(method, path string) (status int, body string) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(rig.Context(s.t), method, s.base+path, nil)
	rig.Check(s.t, err)
	if s.prepare != nil {
		s.prepare(req)
	}
	resp, err := s.client.Do(req)
	rig.Check(s.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	rig.Check(s.t, err)
	return resp.StatusCode, string(text)
}

// await waits until a path gives that status, with every one of wanted in its body.
func (s site) await(path string, status int, wanted ...string) page {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		got, body := s.do(http.MethodGet, path)
		lacking := ""
		for _, text := range wanted {
			if !strings.Contains(body, text) {
				lacking = text
			}
		}
		if got == status && lacking == "" {
			return page{s.t, path, body}
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("%s gave %d, want %d and %s:\n%s", path, got, status, lacking, body[max(0, len(body)-6000):])
		}
	}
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
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(addrs...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(20 * time.Millisecond), kgo.UnknownTopicRetries(-1),
	}, opts...)...)
	rig.Check(t, err)
	t.Cleanup(client.Close)
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(int32(time.Minute.Milliseconds())) // for thousands of partitions on a busy machine
	return user{client, t, rig.Context(t), admin}
}

func (u user) create(topic string, partitions int32) {
	u.t.Helper()
	_, err := u.admin.CreateTopic(u.ctx, partitions, 3, nil, topic)
	rig.Check(u.t, err)
}

func (u user) write(records ...*kgo.Record) {
	u.t.Helper()
	rig.Check(u.t, u.ProduceSync(u.ctx, records...).FirstErr())
}

func (u user) commit(group, topic string, offset int64) {
	u.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	rig.Check(u.t, rig.Await(u.ctx, func() error { return u.admin.CommitAllOffsets(u.ctx, group, offsets) }))
}
