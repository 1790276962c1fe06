package group

import (
	"maps"
	"time"

	"github.com/tidemark-log/tidemark/internal/broker/group/streams"
)

// currentTasks is what a member holds on the way to its target. A task is both
// assigned and revoking while it turns from active into a copy.
type currentTasks struct {
	epoch, previousEpoch int32
	state                memberState
	assigned, revoking   streams.Tasks
	activeSince          map[streams.Task]int32 // the member epoch at which it got each active task of the two
}

func (s *streamsGroup) claim(mem *streamsMember) {
	s.endpoints.outdated = s.endpoints.outdated || mem.endpoint != nil
	for _, held := range []streams.Tasks{mem.assigned, mem.revoking} {
		for task, role := range held {
			if s.holders[processTask{mem.process, task}] = mem; role == streams.Active {
				s.active[task] = mem
			}
		}
	}
}

func (s *streamsGroup) release(mem *streamsMember) {
	s.endpoints.outdated = s.endpoints.outdated || mem.endpoint != nil
	for _, held := range []streams.Tasks{mem.assigned, mem.revoking} {
		for task, role := range held {
			if delete(s.holders, processTask{mem.process, task}); role == streams.Active {
				delete(s.active, task)
			}
		}
	}
}

// mayTake reports that no other member stands between this one and a task in that role.
func (s *streamsGroup) mayTake(mem *streamsMember, task streams.Task, role streams.Role) bool {
	free := func(holder *streamsMember) bool { return holder == nil || holder == mem }
	return free(s.holders[processTask{mem.process, task}]) && (role != streams.Active || free(s.active[task]))
}

// canAdvance reports whether a member that waits for others could now get more.
func (s *streamsGroup) canAdvance(mem *streamsMember) bool {
	for task, role := range mem.target {
		if mem.assigned[task] != role && s.mayTake(mem, task, role) {
			return true
		}
	}
	return false
}

// mayStillUse reports that a member has not confirmed giving up all that it is revoking.
// Owned is what it says it has, or nil if it does not say.
func (c *currentTasks) mayStillUse(owned streams.Tasks) bool {
	for task := range c.revoking {
		if owned == nil || owned[task] != 0 && !c.assigned.Covers(task, owned[task]) {
			return true
		}
	}
	return false
}

// reconcile takes a member's next step towards its target, and reports whether its
// assignment changed. A task is never active on one member while it may be on another,
// and never given to a thread while another thread of that process may have it open.
//
// A task that stays with the member changes its role in one step, so that the
// member keeps the task's state open, which for a store in memory is to keep it at all.
func (s *streamsGroup) reconcile(mem *streamsMember, owned streams.Tasks) bool {
	switch sameTarget := mem.epoch == s.epoch; {
	case mem.state == memberUnrevoked && mem.mayStillUse(owned),
		mem.state == memberStable && sameTarget,
		mem.state == memberUnreleased && sameTarget && !s.canAdvance(mem):
		return false
	}
	next := mem.withoutUnwanted()
	s.release(mem)
	// A member that has only just taken over has no epoch to stay at.
	if next.mayStillUse(owned) && mem.epoch > epochJoin {
		next.state = memberUnrevoked
	} else {
		s.advance(mem, &next)
	}
	changed := !maps.Equal(next.assigned, mem.assigned)
	if changed || len(mem.revoking) > 0 {
		s.lastChange, mem.warmingSince = s.m.now, s.m.now
	}
	mem.currentTasks, mem.rebalanceDeadline = next, time.Time{}
	s.claim(mem)
	if next.state == memberUnrevoked {
		s.startRebalanceTimeout(mem)
	}
	s.storeCurrent(mem)
	return changed
}

// withoutUnwanted starts to revoke what the target lacks, and gains nothing.
func (mem *streamsMember) withoutUnwanted() currentTasks {
	next := currentTasks{
		epoch: mem.epoch, previousEpoch: mem.epoch,
		assigned: streams.Tasks{}, revoking: streams.Tasks{}, activeSince: map[streams.Task]int32{},
	}
	for task, role := range mem.assigned {
		if role == streams.Active {
			next.activeSince[task] = mem.activeSince[task]
		}
		if !mem.target.Covers(task, role) {
			next.revoking[task] = role
		}
		switch wanted := mem.target[task]; wanted {
		case streams.Active:
			next.assigned[task] = role
		case streams.Standby, streams.Warmup:
			next.assigned[task] = wanted
		}
	}
	return next
}

// advance moves to the group's epoch with as much of the target as is free.
func (s *streamsGroup) advance(mem *streamsMember, next *currentTasks) {
	for task := range next.revoking {
		delete(next.activeSince, task)
	}
	next.epoch, next.revoking = s.epoch, nil
	for task, role := range mem.target {
		switch {
		case next.assigned[task] == role:
		case !s.mayTake(mem, task, role):
			next.state = memberUnreleased
		default:
			if next.assigned[task] = role; role == streams.Active {
				next.activeSince[task] = s.epoch
			}
		}
	}
}

// restart is for a member that has closed all its tasks. It keeps those that its
// process, which may be a new one, can have. The caller releases and claims.
func (s *streamsGroup) restart(mem *streamsMember, epoch int32) {
	next := currentTasks{epoch: epoch, previousEpoch: epochJoin, assigned: streams.Tasks{}, activeSince: map[streams.Task]int32{}}
	for task, role := range mem.assigned {
		if !s.mayTake(mem, task, role) {
			continue
		}
		if next.assigned[task] = role; role == streams.Active {
			next.activeSince[task] = mem.activeSince[task]
		}
	}
	mem.currentTasks, mem.rebalanceDeadline = next, time.Time{}
}
