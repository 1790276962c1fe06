package replica

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/storage"
	"github.com/tidemark-log/tidemark/internal/testkit/memnet"
)

type settings = map[string]string

// cluster is real managers, stores and connections around the real controller's
// decisions. It has no quorum, so nobody is fenced, and nobody hears of
// anything, unless the test lets it happen.
type cluster struct {
	t        testing.TB
	net      *memnet.Net
	settings settings
	brokers  map[int32]*broker
	down     atomic.Bool // the controller does not answer

	mu         sync.Mutex
	controller *controller.Controller
	image      *metadata.Image
	changed    sync.Cond
	events     []string
}

type broker struct {
	*Manager
	c    *cluster
	id   int32
	disk *vfs.Mem

	host     *memnet.Host
	store    *storage.Store
	server   *wire.Server
	config   atomic.Pointer[config.Node]
	epoch    int64
	leaseEnd atomic.Pointer[time.Time]
	starts   byte
	requests atomic.Int64 // replication requests received
	fetches  atomic.Int64
	version  atomic.Int32 // of the latest

	running, metadataPaused bool // guarded by c.mu; a paused broker gets no metadata
	following               sync.WaitGroup
	onStart                 func(*Manager)
}

// simulate runs a test on brokers 1 to n, in simulated time.
func simulate(t *testing.T, n int32, s settings, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) { test(t, newCluster(t, n, s, metadata.MaxLevel)) })
}

func newCluster(t testing.TB, n int32, s settings, level int16) *cluster {
	c := &cluster{t: t, net: memnet.New(), settings: s, brokers: map[int32]*broker{}, image: metadata.Empty()}
	c.changed.L = &c.mu
	cfg := c.configure(0)
	c.controller = controller.New(controller.Options{Config: func() *config.Node { return cfg }})
	c.must(controller.TakeOver{ClusterID: "AAAAAAAAAAAAAAAAAAAAAQ", Level: level})
	t.Cleanup(func() {
		c.net.Heal()
		for _, b := range c.brokers {
			b.kill()
		}
	})
	for id := int32(1); id <= n; id++ {
		c.brokers[id] = &broker{c: c, id: id, disk: vfs.NewMem()}
		c.brokers[id].start()
	}
	return c
}

func (c *cluster) configure(id int32) *config.Node {
	s := settings{"node.id": fmt.Sprint(id), "log.dirs": "/a", "broker.rack": fmt.Sprint("rack", id)}
	// Tests of syncing state their own count.
	s["log.flush.interval.messages"] = fmt.Sprint(config.Unlimited)
	maps.Copy(s, c.settings)
	cfg, _, err := config.FromMap(s)
	c.check(err)
	return cfg
}

func (c *cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) decide(e controller.Event) (any, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	result := c.controller.Handle(c.image, e, time.Now())
	for _, group := range result.Groups {
		c.image, _ = c.image.Apply(group)
	}
	c.changed.Broadcast()
	return result.Reply, result.Err
}

func (c *cluster) must(e controller.Event) any {
	c.t.Helper()
	reply, err := c.decide(e)
	c.check(err)
	return reply
}

func (c *cluster) metadata() *metadata.Image {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.image
}

// await waits for a condition, and returns how long that took.
func (c *cluster) await(what string, holds func() bool) time.Duration {
	c.t.Helper()
	start := time.Now()
	for pause := time.Microsecond; !holds(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Since(start) > 5*time.Minute {
			c.t.Fatalf("waited in vain until %s", what)
		}
		time.Sleep(pause)
	}
	return time.Since(start)
}

// logged reports whether an event of that kind has been logged with that text.
func (c *cluster) logged(kind event.Kind, text string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.events, func(e string) bool {
		return strings.HasPrefix(e, string(kind)+":") && strings.Contains(e, text)
	})
}

func (c *cluster) expectLogged(kind event.Kind, text string) {
	c.t.Helper()
	c.await(fmt.Sprintf("a %s event says %q", kind, text), func() bool { return c.logged(kind, text) })
}

func (c *cluster) Enabled(context.Context, slog.Level) bool { return true }
func (c *cluster) WithAttrs([]slog.Attr) slog.Handler       { return c }
func (c *cluster) WithGroup(string) slog.Handler            { return c }

