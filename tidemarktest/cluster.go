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
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/testkit/freeport"
	"github.com/tidemark-log/tidemark/internal/tools/local"
)

// patience bounds every wait. It is far above what a busy machine needs.
const patience = time.Minute

// Config describes a cluster. The zero value is three nodes that are each broker
// and controller, where topics have three copies and need two in sync. Unlike
// a server's, its files are never synced to disk.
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
	nodes *local.Cluster
	root  string
	addrs []string // of the brokers, by id - 1
}

// Start starts a cluster, and returns once every broker serves clients and
// knows the others. If the test fails, the end of the nodes' log is shown.
func Start(t testing.TB, config Config) *Cluster {
	t.Helper()
	log := new(logTail)
	c := &Cluster{t: t, nodes: local.New(slog.New(slog.NewTextHandler(log, nil)))}
	c.nodes.SkipSyncs()
	config.Brokers = cmp.Or(config.Brokers, 3)
	c.check(config.validate())
	c.makeRoot()
	c.addNodes(config)
	t.Cleanup(func() {
		if err := c.nodes.Failures(); err != nil {
			t.Errorf("tidemarktest: %v", err)
		}
		if t.Failed() {
			t.Logf("The end of the cluster's log:\n%s", log)
		}
		if err := c.nodes.EndAll(c.nodes.Kill); err != nil {
			t.Errorf("tidemarktest: %v", err)
		}
	})
	ids := c.nodes.IDs()
	if config.zooKeeper() && config.Controllers > 0 {
		c.Restart(ids[len(c.addrs):]...)
		ids = ids[:len(c.addrs)]
	}
	c.Restart(ids...)
	c.await("the brokers to know each other", c.acquainted)
	return c
}

// makeRoot does without t.TempDir, whose path holds the test's name: log.dirs
// would be split at a comma in it.
func (c *Cluster) makeRoot() {
	c.t.Helper()
	root, err := os.MkdirTemp("", "tidemarktest")
	c.check(err)
	c.root = root
	c.t.Cleanup(func() { c.check(os.RemoveAll(root)) })
}

func (c *Cluster) addNodes(config Config) {
	c.t.Helper()
	layout := local.Layout{ZooKeeper: config.zooKeeper()}
	for i := range config.Brokers + config.Controllers {
		place := local.Place{Dir: c.Dir(int32(i + 1))}
		broker := i < config.Brokers
		if broker {
			place.Broker = c.reserve()
			c.addrs = append(c.addrs, place.Broker)
		}
		if !broker || (!layout.ZooKeeper && config.Controllers == 0 && i < 3) {
			place.Controller = c.reserve()
		}
		layout.Places = append(layout.Places, place)
	}
	for i, settings := range layout.Settings() {
		maps.Copy(settings, config.Settings)
		maps.Copy(settings, config.NodeSettings[int32(i+1)])
		_, err := c.nodes.Add(settings)
		c.check(err)
	}
}

func (c *Cluster) reserve() string {
	c.t.Helper()
	port, err := freeport.Reserve()
	c.check(err)
	c.t.Cleanup(port.Release)
	return port.Addr
}

func (c *Cluster) acquainted() bool {
	for i := range c.addrs {
		image := c.nodes.Node(int32(i + 1)).Image()
		for j := range c.addrs {
			if !image.Broker(int32(j + 1)).Active() {
				return false
			}
		}
	}
	return true
}

// Addrs returns the address of every broker, running or not, in order of id.
func (c *Cluster) Addrs() []string { return slices.Clone(c.addrs) }

// Dir returns the directory that holds a node's data, unless its settings name log.dirs.
func (c *Cluster) Dir(id int32) string { return filepath.Join(c.root, "node-"+strconv.Itoa(int(id))) }

// Kill ends nodes as kill -9 would: their sockets close, they tell nobody, and
// they flush nothing.
func (c *Cluster) Kill(ids ...int32) {
	c.t.Helper()
	c.check(someNode(ids))
	c.check(c.nodes.Failures())
	for _, id := range ids { // so that none outlives another long enough to react
		c.check(c.nodes.Pause(id, true))
	}
	for _, id := range ids {
		c.check(c.nodes.Kill(id))
	}
}

// someNode keeps a call that may have meant every node from doing nothing.
func someNode(ids []int32) error {
	if len(ids) == 0 {
		return errors.New("name at least one node")
	}
	return nil
}

// Stop ends a node as SIGTERM would: it first hands over its leaderships.
func (c *Cluster) Stop(id int32) {
	c.t.Helper()
	c.check(c.nodes.Stop(id))
}

// Restart starts nodes on their old data and addresses, and returns once they
// serve clients. One that is running is stopped first, and one that is paused or
// isolated is healed. A node needs a controller to get that far, so name in one
// call all that it takes to form a majority.
func (c *Cluster) Restart(ids ...int32) {
	c.t.Helper()
	c.check(someNode(ids))
	for _, id := range ids {
		if c.nodes.Node(id) != nil {
			c.Stop(id)
		}
	}
	for _, id := range ids {
		c.Heal(id)
		c.check(c.nodes.Start(id))
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, id := range ids {
		if err := c.nodes.Node(id).AwaitReady(ctx); err != nil {
			c.check(fmt.Errorf("node %d did not join the cluster: %w", id, err))
		}
	}
}

// Pause makes a node as silent as a frozen process, until Heal. It keeps its
// connections, but neither hears nor answers nodes or clients.
func (c *Cluster) Pause(id int32) {
	c.t.Helper()
	c.check(c.nodes.Pause(id, true))
}

// Isolate cuts a node off from the other nodes, until Heal. Clients still reach
// it, so it may go on claiming to lead partitions that have moved on.
func (c *Cluster) Isolate(id int32) {
	c.t.Helper()
	c.check(c.nodes.Isolate(id, true))
}

// Heal undoes Pause and Isolate.
func (c *Cluster) Heal(id int32) {
	c.t.Helper()
	c.check(c.nodes.Isolate(id, false))
	if c.nodes.Paused(id) {
		c.check(c.nodes.Pause(id, false))
	}
}

// Leader waits until a partition is led by a broker that is running, and neither
// paused nor isolated, and returns its id.
func (c *Cluster) Leader(topic string, partition int32) int32 {
	c.t.Helper()
	return c.awaitNode(fmt.Sprintf("a leader of %s-%d", topic, partition), func(id int32) bool {
		for _, witness := range c.nodes.IDs() {
			if int(witness) > len(c.addrs) || !c.nodes.Reachable(witness) {
				continue
			}
			if p := c.nodes.Node(witness).Image().Topic(topic).Partition(partition); p == nil || p.Leader != id {
				return false
			}
		}
		return int(id) <= len(c.addrs)
	})
}

// Controller is like Leader, for the active controller.
func (c *Cluster) Controller() int32 {
	c.t.Helper()
	return c.awaitNode("a controller", func(id int32) bool { return c.nodes.Node(id).Controlling() })
}

func (c *Cluster) awaitNode(what string, fits func(id int32) bool) (found int32) {
	c.t.Helper()
	c.await(what, func() bool {
		for _, found = range c.nodes.IDs() {
			if c.nodes.Reachable(found) && fits(found) {
				return true
			}
		}
		return false
	})
	return found
}

func (c *Cluster) await(what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		c.check(c.nodes.Failures())
		if holds() {
			return
		}
		if time.Now().After(deadline) {
			c.check(fmt.Errorf("waited %v for %s", patience, what))
		}
	}
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("tidemarktest: %v", err)
	}
}
