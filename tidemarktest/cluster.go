// Package tidemarktest gives a Go test a real Tidemark cluster, and ways to
// break it.
//
// The nodes run inside the test's process, on loopback ports and in a temporary
// directory. They are the same as those of `tidemark server`, so any Kafka client
// can use them. Methods fail the test when they cannot do their job within a
// minute, and so must be called from the goroutine that runs it. A node that stops
// by itself fails the test too, at its end if no method has noticed before.
package tidemarktest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// waitTimeout bounds every wait. It is far above what a busy machine needs.
const waitTimeout = time.Minute

const registryKey = "tidemark.schema.registry.listen"

// Config describes a cluster. The zero value is three nodes that are each broker
// and controller, where topics have three copies and need two in sync. Unlike
// a server's, its files are never synced to disk, and fast failover is off, so that
// a busy test causes none: a silent node is replaced after about 3 s.
type Config struct {
	// Brokers is how many there are; 0 means 3. Their ids count from 1.
	Brokers int
	// Controllers is how many further nodes are only controllers. Their ids
	// follow the brokers'. With none, the first three brokers have that role too.
	//
	// With zookeeper.connect in Settings every node is a broker, and any can be
	// controller. These nodes are then given no replicas, and start first.
	Controllers int
	// Settings are server.properties keys for every node. The cluster chooses
	// node.id and listeners itself, and refuses those keys. The listeners are named
	// PLAINTEXT and CONTROLLER; secure them with listener.security.protocol.map.
	Settings map[string]string
	// NodeSettings are keys for single nodes, by id, such as broker.rack.
	NodeSettings map[int32]map[string]string
}

func (c Config) zooKeeper() bool { return c.Settings["zookeeper.connect"] != "" }

func (c Config) roles() string {
	combined := 0
	if c.Controllers == 0 {
		combined = min(3, c.Brokers)
	}
	return strings.Repeat("x", combined) + strings.Repeat("b", c.Brokers-combined) + strings.Repeat("c", c.Controllers)
}

func (c Config) validate() error {
	if c.Brokers < 0 || c.Controllers < 0 {
		return fmt.Errorf("a cluster cannot have %d brokers and %d controllers", c.Brokers, c.Controllers)
	}
	for id, settings := range c.NodeSettings {
		if last := c.Brokers + c.Controllers; id < 1 || int(id) > last {
			return fmt.Errorf("NodeSettings names node %d, but the ids run from 1 to %d", id, last)
		}
		if err := refuseOwnKeys(settings); err != nil {
			return err
		}
	}
	return refuseOwnKeys(c.Settings)
}

// refuseOwnKeys keeps the nodes at the ids and addresses that the methods go by.
func refuseOwnKeys(settings map[string]string) error {
	for _, key := range []string{"node.id", "broker.id", "listeners"} {
		if _, set := settings[key]; set {
			return fmt.Errorf("the cluster chooses %s itself: leave it out of the settings", key)
		}
	}
	return nil
}

// Cluster is a running cluster. It ends with its test.
type Cluster struct {
	t     testing.TB
	nodes *testkit.Cluster
}

// Start starts a cluster, and returns once every broker serves clients and
// knows the others. If the test fails, the end of the nodes' log is shown.
func Start(t testing.TB, config Config) *Cluster {
	t.Helper()
	c := &Cluster{t: t}
	config.Brokers = cmp.Or(config.Brokers, 3)
	c.check(config.validate())
	c.nodes = testkit.Prepare(t, testkit.Options{
		Program: testkit.InProcess(), Roles: config.roles(), Properties: config.Settings,
		Configure: func(n *testkit.Node) {
			maps.Copy(n.Properties, config.NodeSettings[n.ID])
			if _, set := n.Properties[registryKey]; !set && n.Addr != "" {
				address, err := n.Reserve()
				c.check(err)
				n.Properties[registryKey] = address
			}
		},
	})
	var ids []int32
	for _, n := range c.nodes.Nodes {
		ids = append(ids, n.ID)
	}
	if config.zooKeeper() && config.Controllers > 0 {
		c.Restart(ids[config.Brokers:]...)
		ids = ids[:config.Brokers]
	}
	c.Restart(ids...)
	c.within(c.nodes.AwaitBrokers)
	return c
}

// Addrs returns the address of every broker, running or not, in order of id.
func (c *Cluster) Addrs() []string { return c.nodes.Addrs() }

// SchemaRegistryURLs returns the URL of every broker's schema registry, running or not, in order of id.
func (c *Cluster) SchemaRegistryURLs() (urls []string) {
	for _, n := range c.nodes.Brokers() {
		scheme := "http://"
		if strings.EqualFold(n.Properties["tidemark.http.tls.enable"], "true") {
			scheme = "https://"
		}
		if address := n.Properties[registryKey]; address != "" {
			urls = append(urls, scheme+address)
		}
	}
	return urls
}

