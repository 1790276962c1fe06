package console

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

const (
	keptEvents   = 5000
	timelinePage = 100
)

// timeline merges the nodes' events. It keeps them, so that those of a node that
// has since died stay on the page.
type timeline struct {
	mu     sync.Mutex
	events []status.Event // newest first; never changed in place
	latest map[int32]time.Time
	asked  time.Time
}

func (t *timeline) get(ctx context.Context, client *inspect.Client, snapshot *inspect.Snapshot) []status.Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.asked) < cacheTTL {
		return t.events
	}
	if t.latest == nil {
		t.latest = map[int32]time.Time{}
	}
	var fresh []status.Event
	for node, events := range client.Events(ctx, snapshot.Quorum.Controllers, t.latest) {
		for _, e := range events {
			if e.Time.After(t.latest[node]) {
				t.latest[node] = e.Time
			}
		}
		fresh = append(fresh, events...)
	}
	if t.asked = time.Now(); len(fresh) > 0 {
		fresh = append(fresh, t.events...)
		slices.SortStableFunc(fresh, func(a, b status.Event) int { return b.Time.Compare(a.Time) })
		t.events = fresh[:min(len(fresh), keptEvents)]
	}
	return t.events
}

// events returns those that are wanted and that the user may see, newest first.
func (r *request) events(wanted func(status.Event) bool) []status.Event {
	events := []status.Event{}
	for _, e := range r.timeline.get(r.Context(), r.client, r.snapshot) {
		if wanted(e) && (e.Topic == "" || r.SeesTopic(e.Topic)) {
			events = append(events, e)
		}
	}
	return events
}

func (r *request) timelinePage() (any, error) {
	if err := r.RequireCluster(); err != nil {
		return nil, err
	}
	matches, troubled := r.matcher(), r.param("troubled") != ""
	var page struct {
		paging
		Events []status.Event `json:"events"`
	}
	page.Events, page.paging = pageOf(r, r.events(func(e status.Event) bool {
		return (!troubled || e.Level >= slog.LevelWarn) && (matches(e.Message) || matches(string(e.Kind)))
	}), timelinePage)
	return page, nil
}
