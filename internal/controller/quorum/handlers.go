package quorum

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// shutdownPropagationTimeout bounds how long a stopping broker waits for the others to learn
// that its leaderships have moved.
const shutdownPropagationTimeout = time.Second

// serveLocate holds the request on a standby, so that brokers hear from a new
// controller the moment that it takes over.
func (s *Server) serveLocate(ctx context.Context, _ *wire.Conn, request locateRequest) (locateReply, error) {
	reply := locateReply{Node: s.config().ID, SessionTimeout: s.config().Quorum.SessionTimeout}
	if store, ok := s.store.(RaftStore); ok && (request.HasData || request.Seen != metadata.Version{}) {
		if err := store.CalledByBroker(request.ClusterID); err != nil {
			return reply, errcode.New(kerr.NotController, "%v", err)
		}
	}
	var image *metadata.Image
	_ = s.awaitFor(ctx, locateWait, func() bool {
		if s.active == nil {
			return false
		}
		image = s.active.feed.current()
		reply.Active = image.RelationTo(request.Seen) != metadata.Lacks
		return reply.Active
	})
	if image != nil && request.ClusterID != "" && request.ClusterID != image.ClusterID {
		return reply, errcode.New(kerr.InconsistentClusterID,
			"this node belongs to cluster %s, but controller %d runs cluster %s: correct the controllers' addresses, or if they have lost their metadata, "+
				"stop them, move their __cluster_metadata folders away, keep all else, and run `tidemark controllers recover`",
			request.ClusterID, reply.Node, image.ClusterID)
	}
	if reply.Active {
		reply.Epoch = image.Position.ControllerEpoch
	} else if image != nil {
		reply.Stale = &image.Position
	}
	reply.Controllers = Addresses(s.store.Describe())
	return reply, nil
}

func (s *Server) serveRegister(ctx context.Context, conn *wire.Conn, request controller.Register) (controller.Registered, error) {
	r, err := s.activeController()
	if err != nil {
		return controller.Registered{}, err
	}
	old := r.feed.current().Broker(request.ID)
	if old != nil && old.Incarnation != request.Incarnation {
		if err := r.confirmGone(ctx, old, conn == nil && old.InternalAddress() == request.InternalAddress()); err != nil {
			return controller.Registered{}, err
		}
	}
	o := r.enqueue(ctx, r.tasks, func(b *batch) (_ any, err error) {
		if now := b.current().Broker(request.ID); now != nil && now.Incarnation != request.Incarnation {
			if old == nil || now.Epoch != old.Epoch {
				return nil, errMayBeRunning(request.ID)
			}
			if !now.Fenced {
				_, _ = b.handle(controller.Fence{Broker: now.ID, Epoch: now.Epoch, Reason: "its process has restarted"})
			}
		}
		if request.Epoch, err = r.term.BrokerEpoch(ctx, &request.Registration); err != nil {
			return nil, err
		}
		return b.handle(request)
	})
	registered, _ := o.reply.(controller.Registered)
	if b := r.feed.current().Broker(request.ID); o.err == nil && b != nil && b.Epoch == registered.Epoch {
		r.sessions.recordHeartbeat(b, false, false)
	}
	return registered, o.err
}

// confirmGone succeeds if the process that last registered under a broker's id
// is dead. That is so if this very process now has its address.
func (r *activeController) confirmGone(ctx context.Context, old *metadata.Broker, hasItsAddress bool) error {
	if hasItsAddress || r.sessions.peek(old).deadReason != "" {
		return nil
	}
	switch probe(ctx, r.server.dialer, old) {
	case probeRunning:
		return errcode.New(kerr.DuplicateBrokerRegistration,
			"broker %d is already running at %s: give this node another node.id, or stop that one", old.ID, old.InternalAddress())
	case probeUnknown:
		return errMayBeRunning(old.ID)
	default:
		return nil
	}
}

func errMayBeRunning(id int32) error {
	return errcode.New(kerr.BrokerNotAvailable, "another process may still be running as broker %d", id)
}

// registration returns the active controller and the broker that ref names.
func (s *Server) registration(ref brokerRef) (*activeController, *metadata.Broker, error) {
	r, err := s.activeController()
	if err != nil {
		return nil, nil, err
	}
	b := r.feed.current().Broker(ref.Broker)
	if b == nil || b.Epoch != ref.Epoch || !r.term.Holds(b) {
		return nil, nil, kerr.StaleBrokerEpoch
	}
	return r, b, nil
}

// watched marks a connection whose closing gets a broker probed.
type watched struct{}

