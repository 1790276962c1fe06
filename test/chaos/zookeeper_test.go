//go:build chaos && linux

package chaos

import (
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit/rig"
)

func TestZooKeeper(t *testing.T) {
	t.Parallel()
	net := newNetwork(t, 2)
	zookeeper, err := rig.StartZooKeeper(rig.Context(t), rig.Options{Configure: func(n *rig.Node) {
		n.Addr = net.address(zookeeperHost) + ":2181"
		n.Properties["clientPortAddress"], n.Properties["clientPort"] = net.address(zookeeperHost), "2181"
	}})
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, zookeeper.Close()) })

	settings, server := settings(), zookeeper.Nodes[0]
	settings["zookeeper.connect"], settings["zookeeper.session.timeout.ms"] = zookeeper.Connect(), "4000"
	settings["zookeeper.connection.timeout.ms"] = "120000" // A node that starts while it is cut off must not give up.
	start(t, net, settings).endure(
		fault{"kill -9 of ZooKeeper", func(_ *rig.Node, hold func()) error { return kill(hold, server) }},
		fault{"freeze of ZooKeeper", func(_ *rig.Node, hold func()) error { return freeze(server, hold) }},
	)
}
