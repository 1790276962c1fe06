package quorum

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

const (
	// inProcess stands for the address of the node's own Server.
	inProcess = ""
	// maxLocateBackoff is well below the time that a controller with an empty disk waits
	// to be contacted before it bootstraps a new cluster.
	maxLocateBackoff = 200 * time.Millisecond
	// searchWarning is how long a broker looks for a controller before it logs a warning.
	searchWarning = 5 * time.Second
	// registryPoll is how soon a controller that the Registry names is asked.
	registryPoll = 20 * time.Millisecond
	maxIdleLinks = 2
	// maxIdleTime is well below the time after which servers close a connection.
	maxIdleTime = 30 * time.Second
)

// controllerConn is a controller that said it was active, and the connections to it.
type controllerConn struct {
	node           int32
	address        string
	sessionTimeout time.Duration
	session        link

	ctx    context.Context // Ends when the controller is given up.
	cancel context.CancelCauseFunc

	mu   sync.Mutex
	idle []idleLink
}

type idleLink struct {
	link
	since time.Time
}

func (c *Client) dial(address string) link {
	if address == inProcess {
		return link{local: c.o.Local}
	}
	if r := c.o.Registry; r != nil && address == r.Controller() {
		return link{peer: wire.NewPeer(c.o.Dialer.On(r.ControllerListener()), address)}
	}
	return link{peer: wire.NewPeer(c.o.Dialer, address)}
}

// borrow returns a link for one request, to be given back.
func (c *Client) borrow(to *controllerConn) link {
	to.mu.Lock()
	defer to.mu.Unlock()
	for len(to.idle) > 0 {
		last := to.idle[len(to.idle)-1]
		to.idle = to.idle[:len(to.idle)-1]
		if time.Since(last.since) < maxIdleTime {
			return last.link
		}
		last.close()
	}
	return c.dial(to.address)
}

func (t *controllerConn) release(l link) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil || len(t.idle) == maxIdleLinks {
		l.close()
		return
	}
	t.idle = append(t.idle, idleLink{l, time.Now()})
}

func (t *controllerConn) end() {
	t.cancel(kerr.NotController)
	t.session.close()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.idle {
		l.close()
	}
	t.idle = nil
}

// candidates returns every address at which a controller may be.
func (c *Client) candidates() []string {
	c.Lock()
	voters := slices.Concat(c.controllers, c.suggested, c.o.Config.Quorum.Voters)
	c.Unlock()
	addresses := slices.Clone(c.o.Config.Quorum.BootstrapServers)
	for _, v := range voters {
		addresses = append(addresses, v.Address)
	}
	if c.o.Registry != nil {
		addresses = append(addresses, c.o.Registry.Controller())
	}
	addresses = slices.DeleteFunc(addresses, func(a string) bool { return a == inProcess })
	if c.o.Local != nil {
		addresses = append(addresses, inProcess)
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

func (c *Client) setControllers(controllers []config.Voter) {
	if len(controllers) > 0 {
		c.Lock()
		defer c.Unlock()
		c.controllers = controllers
	}
}

// findController asks all candidates at once, and returns the first to say that it is
// active, or nil if ctx ends. It passes over the node of except, if that is set.
func (c *Client) findController(ctx context.Context, except *controllerConn) *controllerConn {
	ctx, cancel := context.WithCancel(ctx)
	var pollers sync.WaitGroup
	defer pollers.Wait()
	defer cancel()
	found, asked := make(chan *controllerConn), map[string]bool{}
	for start, warned := time.Now(), false; ; {
		for _, address := range c.candidates() {
			if !asked[address] && (except == nil || address != except.address) {
				asked[address] = true
				pollers.Go(func() { c.pollCandidate(ctx, address, except, found) })
			}
		}
		pause := Backoff(start)
		if c.o.Registry != nil {
			pause = min(pause, registryPoll)
		}
		select {
		case t := <-found:
			return t
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		if !warned && time.Since(start) > searchWarning {
			warned = true
			c.o.Logger.Warn("This broker finds no active controller. Until it does, no leader, in-sync set or topic can change.",
				event.Controller.Attr(), "broker", c.o.Registration.ID, "error", c.unreachable())
		}
	}
}

// watchForSuccessor gives up a controller that is slow to answer a heartbeat, as soon as
// another is active. So a broker follows an election at once, and yet waits for a controller
// that is merely slow. The caller must call stop.
func (c *Client) watchForSuccessor(ctx context.Context, to *controllerConn) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	timer := time.AfterFunc(to.sessionTimeout/sessionTicks, func() {
		defer close(done)
		if successor := c.findController(ctx, to); successor != nil {
			successor.session.close()
			to.cancel(kerr.NotController)
		}
	})
	return func() {
		if cancel(); !timer.Stop() {
			<-done
		}
	}
}

// pollCandidate keeps asking one address until the active controller is there.
func (c *Client) pollCandidate(ctx context.Context, address string, except *controllerConn, found chan<- *controllerConn) {
	l := c.dial(address)
	var stale staleness
	for start := time.Now(); ctx.Err() == nil; {
		reply, err := c.locate(ctx, l)
		c.reportStale(&stale, reply)
		switch {
		case errors.Is(err, kerr.InconsistentClusterID) && c.Epoch() == NoEpoch:
			c.fail(err)
		case err != nil && ctx.Err() == nil:
			c.update(func() { c.problem = err })
			_ = wait.Sleep(ctx, min(Backoff(start), maxLocateBackoff))
			l.close()
			l = c.dial(address) // The Registry may have named the address, and its listener, since.
		case err != nil:
		case except != nil && reply.Node == except.node:
			_ = wait.Sleep(ctx, locateWait) // Another of its addresses.
		case address != inProcess && c.o.Local != nil && reply.Node == c.o.Local.config().ID && c.o.Local.Active():
			_ = wait.Sleep(ctx, locateWait) // Better reached in this process.
		case reply.Active:
			select {
			case found <- &controllerConn{node: reply.Node, address: address, sessionTimeout: reply.SessionTimeout, session: l}:
				return
			case <-ctx.Done():
			}
		}
	}
	l.close()
}

func (c *Client) locate(ctx context.Context, l link) (locateReply, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*locateWait)
	defer cancel()
	request := locateRequest{ClusterID: c.clusterID(), HasData: c.o.ClusterID != "", Seen: c.seen()}
	reply, err := call(ctx, l, apikey.LocateController, (*Server).serveLocate, request)
	if err == nil && reply.Active {
		c.lease.noteController(reply.Epoch, time.Now())
	}
	c.Lock()
	defer c.Unlock()
	switch {
	case len(reply.Controllers) == 0:
	case reply.Active || c.answered.IsZero():
		c.controllers = reply.Controllers
	default: // A standby that has lost its log knows only its settings, which may be out of date.
		c.suggested = reply.Controllers
	}
	return reply, err
}

// awaitController returns the active controller, once there is one.
func (c *Client) awaitController(ctx context.Context) (to *controllerConn, err error) {
	err = c.await(ctx, func() bool {
		to = c.controllerConn
		return to != nil && to.ctx.Err() == nil
	})
	return to, err
}
