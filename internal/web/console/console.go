// Package console is a node's HTTP side: the web console, /metrics, /healthz
// and /readyz.
//
// The pages are static files in web/. They poll one JSON route each, and draw
// what it returns. Those routes belong to the pages, and may change with them.
//
// Requests share the latest survey of the cluster and the events gathered so
// far. Each of the two has a lock, which makes concurrent requests wait for one
// round of questions in place of starting their own.
package console

import (
	"context"
	"crypto/tls"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/web/metrics"
)

//go:embed web
var web embed.FS

const (
	maxConnections = 256
	requestTimeout = 15 * time.Second
)

// Node is the node through which the console sees the cluster.
type Node struct {
	Cluster *inspect.Cluster
	Guard   *auth.Guard
	Metrics *metrics.Source
	// Ready returns why the node should not be sent clients, or nil.
	Ready func() error
}

// Options configure a Server.
type Options struct {
	// Node returns nil if there is none just now.
	Node func() *Node
	// Hosts are the names, beside localhost and addresses, by which it may be reached.
	Hosts []string
	// Certificates is nil for plain HTTP.
	Certificates *auth.Certificates
	// Controls is nil but under `tidemark dev`.
	Controls Controls
	Logger   *slog.Logger
}

// Server serves HTTP until Close.
type Server struct {
	Options
	http     http.Server
	stop     context.CancelFunc
	running  sync.WaitGroup
	busy     sync.RWMutex // read-locked by each request, so that Close can wait for them
	logins   chan struct{}
	local    bool // only this machine can reach it
	surveys  surveys
	timeline timeline
}

// Serve starts serving from l, which Close closes.
func Serve(l net.Listener, o Options) *Server {
	life, stop := context.WithCancel(context.Background())
	s := &Server{Options: o, stop: stop, logins: make(chan struct{}, concurrentLogins), local: isLoopback(l.Addr().String())}
	s.http = http.Server{
		Handler: s.track(s.routes()), BaseContext: func(net.Listener) context.Context { return life },
		ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(o.Logger.Handler(), slog.LevelDebug),
	}
	l = netutil.LimitListener(l, maxConnections)
	if o.Certificates != nil {
		l = tls.NewListener(l, o.Certificates.TLS())
	}
	s.running.Go(func() {
		if err := s.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			o.Logger.Error("The console has stopped", "error", err)
		}
	})
	return s
}

// Close closes the listener and the connections, and waits for the requests.
func (s *Server) Close() {
	s.stop()
	_ = s.http.Close()
	s.running.Wait()
	s.busy.Lock()
}

func (s *Server) track(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.busy.TryRLock() {
			defer s.busy.RUnlock()
			next.ServeHTTP(w, r)
		}
	})
}

func (s *Server) routes() http.Handler {
	files, _ := fs.Sub(web, "web")
	static := http.FileServerFS(files)
	private := http.NewServeMux()
	private.Handle("GET /", s.admit(func(v *visit) error { static.ServeHTTP(v.w, v.r); return nil }))
	private.Handle("GET /metrics", s.scrape())
	for name, build := range map[string]func(*visit) (any, error){
		"overview": (*visit).overview, "map": (*visit).partitionMap, "partition": (*visit).partition,
		"timeline": (*visit).timelinePage, "topics": (*visit).topics, "topic": (*visit).topicPage, "records": (*visit).privateRecords,
		"groups": (*visit).groups, "group": (*visit).group, "doctor": (*visit).doctor,
	} {
		private.Handle("GET /api/"+name, s.admit(func(v *visit) error { return v.page(build) }))
	}
	if s.Controls != nil {
		private.Handle("POST /api/dev", s.admit((*visit).control))
	}

	// Probes come by any name and with no password, and learn nothing else.
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.ready)
	mux.Handle("/", s.confine(private))
	return mux
}

func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	err := errors.New("no node is running")
	if node := s.Node(); node != nil {
		err = node.Ready()
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// refusal is an error with an HTTP status.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Sprintf(format, args...)}
}

func statusOf(err error) int {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.status
	}
	return http.StatusServiceUnavailable
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // The browser may have gone.
}
