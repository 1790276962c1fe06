package quorum_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/controller/raft"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/testkit/memnet"
)

const logPath = "/data/" + raft.Folder + "/metadata.log"

// cluster is controllers and bare brokers on a memory network. All times in
// these tests are simulated.
type cluster struct {
	t        *testing.T
	net      *memnet.Net
	nodes    map[int32]*node
	settings map[string]string
}

type node struct {
	id       int32
	disk     *vfs.Mem
	settings map[string]string
	host     string
	*process // Nil while it is down.
}

type process struct {
	network *memnet.Host
	wire    *wire.Server
	store   *raft.Store
	server  *quorum.Server
	client  *quorum.Client
	image   atomic.Pointer[metadata.Image]
	fatal   atomic.Pointer[error]
}

// simulate runs f on a cluster whose first voters are 1 to voters. No node is
// started.
func simulate(t *testing.T, voters int, f func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		var list []string
		for id := 1; id <= voters; id++ {
			list = append(list, fmt.Sprintf("%d@n%d:9093", id, id))
		}
		c := &cluster{t: t, net: memnet.New(), nodes: map[int32]*node{}, settings: map[string]string{
			"controller.quorum.voters": strings.Join(list, ","), "metadata.log.max.record.bytes.between.snapshots": "65536",
		}}
		for id := range int32(voters) {
			c.define(id+1, "broker,controller")
		}
		defer func() {
			for id := range c.nodes {
				c.kill(id)
			}
		}()
		f(c)
	})
}

// running is simulate with the voters started and ready.
func running(t *testing.T, voters int, f func(*cluster)) {
	simulate(t, voters, func(c *cluster) {
		c.startReady(c.up(false)...)
		f(c)
	})
}

func (c *cluster) define(id int32, roles string) *node {
	n := &node{id: id, disk: vfs.NewMem(), host: fmt.Sprint("n", id), settings: map[string]string{
		"node.id": fmt.Sprint(id), "process.roles": roles, "log.dirs": "/data", "controller.listener.names": "CONTROLLER",
	}}
	c.nodes[id] = n
	return n
}

func (c *cluster) configure(n *node) *config.Node {
	settings := maps.Clone(c.settings)
	maps.Copy(settings, n.settings)
	var listeners []string
	for role, listener := range map[string]string{"broker": "PLAINTEXT://%s:9092", "controller": "CONTROLLER://%s:9093"} {
		if strings.Contains(settings["process.roles"], role) {
			listeners = append(listeners, fmt.Sprintf(listener, n.host))
		}
	}
	settings["listeners"] = strings.Join(listeners, ",")
	maps.DeleteFunc(settings, func(_, value string) bool { return value == "" })
	cfg, _, err := config.FromMap(settings)
	c.must(err)
	return cfg
}

func (c *cluster) launch(n *node) error {
	cfg := c.configure(n)
	p := &process{network: c.net.Host(n.host)}
	p.image.Store(metadata.Empty())
	logger := slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("node", n.id)
	dialer, onFatal := wire.Dialer{Network: p.network}, func(err error) { p.fatal.Store(&err) }
	var routes []wire.Route
	var addresses []string
	if cfg.Controller {
		address := n.host + ":9093"
		if cfg.Standalone() {
			address = "" // It needs no controller listener.
		}
		var err error
		p.store, err = raft.Open(raft.Options{Config: cfg, FS: n.disk.Mount(), Dialer: dialer, Address: address, OnFatal: onFatal, Logger: logger})
		if err != nil {
			return err
		}
		p.server = quorum.NewServer(quorum.ServerOptions{Config: func() *config.Node { return cfg }, Store: p.store, Dialer: dialer, Logger: logger})
		routes, addresses = append(p.store.Routes(), p.server.Routes()...), []string{n.host + ":9093"}
	}
	if cfg.Broker {
		p.client = quorum.NewClient(quorum.ClientOptions{
			Config: cfg, CleanEpoch: quorum.NoEpoch, Dialer: dialer, Local: p.server, OnFatal: onFatal, Logger: logger,
			Registration: metadata.Registration{
				ID: cfg.ID, InterBrokerListener: "PLAINTEXT",
				Endpoints: []metadata.Endpoint{{Listener: "PLAINTEXT", Protocol: "PLAINTEXT", Host: n.host, Port: 9092}},
			},
			OnImage: func(image *metadata.Image, _ *metadata.Delta) {
				if old := p.image.Swap(image); old.Position.Compare(image.Position) >= 0 {
					c.t.Errorf("node %d went from %v to %v", n.id, old.Position, image.Position)
				}
			},
		})
		routes, addresses = append(routes, p.client.Routes()...), append(addresses, n.host+":9092")
	}
	p.wire = wire.NewServer(wire.Options{Handler: wire.Dispatch(routes...), Logger: logger, Limits: wire.Limits{RequestBytes: cfg.Network.MaxRequestBytes}})
	for _, address := range addresses {
		l, err := p.network.Listen(address)
		c.must(err)
		p.wire.Serve(l, wire.ListenerOptions{})
	}
	if p.client != nil {
		p.client.Start()
	}
	n.process = p
	return nil
}

