package doctor

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

const safeFactor, safeMinISR = metadata.SafeFactor, metadata.SafeMinISR

// durability finds the settings under which a failure loses records or stops writes.
func durability(view *cluster.View) []Finding {
	return slices.Concat([]Finding{weakAcks(view), uncleanElection(view), defaultMinISR(view), brokersDiffer(view)}, replication(view), []Finding{oneRack(view), quorumSize(view)})
}

func weakAcks(view *cluster.View) Finding {
	f := Finding{
		Check: "weak-acks", Severity: Warning, Summary: "Clients write with acks 0 or 1",
		Consequence: "They are told that a record is safe before it is copied, and lose it if the leader then fails.",
		Fix:         "Put this in the properties of each of those producers. They stay listed for an hour after their last such write.",
	}
	// Each leader that a client writes to reports it.
	for _, w := range slices.Compact(slices.SortedFunc(slices.Values(view.WeakWriters), status.WeakWriter.Compare)) {
		f.add(fmt.Sprintf("client %q at %s, to %s with acks=%d", w.ClientID, w.Host, w.Topic, w.Acks), "acks=all")
	}
	return f
}

func uncleanElection(view *cluster.View) Finding {
	f := Finding{
		Check: "unclean-election", Severity: Warning, Summary: "Topics allow unclean elections",
		Consequence: "A copy that lacks acknowledged records may be made leader, and those records are then dropped from every copy.",
		Fix:         "Turn it off. The partition then waits for a complete copy.",
	}
	for _, t := range view.Topics {
		if t.UncleanElection {
			f.add(t.Name, setConfig(t, "unclean.leader.election.enable=false"))
		}
	}
	return f
}

func defaultMinISR(view *cluster.View) Finding {
	f := Finding{
		Check: "default-min-isr-1", Severity: Warning, Summary: "The cluster's min.insync.replicas is 1",
		Consequence: "Every topic that does not set its own, new ones too, lets a lone leader acknowledge records that its disk can lose.",
		Fix:         "Remove the value, and any such line in the brokers' files. Partitions with three or more copies then need two in sync, and others one.",
	}
	if view.DefaultMinISR != 1 || len(view.Brokers) < safeFactor {
		return f
	}
	change := "--delete-config min.insync.replicas"
	if view.Level < metadata.Level2 {
		change = "--add-config min.insync.replicas=2"
		f.Fix = "Raise it. Topics with two copies then need both, unless they set a value of their own."
	}
	f.add("the default of all brokers", "tidemark configs --alter --entity-type brokers --entity-default "+change)
	return f
}

func brokersDiffer(view *cluster.View) Finding {
	f := Finding{
		Check: "brokers-differ", Severity: Warning, Summary: "Brokers differ in settings that have one value across the cluster",
		Consequence: "The safest value applies on all of them. It ends when the last broker that states it is changed or retired.",
		Fix:         "Give every broker's file the same lines and restart the brokers in turn, or set the value for the whole cluster.",
	}
	for _, d := range view.Disagreements {
		f.add(d.String(), fmt.Sprintf("tidemark configs --alter --entity-type brokers --entity-default --add-config %s=VALUE", d.Key))
	}
	return f
}

// replication puts each topic under the first of its findings that fits.
func replication(view *cluster.View) []Finding {
	internal := Finding{
		Check: "weak-internal-topic", Severity: Warning, Summary: "Internal topics do not outlast one failure",
		Consequence: "One broker's failure can lose or block the offsets of groups, or the state of transactions.",
	}
	single := Finding{
		Check: "single-copy", Severity: Warning, Summary: "Topics have a single copy",
		Consequence: "They are offline whenever their broker is, and lost with its disk.",
	}
	low := Finding{
		Check: "min-isr-1", Severity: Warning, Summary: "Topics have several copies, but min.insync.replicas=1",
		Consequence: "Once the followers drop out, acks=all is met by the leader alone, and its disk holds the only copy.",
	}
	tight := Finding{
		Check: "min-isr-equals-factor", Severity: Warning, Summary: "Topics need every copy to be in sync",
		Consequence: "Stopping any one of their brokers, even for an upgrade, stops their writes.",
	}
	for _, t := range view.Topics {
		factor := t.Factor()
		var f *Finding
		switch {
		case factor == 0 || t.MinISR >= safeMinISR && t.MinISR < factor:
			continue
		case t.Internal:
			f = &internal
		case factor == 1:
			f = &single
		case t.MinISR == 1:
			f = &low
		default:
			f = &tight
		}
		f.Subjects = append(f.Subjects, fmt.Sprintf("%s (factor %d, min ISR %d)", t.Name, factor, t.MinISR))
		f.Commands = append(f.Commands, makeSafe(t)...)
		f.Fix = "Keep at least three copies, and require at least two, but not all, to be in sync."
		if len(view.Brokers) < safeFactor {
			f.Fix += " That takes three brokers, so add some first."
		}
	}
	return []Finding{internal, single, low, tight}
}

func makeSafe(t *cluster.Topic) (commands []string) {
	factor := max(t.Factor(), safeFactor)
	if t.Factor() < factor {
		commands = append(commands, setFactor(t, factor))
	}
	if minISR := min(max(t.MinISR, safeMinISR), factor-1); minISR != t.MinISR {
		commands = append(commands, setConfig(t, fmt.Sprint("min.insync.replicas=", minISR)))
	}
	return commands
}

func oneRack(view *cluster.View) Finding {
	f := Finding{
		Check: "one-rack", Severity: Warning, Summary: "Partitions have all their copies in one rack",
		Consequence: "Losing that rack takes them offline, and destroying it loses them.",
		Fix:         "Spread the copies over the racks.",
	}
	racks := racksOf(view)
	if len(racks) == 1 {
		f.Fix = "Add brokers in other racks, then spread the copies."
	}
	for _, rack := range slices.Sorted(maps.Keys(racks)) {
		for _, p := range view.Partitions() {
			if len(p.Replicas) > 1 && len(p.Replicas.Without(racks[rack]...)) == 0 {
				f.add(fmt.Sprintf("%s in %s", p.PartitionID, rack), "tidemark rebalance")
			}
		}
	}
	return f
}

func quorumSize(view *cluster.View) Finding {
	f := Finding{Check: "quorum-size", Fix: "Start a further node with the controller role, and add it. Three or five is best."}
	voters, _ := view.Voters()
	switch n := len(voters); {
	case n == 1:
		f.Severity, f.Summary = Warning, "There is a single controller"
		f.Consequence = "While it is down nothing fails over, and its disk holds the only copy of the metadata."
	case n == 2:
		f.Severity, f.Summary = Warning, "There are two controllers"
		f.Consequence = "A majority of two is both, so losing either stops failover."
	case n > 0 && n%2 == 0:
		f.Severity, f.Summary = Note, "The number of controllers is even"
		f.Consequence = fmt.Sprintf("%d outlast no more failures than %d do.", n, n-1)
	default:
		return f
	}
	for _, id := range voters {
		f.add(fmt.Sprint("controller ", id), "tidemark controllers add ID@HOST:PORT")
	}
	return f
}
