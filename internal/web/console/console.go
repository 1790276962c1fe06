// Package console is the web console.
//
// The pages are static files in web/. They poll one JSON route each, and draw
// what it returns. Those routes belong to the pages, and may change with them.
//
// Requests share the latest snapshot of the cluster and the events gathered so
// far. Each of the two has a lock, which makes concurrent requests wait for one
// round of Inspect requests in place of starting their own.
package console

import (
	"embed"
	"io/fs"
	"net/http"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/web"
)

//go:embed web
var files embed.FS

type console struct {
	controls  Controls
	snapshots snapshots
	timeline  timeline
}

// Routes returns the console's routes. client returns nil while no node is running.
// controls is nil except under `tidemark dev`.
func Routes(client func() *inspect.Client, controls Controls) []web.Route {
	c := &console{controls: controls}
	pages, _ := fs.Sub(files, "web")
	static := http.FileServerFS(pages)
	routes := []web.Route{{Pattern: "GET /", Handle: func(w http.ResponseWriter, r *web.Request) error {
		static.ServeHTTP(w, r.Request)
		return nil
	}}}
	for name, build := range map[string]func(*request) (any, error){
		"overview": (*request).overview, "map": (*request).partitionMap, "partition": (*request).partition,
		"timeline": (*request).timelinePage, "topics": (*request).topics, "topic": (*request).topicPage, "records": (*request).records,
		"groups": (*request).groups, "group": (*request).group, "doctor": (*request).doctor,
	} {
		routes = append(routes, web.Route{Pattern: "GET /api/" + name, Handle: func(w http.ResponseWriter, r *web.Request) error {
			return (&request{console: c, Request: r, client: client()}).serve(w, build)
		}})
	}
	if controls != nil {
		routes = append(routes, web.Route{Pattern: "POST /api/dev", Handle: c.control})
	}
	return routes
}
