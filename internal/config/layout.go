package config

import (
	"cmp"
	"fmt"
	"strings"
)

// Layout generates the settings of a cluster's nodes, for `tidemark init`,
// `tidemark dev`, tests and the benchmark. It states only ids, addresses and
// directories, and so leaves replication to the safe defaults.
type Layout struct {
	// Nodes must include every controller.
	Nodes []Placement
	// Protocol is the security protocol of both listeners, and the name of the
	// brokers'. Left empty it is PLAINTEXT, and is not stated.
	Protocol string
	// ClusterID, if set, gives a quorum whose voters can change (KIP-853).
	ClusterID string
	// ZooKeeper leaves out the keys of a Raft quorum. A node that is only a
	// controller becomes a broker that takes no replicas (KIP-1066).
	ZooKeeper bool
}

// Placement is one node's id and log.dirs, and an address for each role that it has.
type Placement struct {
	ID                 int32
	LogDirs            string
	Broker, Controller string
}

// Settings returns the keys and values of one node.
func (l Layout) Settings(n Placement) map[string]string {
	name := cmp.Or(l.Protocol, "PLAINTEXT")
	settings := map[string]string{"node.id": fmt.Sprint(n.ID), "log.dirs": n.LogDirs}
	if l.Protocol != "" {
		settings["listener.security.protocol.map"] = fmt.Sprintf("%s:%[1]s,CONTROLLER:%[1]s", name)
		settings["inter.broker.listener.name"] = name
	}
	if l.ZooKeeper {
		if settings["listeners"] = name + "://" + cmp.Or(n.Broker, n.Controller); n.Broker == "" {
			settings["cordoned.log.dirs"] = "*"
		}
		return settings
	}
	var roles, listeners, voters, servers []string
	if n.Broker != "" {
		roles, listeners = append(roles, "broker"), append(listeners, name+"://"+n.Broker)
	}
	if n.Controller != "" {
		roles, listeners = append(roles, "controller"), append(listeners, "CONTROLLER://"+n.Controller)
	}
	for _, other := range l.Nodes {
		if other.Controller != "" {
			voters, servers = append(voters, fmt.Sprintf("%d@%s", other.ID, other.Controller)), append(servers, other.Controller)
		}
	}
	settings["process.roles"], settings["listeners"] = strings.Join(roles, ","), strings.Join(listeners, ",")
	settings["controller.listener.names"] = "CONTROLLER"
	if l.ClusterID == "" {
		settings["controller.quorum.voters"] = strings.Join(voters, ",")
		return settings
	}
	settings["tidemark.cluster.id"] = l.ClusterID
	settings["controller.quorum.bootstrap.servers"] = strings.Join(servers, ",")
	settings["tidemark.quorum.initial.voters"] = strings.Join(voters, ",")
	return settings
}
