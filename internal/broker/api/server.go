// Package api answers Kafka's requests. Each API has a short file that decodes,
// authorizes, calls the package that does the work, and encodes the reply.
//
// Records come in through produce_request.go, produce.go and produce_reply.go, which
// allocate nothing, and leave through fetch_session.go, fetch.go and fetch_reply.go.
//
// A Server's table of routes never changes once built. What a connection
// remembers is touched only by that connection's goroutine, so the package has
// few locks, and each guards one small type.
package api

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/broker/monitor"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/broker/share"
	"github.com/tidemark-log/tidemark/internal/broker/txn"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// Controller reaches the active controller.
type Controller interface {
	// Do returns once this node's image shows what the request changed.
	Do(context.Context, kmsg.Request) (kmsg.Response, error)
}

// Options are the parts of a node that requests reach.
type Options struct {
	// Config returns the settings in force, dynamic ones included.
	Config func() *config.Node
	// Image returns the metadata that the node has acted on.
	Image func() *metadata.Image
	// Ready is closed once the node has joined its cluster.
	Ready <-chan struct{}
	*Observers
	Guard      *auth.Guard
	Controller Controller
	// Quorum describes the controllers, with or without a majority of them.
	Quorum func(context.Context) status.Quorum

	// These are nil on a node that is only a controller.
	Replicas     *replica.Manager
	Store        *storage.Store
	ProducerIDs  *txn.ProducerIDs
	Groups       *group.Service
	Transactions *txn.Service
	Shares       *share.Service
	Coordinators []coordinator.Service // those three among them
	Traffic      *monitor.Traffic
	// Bucket describes the broker's bucket, or returns nil if it has none.
	Bucket func() *status.Bucket
	// CheckListeners says why the broker could not apply these config.ListenerChanges.
	CheckListeners func(changes map[string]string) error

	// SchemaRegistry answers a REST call. It is nil while the registry is off.
	SchemaRegistry func(context.Context, *auth.Identity, apikey.RESTRequest) (apikey.RESTResponse, error)

	// Routes are Tidemark's own requests between nodes.
	Routes []wire.Route
	Logger *slog.Logger
}

// Server dispatches requests to their handlers.
type Server struct {
	Options
	routes        map[int16]*route
	fetchSessions atomic.Int32
	entries       *semaphore.Weighted // of the large requests being handled

	coordinatorTypes    map[int8]coordinator.Type // by FindCoordinator's key type
	internalTopicWarned map[string]*atomic.Int64  // by topic, in Unix seconds
}

// New returns a server for the given parts.
func New(opts Options) (*Server, error) {
	s := &Server{Options: opts, routes: map[int16]*route{}}
	s.entries = semaphore.NewWeighted(int64(opts.Config().Network.MaxRequestPartitions))
	s.coordinatorTypes, s.internalTopicWarned = map[int8]coordinator.Type{}, map[string]*atomic.Int64{}
	for _, service := range opts.Coordinators {
		kind := service.Type()
		s.coordinatorTypes[kind.KeyType], s.internalTopicWarned[kind.Topic] = kind, new(atomic.Int64)
	}
	for _, r := range kafkaRoutes() {
		s.routes[r.key] = &r
	}
	own := append(importRoutes(), statusRoute(), diagnoseRoute(), schemaRegistryRoute())
	for _, r := range opts.Routes {
		own = append(own, nodeRoute(r))
	}
	for _, r := range own {
		listed, err := r.listed()
		if err != nil {
			return nil, err
		}
		s.routes[r.key] = &listed
	}
	return s, nil
}

// Pipelined is the wire.Options function of that name.
func (s *Server) Pipelined(key int16) bool {
	r := s.routes[key]
	return r != nil && r.pipelined
}

// Handle is the node's wire.Handler.
func (s *Server) Handle(req *wire.Request) {
	from := s.sessionOf(req.Conn)
	if !s.Pipelined(req.Key) {
		(&call{Server: s, req: req, session: from}).handle()
		return
	}
	from.call = call{Server: s, req: req, session: from}
	from.call.handle()
	from.call = call{} // or an idle connection would keep an old image in memory
}

func (c *call) handle() {
	if c.req.Key == wire.TokenKey {
		c.saslToken()
		return
	}
	r, err := c.route()
	if err == nil {
		err = c.admit()
	}
	if err == nil && r.own != nil && r.own.Sender == apikey.Node {
		err = c.admitNode(r)
	}
	if err == nil && !r.beforeJoin {
		err = c.awaitReady()
	}
	if err != nil {
		c.req.Drop(err)
		return
	}
	c.image, c.config = c.Image(), c.Config()
	c.noteRequest(r)
	c.serveMetered(r)
}

// route finds the handler. Kafka has no error reply for a request that it does
// not know, but for ApiVersions: it closes the connection.
func (c *call) route() (*route, error) {
	key, version := c.req.Key, c.req.Version
	r := c.routes[key]
	switch {
	case r == nil:
		return nil, fmt.Errorf("request %s (key %d) is not supported", kmsg.NameForKey(key), key)
	case r.own != nil && r.own.Listeners&c.session.listener == 0:
		return nil, fmt.Errorf("request %s is not served on the listener %s; if a node sent it, "+
			"check its inter.broker.listener.name and its controllers' addresses", r.name, c.req.Conn.Listener)
	case c.session.toController && !r.onController:
		return nil, fmt.Errorf("request %s came to the controller listener %s; send it to a broker's listener",
			r.name, c.req.Conn.Listener)
	case (version < r.min || version > r.max) && key != kmsg.ApiVersions.Int16():
		return nil, fmt.Errorf("version %d of %s is not supported; use %d to %d", version, r.name, r.min, r.max)
	}
	return r, nil
}
