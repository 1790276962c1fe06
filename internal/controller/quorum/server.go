package quorum

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// takeOverDelay keeps a controller that fails as it takes over from spinning.
const takeOverDelay = 10 * time.Millisecond

var errDeposed = errors.New("it lost its majority or handed over")

// ServerOptions are what a Server needs.
type ServerOptions struct {
	Config func() *config.Node
	Store  Store
	// Dialer reaches the inter-broker listener of brokers, to probe them.
	Dialer wire.Dialer
	// ToBrokers, if set, reaches the inter-broker listener of that name with a node's login.
	ToBrokers func(listener string) wire.Dialer
	Logger    *slog.Logger
}

// Server is a node's controller role. It is a standby except while its Store
// makes it the active controller.
type Server struct {
	config    func() *config.Node
	store     Store
	dialer    wire.Dialer
	toBrokers func(listener string) wire.Dialer
	logger    *slog.Logger

	monitor
	active *activeController

	ctx  context.Context
	stop context.CancelFunc
	wg   sync.WaitGroup
}

// NewServer starts a server. The caller serves Routes: on the controller
// listener with Raft, and on the inter-broker listener with ZooKeeper.
func NewServer(o ServerOptions) *Server {
	s := &Server{config: o.Config, store: o.Store, dialer: o.Dialer, toBrokers: o.ToBrokers, logger: o.Logger}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.wg.Go(s.run)
	return s
}

func (s *Server) run() {
	for {
		term, err := s.store.Lead(s.ctx)
		if err != nil {
			return
		}
		err = s.lead(term)
		if wait.Sleep(s.ctx, takeOverDelay) != nil {
			return
		}
		id := s.config().ID
		s.logger.Info(fmt.Sprintf("Node %d is no longer the active controller: %v.", id, err), event.Controller.Attr(), "broker", id)
	}
}

// Routes returns the requests that brokers make of a controller.
func (s *Server) Routes() []wire.Route {
	return []wire.Route{
		route(s, apikey.LocateController, "LocateController", (*Server).serveLocate),
		route(s, apikey.RegisterBroker, "RegisterBroker", (*Server).serveRegister),
		route(s, apikey.BrokerHeartbeat, "BrokerHeartbeat", (*Server).serveHeartbeat),
		route(s, apikey.FollowMetadata, "FollowMetadata", (*Server).serveFollow),
		route(s, apikey.ForwardToController, "ForwardToController", (*Server).serveForward),
		route(s, apikey.ReportToController, "ReportToController", (*Server).serveReport),
		route(s, apikey.ShutDownBroker, "ShutDownBroker", (*Server).serveShutdown),
		route(s, apikey.DescribeControllers, "DescribeControllers", (*Server).serveDescribe),
	}
}

// HandOver passes the active role on, in an orderly stop. It is quick even when
// nobody can take it. Client.Shutdown calls it for a node with both roles.
func (s *Server) HandOver(ctx context.Context) { s.store.HandOver(ctx) }

// Close stops the server, but not its store.
func (s *Server) Close() {
	s.stop()
	s.wg.Wait()
}

// Active reports whether this node is the active controller.
func (s *Server) Active() bool {
	_, err := s.activeController()
	return err == nil
}

func (s *Server) activeController() (*activeController, error) {
	s.Lock()
	defer s.Unlock()
	if s.active == nil {
		return nil, kerr.NotController
	}
	return s.active, nil
}

// Do decides on an authorized request of Kafka's protocol, or fails with
// NOT_CONTROLLER. Brokers use Client.Do.
func (s *Server) Do(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	o := s.decide(ctx, controller.Admin{Request: request})
	response, _ := o.reply.(kmsg.Response)
	return response, o.err
}

func (s *Server) decide(ctx context.Context, e controller.Admin) outcome {
	r, err := s.activeController()
	if err != nil {
		return outcome{err: err}
	}
	switch request := e.Request.(type) {
	case *kmsg.AddRaftVoterRequest:
		err = s.addVoter(ctx, request)
	case *kmsg.RemoveRaftVoterRequest:
		err = s.removeVoter(ctx, request)
	case *kmsg.UpdateFeaturesRequest:
		return r.updateFeatures(ctx, e, request)
	default:
		return r.submit(ctx, e)
	}
	if e.Resent && (errors.Is(err, kerr.DuplicateVoter) || errors.Is(err, kerr.VoterNotFound)) {
		err = nil
	}
	return outcome{reply: e.Request.ResponseKind(), err: err}
}

// Stored returns the metadata that this node's own copy of the Raft log leads to,
// which needs no quorum and may be behind. With ZooKeeper it is empty.
func (s *Server) Stored() *metadata.Image {
	if local, ok := s.store.(interface{ Image() *metadata.Image }); ok {
		return local.Image()
	}
	return metadata.Empty()
}
