package isr

import "time"

// CallRoll starts to find out whether this leader has been replaced, and returns
// the number of the roll call, for Confirmed to reach.
//
// A roll call is a write of no records, and is confirmed by the rule that commits
// one. Any successor comes from the maximal ISR, and never again follows this
// epoch. So if all of them answer in it, none had taken over when the roll was
// called. Below min ISR that proves nothing, as outsiders are electable too.
func (l *Leader) CallRoll(now time.Time) int64 {
	l.expect(l.end, now)
	l.roll++
	return l.roll
}

// Roll returns the number of the latest roll call.
func (l *Leader) Roll() int64 { return l.roll }

// Confirmed returns the number of the latest roll call that has succeeded.
func (l *Leader) Confirmed() int64 { return l.confirmed }

// Calls reports whether the follower has yet to answer a roll call in progress.
func (l *Leader) Calls(id int32) bool {
	if l.confirmed == l.roll {
		return false
	}
	f := l.follower(id)
	return f != nil && l.absent(f)
}

func (l *Leader) absent(f *Follower) bool { return max(f.roll, l.confirmed) < l.roll }

// Present notes that a follower's report, which Acked has accepted, was made in
// reply to a message that left when Roll was roll. A report that merely arrives
// after a roll call may be older than it.
func (l *Leader) Present(id int32, roll int64, now time.Time) {
	if f := l.follower(id); f != nil && roll > f.roll {
		if f.roll = roll; f.End >= l.end {
			f.progressed = now
		}
	}
}
