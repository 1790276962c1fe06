// Package web is a node's HTTP server. Other packages mount Routes on it, and it
// gives all of them the same TLS, login, limits and protection from other sites.
// A node can serve different routes on different addresses, with a Server for each.
package web

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/tidemark-log/tidemark/internal/security/audit"
	"github.com/tidemark-log/tidemark/internal/security/auth"
)

const (
	defaultMaxConnections = 256
	requestTimeout        = 15 * time.Second
)

// Route is a handler, and who may reach it.
type Route struct {
	// Pattern is as for http.ServeMux.
	Pattern string
	Access  Access
	// Handle returns an error only if it has written nothing. It is then sent as text.
	Handle func(http.ResponseWriter, *Request) error
}

// Options configure a Server.
type Options struct {
	// Guard checks logins and ACLs. It returns nil while no node is running.
	Guard func() *auth.Guard
	// Hosts are the names, beside localhost and addresses, by which it may be reached.
	Hosts []string
	// Certificates is nil for plain HTTP.
	Certificates *auth.Certificates
	Logger       *slog.Logger
	// MaxConnections is how many are served at once. Zero is a number that suits the console.
	MaxConnections int
	// Background, if set, runs beside the server until its context ends.
	Background func(context.Context)
}

// Server serves HTTP until Close.
type Server struct {
	options  Options
	http     http.Server
	stop     context.CancelFunc
	running  sync.WaitGroup
	busy     sync.RWMutex // read-locked by each request, so that Close can wait for them
	logins   chan struct{}
	loopback bool
}

// Serve starts serving the routes from l, which Close closes.
func Serve(l net.Listener, o Options, routes []Route) *Server {
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{options: o, stop: stop, logins: make(chan struct{}, concurrentLogins), loopback: isLoopback(l.Addr().String())}
	public, private := http.NewServeMux(), http.NewServeMux()
	public.Handle("/", s.sameOrigin(private))
	private.HandleFunc("POST /sign-out", signOut)
	for _, route := range routes {
		if route.Access == Public {
			public.Handle(route.Pattern, s.handler(route))
		} else {
			private.Handle(route.Pattern, s.handler(route))
		}
	}
	s.http = http.Server{
		Handler: public, BaseContext: func(net.Listener) context.Context { return ctx },
		ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(o.Logger.Handler(), slog.LevelDebug),
	}
	l = netutil.LimitListener(l, cmp.Or(o.MaxConnections, defaultMaxConnections))
	if o.Certificates != nil {
		l = tls.NewListener(l, o.Certificates.TLS())
	}
	s.running.Go(func() {
		if err := s.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			o.Logger.Error("The HTTP server has stopped", "address", l.Addr().String(), "error", err)
		}
	})
	if o.Background != nil {
		s.running.Go(func() { o.Background(ctx) })
	}
	return s
}

// Close closes the listener and the connections, and waits for the requests.
func (s *Server) Close() {
	s.stop()
	_ = s.http.Close()
	s.running.Wait()
	s.busy.Lock()
}

func (s *Server) handler(route Route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, plain *http.Request) {
		if !s.busy.TryRLock() {
			return
		}
		defer s.busy.RUnlock()
		r := &Request{Request: plain, LoopbackOnly: s.loopback}
		err := s.login(w, r, route.Access)
		if err == nil {
			err = route.Handle(w, r)
		}
		if err != nil && StatusOf(err) == http.StatusForbidden && r.Guard != nil {
			r.Guard.Audit.RefusedHTTP(audit.Actor{User: r.Identity.User, Host: r.Identity.Host}, r.Method, "Console:"+r.URL.Path, err.Error())
		}
		if err != nil {
			http.Error(w, err.Error(), StatusOf(err))
		}
	})
}

// Probes returns /healthz and /readyz. ready says why the node should be sent no clients.
// The lines of notes follow either answer of /readyz.
func Probes(ready func() error, notes func() []string) []Route {
	healthz := func(w http.ResponseWriter, _ *Request) error {
		fmt.Fprintln(w, "ok")
		return nil
	}
	readyz := func(w http.ResponseWriter, _ *Request) error {
		status, verdict := http.StatusOK, "ok"
		if err := ready(); err != nil {
			status, verdict = StatusOf(err), err.Error()
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.WriteHeader(status)
		for _, line := range append([]string{verdict}, notes()...) {
			fmt.Fprintln(w, line)
		}
		return nil
	}
	return []Route{{Pattern: "GET /healthz", Access: Public, Handle: healthz}, {Pattern: "GET /readyz", Access: Public, Handle: readyz}}
}

// ErrNoNode is the answer of `tidemark dev` while all its nodes are stopped.
var ErrNoNode = errors.New("No node is running. Start one.") //nolint:revive,staticcheck // It is shown as a sentence.

type statusError struct {
	error
	status int
}

// Errorf returns an error that is sent with an HTTP status.
func Errorf(status int, format string, args ...any) error {
	return statusError{fmt.Errorf(format, args...), status}
}

// StatusOf returns the status of an error from Errorf, and 503 for any other.
func StatusOf(err error) int {
	if e, ok := errors.AsType[statusError](err); ok {
		return e.status
	}
	return http.StatusServiceUnavailable
}
