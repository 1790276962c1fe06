package quorum

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// NoEpoch is the epoch of a broker that has not registered.
const NoEpoch int64 = -1

var errClosed = errcode.New(kerr.BrokerNotAvailable, "The broker is stopping.")

// ClientOptions are what a Client needs.
type ClientOptions struct {
	Config *config.Node
	// Registration describes the broker. Its Incarnation and MaxLevel are
	// filled in.
	Registration metadata.Registration
	// ClusterID is the cluster that the broker's data belongs to, if any.
	ClusterID string
	// CleanEpoch is the broker epoch at the last clean stop, or NoEpoch.
	CleanEpoch int64
	// Intact describes, by id, the directories that a crash has left whole.
	Intact map[string]controller.Intact
	// Dialer reaches the listener on which controllers serve Server.Routes.
	Dialer wire.Dialer
	// Local is this node's own Server, if it has one.
	Local *Server
	// Registry is nil with Raft.
	Registry Registry
	// Copy, if set, keeps the metadata for the next process.
	Copy Copy
	// OnImage gets each new image, with what changed since its last call. Calls
	// are serial, and never hold up a heartbeat. Every image holds this
	// process's own registration, so none gives it a role that was meant for an
	// earlier process. It must not wait for a request to the controller.
	OnImage func(*metadata.Image, *metadata.Delta)
	// OnFatal, if set, is told once why the broker cannot go on, such as another
	// having its id. It must not block.
	OnFatal func(error)
	Logger  *slog.Logger
}

// Client is a broker's session with the active controller. It registers, sends
// heartbeats, follows the metadata and forwards requests.
type Client struct {
	o     ClientOptions
	wake  chan struct{} // Asks for a heartbeat now.
	lease lease

	monitor
	controllerConn *controllerConn // Nil while no controller is known.
	controllers    []config.Voter  // As last heard from one of them.
	suggested      []config.Voter  // As last heard from a standby, once an active one has been.
	epoch          int64
	answered       time.Time       // When a heartbeat last succeeded.
	applied        *metadata.Image // The last that OnImage has returned from.
	stopping       bool
	endpoints      []metadata.Endpoint // Those to register.
	registered     []metadata.Endpoint // Those last registered.
	problem        error               // Why the last attempt to reach a controller failed.
	refusal        error               // Why one that answers is not followed.

	ctx  context.Context
	stop context.CancelCauseFunc
	wg   sync.WaitGroup
}

// NewClient returns a client that does nothing until Start.
func NewClient(o ClientOptions) *Client {
	_, _ = rand.Read(o.Registration.Incarnation[:]) // Never fails.
	o.Registration.MaxLevel = metadata.MaxLevel
	c := &Client{o: o, wake: make(chan struct{}, 1), controllers: o.Config.Quorum.Voters, epoch: NoEpoch, applied: metadata.Empty()}
	c.endpoints, c.registered = o.Registration.Endpoints, o.Registration.Endpoints
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	return c
}

// Start begins to register, send heartbeats and follow the metadata. Routes
// should be served by then.
func (c *Client) Start() {
	if c.o.Registry != nil {
		c.o.Registry.Register(c.o.Registration)
	}
	c.wg.Go(c.maintainSession)
	c.wg.Go(c.follow)
}

// Close stops the client without telling the controller, and waits for OnImage.
func (c *Client) Close() {
	c.stop(errClosed)
	c.wg.Wait()
}

// Routes returns the probe by which a controller tells whether this process is alive.
// It belongs on the inter-broker listener, from before the broker has any metadata,
// and reveals only the incarnation id.
func (c *Client) Routes() []wire.Route {
	return []wire.Route{wire.JSONRoute(apikey.ProbeBroker, "ProbeBroker", func(context.Context, *wire.Conn, struct{}) (probeReply, error) {
		return probeReply{Incarnation: c.o.Registration.Incarnation}, nil
	})}
}

// SetEndpoints has the broker register again, under the same epoch, with other listeners.
func (c *Client) SetEndpoints(endpoints []metadata.Endpoint) {
	c.update(func() { c.endpoints = endpoints })
	notify(c.wake)
}

// Epoch returns the broker epoch, or NoEpoch. It is set before OnImage runs.
func (c *Client) Epoch() int64 {
	c.Lock()
	defer c.Unlock()
	return c.epoch
}

// CleanEpoch returns the epoch to mark a clean stop with. A broker that never
// got to register keeps the one that it started with.
func (c *Client) CleanEpoch() int64 {
	if epoch := c.Epoch(); epoch != NoEpoch {
		return epoch
	}
	return c.o.CleanEpoch
}

// AwaitReady returns once OnImage has seen this broker unfenced.
func (c *Client) AwaitReady(ctx context.Context) error {
	ctx, cancel := mergeContexts(ctx, c.ctx)
	defer cancel()
	err := c.await(ctx, func() bool { return c.applied.Broker(c.o.Registration.ID).Active() })
	if err != nil && c.ctx.Err() == nil {
		return fmt.Errorf("%w: %w", c.unreachable(), err)
	}
	return err
}

