package streams

import (
	"cmp"
	"slices"
)

// AssignorName is the one assignor there is.
const AssignorName = "sticky"

// Member is what the assignor is told of a member.
type Member struct {
	Process  string // the members of a process share its state on disk
	Previous Tasks  // its last target
	// Offsets has the tasks whose state it says it has, and how far that state goes.
	Offsets map[Task]int64
	// CaughtUp reports that it could take a task over without a long restore.
	CaughtUp func(Task) bool
}

// Replicas are a group's settings for the assignor.
type Replicas struct {
	Standby int // for each task with state
	Warmup  int // in the whole group
}

// placement is the assignor's decision on one task.
type placement struct {
	Task
	claims  []claim // the strongest first
	owner   *member // who has it in the balanced assignment
	holders []*process
}

// claim says that a member has some of a task's state.
type claim struct {
	*member
	role   Role // zero if the state is only left over on its disk
	offset int64
}

// rank orders claims by how fresh their state is likely to be.
func (c claim) rank() int { return [...]int{Active: 3, Warmup: 2, Standby: 1}[c.role] }

func (p *placement) give(mem *member, role Role) {
	mem.target[p.Task] = role
	p.holders = append(p.holders, mem.process)
}

func (p *placement) heldBy(process *process) bool { return slices.Contains(p.holders, process) }

// copyRank is the rank of the best claim but the active one.
func (p *placement) copyRank() int {
	for _, c := range p.claims {
		if c.role != Active {
			return c.rank()
		}
	}
	return 0
}

// Assign returns each member's target. Active tasks are spread evenly, those with state
// and all of them alike, and stay put where that allows. A task with state moves
// only to a member that has caught up on it. No process holds a task twice.
//
// The time is n log n in members, tasks and reported offsets.
func (c *ConfiguredTopology) Assign(given []Member, replicas Replicas) []Tasks {
	members, processes := groupByProcess(given)
	if c.Problem == nil && len(members) > 0 {
		stateful, stateless := c.placements(members)
		balance(stateful, len(stateful), members, processes)
		balance(stateless, len(stateful)+len(stateless), members, processes)
		for _, p := range stateless {
			p.give(p.owner, Active)
		}
		giveActive(stateful, replicas.Warmup)
		giveStandbys(stateful, min(replicas.Standby, len(processes)-1), members, processes)
	}
	targets := make([]Tasks, len(members))
	for i, mem := range members {
		targets[i] = mem.target
	}
	return targets
}

func (c *ConfiguredTopology) placements(members []*member) (stateful, stateless []*placement) {
	byTask := map[Task]*placement{}
	for i, s := range c.Subtopologies {
		for partition := range c.tasks[i] {
			p := &placement{Task: Task{s.SubtopologyID, partition}}
			if byTask[p.Task] = p; len(s.StateChangelogTopics) > 0 {
				stateful = append(stateful, p)
			} else {
				stateless = append(stateless, p)
			}
		}
	}
	for _, mem := range members {
		for task, role := range mem.Previous {
			if p := byTask[task]; p != nil {
				p.claims = append(p.claims, claim{mem, role, mem.Offsets[task]})
			}
		}
		for task, offset := range mem.Offsets {
			if p := byTask[task]; p != nil && mem.Previous[task] == 0 {
				p.claims = append(p.claims, claim{mem, 0, offset})
			}
		}
	}
	for _, p := range stateful {
		slices.SortStableFunc(p.claims, func(a, b claim) int { return cmp.Or(cmp.Compare(b.rank(), a.rank()), cmp.Compare(b.offset, a.offset)) })
	}
	return stateful, stateless
}

// balance finds owners for the tasks, after which the members have total between them.
func balance(tasks []*placement, total int, members []*member, processes []*process) {
	q := newQuota(total, members)
	own := func(p *placement, mem *member) {
		if p.owner == nil && q.take(mem) {
			p.owner = mem
		}
	}
	// A member with too many gives up those that others have copies of, and
	// some of each subtopology.
	keepFirst := slices.Clone(tasks)
	slices.SortStableFunc(keepFirst, func(a, b *placement) int {
		return cmp.Or(cmp.Compare(a.copyRank(), b.copyRank()), cmp.Compare(a.Partition, b.Partition))
	})
	for _, limit := range []int{q.base, q.base + 1} {
		for _, p := range keepFirst {
			if len(p.claims) > 0 && p.claims[0].role == Active && p.claims[0].load < limit {
				own(p, p.claims[0].member)
			}
		}
	}
	for _, p := range slices.Backward(keepFirst) {
		for _, c := range p.claims {
			own(p, c.member)
			own(p, c.process.leastLoaded())
		}
	}
	byLoad := newProcessHeap(processes)
	for _, p := range tasks {
		for p.owner == nil {
			next := byLoad.pop()
			if own(p, next.leastLoaded()); p.owner != nil {
				byLoad.push(next)
			}
		}
	}
}

// giveActive leaves a task where its state is until its owner has caught up.
func giveActive(tasks []*placement, warmups int) {
	var waiting []*placement
	for _, p := range tasks {
		if warmups == 0 || p.ownerIsReady() {
			p.give(p.owner, Active)
			continue
		}
		p.give(p.claims[0].member, Active)
		waiting = append(waiting, p)
	}
	// Those that are warming up go on.
	slices.SortStableFunc(waiting, func(a, b *placement) int { return cmp.Compare(b.copyRank(), a.copyRank()) })
	for _, p := range waiting[:min(warmups, len(waiting))] {
		p.give(p.owner, Warmup)
	}
}

// ownerIsReady reports that nobody who held the task is a better place for it.
func (p *placement) ownerIsReady() bool {
	if len(p.claims) == 0 || p.claims[0].role == 0 || p.claims[0].process == p.owner.process {
		return true
	}
	orphaned := p.claims[0].role != Active // and then one copy is as good as another
	return p.owner.CaughtUp(p.Task) || slices.ContainsFunc(p.claims, func(c claim) bool {
		return c.process == p.owner.process && (c.CaughtUp(p.Task) || orphaned && c.role == Standby)
	})
}

func giveStandbys(tasks []*placement, each int, members []*member, processes []*process) {
	total := each * len(tasks)
	for _, mem := range members {
		total += mem.load
	}
	limit, given := (total+len(members)-1)/len(members), make([]int, len(tasks))
	give := func(i int, mem *member) {
		tasks[i].give(mem, Standby)
		mem.add()
		given[i]++
	}
	for i, p := range tasks {
		for _, c := range p.claims {
			mem := c.member
			if mem.load >= limit {
				mem = c.process.leastLoaded()
			}
			if given[i] < each && mem.load < limit && !p.heldBy(mem.process) {
				give(i, mem)
			}
		}
	}
	byLoad := newProcessHeap(processes)
	for i, p := range tasks {
		var seen []*process
		for given[i] < each && byLoad.Len() > 0 {
			next := byLoad.pop()
			if seen = append(seen, next); !p.heldBy(next) {
				give(i, next.leastLoaded())
			}
		}
		for _, process := range seen {
			byLoad.push(process)
		}
	}
}