func (c *cluster) Handle(_ context.Context, r slog.Record) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events = append(c.events, fmt.Sprintf("%s: %s", event.KindOf(r), r.Message))
	if len(c.events) < 100 {
		c.t.Log(r.Time.Format("04:05.000"), r.Message)
	}
	return nil
}

func (b *broker) name() string { return fmt.Sprint("b", b.id) }

func (b *broker) start() {
	c, cfg := b.c, b.c.configure(b.id)
	b.config.Store(cfg)
	b.starts++
	var err error
	b.store, err = storage.Open(storage.Options{FS: b.disk.Mount(), Dirs: cfg.LogDirs, NodeID: b.id, Logger: slog.New(c)})
	c.check(err)
	c.check(b.store.BindCluster(c.metadata().ClusterID))
	b.store.SetLevel(c.metadata().Level())
	b.host = c.net.Host(b.name())
	b.Manager = NewManager(Options{Config: b.config.Load, Store: b.store, Controller: b, Dialer: wire.Dialer{Network: b.host}, Logger: slog.New(c)})
	if b.onStart != nil {
		b.onStart(b.Manager)
	}

	replicate := wire.Dispatch(b.Routes()...)
	b.server = wire.NewServer(wire.Options{Logger: slog.New(c), Pipelined: func(int16) bool { return true }, Handler: func(r *wire.Request) {
		b.requests.Add(1)
		b.fetches.Add(int64(len(r.Body) / version(r.Version).fetchRequestSize()))
		b.version.Store(int32(r.Version))
		replicate(r)
	}})
	listener, err := b.host.Listen(b.name() + ":9092")
	c.check(err)
	b.server.Serve(listener, wire.ListenerOptions{Name: "INTERNAL"})

	b.epoch = c.must(controller.Register{CleanEpoch: b.store.CleanEpoch(), Registration: metadata.Registration{
		ID: b.id, Incarnation: [16]byte{byte(b.id), b.starts}, Rack: cfg.Rack, MaxLevel: metadata.MaxLevel,
		InterBrokerListener: "INTERNAL", Endpoints: []metadata.Endpoint{{Listener: "INTERNAL", Protocol: config.Plaintext, Host: b.name(), Port: 9092}},
	}}).(controller.Registered).Epoch
	b.set(&b.running, true)
	b.following.Go(func() { b.followMetadata(cfg) })
	c.must(controller.Unfence{Broker: b.id, Epoch: b.epoch})
}

func (b *broker) set(flag *bool, value bool) {
	b.c.mu.Lock()
	defer b.c.mu.Unlock()
	*flag = value
	b.c.changed.Broadcast()
}

func (b *broker) followMetadata(cfg *config.Node) {
	c := b.c
	c.mu.Lock()
	defer c.mu.Unlock()
	for seen := metadata.Empty(); b.running; {
		next := c.image
		if b.metadataPaused || next == seen {
			c.changed.Wait()
			continue
		}
		c.mu.Unlock()
		b.config.Store(cfg.WithDynamic(next.Config(metadata.ClusterResource()), next.Config(metadata.BrokerResource(b.id))))
		b.Apply(next, metadata.Diff(seen, next))
		c.mu.Lock()
		seen = next
	}
}

func (b *broker) halt(closeStore func()) {
	if !b.running {
		return
	}
	b.host.Kill()
	b.set(&b.running, false)
	b.following.Wait()
	b.server.Close()
	b.Close()
	closeStore()
	b.c.must(controller.Fence{Broker: b.id, Epoch: b.epoch, Reason: "the test stopped it"})
}

func (b *broker) kill() {
	b.halt(func() {
		b.disk.Crash()
		b.store.Abandon()
	})
}

func (b *broker) stop() { b.halt(func() { b.c.check(b.store.Close(b.epoch)) }) }

func (b *broker) Epoch() int64 { return b.epoch }

func (b *broker) callController(ctx context.Context, e controller.Event) (any, error) {
	if b.c.down.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return b.c.decide(e)
}

func (b *broker) Do(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	reply, err := b.callController(ctx, controller.Admin{Request: req})
	resp, _ := reply.(kmsg.Response)
	return resp, err
}

func (b *broker) ReportLogs(ctx context.Context, r controller.LogReports) error {
	_, err := b.callController(ctx, r)
	return err
}

func (b *broker) ReportTrouble(ctx context.Context, r controller.ReplicaTrouble) error {
	_, err := b.callController(ctx, r)
	return err
}
