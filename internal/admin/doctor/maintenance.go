package doctor

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
)

// Shares of a disk, in percent, from which it is reported.
const fillingPercent, fullPercent = 85, 95

// maintenance finds what needs an operator: disks, leader balance, leftover throttles and upgrades.
func maintenance(view *cluster.View) []Finding {
	return append(disks(view), missingDirectories(view), unevenLeaders(view), forgottenThrottle(view), unfinishedUpgrade(view))
}

func missingDirectories(view *cluster.View) Finding {
	f := Finding{
		Check: "disk-missing", Severity: Critical, Summary: "Brokers run without a log directory that they had",
		Consequence: "Partitions whose only full copies may be there stay offline, so that no empty log replaces them.",
		Fix:         "Mount the volume and restart its broker. Only if it is gone for good, accept the loss by an unclean election.",
	}
	for _, b := range view.Brokers {
		if b.MissingLogs > 0 {
			f.add(fmt.Sprintf("broker %d, for %s", b.ID, english.Plural(b.MissingLogs, "partition", "")), showStatus)
		}
	}
	return f
}

func disks(view *cluster.View) []Finding {
	failed := Finding{
		Check: "disk-failed", Severity: Critical, Summary: "Log directories have failed",
		Consequence: "The copies in them are out of service.",
		Fix:         "Repair or replace the disk and restart its broker, which copies what it lacks from the others.",
	}
	filling := Finding{
		Check: "disk-filling", Severity: Warning, Summary: "Disks are filling up",
		Consequence: "A full disk refuses writes until retention or a deletion makes room.",
		Fix:         "Shorten the retention of the largest topics, or add a disk or a broker.",
	}
	for _, b := range view.Brokers {
		for _, dir := range b.Dirs {
			var used int64
			if dir.Total > 0 {
				used = 100 - dir.Free*100/dir.Total
			}
			switch {
			case dir.Problem != "":
				failed.add(fmt.Sprintf("%s on broker %d: %s", dir.Path, b.ID, dir.Problem), showStatus)
			case dir.Full || used >= fullPercent:
				filling.Severity = Critical
				fallthrough
			case used >= fillingPercent:
				filling.add(fmt.Sprintf("%s on broker %d, %d%% used", dir.Path, b.ID, used),
					setConfig(&cluster.Topic{Name: "TOPIC"}, "retention.bytes=BYTES"))
			}
		}
	}
	return []Finding{failed, filling}
}

// unevenLeaders looks at the live brokers alone: one that is down has its own finding.
func unevenLeaders(view *cluster.View) Finding {
	f := Finding{
		Check: "uneven-leaders", Severity: Note, Summary: "Some brokers lead far more partitions than others",
		Consequence: "Leaders do the work of clients, so those brokers reach their limit first.",
		Fix:         "Give partitions back to their preferred leaders, or choose those anew.",
	}
	led, preferred := map[int32]int{}, map[int32]int{}
	for _, b := range view.Brokers {
		if !b.Down() {
			led[b.ID], preferred[b.ID] = 0, 0
		}
	}
	for _, p := range view.Partitions() {
		if _, live := led[p.Leader]; live {
			led[p.Leader]++
			if _, live := led[p.Replicas[0]]; live {
				preferred[p.Replicas[0]]++
			}
		}
	}
	if !uneven(led) {
		return f
	}
	command := "tidemark leader-election --election-type preferred --all-topic-partitions"
	if uneven(preferred) {
		command = "tidemark rebalance"
	}
	for _, id := range slices.Sorted(maps.Keys(led)) {
		f.add(fmt.Sprintf("broker %d leads %d", id, led[id]), command)
	}
	return f
}

// uneven reports whether counts differ by more than one, and by more than a fifth.
func uneven(counts map[int32]int) bool {
	sorted := slices.Sorted(maps.Values(counts))
	if len(sorted) == 0 {
		return false
	}
	most := sorted[len(sorted)-1]
	return most-sorted[0] > max(1, most/5)
}

func forgottenThrottle(view *cluster.View) Finding {
	f := Finding{
		Check: "forgotten-throttle", Severity: Warning, Summary: "Replication is throttled, though nothing is moving",
		Consequence: "A copy that falls out of sync catches up at the throttled rate, or never.",
		Fix:         "Remove the throttle.",
	}
	if view.Moving() {
		return f
	}
	const remove = "tidemark configs --alter --entity-type %s --entity-name=%v --delete-config %s,%s"
	for _, t := range view.Topics {
		if t.Throttled() {
			f.add("topic "+t.Name, fmt.Sprintf(remove, "topics", t.Name, cluster.LeaderThrottledKey, cluster.FollowerThrottledKey))
		}
	}
	for _, b := range view.Brokers {
		if b.Throttled {
			f.add(fmt.Sprint("broker ", b.ID), fmt.Sprintf(remove, "brokers", b.ID, cluster.LeaderRateKey, cluster.FollowerRateKey))
		}
	}
	return f
}

func unfinishedUpgrade(view *cluster.View) Finding {
	f := Finding{
		Check: "unfinished-upgrade", Severity: Note, Summary: "The cluster level can be raised",
		Consequence: "What needs the newer formats stays off, including some protection against damage and mistakes.",
		Fix:         "Raise the level, once you are sure that no node has to go back to the older release.",
	}
	if reachable := view.ReachableLevel(); reachable > view.Level {
		f.add(fmt.Sprintf("the cluster is at level %d, and every node knows level %d", view.Level, reachable), "tidemark cluster-level raise")
	}
	return f
}
