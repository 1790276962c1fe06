package isr

import (
	"math"
	"time"
)

// Position is what a follower reports of its log.
type Position struct {
	// End acknowledges every record below it.
	End int64
	// Start is the first offset that the follower still holds.
	Start int64
	// Cleaned is the offset up to which it has compacted.
	Cleaned int64
}

// Follower is what the leader knows of another replica.
type Follower struct {
	ID int32
	Position
	// Connected is set from a report until the follower stops fetching.
	Connected bool
	// InSync tells whether it is in the committed ISR, and Since from when, as
	// far as this epoch goes back.
	InSync bool
	Since  time.Time
	// CaughtUp is the latest moment whose whole log the follower is known to hold.
	// It is zero for an outsider that has yet to show that.
	CaughtUp time.Time

	brokerEpoch int64
	check       int64 // the latest leadership check that it has answered
	// A busy follower may never stand at the very end of the log. It proves
	// that it keeps up by reaching target, where the log ended at targetTime.
	target      int64
	targetTime  time.Time
	progressed  time.Time // when End last rose, or the follower last had nothing to do
	reported    time.Time // when it last gave its Position
	rejoinAfter time.Time // it may not rejoin before this
}

func newFollower(id int32, inSync bool, now time.Time) Follower {
	f := Follower{
		ID:         id,
		Position:   Position{End: Unknown, Start: Unknown, Cleaned: Unknown},
		Since:      now,
		target:     math.MaxInt64,
		progressed: now,
	}
	if inSync {
		f.CaughtUp = now
	}
	return f
}

func (l *Leader) follower(id int32) *Follower {
	for i := range l.followers {
		if l.followers[i].ID == id {
			return &l.followers[i]
		}
	}
	return nil
}

// Followers returns the other assigned replicas. The slice is read-only, and
// valid until the next input.
func (l *Leader) Followers() []Follower { return l.followers }

// InSync reports whether the broker is a follower in the maximal ISR.
func (l *Leader) InSync(id int32) bool {
	f := l.follower(id)
	return f != nil && l.inMaximalISR(f)
}

// Acked takes in a follower's report. The caller has checked that it names this
// leader epoch and that the follower's log is a prefix of the leader's. Acked
// ignores it, and returns false, if it comes from an unassigned replica or from
// an older broker epoch, or claims more than the leader has.
func (l *Leader) Acked(id int32, brokerEpoch int64, at Position, env Env) bool {
	f := l.follower(id)
	if f == nil || at.End > l.end {
		return false
	}
	if registered, _ := env.Brokers.Active(id); brokerEpoch < max(registered, f.brokerEpoch) {
		return false
	}
	if at.End > f.End {
		f.progressed = env.Now
	}
	switch {
	case at.End == l.end:
		f.CaughtUp = env.Now
	case at.End >= f.target:
		f.CaughtUp = f.targetTime
	}
	if at.End >= f.target || f.target == math.MaxInt64 {
		f.target, f.targetTime = l.end, env.Now
	}
	f.Position, f.brokerEpoch, f.Connected, f.reported = at, brokerEpoch, true, env.Now
	return true
}

// Disconnected notes that the follower has stopped fetching this partition.
// A member stays in sync until it misses a record or a leadership check.
func (l *Leader) Disconnected(id int32) {
	if f := l.follower(id); f != nil {
		f.Connected = false
	}
}

// DiscountPause takes a pause of the leader's process off every follower's clocks.
func (l *Leader) DiscountPause(delay time.Duration) {
	for i := range l.followers {
		if f := &l.followers[i]; l.inMaximalISR(f) {
			f.CaughtUp, f.targetTime, f.progressed = f.CaughtUp.Add(delay), f.targetTime.Add(delay), f.progressed.Add(delay)
		}
	}
}

// LowWatermark returns the lowest log start among the followers on active
// brokers and the leader, whose own is start.
func (l *Leader) LowWatermark(start int64, brokers Brokers) int64 {
	for i := range l.followers {
		if _, active := brokers.Active(l.followers[i].ID); active {
			start = min(start, l.followers[i].Start)
		}
	}
	return start
}

// Cleaned returns the offsets that every replica, dead or alive, and that any is
// known to have compacted past. The leader itself has reached own.
//
// It leaves out a follower that has been disconnected and out of sync since before
// cutoff, unless that one is eligible to lead.
func (l *Leader) Cleaned(own int64, cutoff time.Time, eligible func(id int32) bool) (all, some int64) {
	all, some = own, own
	for i := range l.followers {
		f := &l.followers[i]
		if f.Connected || l.inMaximalISR(f) || f.Since.After(cutoff) || f.reported.After(cutoff) || eligible(f.ID) {
			all, some = min(all, f.Cleaned), max(some, f.Cleaned)
		}
	}
	return all, some
}
