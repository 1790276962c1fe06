// Package testkit starts clusters for tests and the benchmark, and has the helpers
// that they share for waiting, clients, topics and commands.
//
// There is one way to start a cluster: Start, or New outside a test. Options.Program
// says how its nodes run: as processes of Tidemark, of an earlier release or of
// Apache Kafka, inside this process, or on a network and disks in memory.
//
// Processes need the checkout around the working directory. Kafka needs java and mvn;
// its jars are fetched once into the user's cache. Freezing and measuring a
// process need Linux.
//
// A Node may be used from any goroutine. Cluster.Add and Cluster.Close must not
// overlap other calls on their cluster.
package testkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/testkit/memnet"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
	"github.com/tidemark-log/tidemark/internal/tools/faultnet"
)

// Options describes a cluster. The zero value is three processes that are each
// broker and controller, where topics have three copies and need two.
type Options struct {
	// Program is what the nodes run.
	Program Program
	// Nodes is the number of nodes. The first three, or the first of fewer, are
	// controllers.
	Nodes int
	// Roles replaces Nodes with a letter for each node: b for a broker, c for a
	// controller, x for both.
	Roles string
	// Host, if set, names each node's host, where it listens on 9092 and 9093.
	// Otherwise nodes get free loopback ports.
	Host func(id int32) string
	// StateReplication spells out the factor and min ISR that are Tidemark's defaults.
	// It is always on for Kafka and for earlier releases.
	StateReplication bool
	// Properties are added to every node's. With zookeeper.connect among them
	// (see ZooKeeper.Connect) there is no Raft quorum.
	Properties map[string]string
	// Configure may change a node's exported fields before its file is written.
	Configure func(*Node)
	// ClientOptions are what a client needs to be let in, such as TLS.
	ClientOptions []kgo.Opt
	// Parent is where the cluster's directory is made; by default os.TempDir.
	Parent string
	// Logger gets the log of nodes inside this process. By default a failed test shows its end.
	Logger *slog.Logger
}

// Cluster is a set of nodes.
type Cluster struct {
	// Dir holds every node's files until Close.
	Dir string
	// Nodes has node i+1 at index i.
	Nodes []*Node
	// Faults pauses and isolates nodes under InProcess, and Net is the network under InMemory.
	Faults *faultnet.Network
	Net    *memnet.Net

	opts   Options
	layout config.Layout
	log    logTail
	ports  []testutil.Port
}

// New prepares a cluster's files, and starts nothing.
func New(ctx context.Context, opts Options) (c *Cluster, err error) {
	if opts.Program.Name == "" {
		if opts.Program, err = Tidemark(ctx); err != nil {
			return nil, err
		}
	}
	if opts.Roles == "" {
		nodes, controllers := cmp.Or(opts.Nodes, 3), 3
		if nodes < controllers {
			controllers = 1
		}
		opts.Roles = strings.Repeat("x", controllers) + strings.Repeat("b", nodes-controllers)
	}
	c = &Cluster{opts: opts, Faults: faultnet.New(), layout: config.Layout{ZooKeeper: opts.Properties["zookeeper.connect"] != ""}}
	c.opts.Logger = cmp.Or(opts.Logger, slog.New(slog.NewTextHandler(&c.log, nil)))
	if opts.Program.inMemory {
		c.Net, c.opts.Host = memnet.New(), func(id int32) string { return fmt.Sprint("node", id) }
	} else if c.Dir, err = os.MkdirTemp(opts.Parent, "tidemark-"); err != nil { // The path of t.TempDir may hold a comma, which would split log.dirs.
		return nil, err
	}
	if err := c.addNodes(ctx, opts.Roles); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Add prepares one more broker, and does not start it.
func (c *Cluster) Add(ctx context.Context) (*Node, error) {
	err := c.addNodes(ctx, "b")
	return c.Nodes[len(c.Nodes)-1], err
}

func (c *Cluster) addNodes(ctx context.Context, roles string) error {
	first := len(c.Nodes)
	for _, role := range roles {
		if err := c.place(role); err != nil {
			return err
		}
	}
	var formats errgroup.Group
	for _, n := range c.Nodes[first:] {
		n.Properties = c.properties(n.ID)
		if c.opts.Configure != nil {
			c.opts.Configure(n)
		}
		formats.Go(func() error { return n.prepare(ctx) })
	}
	return formats.Wait()
}

// place adds a node, with its addresses and directories.
func (c *Cluster) place(role rune) error {
	n := &Node{ID: int32(len(c.Nodes) + 1), Program: c.opts.Program, cluster: c}
	if n.Program.inMemory {
		n.Disk, n.Data = vfs.NewMem(), "/data"
	} else {
		n.Dir = filepath.Join(c.Dir, fmt.Sprint(n.ID))
		n.Data = filepath.Join(n.Dir, "data")
	}
	var brokerErr, controllerErr error
	if role != 'c' {
		n.Addr, brokerErr = c.address(n.ID, "9092")
	}
	if role == 'c' || role == 'x' && !c.layout.ZooKeeper {
		n.ControllerAddr, controllerErr = c.address(n.ID, "9093")
	}
	c.Nodes = append(c.Nodes, n)
	c.layout.Nodes = append(c.layout.Nodes, config.Placement{ID: n.ID, LogDirs: filepath.ToSlash(n.Data), Broker: n.Addr, Controller: n.ControllerAddr})
	return errors.Join(brokerErr, controllerErr)
}

func (c *Cluster) address(id int32, port string) (string, error) {
	if c.opts.Host != nil {
		return net.JoinHostPort(c.opts.Host(id), port), nil
	}
	return c.Reserve()
}

func (c *Cluster) properties(id int32) map[string]string {
	p := c.layout.Settings(c.layout.Nodes[id-1])
	p["group.initial.rebalance.delay.ms"] = "0"
	if !c.opts.Program.inProcess {
		p["listener.security.protocol.map"] = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT" // Tests append their listeners.
	}
	if c.opts.Program.inProcess && !c.opts.Program.inMemory {
		// Stating the default turns fast failover off. These nodes share a process with their
		// test, which may be under the race detector, and can stall for its 0.75 s.
		p["controller.quorum.election.timeout.ms"] = "1000"
	}
	if c.opts.StateReplication || c.opts.Program.unsafeDefaults {
		copies := min(3, len(c.opts.Roles)-strings.Count(c.opts.Roles, "c"))
		factor, minISR := strconv.Itoa(copies), strconv.Itoa((copies+1)/2)
		p["default.replication.factor"], p["offsets.topic.replication.factor"], p["transaction.state.log.replication.factor"] = factor, factor, factor
		p["min.insync.replicas"], p["transaction.state.log.min.isr"] = minISR, minISR
	}
	maps.Copy(p, c.opts.Properties)
	return p
}

// Reserve returns a loopback address that stays free until Close.
func (c *Cluster) Reserve() (string, error) {
	port, err := testutil.ReservePort()
	c.ports = append(c.ports, port)
	return port.Addr, err
}

// Node returns the node with the given id.
func (c *Cluster) Node(id int32) *Node { return c.Nodes[id-1] }

// Brokers returns the nodes that serve clients.
func (c *Cluster) Brokers() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n.Addr == "" })
}