func (c *cluster) start(ids ...int32) {
	c.t.Helper()
	for _, id := range ids {
		c.must(c.launch(c.nodes[id]))
	}
}

func (c *cluster) startReady(ids ...int32) {
	c.t.Helper()
	c.start(ids...)
	for _, id := range ids {
		if client := c.nodes[id].client; client != nil {
			c.must(client.AwaitReady(c.within(10 * time.Second)))
		}
	}
	synctest.Wait()
}

// kill is kill -9.
func (c *cluster) kill(ids ...int32) {
	for _, id := range ids {
		if n := c.nodes[id]; n.process != nil {
			n.network.Kill()
			n.disk.Crash()
		}
	}
	for _, id := range ids {
		c.nodes[id].close()
	}
}

func (n *node) close() {
	if n.process == nil {
		return
	}
	if n.client != nil {
		n.client.Close()
	}
	if n.server != nil {
		n.server.Close()
		_ = n.store.Close()
	}
	n.wire.Close()
	n.process = nil
}

// up returns the nodes that are running, or those that are not.
func (c *cluster) up(want bool) []int32 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.nodes)), func(id int32) bool { return (c.nodes[id].process != nil) != want })
}

func (c *cluster) others(id int32) []int32 {
	return slices.DeleteFunc(c.up(true), func(other int32) bool { return other == id })
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), d)
	c.t.Cleanup(cancel)
	return ctx
}

func (c *cluster) eventually(limit time.Duration, what string, holds func() bool) {
	c.t.Helper()
	for start := time.Now(); ; time.Sleep(min(limit/20, 50*time.Millisecond)) {
		synctest.Wait()
		if holds() {
			return
		}
		if time.Since(start) >= limit {
			c.t.Fatalf("not within %v: %s", limit, what)
		}
	}
}

func (c *cluster) leader() (leader int32) {
	c.t.Helper()
	c.eventually(10*time.Second, "one active controller", func() bool {
		active := slices.DeleteFunc(c.up(true), func(id int32) bool { return c.nodes[id].server == nil || !c.nodes[id].server.Active() })
		if len(active) == 1 {
			leader = active[0]
		}
		return len(active) == 1
	})
	return leader
}

func (c *cluster) tryCreate(via int32, topic string, partitions int32, factor int16) error {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Version = 7
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: partitions, ReplicationFactor: factor}}
	response, err := c.nodes[via].client.Do(c.within(10*time.Second), request)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode)
}

func (c *cluster) create(via int32, topic string, partitions int32, factor int16) {
	c.t.Helper()
	c.must(c.tryCreate(via, topic, partitions, factor))
	if c.nodes[via].image.Load().Topic(topic) == nil {
		c.t.Fatalf("broker %d does not know topic %s, which it created", via, topic)
	}
}

// seenBy reports whether a condition holds in the image of each of the brokers.
func (c *cluster) seenBy(ids []int32, holds func(*metadata.Image) bool) func() bool {
	return func() bool {
		return !slices.ContainsFunc(ids, func(id int32) bool { return !holds(c.nodes[id].image.Load()) })
	}
}

func fenced(id int32) func(*metadata.Image) bool {
	return func(image *metadata.Image) bool { return image.Broker(id).Fenced }
}

func active(id int32) func(*metadata.Image) bool {
	return func(image *metadata.Image) bool { return image.Broker(id).Active() }
}

func hasTopic(name string) func(*metadata.Image) bool {
	return func(image *metadata.Image) bool { return image.Topic(name) != nil }
}

// voters returns who votes, in the active controller's view.
func (c *cluster) voters() (ids []int32) {
	for _, m := range c.nodes[c.leader()].server.Describe().Controllers {
		if !m.Learner {
			ids = append(ids, m.ID)
		}
	}
	return ids
}
