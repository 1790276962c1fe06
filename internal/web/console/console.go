// Package console is the web console.
//
// The pages are static files in web/. They poll one JSON route each, and draw
// what it returns; a search of records makes requests of its own.
// An action is posted twice: for a preview, and confirmed. Those routes belong to the pages, and may change with them.
//
// Requests share the latest snapshot of the cluster and the events gathered so
// far. Each of the two has a lock, which makes concurrent requests wait for one
// round of Inspect requests in place of starting their own.
package console

import (
	"context"
	"embed"
	"io/fs"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/web"
	"github.com/tidemark-log/tidemark/internal/web/schemas"
)

//go:embed web
var files embed.FS

type console struct {
	controls  Controls
	registry  func() *schemas.API
	connect   func(context.Context, ...kgo.Opt) (*ops.Client, error)
	snapshots snapshots
	timeline  timeline
	buffers   readBuffers
}

// Options are what the console sees of its node.
type Options struct {
	// Client returns nil while no node is running, and Registry also while the schema registry is off.
	Client   func() *inspect.Client
	Registry func() *schemas.API
	Events   *inspect.Timeline
	// Connect returns a client that is logged in as the node, for the actions.
	Connect func(context.Context, ...kgo.Opt) (*ops.Client, error)
	// Controls is nil except under `tidemark dev`.
	Controls Controls
}

// Routes returns the console's routes.
func Routes(o Options) []web.Route {
	c := &console{controls: o.Controls, registry: o.Registry, connect: o.Connect, timeline: timeline{all: o.Events}, buffers: newReadBuffers()}
	pages, _ := fs.Sub(files, "web")
	static := http.FileServerFS(pages)
	routes := []web.Route{{Pattern: "GET /", Handle: func(w http.ResponseWriter, r *web.Request) error {
		static.ServeHTTP(w, r.Request)
		return nil
	}}}
	for pattern, build := range map[string]func(*request) (any, error){
		"GET /api/overview":     (*request).overview,
		"GET /api/map":          (*request).partitionMap,
		"GET /api/partition":    (*request).partition,
		"GET /api/timeline":     (*request).timelinePage,
		"GET /api/topics":       (*request).topics,
		"GET /api/topic":        (*request).topicPage,
		"GET /api/records":      (*request).records,
		"GET /api/search":       (*request).search,
		"POST /api/search":      (*request).search,
		"GET /api/record":       (*request).recordPage,
		"GET /api/whole-record": (*request).wholeRecord,
		"GET /api/download":     (*request).download,
		"GET /api/groups":       (*request).groups,
		"GET /api/group":        (*request).group,
		"GET /api/doctor":       (*request).doctor,
		"GET /api/subjects":     (*request).subjects,
		"GET /api/subject":      (*request).subject,
		"GET /api/action":       (*request).actionPage,
		"POST /api/action":      (*request).act,
	} {
		routes = append(routes, web.Route{Pattern: pattern, Handle: func(w http.ResponseWriter, r *web.Request) error {
			return (&request{console: c, Request: r, client: o.Client()}).serve(w, build)
		}})
	}
	if o.Controls != nil {
		routes = append(routes, web.Route{Pattern: "POST /api/dev", Handle: c.control})
	}
	return routes
}

// cacheTTL is how long an answer from the other nodes is used again, so that
// many open pages cost the cluster no more than one.
const cacheTTL = 400 * time.Millisecond

// snapshots holds the latest snapshot, and the traffic history from all so far.
type snapshots struct {
	mu      vfs.Mutex
	latest  *inspect.Snapshot
	taken   time.Time
	history inspect.History
}

func (s *snapshots) get(ctx context.Context, client *inspect.Client) *inspect.Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.taken) > cacheTTL {
		// Others will use the snapshot, so the end of this request must not cut it short.
		s.latest, s.taken = client.Snapshot(context.WithoutCancel(ctx), s.latest), time.Now()
		s.history.Add(s.latest.Summaries, s.taken)
	}
	return s.latest
}

func (s *snapshots) samples() []status.Sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.history.Sum(s.taken)
}
