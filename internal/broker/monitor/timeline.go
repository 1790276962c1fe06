package monitor

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/ring"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// keptEvents bounds each of a timeline's two lists.
const keptEvents = 10_000

// Timeline keeps a node's latest events, and counts all of them.
type Timeline struct {
	node int32

	mu sync.Mutex
	// One death can cause thousands of elections. Kept apart, they cannot push
	// out the event that explains them.
	ofPartitions, others ring.Ring[status.Event]
	counts               map[event.Kind]int64
	latest               time.Time
}

// NewTimeline returns the empty timeline of a node.
func NewTimeline(node int32) *Timeline {
	return &Timeline{node: node, counts: map[event.Kind]int64{}}
}

// Handler returns the log handler that feeds the timeline.
func (t *Timeline) Handler() slog.Handler { return event.Tap(t.add) }

func (t *Timeline) add(kind event.Kind, r slog.Record) {
	e := status.Event{Time: r.Time.Round(0), Node: t.node, Kind: kind, Level: r.Level, Message: r.Message, Partition: -1}
	r.Attrs(func(a slog.Attr) bool {
		switch {
		case a.Key == "topic":
			e.Topic = a.Value.String()
		case a.Key == "partition" && a.Value.Kind() == slog.KindInt64:
			e.Partition = int32(a.Value.Int64())
		}
		return true
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	// Times are unique and rising, so that a reader can ask for what it has not seen.
	if !e.Time.After(t.latest) {
		e.Time = t.latest.Add(time.Nanosecond)
	}
	t.latest = e.Time
	t.counts[kind]++
	if e.Partition >= 0 {
		t.ofPartitions.Add(e, keptEvents)
	} else {
		t.others.Add(e, keptEvents)
	}
}

// Count returns how many events of a kind the node has logged.
func (t *Timeline) Count(kind event.Kind) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[kind]
}

// MarkRestart notes that the node has run before, and has forgotten the events of that time.
func (t *Timeline) MarkRestart() {
	message := fmt.Sprintf("Node %d has started again. Its earlier events are here only as far as another node had copied them.", t.node)
	t.add(status.Gap, slog.NewRecord(time.Now(), slog.LevelInfo, message, 0))
}

// since returns the events that are later than a time, the oldest first.
func (t *Timeline) since(after time.Time) []status.Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.latest.After(after) {
		return nil
	}
	events := slices.DeleteFunc(append(t.markGap(t.others.List()), t.markGap(t.ofPartitions.List())...), func(e status.Event) bool { return !e.Time.After(after) })
	slices.SortFunc(events, func(a, b status.Event) int { return a.Time.Compare(b.Time) })
	return events
}

// markGap replaces the oldest event of a full list. So only a reader who has missed events sees the mark.
func (t *Timeline) markGap(events []status.Event) []status.Event {
	if len(events) == keptEvents {
		events[0] = status.Event{
			Time: events[0].Time, Node: t.node, Kind: status.Gap, Level: slog.LevelWarn, Partition: -1,
			Message: fmt.Sprintf("Node %d logged more events than it keeps. Some up to here are only in its log.", t.node),
		}
	}
	return events
}
