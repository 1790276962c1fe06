package local

import (
	"fmt"
	"strconv"
	"strings"
)

// Layout says where a cluster's nodes are. Their ids count from 1.
type Layout struct {
	Places []Place
	// ZooKeeper leaves out the keys of a Raft quorum. A place that is only for a
	// controller then gets a broker that takes no replicas.
	ZooKeeper bool
}

// Place is one node's directory, and an address for each role that it has.
type Place struct {
	Dir                string
	Broker, Controller string
}

// Settings returns each node's settings. They are safe ones: as many copies as
// there are brokers, up to three, and at least half of them in sync.
func (l Layout) Settings() []map[string]string {
	var voters []string
	copies := 0
	for i, p := range l.Places {
		if p.Controller != "" {
			voters = append(voters, fmt.Sprintf("%d@%s", i+1, p.Controller))
		}
		if p.Broker != "" {
			copies = min(copies+1, 3)
		}
	}
	factor, inSync := strconv.Itoa(copies), strconv.Itoa((copies+1)/2)
	var all []map[string]string
	for i, p := range l.Places {
		roles, listeners := p.describe()
		settings := map[string]string{
			"node.id": strconv.Itoa(i + 1), "log.dirs": p.Dir, "listeners": listeners,
			"default.replication.factor": factor, "min.insync.replicas": inSync,
			"offsets.topic.replication.factor": factor, "group.initial.rebalance.delay.ms": "0",
			"transaction.state.log.replication.factor": factor, "transaction.state.log.min.isr": inSync,
		}
		if !l.ZooKeeper {
			settings["process.roles"] = roles
			settings["controller.listener.names"] = "CONTROLLER"
			settings["controller.quorum.voters"] = strings.Join(voters, ",")
		} else if p.Broker == "" {
			settings["listeners"], settings["cordoned.log.dirs"] = "PLAINTEXT://"+p.Controller, "*"
		}
		all = append(all, settings)
	}
	return all
}

func (p Place) describe() (roles, listeners string) {
	broker, controller := "PLAINTEXT://"+p.Broker, "CONTROLLER://"+p.Controller
	switch {
	case p.Controller == "":
		return "broker", broker
	case p.Broker == "":
		return "controller", controller
	default:
		return "broker,controller", broker + "," + controller
	}
}
