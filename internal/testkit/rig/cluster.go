// Package rig runs real processes for tests and the benchmark: clusters of
// Tidemark or of Apache Kafka, from the same properties, and Kafka's tools.
//
// It needs the checkout around the working directory. Kafka needs java and mvn;
// its jars are fetched once into the user's cache. Freezing and measuring a
// process need Linux.
//
// A Node may be used from any goroutine. Cluster.Add and Cluster.Close must not
// overlap other calls on their cluster.
package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/testkit/freeport"
)

// Options describes a cluster. The zero value is three nodes that are each
// broker and controller, where topics have three copies and need two.
type Options struct {
	// Nodes is the number of nodes. The first three, or the first of fewer, are
	// controllers.
	Nodes int
	// DedicatedControllers keeps the controllers from being brokers too.
	DedicatedControllers bool
	// Properties are added to every node's. With zookeeper.connect among them
	// (see ZooKeeper.Connect) there is no Raft quorum.
	Properties map[string]string
	// Configure may change a node's exported fields before its file is written.
	Configure func(*Node)
	// ClientOptions are what a client needs to be let in, such as TLS.
	ClientOptions []kgo.Opt
	// Parent is where the cluster's directory is made; by default os.TempDir.
	Parent string
}

// Cluster is a set of nodes on loopback.
type Cluster struct {
	Program Program
	// Dir holds every node's files until Close.
	Dir string
	// Nodes has node i+1 at index i.
	Nodes []*Node

	opts   Options
	voters []string
	ports  []freeport.Port
}

// New prepares a cluster's files, and starts nothing.
func New(ctx context.Context, program Program, opts Options) (*Cluster, error) {
	dir, err := os.MkdirTemp(opts.Parent, "rig-")
	if err != nil {
		return nil, err
	}
	opts.Nodes = cmp.Or(opts.Nodes, 3)
	c := &Cluster{Program: program, Dir: dir, opts: opts}
	if err := c.prepare(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) prepare(ctx context.Context) error {
	voters := 3
	if c.opts.Nodes < voters {
		voters = 1
	}
	for range voters {
		addr, err := c.Reserve()
		if err != nil {
			return err
		}
		c.voters = append(c.voters, addr)
	}
	var formats errgroup.Group
	for range c.opts.Nodes {
		n, err := c.describe()
		formats.Go(func() error {
			if err != nil {
				return err
			}
			return n.prepare(ctx)
		})
	}
	return formats.Wait()
}

// Add prepares one more broker, and does not start it.
func (c *Cluster) Add(ctx context.Context) (*Node, error) {
	n, err := c.describe()
	if err != nil {
		return nil, err
	}
	return n, n.prepare(ctx)
}

func (c *Cluster) describe() (*Node, error) {
	addr, err := c.Reserve()
	if err != nil {
		return nil, err
	}
	id := len(c.Nodes) + 1
	n := &Node{ID: int32(id), Addr: addr, Dir: filepath.Join(c.Dir, strconv.Itoa(id)), Program: c.Program, cluster: c}
	n.Data = filepath.Join(n.Dir, "data")
	var voters []string
	for i, voter := range c.voters {
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, voter))
	}
	copies, minISR := strconv.Itoa(min(3, c.opts.Nodes)), strconv.Itoa(min(2, c.opts.Nodes))
	n.Properties = map[string]string{
		"node.id":                                  strconv.Itoa(id),
		"process.roles":                            "broker",
		"listeners":                                "PLAINTEXT://" + addr,
		"controller.listener.names":                "CONTROLLER",
		"controller.quorum.voters":                 strings.Join(voters, ","),
		"listener.security.protocol.map":           "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
		"log.dirs":                                 filepath.ToSlash(n.Data),
		"default.replication.factor":               copies,
		"min.insync.replicas":                      minISR,
		"offsets.topic.replication.factor":         copies,
		"transaction.state.log.replication.factor": copies,
		"transaction.state.log.min.isr":            minISR,
		"group.initial.rebalance.delay.ms":         "0",
	}
	if c.opts.Properties["zookeeper.connect"] != "" {
		for _, key := range []string{"process.roles", "controller.listener.names", "controller.quorum.voters"} {
			delete(n.Properties, key)
		}
	} else if id <= len(c.voters) {
		n.ControllerAddr = c.voters[id-1]
		n.Properties["process.roles"] = "broker,controller"
		n.Properties["listeners"] += ",CONTROLLER://" + n.ControllerAddr
		if c.opts.DedicatedControllers {
			n.Addr, n.Properties["process.roles"], n.Properties["listeners"] = "", "controller", "CONTROLLER://"+n.ControllerAddr
		}
	}
	maps.Copy(n.Properties, c.opts.Properties)
	if c.opts.Configure != nil {
		c.opts.Configure(n)
	}
	c.Nodes = append(c.Nodes, n)
	return n, nil
}

// Reserve returns a loopback address that stays free until Close.
func (c *Cluster) Reserve() (string, error) {
	port, err := freeport.Reserve()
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

// Client returns a new franz-go client of the cluster.
func (c *Cluster) Client(opts ...kgo.Opt) (*kgo.Client, error) {
	// Otherwise a kill before the first reply on a connection is taken for missing SASL.
	all := append([]kgo.Opt{kgo.SeedBrokers(c.Addrs()...), kgo.AlwaysRetryEOF()}, c.opts.ClientOptions...)
	return kgo.NewClient(append(all, opts...)...)
}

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
	return Await(ctx, func() error {
		for _, n := range c.Nodes {
			if err := n.Failure(); err != nil {
				return Fatal(err)
			}
		}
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

// Close kills every node and deletes the cluster's files. It reports any node
// that had ended by itself.
func (c *Cluster) Close() error {
	var errs []error
	for _, n := range c.Nodes {
		errs = append(errs, n.Failure())
		n.Kill()
	}
	for _, port := range c.ports {
		port.Release()
	}
	c.ports = nil
	return errors.Join(append(errs, os.RemoveAll(c.Dir))...)
}
