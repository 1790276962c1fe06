package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
)

// Health is a one-line summary of availability.
type Health struct {
	Severity        Severity `json:"severity"`
	Verdict         string   `json:"verdict"`
	Detail          string   `json:"detail"`
	Partitions      int      `json:"partitions"`
	UnderReplicated int      `json:"underReplicated"`
	UnderMinISR     int      `json:"underMinIsr"`
	Offline         int      `json:"offline"`
}

// HealthOf sums up availability. Examine also checks the settings.
func HealthOf(view *cluster.View) Health {
	in := map[cluster.Condition]int{}
	var h Health
	for t, p := range view.Partitions() {
		in[view.Condition(t, p)]++
		h.Partitions++
	}
	h.UnderReplicated, h.UnderMinISR, h.Offline = in[cluster.UnderReplicated], in[cluster.UnderMinISR], in[cluster.Offline]

	down := len(view.Brokers) - len(view.Live(view.BrokerIDs()))
	var details []string
	say := func(holds bool, severity Severity, verdict, detail string) {
		if holds && len(details) == 0 {
			h.Severity, h.Verdict = severity, verdict
		}
		if holds {
			details = append(details, detail)
		}
	}
	say(h.Partitions > 0 && h.Offline+h.UnderMinISR == h.Partitions, Critical, "Every write has stopped",
		fmt.Sprintf("Writes have stopped in %d of %s", h.Partitions, english.Plural(h.Partitions, "partition", "")))
	say(h.Offline > 0, Critical, "Some data cannot be reached", english.Plural(h.Offline, "partition", "")+" with no leader, which cannot be read or written")
	say(h.UnderMinISR > 0, Critical, "Some writes are refused", english.Plural(h.UnderMinISR, "partition", "")+" below min ISR, where no write is committed")
	say(view.Controller < 0, Critical, "Nothing can fail over", "no active controller")
	say(h.UnderReplicated > 0, Warning, "Serving, with fewer copies", english.Plural(h.UnderReplicated, "partition", "")+" with a copy out of sync")
	say(down > 0, Warning, "Serving, with a broker down", english.Plural(down, "broker", "")+" down")
	say(len(details) == 0, Note, "Healthy", "Every partition has a leader, and all its copies are in sync")
	h.Detail = strings.TrimSpace(strings.Join(details, "; ") + ". " + WhoIsSilent(view))
	return h
}

// WhoIsSilent returns a sentence that names the nodes that do not answer, or "".
func WhoIsSilent(view *cluster.View) string {
	var ids cluster.IDs
	for _, b := range view.Brokers {
		if !b.Answers() {
			ids = append(ids, b.ID)
		}
	}
	for _, c := range view.Controllers {
		if c.Missing && view.Broker(c.ID) == nil {
			ids = append(ids, c.ID)
		}
	}
	slices.Sort(ids)
	switch len(ids) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("Node %s does not answer.", ids)
	}
	return fmt.Sprintf("Nodes %s do not answer.", english.WordSeries(strings.Split(ids.String(), ","), "and"))
}

// availability finds what is out of service just now.
func availability(view *cluster.View) []Finding {
	byCondition := map[cluster.Condition]*Finding{
		cluster.Offline: {
			Check: "offline", Severity: Critical, Summary: "Partitions have no leader",
			Consequence: "They can be neither written nor read.",
			Fix:         "Start the brokers that they wait for. An unclean election is the last resort: it can lose records.",
		},
		cluster.UnderMinISR: {
			Check: "under-min-isr", Severity: Critical, Summary: "Partitions have fewer copies in sync than min.insync.replicas",
			Consequence: "Writes with acks=all are refused, and no new record becomes visible.",
			Fix:         "Start the brokers that are down, or find why they lag.",
		},
		cluster.UnderReplicated: {
			Check: "lagging-replicas", Severity: Warning, Summary: "Partitions have a copy that is out of sync",
			Consequence: "They can take one failure fewer than their factor promises.",
			Fix:         "Start the brokers that are down, or find why they lag.",
		},
	}
	for t, p := range view.Partitions() {
		if f := byCondition[view.Condition(t, p)]; f != nil {
			if f.add(p.String(), showStatus); view.MetadataLost() {
				f.Fix = "Bring the controllers' metadata back first: no broker can join, and no leader can change, without it."
			}
		}
	}
	return append(missingNodes(view), *byCondition[cluster.Offline], *byCondition[cluster.UnderMinISR], *byCondition[cluster.UnderReplicated])
}

func missingNodes(view *cluster.View) []Finding {
	controller := Finding{
		Check: "no-controller", Severity: Critical, Summary: "There is no active controller",
		Consequence: "Leaders go on serving, but none is replaced if it fails, and nothing can be created or changed.",
		Fix:         "Start a majority of the controllers, or ZooKeeper.",
	}
	if view.MetadataAge > 0 {
		controller.Consequence += fmt.Sprintf(" Leaders and in-sync replicas are known as of %s ago.", time.Duration(view.MetadataAge)*time.Second)
	}
	if view.MetadataLost() {
		controller.Fix = fmt.Sprintf("Most of the controllers run without their metadata logs (%s). Mount their volumes and restart them, or run `tidemark controllers recover`.", view.EmptyControllers())
	}
	if view.Controller < 0 {
		controller.add("the cluster", showStatus)
	}
	waiting := Finding{
		Check: "broker-not-joined", Severity: Warning, Summary: "Brokers run, but have not joined the cluster",
		Consequence: "They serve nothing, and their copies fall behind.",
		Fix:         "They join by themselves once they reach an active controller. Their logs say what they wait for.",
	}
	nodes := Finding{
		Check: "node-down", Severity: Warning, Summary: "Nodes are down",
		Consequence: "Their copies fall behind, and the cluster can take fewer further failures.",
		Fix:         "Start them. Retire a broker that is gone for good with `tidemark decommission ID`.",
	}
	down := view.BrokerIDs().Without(view.Live(view.BrokerIDs())...)
	for _, id := range down {
		if view.Broker(id).Answers() {
			waiting.add(fmt.Sprint("broker ", id), showStatus)
		} else {
			nodes.add(fmt.Sprint("broker ", id), showStatus)
		}
	}
	voters, present := view.Voters()
	for _, id := range voters.Without(present...).Without(down...).Without(view.EmptyControllers()...) {
		nodes.add(fmt.Sprint("controller ", id), showStatus)
	}
	return []Finding{controller, nodes, waiting}
}
