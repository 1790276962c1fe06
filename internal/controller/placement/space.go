package placement

import (
	"cmp"
	"slices"
)

// A disk is relieved once it is fuller than relieveAbove, and no move fills it beyond
// fillUpTo. The distance between the two keeps replicas from going back and forth.
const (
	relieveAbove = 0.85
	fillUpTo     = 0.80
	// alike is the difference below which two disks count as equally full.
	alike = 0.01
)

// Space is the size of a disk, or of all of a broker's, in bytes. The zero value is a disk
// of unknown size, which always has room.
type Space struct{ Total, Free int64 }

// Plus returns the sum of the two.
func (s Space) Plus(t Space) Space { return Space{s.Total + t.Total, s.Free + t.Free} }

// With returns the space that is left once so many bytes are added.
func (s Space) With(bytes int64) Space { return Space{s.Total, s.Free - bytes} }

// Used returns the share that is in use.
func (s Space) Used() float64 {
	if s.Total <= 0 {
		return 0
	}
	return 1 - float64(s.Free)/float64(s.Total)
}

// NearlyFull reports whether a plan would move replicas off the disk.
func (s Space) NearlyFull() bool { return s.Used() > relieveAbove }

// Fits reports whether so many more bytes leave room for the disk's own writes.
func (s Space) Fits(bytes int64) bool { return s.Total <= 0 || s.Free-bytes >= min(s.Total/50, 1<<30) }

// holds reports whether b has the partition before the plan.
func (p *planner) holds(i, b int) bool {
	return slices.Contains(p.partitions[i].Replicas, p.brokers[b].ID)
}

// fits reports whether b can store the partition even if all its copies arrive before any replica leaves.
func (p *planner) fits(i, b int) bool {
	return p.brokers[b].Space.Fits(p.arriving[b]+p.partitions[i].Bytes) || p.holds(i, b)
}

// roomy reports whether b can store the partition and keep a reserve.
func (p *planner) roomy(i, b int) bool {
	return p.space[b].With(p.partitions[i].Bytes).Used() <= fillUpTo && p.fits(i, b)
}

// hasRoom also lets a replica pass between disks that are both short of space, if that makes neither the fuller.
func (p *planner) hasRoom(i, from, to int) bool {
	return p.space[to].With(p.partitions[i].Bytes).Used() <= max(fillUpTo, p.space[from].Used()+alike) && p.fits(i, to)
}

// shortage ranks the brokers for a replica that has to go somewhere.
func (p *planner) shortage(i, b int) int {
	switch {
	case p.roomy(i, b):
		return 0
	case p.fits(i, b):
		return 1
	}
	return 2
}

// relieve moves few bytes off each broker that is nearly full, to those with the most room.
func (p *planner) relieve() {
	if !slices.ContainsFunc(p.space, Space.NearlyFull) {
		return
	}
	for from, held := range partitionsByBroker(len(p.brokers), p.sets, len(p.brokers)) {
		if !p.space[from].NearlyFull() {
			continue
		}
		held = slices.DeleteFunc(held, func(i int) bool { return p.partitions[i].Pinned || p.partitions[i].Bytes == 0 })
		slices.SortStableFunc(held, func(i, j int) int { return cmp.Compare(p.partitions[j].Bytes, p.partitions[i].Bytes) })
		enough := func(i int) bool { return p.space[from].With(-p.partitions[i].Bytes).Used() <= fillUpTo }
		for at, i := range held {
			if p.space[from].Used() <= fillUpTo {
				break
			}
			if at+1 < len(held) && enough(held[at+1]) && p.roomiest(held[at+1], from) >= 0 {
				continue // A smaller one will do.
			}
			if to := p.roomiest(i, from); to >= 0 {
				p.replace(i, from, to, DiskSpace)
			}
		}
	}
}

// roomiest returns the emptiest broker that can take from's replica and keep a reserve, or -1.
func (p *planner) roomiest(i, from int) int {
	best := -1
	for to := range p.brokers {
		if p.roomy(i, to) && p.canReplace(p.sets[i], from, to) && (best < 0 || p.space[to].Used() < p.space[best].Used()) {
			best = to
		}
	}
	return best
}
