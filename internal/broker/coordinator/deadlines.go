package coordinator

import (
	"container/heap"
	"iter"
	"time"
)

// Deadlines tells a machine when to look at each of its keys again. A deadline
// is only ever brought forward, so putting a timeout off, as every heartbeat
// does, costs nothing: the machine finds nothing to do and sets the next one.
// The zero value is empty.
type Deadlines struct {
	byKey map[string]*deadline
	queue deadlineHeap
}

type deadline struct {
	key   string
	at    time.Time
	index int
}

// Schedule makes key due no later than at. The zero time is ignored.
func (d *Deadlines) Schedule(key string, at time.Time) {
	switch e := d.byKey[key]; {
	case at.IsZero():
	case e == nil:
		if d.byKey == nil {
			d.byKey = map[string]*deadline{}
		}
		d.byKey[key] = &deadline{key: key, at: at}
		heap.Push(&d.queue, d.byKey[key])
	case at.Before(e.at):
		e.at = at
		heap.Fix(&d.queue, e.index)
	}
}

// Forget drops key's deadline.
func (d *Deadlines) Forget(key string) {
	if e := d.byKey[key]; e != nil {
		heap.Remove(&d.queue, e.index)
		delete(d.byKey, key)
	}
}

// Next returns the earliest deadline, or the zero time.
func (d *Deadlines) Next() time.Time {
	if len(d.queue) == 0 {
		return time.Time{}
	}
	return d.queue[0].at
}

// Due removes and yields the keys that are due, earliest first.
func (d *Deadlines) Due(now time.Time) iter.Seq[string] {
	return func(yield func(string) bool) {
		for Passed(d.Next(), now) {
			key := d.queue[0].key
			d.Forget(key)
			if !yield(key) {
				return
			}
		}
	}
}

// Passed reports whether a deadline is set and has come.
func Passed(deadline, now time.Time) bool { return !deadline.IsZero() && !deadline.After(now) }

// Earlier returns the earlier of two deadlines, where the zero time is never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

type deadlineHeap []*deadline

func (h deadlineHeap) Len() int           { return len(h) }
func (h deadlineHeap) Less(i, j int) bool { return h[i].at.Before(h[j].at) }

func (h deadlineHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *deadlineHeap) Push(x any) {
	e := x.(*deadline)
	e.index = len(*h)
	*h = append(*h, e)
}

func (h *deadlineHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return e
}