// Dir returns the directory that holds a node's data, unless its settings name log.dirs.
func (c *Cluster) Dir(id int32) string { return c.node(id).Data }

// Kill ends nodes as kill -9 would: their sockets close, they tell nobody, and
// they flush nothing.
func (c *Cluster) Kill(ids ...int32) {
	c.t.Helper()
	c.checkTargets(ids)
	for _, id := range ids { // so that none outlives another long enough to react
		c.Pause(id)
	}
	for _, id := range ids {
		c.node(id).Kill()
	}
}

// Stop ends a node as SIGTERM would: it first hands over its leaderships.
func (c *Cluster) Stop(id int32) {
	c.t.Helper()
	n := c.node(id)
	if !n.Running() {
		c.check(cmp.Or(n.Failure(), fmt.Errorf("node %d is not running", id)))
	}
	c.within(n.Stop)
}

// Restart starts nodes on their old data and addresses, and returns once they
// serve clients. One that is running is stopped first, and one that is paused or
// isolated is healed. A node needs a controller to get that far, so name in one
// call all that it takes to form a majority.
func (c *Cluster) Restart(ids ...int32) {
	c.t.Helper()
	c.checkTargets(ids)
	for _, id := range ids {
		c.within(c.node(id).Stop)
	}
	for _, id := range ids {
		c.Heal(id)
		c.check(c.node(id).Start())
	}
	c.within(func(ctx context.Context) error {
		for _, id := range ids {
			if err := c.node(id).AwaitReady(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// Pause makes a node as silent as a frozen process, until Heal. It keeps its
// connections, but neither hears nor answers nodes or clients.
func (c *Cluster) Pause(id int32) {
	c.t.Helper()
	c.check(c.node(id).Freeze())
}

// Isolate cuts a node off from the other nodes, until Heal. Clients still reach
// it, so it may go on claiming to lead partitions that have moved on.
func (c *Cluster) Isolate(id int32) {
	c.t.Helper()
	c.nodes.Faults.SetIsolated(c.node(id).ID, true)
}

// Heal undoes Pause and Isolate.
func (c *Cluster) Heal(id int32) {
	c.t.Helper()
	c.nodes.Faults.SetIsolated(c.node(id).ID, false)
	c.nodes.Faults.SetPaused(id, false)
}

// Leader waits until a partition is led by a broker that is running, and neither
// paused nor isolated, and returns its id.
func (c *Cluster) Leader(topic string, partition int32) int32 {
	c.t.Helper()
	return c.awaitNode(fmt.Sprintf("a leader of %s-%d", topic, partition), func(n *testkit.Node) bool {
		return n.Addr != "" && !slices.ContainsFunc(c.nodes.Brokers(), func(other *testkit.Node) bool {
			p := other.Image().Topic(topic).Partition(partition)
			return c.reachable(other) && (p == nil || p.Leader != n.ID)
		})
	})
}

// Controller is like Leader, for the active controller.
func (c *Cluster) Controller() int32 {
	c.t.Helper()
	return c.awaitNode("a controller", func(n *testkit.Node) bool { return n.Server().Controlling() })
}

func (c *Cluster) reachable(n *testkit.Node) bool { return n.Running() && c.nodes.Faults.Healthy(n.ID) }

func (c *Cluster) awaitNode(what string, fits func(*testkit.Node) bool) (id int32) {
	c.t.Helper()
	c.within(func(ctx context.Context) error {
		return c.nodes.Await(ctx, func() error {
			for _, n := range c.nodes.Nodes {
				if id = n.ID; c.reachable(n) && fits(n) {
					return nil
				}
			}
			return fmt.Errorf("no node became %s within %v", what, waitTimeout)
		})
	})
	return id
}

func (c *Cluster) node(id int32) *testkit.Node {
	c.t.Helper()
	if last := len(c.nodes.Nodes); id < 1 || int(id) > last {
		c.check(fmt.Errorf("there is no node %d; the ids run from 1 to %d", id, last))
	}
	return c.nodes.Node(id)
}

// checkTargets keeps a call that may have meant every node from doing nothing,
// and a kill or restart from hiding a node's failure.
func (c *Cluster) checkTargets(ids []int32) {
	c.t.Helper()
	if len(ids) == 0 {
		c.check(errors.New("name at least one node"))
	}
	c.check(c.nodes.Failure())
}

// within does not use the test's context, which has ended by the time of a Cleanup.
func (c *Cluster) within(await func(context.Context) error) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	c.check(await(ctx))
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("tidemarktest: %v", err)
	}
}
