//go:build chaos && linux

package chaos

import (
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestZooKeeper(t *testing.T) {
	t.Parallel()
	net := newNetwork(t, 2)
	zookeeper, err := testkit.StartZooKeeper(testkit.Context(t), testkit.Options{Configure: func(n *testkit.Node) {
		n.Addr = net.address(zookeeperHost) + ":2181"
		n.Properties["clientPortAddress"], n.Properties["clientPort"] = net.address(zookeeperHost), "2181"
	}})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, zookeeper.Close()) })

	settings, server := settings(), zookeeper.Nodes[0]
	settings["zookeeper.connect"], settings["zookeeper.session.timeout.ms"] = zookeeper.Connect(), "4000"
	settings["zookeeper.connection.timeout.ms"] = "120000" // A node that starts while it is cut off must not give up.
	start(t, net, settings).runFaults(
		fault{"kill -9 of ZooKeeper", func(_ *testkit.Node, hold func()) error { return kill(hold, server) }},
		fault{"freeze of ZooKeeper", func(_ *testkit.Node, hold func()) error { return freeze(server, hold) }},
	)
}
