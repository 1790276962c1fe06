package streams

import (
	"cmp"
	"container/heap"
	"slices"
)

// member is a Member while the assignor works.
type member struct {
	*Member
	process *process
	load    int // its tasks once every warm-up is over
	target  Tasks
}

func (m *member) add() {
	m.load++
	m.process.load++
}

// process is an instance of the application. Its members are its threads.
type process struct {
	index   int
	members []*member
	load    int

	// No member has less than level, and those before cursor have more.
	level, cursor int
}

func groupByProcess(given []Member) (members []*member, processes []*process) {
	byID := map[string]*process{}
	for i := range given {
		p := byID[given[i].Process]
		if p == nil {
			p = &process{index: len(processes)}
			byID[given[i].Process], processes = p, append(processes, p)
		}
		mem := &member{Member: &given[i], process: p, target: Tasks{}}
		members, p.members = append(members, mem), append(p.members, mem)
	}
	return members, processes
}

// leastLoaded takes constant time on average, because loads only grow.
func (p *process) leastLoaded() *member {
	for p.members[p.cursor].load > p.level {
		if p.cursor++; p.cursor == len(p.members) {
			p.level, p.cursor = p.level+1, 0
		}
	}
	return p.members[p.cursor]
}

// quota lets every member have base tasks, and extra of them one more.
type quota struct{ base, extra int }

func newQuota(total int, members []*member) *quota {
	q := &quota{total / len(members), total % len(members)}
	for _, mem := range members {
		if mem.load > q.base {
			q.extra--
		}
	}
	return q
}

// take counts one more task for the member, if it has room.
func (q *quota) take(mem *member) bool {
	if mem.load > q.base || mem.load == q.base && q.extra == 0 {
		return false
	}
	if mem.add(); mem.load > q.base {
		q.extra--
	}
	return true
}

// processHeap yields the process with the fewest tasks for each member. A process's
// load must not change while it is in the heap.
type processHeap []*process

func newProcessHeap(processes []*process) *processHeap {
	h := processHeap(slices.Clone(processes))
	heap.Init(&h)
	return &h
}

func (h *processHeap) pop() *process   { return heap.Pop(h).(*process) }
func (h *processHeap) push(p *process) { heap.Push(h, p) }

func (h processHeap) Len() int      { return len(h) }
func (h processHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *processHeap) Push(x any)   { *h = append(*h, x.(*process)) }

func (h processHeap) Less(i, j int) bool {
	a, b := h[i], h[j]
	return cmp.Or(cmp.Compare(a.load*len(b.members), b.load*len(a.members)), cmp.Compare(a.index, b.index)) < 0
}

func (h *processHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
