package console

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
)

const (
	keptEvents   = 5000
	timelinePage = 100
)

// timeline merges the nodes' events. It keeps them, so that those of a node that
// has since died stay on the page.
type timeline struct {
	mu     sync.Mutex
	events []inspect.Event // newest first; never changed in place
	latest map[int32]time.Time
	asked  time.Time
}

func (t *timeline) get(ctx context.Context, cluster *inspect.Cluster, survey *inspect.Survey) []inspect.Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.asked) < freshFor {
		return t.events
	}
	if t.latest == nil {
		t.latest = map[int32]time.Time{}
	}
	var fresh []inspect.Event
	for node, events := range cluster.Events(ctx, survey.Quorum.Controllers, t.latest) {
		for _, e := range events {
			if e.Time.After(t.latest[node]) {
				t.latest[node] = e.Time
			}
		}
		fresh = append(fresh, events...)
	}
	if t.asked = time.Now(); len(fresh) > 0 {
		fresh = append(fresh, t.events...)
		slices.SortStableFunc(fresh, func(a, b inspect.Event) int { return b.Time.Compare(a.Time) })
		t.events = fresh[:min(len(fresh), keptEvents)]
	}
	return t.events
}

// events returns those that are wanted and that the user may see, newest first.
func (v *visit) events(wanted func(inspect.Event) bool) []inspect.Event {
	events := []inspect.Event{}
	for _, e := range v.timeline.get(v.r.Context(), v.node.Cluster, v.survey) {
		if wanted(e) && (e.Topic == "" || v.SeesTopic(e.Topic)) {
			events = append(events, e)
		}
	}
	return events
}

func (v *visit) timelinePage() (any, error) {
	if err := v.requireCluster(); err != nil {
		return nil, err
	}
	matches, troubled := v.matcher(), v.param("troubled") != ""
	var page struct {
		paging
		Events []inspect.Event `json:"events"`
	}
	page.Events, page.paging = pageOf(v, v.events(func(e inspect.Event) bool {
		return (!troubled || e.Level >= slog.LevelWarn) && (matches(e.Message) || matches(string(e.Kind)))
	}), timelinePage)
	return page, nil
}
