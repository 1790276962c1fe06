package console

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

const (
	timelinePage = 100
	// More than maxListed events of one kind about partitions, each within burstGap of the last, are shown as one.
	maxListed = 8
	burstGap  = 5 * time.Second
)

// timeline has open pages bring the events up to date, at most once in cacheTTL.
type timeline struct {
	all   *inspect.Timeline
	mu    sync.Mutex
	asked time.Time
}

func (t *timeline) get(ctx context.Context, client *inspect.Client, snapshot *inspect.Snapshot) []status.Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.asked) > cacheTTL {
		// Cancelling a call would close the connection under the other requests.
		client.Gather(context.WithoutCancel(ctx), t.all, snapshot.Quorum.Controllers)
		t.asked = time.Now()
	}
	return t.all.Events()
}

// events returns those that are wanted and that the user may see, newest first.
func (r *request) events(wanted func(status.Event) bool) []status.Event {
	events := []status.Event{}
	for _, e := range r.timeline.get(r.Context(), r.client, r.snapshot) {
		if rest, unnamed := strings.CutPrefix(e.Message, "This broker "); unnamed { // Here all nodes' events stand together.
			e.Message = fmt.Sprintf("Broker %d %s", e.Node, rest)
		}
		if wanted(e) && (e.Topic == "" || r.SeesTopic(e.Topic)) {
			events = append(events, e)
		}
	}
	return events
}

// eventRow is one event, or a burst of Count that begins at From. Event is then the
// latest of the burst's most severe, with the time of the burst's end.
type eventRow struct {
	status.Event
	Count int       `json:"count,omitempty"`
	From  time.Time `json:"from,omitzero"`
}

// foldBursts takes and returns the newest first.
func foldBursts(events []status.Event) []eventRow {
	open, burstOf := map[event.Kind]*eventRow{}, make([]*eventRow, len(events))
	for i, e := range events {
		if e.Partition < 0 {
			continue
		}
		burst := open[e.Kind]
		if burst == nil || burst.From.Sub(e.Time) > burstGap {
			burst = &eventRow{Event: e}
			open[e.Kind] = burst
		}
		if end := burst.Time; e.Level > burst.Level {
			burst.Event = e
			burst.Time = end
		}
		burst.Count, burst.From, burstOf[i] = burst.Count+1, e.Time, burst
	}
	rows, shown := []eventRow{}, map[*eventRow]bool{}
	for i, burst := range burstOf {
		if burst == nil || burst.Count <= maxListed {
			rows = append(rows, eventRow{Event: events[i]})
		} else if !shown[burst] {
			rows, shown[burst] = append(rows, *burst), true
		}
	}
	return rows
}

func (r *request) timelinePage() (any, error) {
	if err := r.RequireCluster(); err != nil {
		return nil, err
	}
	matches, troubled := r.matcher(), r.param("troubled") != ""
	// These name a burst that has been opened.
	kind := event.Kind(r.param("kind"))
	from, _ := time.Parse(time.RFC3339Nano, r.param("from"))
	to, _ := time.Parse(time.RFC3339Nano, r.param("to"))
	events := r.events(func(e status.Event) bool {
		label := strings.ReplaceAll(string(e.Kind), "-", " ")
		return (kind == "" || e.Kind == kind && e.Partition >= 0 && !e.Time.Before(from) && !e.Time.After(to)) &&
			(!troubled || e.Level >= slog.LevelWarn) && (matches(label+" "+e.Message) || matches(string(e.Kind)))
	})
	var page struct {
		paging
		Events    []eventRow `json:"events"`
		Unchecked []string   `json:"unchecked,omitempty"`
	}
	if kind == "" {
		page.Events, page.paging = pageOf(r, foldBursts(events), timelinePage)
	} else {
		events, page.paging = pageOf(r, events, timelinePage)
		page.Events = make([]eventRow, len(events))
		for i, e := range events {
			page.Events[i].Event = e
		}
	}
	for _, b := range r.view.Brokers {
		if !b.Answers() {
			page.Unchecked = append(page.Unchecked, fmt.Sprintf("what broker %d has logged since it last answered", b.ID))
		}
	}
	return page, nil
}