func (c *Client) unreachable() error {
	c.Lock()
	problem := cmp.Or(c.refusal, c.problem, errors.New("none was elected"))
	c.Unlock()
	if c.o.Registry != nil {
		return errcode.New(kerr.RequestTimedOut, "No active controller answered in time: %v", cmp.Or(c.o.Registry.Problem(), problem))
	}
	return errcode.New(kerr.RequestTimedOut, "No active controller answered in time; is a majority of the controllers running? Last problem: %v", problem)
}

func (c *Client) fail(err error) {
	c.stop(err)
	if c.o.OnFatal != nil && errors.Is(context.Cause(c.ctx), err) {
		c.o.OnFatal(err)
	}
}

// maintainSession finds the active controller and sends it heartbeats, and starts over
// whenever that fails.
func (c *Client) maintainSession() {
	for lost := time.Now(); ; {
		found := c.findController(c.ctx, nil)
		if found == nil {
			return
		}
		found.ctx, found.cancel = context.WithCancelCause(c.ctx)
		start := time.Now()
		err := c.sendHeartbeats(found)
		c.lease.revoke()
		found.end()
		if c.o.Registry != nil && c.controllerConn == found { // Only this goroutine writes it.
			c.o.Registry.Lost(found.address)
		}
		c.update(func() { c.controllerConn, c.problem = nil, err })
		if errors.Is(err, kerr.DuplicateBrokerRegistration) || errors.Is(err, kerr.InconsistentClusterID) || errors.Is(err, kerr.UnsupportedVersion) {
			c.fail(err)
			return
		}
		// Only a session that fails at once is a reason to slow down.
		if time.Since(start) > found.sessionTimeout/sessionTicks {
			lost = time.Now()
		} else if wait.Sleep(c.ctx, Backoff(lost)) != nil {
			return
		}
	}
}

// sendHeartbeats sends heartbeats, on a connection that carries nothing else,
// until one fails.
func (c *Client) sendHeartbeats(to *controllerConn) error {
	ticker := time.NewTicker(min(c.o.Config.Quorum.HeartbeatInterval, to.sessionTimeout/4))
	defer ticker.Stop()
	for {
		err := c.heartbeat(to)
		if errors.Is(err, kerr.StaleBrokerEpoch) {
			if err = c.register(to); err == nil {
				err = c.heartbeat(to)
			}
		}
		if err != nil {
			return err
		}
		if c.controllerConn != to { // Only this goroutine writes it.
			c.update(func() { c.controllerConn, c.problem, c.refusal = to, nil, nil })
		}
		select {
		case <-ticker.C:
		case <-c.wake:
		case <-to.ctx.Done():
			return context.Cause(to.ctx)
		}
	}
}

func (c *Client) heartbeat(to *controllerConn) error {
	c.Lock()
	self := c.applied.Broker(c.o.Registration.ID)
	request := heartbeatRequest{
		brokerRef: brokerRef{c.o.Registration.ID, c.epoch}, Ready: self != nil && self.Epoch == c.epoch && !c.stopping,
		ShortLease: c.o.Config.Quorum.FastFailover && c.applied.Level() >= metadata.Level2,
	}
	outdated := !c.stopping && !slices.Equal(c.endpoints, c.registered)
	c.Unlock()
	if request.Epoch == NoEpoch || outdated {
		return kerr.StaleBrokerEpoch
	}
	// Half, so that there is time to try another connection or controller.
	ctx, cancel := context.WithTimeout(to.ctx, to.sessionTimeout/2)
	defer cancel()
	defer c.watchForSuccessor(ctx, to)()
	sent := time.Now()
	reply, err := call(ctx, to.session, apikey.BrokerHeartbeat, (*Server).serveHeartbeat, request)
	if err == nil {
		lease := to.sessionTimeout / 2
		if c.o.Config.Quorum.FastFailover {
			lease = min(lease, fastLease)
		}
		c.lease.renew(sent.Add(lease-reply.Unconfirmed), reply.Position)
		c.Lock()
		c.answered = time.Now()
		c.Unlock()
	}
	return err
}

func (c *Client) register(to *controllerConn) error {
	ctx, cancel := context.WithTimeout(to.ctx, 2*to.sessionTimeout)
	defer cancel()
	c.Lock()
	stopping, registration := c.stopping, c.o.Registration
	registration.Endpoints = c.endpoints
	c.Unlock()
	if stopping {
		return errClosed
	}
	// A process that registers again has lost nothing since it last did.
	request := controller.Register{Registration: registration, ClusterID: c.clusterID(), CleanEpoch: c.CleanEpoch(), Intact: c.o.Intact}
	reply, err := call(ctx, to.session, apikey.RegisterBroker, (*Server).serveRegister, request)
	if err == nil {
		c.update(func() { c.epoch, c.registered = reply.Epoch, registration.Endpoints })
	}
	return err
}

func (c *Client) clusterID() string {
	c.Lock()
	defer c.Unlock()
	return cmp.Or(c.applied.ClusterID, c.o.ClusterID, c.o.Config.ClusterID)
}
