package isr

import (
	"fmt"
	"time"
)

// Write is a write that waits for its commit. The zero Write stands for none.
type Write struct {
	End   int64
	Since time.Time
}

// Tick is Step for the passing of time: it also proposes to shrink the ISR.
// The caller names the write that has waited longest.
func (l *Leader) Tick(env Env, oldest Write) *Proposal {
	if p := l.Step(env); p != nil || l.pending != nil {
		return p
	}
	removals := l.lagging(env)
	if len(removals) == 0 {
		removals = l.stalled(env, oldest)
	}
	if len(removals) == 0 {
		return nil
	}
	return l.propose(removals)
}

// lagging returns the members that have been behind for the whole lag limit.
func (l *Leader) lagging(env Env) (removals []Change) {
	for i := range l.followers {
		f := &l.followers[i]
		if behind := env.Now.Sub(f.CaughtUp); f.InSync && l.behind(f) && behind > env.Limits.Lag {
			removals = append(removals, l.removal(f, "it has not caught up for", behind))
		}
	}
	return removals
}

// stalled returns the members that hold up commits, if all of them can be
// spared: min ISR and a second copy must remain, on followers that are plainly
// at work. Otherwise the fault may be the leader's, and eviction would remove
// the very replicas that could take over.
func (l *Leader) stalled(env Env, oldest Write) (removals []Change) {
	if !l.commitPending() {
		return nil
	}
	for i := range l.followers {
		f := &l.followers[i]
		if !f.InSync || !l.behind(f) {
			continue
		}
		silent := env.Now.Sub(f.progressed)
		switch {
		case silent > env.Limits.Stall:
			removals = append(removals, l.removal(f, "it has copied nothing for", silent))
		case silent > env.Limits.Stall/2:
			return nil
		case oldest != Write{} && f.End < oldest.End && env.Now.Sub(oldest.Since) > env.Limits.Stall:
			removals = append(removals, l.removal(f, "it has held up a write for", env.Now.Sub(oldest.Since)))
		}
	}
	if len(l.assignment.ISR)-len(removals) < max(l.assignment.MinISR, 2) {
		return nil
	}
	for _, c := range removals {
		// Each return of a follower that stalls again costs producers a pause.
		l.follower(c.ID).rejoinAfter = env.Now.Add(env.Limits.Stall)
	}
	return removals
}

func (l *Leader) removal(f *Follower, fault string, d time.Duration) Change {
	where := "has not reported to this leader"
	if f.End >= l.end {
		where = "does not confirm that it still follows this leader"
	} else if f.End != Unknown {
		where = fmt.Sprintf("stands at offset %d of %d", f.End, l.end)
	}
	return Change{ID: f.ID, Reason: fmt.Sprintf("%s %v, and %s", fault, d.Round(100*time.Millisecond), where)}
}

// Isolated reports whether the leader should hand over: commits are held up, and
// every follower that the controller still hears from has fallen silent. That
// takes two of them. With one, either end may be at fault.
func (l *Leader) Isolated(env Env) bool { return l.followersSilent(env, env.Limits.Isolation) }

// Drainable reports whether a successor could be expected to drain this leader. That is
// not so while a member has yet to fetch in this epoch, unless it has stalled, nor once
// the leader seems to be isolated.
func (l *Leader) Drainable(env Env) bool {
	for i := range l.followers {
		if f := &l.followers[i]; f.InSync && f.End == Unknown && env.Now.Sub(f.Since) <= env.Limits.Stall {
			return false
		}
	}
	return !l.followersSilent(env, env.Limits.Stall/2)
}

// followersSilent is Isolated for followers that have been silent for longer than limit.
func (l *Leader) followersSilent(env Env, limit time.Duration) bool {
	if !l.commitPending() {
		return false
	}
	silent, successor := 0, false
	for i := range l.followers {
		f := &l.followers[i]
		if _, active := env.Brokers.Active(f.ID); !active {
			continue
		}
		if !l.behind(f) || env.Now.Sub(f.progressed) <= limit {
			return false
		}
		silent++
		successor = successor || f.InSync
	}
	return silent >= 2 && successor
}
