package doctor

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark-log/tidemark/internal/base/prose"
)

// Shares of a disk, in percent, from which it is reported.
const fillingPercent, fullPercent = 85, 95

// upkeep finds what drifts in a cluster that is left alone.
func upkeep(c *Cluster) []Finding {
	return append(disks(c), missingDirectories(c), unevenLeaders(c), forgottenThrottle(c), unfinishedUpgrade(c))
}

func missingDirectories(c *Cluster) Finding {
	f := Finding{
		Check: "disk-missing", Severity: Critical, Summary: "Brokers run without a log directory that they had",
		Consequence: "Partitions whose only full copies may be there stay offline, so that no empty log replaces them.",
		Fix:         "Mount the volume and restart its broker. Only if it is gone for good, accept the loss by an unclean election.",
	}
	for _, b := range c.Brokers {
		if b.MissingLogs > 0 {
			f.add(fmt.Sprintf("broker %d, for %s", b.ID, prose.Count(b.MissingLogs, "partition")), showStatus)
		}
	}
	return f
}

func disks(c *Cluster) []Finding {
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
	for _, b := range c.Brokers {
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
					setConfig(&Topic{Name: "TOPIC"}, "retention.bytes=BYTES"))
			}
		}
	}
	return []Finding{failed, filling}
}

// unevenLeaders looks at the live brokers alone: one that is down has its own finding.
func unevenLeaders(c *Cluster) Finding {
	f := Finding{
		Check: "uneven-leaders", Severity: Note, Summary: "Some brokers lead far more partitions than others",
		Consequence: "Leaders do the work of clients, so those brokers reach their limit first.",
		Fix:         "Give partitions back to their preferred leaders, or choose those anew.",
	}
	led, preferred := map[int32]int{}, map[int32]int{}
	for _, b := range c.Brokers {
		if !b.Down {
			led[b.ID], preferred[b.ID] = 0, 0
		}
	}
	for _, p := range c.partitions() {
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

func forgottenThrottle(c *Cluster) Finding {
	f := Finding{
		Check: "forgotten-throttle", Severity: Warning, Summary: "Replication is throttled, though nothing is moving",
		Consequence: "A copy that falls out of sync catches up at the throttled rate, or never.",
		Fix:         "Remove the throttle.",
	}
	for _, p := range c.partitions() {
		if len(p.Adding)+len(p.Removing) > 0 {
			return f
		}
	}
	const remove = "tidemark configs --alter --entity-type %s --entity-name=%v --delete-config %s,%s"
	for _, t := range c.Topics {
		if t.Throttled {
			f.add("topic "+t.Name, fmt.Sprintf(remove, "topics", t.Name, LeaderThrottledKey, FollowerThrottledKey))
		}
	}
	for _, b := range c.Brokers {
		if b.Throttled {
			f.add(fmt.Sprint("broker ", b.ID), fmt.Sprintf(remove, "brokers", b.ID, LeaderRateKey, FollowerRateKey))
		}
	}
	return f
}

func unfinishedUpgrade(c *Cluster) Finding {
	f := Finding{
		Check: "unfinished-upgrade", Severity: Note, Summary: "The cluster level can be raised",
		Consequence: "What needs the newer formats stays off, including some protection against damage and mistakes.",
		Fix:         "Raise the level, once you are sure that no node has to go back to the older release.",
	}
	if c.Level > 0 && c.ReachableLevel > c.Level {
		f.add(fmt.Sprintf("the cluster is at level %d, and every node knows level %d", c.Level, c.ReachableLevel), "tidemark cluster-level raise")
	}
	return f
}
