package inspect

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// A Timeline keeps this many events about partitions, and this many others. Counted
// apart, the elections that follow a death cannot push out the event that explains them.
const (
	keptOfPartitions = 30_000
	keptOthers       = 5000
)

// Timeline merges the events of all nodes, and keeps them after those nodes have died. The
// brokers' timelines copy from each other, so events outlive any one. The zero value is empty.
type Timeline struct {
	mu      sync.Mutex     // never held across I/O
	copies  []copied       // in the order of their arrival
	sorted  []status.Event // nil until it is asked for; never changed in place
	known   map[eventID]bool
	cursors map[int32]cursor
	// droppedUntil is the time of the latest event about a partition, and of the latest other, that did not fit.
	droppedUntil [2]time.Time
}

type copied struct {
	status.Event
	arrived time.Time // unique and rising
}

// eventID is unique, because a node gives no two events the same time.
type eventID struct {
	node int32
	time int64
}

func idOf(e status.Event) eventID { return eventID{e.Node, e.Time.UnixNano()} }

// classOf indexes the two bounds.
func classOf(e status.Event) int {
	if e.Partition >= 0 {
		return 0
	}
	return 1
}

// cursor says how far a node's own events, and its copies of others', have been read.
type cursor struct{ own, copied time.Time }

func (t *Timeline) cursorsNow() map[int32]cursor {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.cursors)
}

// add keeps the events that are new, and moves the cursors of the node that sent them no further back.
func (t *Timeline) add(from int32, events []status.Event, read cursor) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.known == nil {
		t.known, t.cursors = map[eventID]bool{}, map[int32]cursor{}
	}
	t.cursors[from] = cursor{later(t.cursors[from].own, read.own), later(t.cursors[from].copied, read.copied)}
	had, arrived := len(t.copies), time.Now().Round(0)
	if had > 0 {
		arrived = later(arrived, t.copies[had-1].arrived)
	}
	for _, e := range events {
		if !t.known[idOf(e)] && e.Time.After(t.droppedUntil[classOf(e)]) {
			arrived = arrived.Add(time.Nanosecond)
			t.known[idOf(e)], t.copies = true, append(t.copies, copied{e, arrived})
		}
	}
	if len(t.copies) > had {
		t.sorted = nil
		t.trim()
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (t *Timeline) trim() {
	excess := [2]int{-keptOfPartitions, -keptOthers}
	for _, c := range t.copies {
		excess[classOf(c.Event)]++
	}
	t.copies = slices.DeleteFunc(t.copies, func(c copied) bool {
		class := classOf(c.Event)
		if excess[class]--; excess[class] < 0 {
			return false
		}
		delete(t.known, idOf(c.Event))
		t.droppedUntil[class] = later(t.droppedUntil[class], c.Time)
		return true
	})
}

// Events returns all, the newest first. The caller must not change them.
func (t *Timeline) Events() []status.Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sorted != nil {
		return t.sorted
	}
	t.sorted = make([]status.Event, 0, len(t.copies)+1)
	for _, c := range t.copies {
		t.sorted = append(t.sorted, c.Event)
	}
	if until := later(t.droppedUntil[0], t.droppedUntil[1]); !until.IsZero() {
		t.sorted = append(t.sorted, status.Event{
			Time: until, Node: -1, Kind: status.Gap, Level: slog.LevelWarn, Partition: -1,
			Message: "The timeline is full. Some events up to here are only in the nodes' logs.",
		})
	}
	slices.SortFunc(t.sorted, func(a, b status.Event) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(a.Node, b.Node)) })
	return t.sorted
}

// CopiedAfter returns the first events that arrived after a time, for another node's Timeline.
func (t *Timeline) CopiedAfter(after time.Time) status.CopiedEvents {
	t.mu.Lock()
	defer t.mu.Unlock()
	first, _ := slices.BinarySearchFunc(t.copies, after.Add(time.Nanosecond), func(c copied, at time.Time) int { return c.arrived.Compare(at) })
	reply := status.CopiedEvents{Next: after}
	for _, c := range t.copies[first:min(first+status.EventsPerReply, len(t.copies))] {
		reply.Events, reply.Next = append(reply.Events, c.Event), c.arrived
	}
	return reply
}