// Addrs returns every broker's address for clients.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, n := range c.Brokers() {
		addrs = append(addrs, n.Addr)
	}
	return addrs
}

// Bootstrap returns Addrs as a value for bootstrap.servers.
func (c *Cluster) Bootstrap() string { return strings.Join(c.Addrs(), ",") }

// Launch starts every node that is not running, and does not wait.
func (c *Cluster) Launch() error {
	for _, n := range c.Nodes {
		if err := n.Start(); err != nil {
			return err
		}
	}
	return nil
}

// Start is Launch, then AwaitBrokers.
func (c *Cluster) Start(ctx context.Context) error {
	if err := c.Launch(); err != nil {
		return err
	}
	return c.AwaitBrokers(ctx)
}

// AwaitBrokers waits until each running node lists as many brokers as are
// running.
func (c *Cluster) AwaitBrokers(ctx context.Context) error {
	if c.opts.Program.inProcess {
		return c.awaitImages(ctx)
	}
	return c.awaitMetadata(ctx, []kmsg.MetadataRequestTopic{}, func(*kmsg.MetadataResponse) error { return nil })
}

// AwaitInSync waits, beyond AwaitBrokers, until each running node says that
// every partition has a leader and all its running replicas in sync. Name a
// topic that is new, or a node that has yet to hear of it will pass.
func (c *Cluster) AwaitInSync(ctx context.Context, newTopics ...string) error {
	return c.awaitMetadata(ctx, nil, func(m *kmsg.MetadataResponse) error {
		for _, name := range newTopics {
			if !slices.ContainsFunc(m.Topics, func(t kmsg.MetadataResponseTopic) bool { return *t.Topic == name }) {
				return fmt.Errorf("a node lacks topic %s", name)
			}
		}
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				running := 0
				for _, id := range p.Replicas {
					if c.Node(id).Running() {
						running++
					}
				}
				if p.Leader < 0 || len(p.ISR) != running {
					return fmt.Errorf("%s-%d has leader %d and ISR %v of %v", *t.Topic, p.Partition, p.Leader, p.ISR, p.Replicas)
				}
			}
		}
		return nil
	})
}

func (c *Cluster) awaitMetadata(ctx context.Context, topics []kmsg.MetadataRequestTopic, check func(*kmsg.MetadataResponse) error) error {
	client, err := c.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	return c.Await(ctx, func() error {
		var running []*kgo.Broker
		for i, n := range c.Brokers() {
			if n.Running() {
				running = append(running, client.SeedBrokers()[i])
			}
		}
		for _, seed := range running {
			ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
			m, err := (&kmsg.MetadataRequest{Topics: topics}).RequestWith(ctx, seed)
			cancel()
			if err != nil {
				return err
			}
			if len(m.Brokers) != len(running) {
				return fmt.Errorf("a node lists %d brokers, not %d", len(m.Brokers), len(running))
			}
			if err := check(m); err != nil {
				return err
			}
		}
		return nil
	})
}

// Await is the function Await, and gives up at once if a node stops by itself.
func (c *Cluster) Await(ctx context.Context, try func() error) error {
	return Await(ctx, func() error {
		if err := c.Failure(); err != nil {
			return Fatal(err)
		}
		return try()
	})
}

// Failure says why nodes have stopped by themselves.
func (c *Cluster) Failure() (err error) {
	for _, n := range c.Nodes {
		err = errors.Join(err, n.Failure())
	}
	return err
}

// Close kills every node and deletes the cluster's files. It returns Failure.
func (c *Cluster) Close() error { return errors.Join(c.Failure(), c.release()) }

func (c *Cluster) release() error {
	var kills sync.WaitGroup
	for _, n := range c.Nodes {
		kills.Go(n.Kill)
	}
	kills.Wait()
	for _, port := range c.ports {
		port.Release()
	}
	c.ports = nil
	return os.RemoveAll(c.Dir)
}
