package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
)

func describe(outage cluster.Outage) string {
	var offline, unwritable, parts []string
	for _, s := range outage.Partitions {
		if len(s.Left) == 0 {
			offline = append(offline, s.String())
		} else {
			unwritable = append(unwritable, s.String())
		}
	}
	if len(offline) > 0 {
		parts = append(parts, abbreviate(offline)+" would be offline")
	}
	if len(unwritable) > 0 {
		parts = append(parts, abbreviate(unwritable)+" would take no writes")
	}
	if outage.LosesQuorum {
		parts = append(parts, "the controllers would have no majority")
	}
	return strings.Join(parts, "; ")
}

func abbreviate(names []string) string {
	const shown = 3
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// outages tries the loss of each broker, and of each rack.
func outages(view *cluster.View) []Finding {
	broker := Finding{
		Check: "broker-loss", Severity: Warning, Summary: "Losing one broker would cause an outage",
		Consequence: "These brokers can neither fail nor be restarted without clients noticing.",
		Fix:         "Fix the findings above. Before stopping a broker, ask whether it is safe.",
	}
	for _, b := range view.Brokers {
		if outage := view.Without(b.ID); !outage.None() {
			broker.add(fmt.Sprintf("without broker %d, %s", b.ID, describe(outage)), fmt.Sprint("tidemark can-stop ", b.ID))
		}
	}
	rack := Finding{
		Check: "rack-loss", Severity: Warning, Summary: "Losing one rack would cause an outage",
		Consequence: "A failure of its power or its network would be felt by clients.",
		Fix:         "Use at least three racks, with a controller in each, and spread the copies over them.",
	}
	racks := racksOf(view)
	for _, name := range slices.Sorted(maps.Keys(racks)) {
		if outage := view.Without(racks[name]...); !outage.None() {
			rack.add(fmt.Sprintf("without rack %s, %s", name, describe(outage)), "tidemark rebalance")
		}
	}
	return []Finding{broker, rack}
}

// racksOf returns the brokers of each rack that has a name.
func racksOf(view *cluster.View) map[string]cluster.IDs {
	racks := map[string]cluster.IDs{}
	for _, b := range view.Brokers {
		if b.Rack != "" {
			racks[b.Rack] = append(racks[b.Rack], b.ID)
		}
	}
	return racks
}
