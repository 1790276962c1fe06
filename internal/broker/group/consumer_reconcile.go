package group

import "time"

// memberState says what keeps a member from its target. The values are stored.
type memberState int8

const (
	memberStable     memberState = 0
	memberUnrevoked  memberState = 1 // it has yet to give partitions up
	memberUnreleased memberState = 2 // others have yet to give up partitions meant for it
)

// currentAssignment is what a member holds on the way to its target.
type currentAssignment struct {
	epoch, previousEpoch int32
	state                memberState
	assigned, revoking   assignment
}

func (c *consumerGroup) claim(mem *consumerMember) {
	for _, held := range []assignment{mem.assigned, mem.revoking} {
		for p := range held {
			c.owners[p] = mem
		}
	}
}

func (c *consumerGroup) release(mem *consumerMember) {
	for _, held := range []assignment{mem.assigned, mem.revoking} {
		for p := range held {
			if c.owners[p] == mem {
				delete(c.owners, p)
			}
		}
	}
}

// canAdvance reports whether a member that waits for others could now get more.
func (c *consumerGroup) canAdvance(mem *consumerMember) bool {
	for p := range mem.target {
		if c.owners[p] == nil {
			return true
		}
	}
	return false
}

// reconcile takes a member's next step towards its target, and reports whether
// its assignment changed. Owned is what it says it has, or nil if it does not
// say. A partition is never given to one member while another may be using it.
func (c *consumerGroup) reconcile(mem *consumerMember, owned assignment) bool {
	mayOwn := func(a assignment) bool { return len(a) > 0 && (owned == nil || a.overlaps(owned)) }
	sameTarget := mem.epoch == c.epoch && (c.outdatedBy == "" || mem.assigned.within(mem.target))
	switch {
	case mem.state == memberUnrevoked && mayOwn(mem.revoking),
		mem.state == memberStable && sameTarget,
		mem.state == memberUnreleased && sameTarget && !c.canAdvance(mem):
		return false
	}
	next := currentAssignment{epoch: mem.epoch, previousEpoch: mem.epoch, assigned: assignment{}, revoking: assignment{}}
	for p, epoch := range mem.assigned {
		if mem.target.has(p) {
			next.assigned[p] = epoch
		} else {
			next.revoking[p] = epoch
		}
	}
	c.release(mem)
	// A member that has only just taken over has no epoch to stay at.
	if mayOwn(next.revoking) && mem.epoch > epochJoin {
		next.state = memberUnrevoked
	} else {
		c.advance(mem.target, &next)
	}
	changed := !next.assigned.same(mem.assigned)
	if changed || len(mem.revoking) > 0 {
		c.lastChange = c.m.now
	}
	mem.currentAssignment, mem.rebalanceDeadline = next, time.Time{}
	c.claim(mem)
	if next.state == memberUnrevoked {
		c.startRebalanceTimeout(mem)
	}
	c.storeCurrent(mem)
	return changed
}

// advance moves to the group's epoch with as much of the target as is free.
func (c *consumerGroup) advance(target assignment, next *currentAssignment) {
	next.epoch, next.revoking = c.epoch, nil
	for p := range target {
		switch {
		case next.assigned.has(p):
		case c.owners[p] != nil:
			next.state = memberUnreleased
		default:
			next.assigned[p] = c.epoch
		}
	}
}
