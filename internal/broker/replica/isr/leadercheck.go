package isr

import "time"

// StartCheck starts to find out whether this leader has been replaced, and returns
// the number of the leadership check, for ConfirmedCheck to reach.
//
// A check is a write of no records, and is confirmed by the rule that commits one.
// Any successor comes from the maximal ISR, and never again follows this epoch. So
// if all of them answer in it, none had taken over when the check started. Below
// min ISR that proves nothing, as replicas outside the ISR are electable too.
func (l *Leader) StartCheck(now time.Time) int64 {
	l.startClocks(l.end, now)
	l.check++
	return l.check
}

// LatestCheck returns the number of the latest leadership check.
func (l *Leader) LatestCheck() int64 { return l.check }

// ConfirmedCheck returns the number of the latest leadership check that has succeeded.
func (l *Leader) ConfirmedCheck() int64 { return l.confirmed }

// OwesCheck reports whether the follower has yet to answer a leadership check in progress.
func (l *Leader) OwesCheck(id int32) bool {
	if l.confirmed == l.check {
		return false
	}
	f := l.follower(id)
	return f != nil && l.owesCheck(f)
}

func (l *Leader) owesCheck(f *Follower) bool { return max(f.check, l.confirmed) < l.check }

// AckedCheck notes that a follower's report, which Acked has accepted, was made in
// reply to a message that left when LatestCheck was check. A report that merely arrives
// after a leadership check may be older than it.
func (l *Leader) AckedCheck(id int32, check int64, now time.Time) {
	if f := l.follower(id); f != nil && check > f.check {
		if f.check = check; f.End >= l.end {
			f.progressed = now
		}
	}
}