func (s *Server) serveHeartbeat(_ context.Context, conn *wire.Conn, request heartbeatRequest) (heartbeatReply, error) {
	r, b, err := s.registration(request.brokerRef)
	if err != nil {
		return heartbeatReply{}, err
	}
	if r.sessions.recordHeartbeat(b, request.Ready, request.ShortLease) {
		notify(r.wake)
	}
	if conn != nil && conn.Value(watched{}) == nil {
		conn.SetValue(watched{}, true)
		conn.Exempt()
		conn.OnClose(func() {
			if r, err := s.activeController(); err == nil {
				r.queueProbe(b.ID)
			}
		})
	}
	fencing := r.sessions.peek(b).fencing // Read first: once it is over, the image shows the result.
	image := r.feed.current()
	reply := heartbeatReply{Position: image.Position}
	if fencing && image.Level() >= metadata.Level2 {
		reply.Unconfirmed = r.sessions.timeout
	} else if term, ok := r.term.(MajorityTerm); ok && b.ID == s.config().ID && s.config().Quorum.FastFailover {
		reply.Unconfirmed = term.Unconfirmed()
	}
	return reply, nil
}

func (s *Server) serveFollow(ctx context.Context, _ *wire.Conn, request followRequest) (followReply, error) {
	r, err := s.activeController()
	if err != nil {
		return followReply{}, err
	}
	image := r.feed.current()
	if image.RelationTo(request.Seen) == metadata.Lacks {
		return followReply{}, kerr.NotController
	}
	if b := image.Broker(request.Broker); b != nil {
		r.sessions.noteApplied(b, request.Applied, image.Position)
	}
	reply, err := r.feed.after(ctx, request.Applied)
	reply.Controllers = Addresses(s.store.Describe())
	return reply, err
}

func (s *Server) serveForward(ctx context.Context, _ *wire.Conn, wrapped forwardRequest) (decisionReply, error) {
	request := kmsg.RequestForKey(wrapped.Key)
	if request == nil || wrapped.Version < 0 || wrapped.Version > request.MaxVersion() {
		return decisionReply{}, errcode.New(kerr.UnsupportedVersion, "The controller does not know version %d of request %d.", wrapped.Version, wrapped.Key)
	}
	request.SetVersion(wrapped.Version)
	if err := request.ReadFrom(wrapped.Body); err != nil {
		return decisionReply{}, errcode.New(kerr.InvalidRequest, "The forwarded request cannot be read: %v.", err)
	}
	o := s.decide(ctx, controller.Admin{Request: request, RequestID: wrapped.RequestID, Resent: wrapped.Resent, Topics: wrapped.Topics})
	response, ok := o.reply.(kmsg.Response)
	if o.err != nil || !ok {
		return decisionReply{}, o.err
	}
	return decisionReply{Body: response.AppendTo(nil), Position: o.position}, nil
}

func (s *Server) serveReport(ctx context.Context, _ *wire.Conn, request reportRequest) (decisionReply, error) {
	r, err := s.activeController()
	if err != nil {
		return decisionReply{}, err
	}
	var e controller.Event
	switch {
	case request.Logs != nil:
		e = *request.Logs
	case request.Trouble != nil:
		e = *request.Trouble
	case request.ProducerIDs != nil:
		e = *request.ProducerIDs
	case request.TakeBack != nil:
		e = *request.TakeBack
	default:
		return decisionReply{}, errcode.New(kerr.UnsupportedVersion, "The controller does not know this kind of report.")
	}
	o := r.submit(ctx, e)
	return decisionReply{Position: o.position}, o.err
}

// serveShutdown is the controlled shutdown: it moves a broker's leaderships, waits for
// the other brokers to learn of that, and only then fences the broker.
func (s *Server) serveShutdown(ctx context.Context, _ *wire.Conn, ref brokerRef) (decisionReply, error) {
	r, b, err := s.registration(ref)
	if err != nil {
		return decisionReply{}, err
	}
	r.sessions.update(func() { r.sessions.of(b).stopping = true })
	moved := r.submit(ctx, controller.Shutdown{Broker: b.ID, Epoch: b.Epoch})
	if moved.err != nil {
		return decisionReply{}, moved.err
	}
	_ = r.sessions.awaitFor(ctx, shutdownPropagationTimeout, func() bool { return r.sessions.allApplied(moved.position) })
	fenced := r.submit(ctx, controller.Fence{Broker: b.ID, Epoch: b.Epoch, Reason: "it has shut down"})
	return decisionReply{Position: fenced.position}, fenced.err
}

func (s *Server) serveDescribe(context.Context, *wire.Conn, struct{}) (status.Quorum, error) {
	return s.Describe(), nil
}
