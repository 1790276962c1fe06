package controller

import (
	"cmp"
	"slices"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// basis says why an election's winner can be trusted.
type basis int

const (
	// noLeader leaves the partition without a leader.
	noLeader basis = iota
	// inSync and eligible leaders are known to have every committed record.
	inSync
	eligible
	// bestLog is the most complete log after every trusted replica has crashed.
	bestLog
	// unclean is the best log that was reported, and may miss committed records.
	unclean
)

// election is all that an election depends on.
type election struct {
	*metadata.Partition
	// usable reports whether a replica is alive, staying, and on a working disk.
	usable func(id int32) bool
	// logs holds the current reports about the replicas' logs.
	logs map[int32]LogReport
	// awaitReports is set until logReportTimeout has passed since the latest report.
	awaitReports bool
	// preferred asks for the first replica, if it is in sync.
	preferred bool
	// unclean allows the loss of committed records; forced says that an
	// operator asked for it, and so does not expect the dead to return.
	unclean, forced bool
}

// chooseLeader is the one place where leaders are chosen. It tries the preferred leader if
// asked to, the current one, the ISR, the ELR, the best log of all replicas, and last
// an unclean election.
func chooseLeader(b election) (int32, basis) {
	qualifies := func(id int32, among []int32) bool { return slices.Contains(among, id) && b.usable(id) }
	if b.preferred && qualifies(b.Replicas[0], b.ISR) {
		return b.Replicas[0], inSync
	}
	if qualifies(b.Leader, b.ISR) {
		return b.Leader, inSync
	}
	for _, id := range b.Replicas {
		if qualifies(id, b.ISR) {
			return id, inSync
		}
	}
	candidates := electableELR(b.Partition)
	for _, id := range b.Replicas {
		if qualifies(id, candidates) {
			return id, eligible
		}
	}
	if id := b.bestOfAll(); id != metadata.NoBroker {
		return id, bestLog
	}
	if id := b.uncleanLeader(); id != metadata.NoBroker {
		return id, unclean
	}
	return metadata.NoBroker, noLeader
}

// bestOfAll returns the replica with the best log, once none is known to be complete
// and all have reported. Neither the first to return nor the last leader need have it.
// Reports from the last known ELR are not enough: a replica leaves that set once min
// ISR others remain, and those may then lose records that it still has. A missing log
// may be better than any that is reported.
func (b election) bestOfAll() int32 {
	switch {
	case len(b.ELR) > 0 || len(b.LastKnownELR) == 0 || len(b.Missing) > 0:
		return metadata.NoBroker
	case len(b.Replicas) == 1 && b.usable(b.Replicas[0]):
		return b.Replicas[0]
	case slices.ContainsFunc(b.Replicas, b.unreported):
		return metadata.NoBroker
	}
	best := b.best(func(int32) bool { return true })
	if !b.usable(best) {
		return metadata.NoBroker
	}
	return best
}

// uncleanLeader returns the best log that answers, if an unclean election is allowed.
func (b election) uncleanLeader() int32 {
	if !b.unclean {
		return metadata.NoBroker
	}
	live := only(b.Replicas, b.usable)
	if b.forced && len(live) == 1 {
		return live[0]
	}
	// After an outage brokers return moments apart. Waiting those moments for
	// one that has everything is better than losing records to the first.
	awaitsBetter := !b.forced && (len(b.ELR) > 0 || slices.ContainsFunc(b.Replicas, b.unreported))
	if b.awaitReports && (awaitsBetter || b.awaitsLiveReplica()) {
		return metadata.NoBroker
	}
	return b.best(b.usable)
}

func (b election) unreported(id int32) bool {
	_, reported := b.logs[id]
	return !reported
}

func (b election) awaitsLiveReplica() bool {
	return slices.ContainsFunc(b.Replicas, func(id int32) bool { return b.usable(id) && b.unreported(id) })
}

// best returns the replica whose log ends in the highest epoch, and among those
// the longest: a longer log of an older epoch holds records that were replaced.
// Ties go to a usable replica, then by assignment order.
func (b election) best(among func(id int32) bool) int32 {
	best := metadata.NoBroker
	for _, id := range b.Replicas {
		if b.unreported(id) || !among(id) {
			continue
		}
		order := cmp.Or(cmp.Compare(b.logs[id].LastEpoch, b.logs[best].LastEpoch), cmp.Compare(b.logs[id].End, b.logs[best].End))
		if best == metadata.NoBroker || order > 0 || order == 0 && !b.usable(best) {
			best = id
		}
	}
	return best
}

func (d *decision) newElection(c *partitionChange) election {
	b := election{Partition: &c.Partition, usable: c.usable, preferred: c.preferred}
	if len(c.ISR) == 0 {
		b.logs, b.awaitReports = d.reportsFor(c)
		b.unclean, b.forced = c.forceUnclean || d.allowsUnclean(c), c.forceUnclean
	}
	return b
}
