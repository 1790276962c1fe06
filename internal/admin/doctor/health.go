package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-log/tidemark/internal/base/prose"
)

// Condition is how a partition stands just now.
type Condition int

// The conditions, from best to worst.
const (
	Whole           Condition = iota
	UnderReplicated           // a copy is out of sync
	UnderMinISR               // nothing is committed
	Offline                   // nothing is written or read
)

// MarshalText implements encoding.TextMarshaler.
func (c Condition) MarshalText() ([]byte, error) {
	return []byte([...]string{"whole", "under-replicated", "under-min-isr", "offline"}[c]), nil
}

// Condition judges a partition, given the brokers that are down.
func (t *Topic) Condition(p Partition, down []int32) Condition {
	switch {
	case p.Leader < 0 || slices.Contains(down, p.Leader):
		return Offline
	case outside(p.ISR, down) < t.needed(p):
		return UnderMinISR
	case outside(p.ISR, down, p.Adding) < p.factor():
		return UnderReplicated
	default:
		return Whole
	}
}

// Health is a plain verdict on a cluster as it stands.
type Health struct {
	Severity        Severity `json:"severity"`
	Verdict         string   `json:"verdict"`
	Detail          string   `json:"detail"`
	Partitions      int      `json:"partitions"`
	UnderReplicated int      `json:"underReplicated"`
	UnderMinISR     int      `json:"underMinIsr"`
	Offline         int      `json:"offline"`
}

// Health judges what is running. Examine also judges the settings.
func (c *Cluster) Health() Health {
	var in [Offline + 1]int
	var h Health
	down := c.Down()
	for t, p := range c.partitions() {
		in[t.Condition(p, down)]++
		h.Partitions++
	}
	h.UnderReplicated, h.UnderMinISR, h.Offline = in[UnderReplicated], in[UnderMinISR], in[Offline]

	var details []string
	say := func(holds bool, severity Severity, verdict, detail string) {
		if holds && len(details) == 0 {
			h.Severity, h.Verdict = severity, verdict
		}
		if holds {
			details = append(details, detail)
		}
	}
	say(h.Offline > 0, Critical, "Some data cannot be reached", prose.Count(h.Offline, "partition")+" with no leader")
	say(h.UnderMinISR > 0, Critical, "Some writes are refused", prose.Count(h.UnderMinISR, "partition")+" below min ISR")
	say(c.NoController, Critical, "Nothing can fail over", "no active controller")
	say(h.UnderReplicated > 0, Warning, "Serving, with fewer copies", prose.Count(h.UnderReplicated, "partition")+" with a copy out of sync")
	say(len(down) > 0, Warning, "Serving, with a broker down", prose.Count(len(down), "broker")+" down")
	say(len(details) == 0, Note, "Healthy", "Every partition has a leader, and all its copies are in sync")
	h.Detail = strings.Join(details, "; ") + "."
	return h
}

// availability finds what is out of service just now.
func availability(c *Cluster) []Finding {
	byCondition := map[Condition]*Finding{
		Offline: {
			Check: "offline", Severity: Critical, Summary: "Partitions have no leader",
			Consequence: "They can be neither written nor read.",
			Fix:         "Start the brokers that they wait for. An unclean election is the last resort: it can lose records.",
		},
		UnderMinISR: {
			Check: "under-min-isr", Severity: Critical, Summary: "Partitions have fewer copies in sync than min.insync.replicas",
			Consequence: "Writes with acks=all are refused, and no new record becomes visible.",
			Fix:         "Start the brokers that are down, or find why they lag.",
		},
		UnderReplicated: {
			Check: "lagging-replicas", Severity: Warning, Summary: "Partitions have a copy that is out of sync",
			Consequence: "They can take one failure fewer than their factor promises.",
			Fix:         "Start the brokers that are down, or find why they lag.",
		},
	}
	down := c.Down()
	for t, p := range c.partitions() {
		if f := byCondition[t.Condition(p, down)]; f != nil {
			f.add(t.name(p), showStatus)
		}
	}
	return append(missingNodes(c), *byCondition[Offline], *byCondition[UnderMinISR], *byCondition[UnderReplicated])
}

func missingNodes(c *Cluster) []Finding {
	controller := Finding{
		Check: "no-controller", Severity: Critical, Summary: "There is no active controller",
		Consequence: "Leaders go on serving, but none is replaced if it fails, and nothing can be created or changed.",
		Fix:         "Start a majority of the controllers, or ZooKeeper.",
	}
	if c.NoController {
		controller.add("the cluster", showStatus)
	}
	nodes := Finding{
		Check: "node-down", Severity: Warning, Summary: "Nodes are down",
		Consequence: "Their copies fall behind, and the cluster can take fewer further failures.",
		Fix:         "Start them. Retire a broker that is gone for good with `tidemark decommission ID`.",
	}
	down := c.Down()
	for _, id := range down {
		nodes.add(fmt.Sprint("broker ", id), showStatus)
	}
	for _, v := range c.Voters {
		if v.Missing && !slices.Contains(down, v.ID) {
			nodes.add(fmt.Sprint("controller ", v.ID), showStatus)
		}
	}
	return []Finding{controller, nodes}
}
