package controller

import (
	"cmp"
	"slices"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// basis says why an election's winner can be trusted.
type basis int

const (
	// noWinner leaves the partition without a leader.
	noWinner basis = iota
	// inSync and eligible winners are known to have every committed record.
	inSync
	eligible
	// bestLog has all that survived the crashes of those that had everything.
	bestLog
	// unclean is the best that answered, and may miss committed records.
	unclean
)

// ballot is all that an election depends on.
type ballot struct {
	*metadata.Partition
	// usable reports whether a replica is alive, staying, and on a working disk.
	usable func(id int32) bool
	// logs holds the current reports about the replicas' logs.
	logs map[int32]LogReport
	// patient is set while it is still worth waiting for more reports.
	patient bool
	// preferred asks for the first replica, if it is in sync.
	preferred bool
	// unclean allows the loss of committed records; forced says that an
	// operator asked for it, and so does not expect the dead to return.
	unclean, forced bool
}

// elect is the one place where leaders are chosen.
func elect(b ballot) (int32, basis) {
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
	candidates := eligibleIn(b.Partition)
	for _, id := range b.Replicas {
		if qualifies(id, candidates) {
			return id, eligible
		}
	}
	if id := b.recoverable(); id != metadata.NoBroker {
		return id, bestLog
	}
	if id := b.leastLossy(); id != metadata.NoBroker {
		return id, unclean
	}
	return metadata.NoBroker, noWinner
}

// recoverable returns the best log once no replica is known to be complete, and
// all have reported. The first to return, or the last to lead, proves nothing.
// Nor is it enough to hear the last known ELR: a replica is struck off once min
// ISR others remain, though those may be dead already, or about to lose records
// that it keeps. A missing log may be better than any that is reported.
func (b ballot) recoverable() int32 {
	switch {
	case len(b.ELR) > 0 || len(b.LastKnownELR) == 0 || len(b.Missing) > 0:
		return metadata.NoBroker
	case len(b.Replicas) == 1 && b.usable(b.Replicas[0]):
		return b.Replicas[0]
	case slices.ContainsFunc(b.Replicas, b.silent):
		return metadata.NoBroker
	}
	best := b.best(func(int32) bool { return true })
	if !b.usable(best) {
		return metadata.NoBroker
	}
	return best
}

// leastLossy returns the best log that answers, if an unclean election is allowed.
func (b ballot) leastLossy() int32 {
	if !b.unclean {
		return metadata.NoBroker
	}
	live := only(b.Replicas, b.usable)
	if b.forced && len(live) == 1 {
		return live[0]
	}
	// After an outage brokers return moments apart. Waiting those moments for
	// one that has everything is better than losing records to the first.
	awaitsBetter := !b.forced && (len(b.ELR) > 0 || slices.ContainsFunc(b.Replicas, b.silent))
	if b.patient && (awaitsBetter || b.awaitsLiveReplica()) {
		return metadata.NoBroker
	}
	return b.best(b.usable)
}

func (b ballot) silent(id int32) bool {
	_, reported := b.logs[id]
	return !reported
}

func (b ballot) awaitsLiveReplica() bool {
	return slices.ContainsFunc(b.Replicas, func(id int32) bool { return b.usable(id) && b.silent(id) })
}

// best returns the replica whose log ends in the highest epoch, and among those
// the longest: a longer log of an older epoch holds records that were replaced.
// Ties go to a usable replica, then by assignment order.
func (b ballot) best(among func(id int32) bool) int32 {
	best := metadata.NoBroker
	for _, id := range b.Replicas {
		if b.silent(id) || !among(id) {
			continue
		}
		order := cmp.Or(cmp.Compare(b.logs[id].LastEpoch, b.logs[best].LastEpoch), cmp.Compare(b.logs[id].End, b.logs[best].End))
		if best == metadata.NoBroker || order > 0 || order == 0 && !b.usable(best) {
			best = id
		}
	}
	return best
}
