package isr

import (
	"fmt"
	"slices"
	"time"
)

// joinWindow is how far behind an outsider may be for the high watermark to
// wait for it. It bounds the pause that a returning replica causes producers.
const joinWindow = 100 * time.Millisecond

// maybeExpand proposes to add a follower that has caught up, unless a proposal is pending.
func (l *Leader) maybeExpand(env Env) *Proposal {
	if l.pending != nil {
		return nil
	}
	if l.assignment.Recovering {
		return l.propose(nil)
	}
	for i := range l.followers {
		f := &l.followers[i]
		// A new leader's high watermark may trail what its predecessor
		// committed, but all of that lies below the start of the epoch.
		if f.InSync || f.End < max(l.highWatermark, l.epochStart) || !l.mayJoin(f, env) {
			continue
		}
		// Where the high watermark stands still, reaching it is no sign of life.
		if f.End < l.end && env.Now.Sub(f.CaughtUp) > min(env.Limits.Stall, env.Limits.Lag) {
			continue
		}
		p := l.propose([]Change{{ID: f.ID, Joins: true, Reason: fmt.Sprintf("it caught up at offset %d", f.End)}})
		p.ISR = append(p.ISR, Member{ID: f.ID, BrokerEpoch: f.brokerEpoch})
		l.joiner = f.ID
		return p
	}
	return nil
}

// mayJoin reports whether an outsider may join once its log is long enough.
func (l *Leader) mayJoin(f *Follower, env Env) bool {
	if !f.Connected || env.Now.Before(f.rejoinAfter) || slices.Contains(l.assignment.Offline, f.ID) {
		return false
	}
	epoch, active := env.Brokers.Active(f.ID)
	return active && epoch == f.brokerEpoch
}

// nearlyCaughtUp reports whether the high watermark should wait for an outsider.
// Under steady load, even a fast one might otherwise never reach it.
func (l *Leader) nearlyCaughtUp(f *Follower, env Env) bool {
	return env.Now.Sub(f.CaughtUp) <= joinWindow && l.mayJoin(f, env)
}
