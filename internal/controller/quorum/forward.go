package quorum

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

const (
	// shutdownLocateTimeout is how long a stopping broker does without a controller.
	// It covers an election after a hand-over, and little more, because when a
	// whole cluster stops the last nodes have no quorum to ask.
	shutdownLocateTimeout = 500 * time.Millisecond
	// shutdownTimeout bounds a controlled shutdown that a controller is working on.
	shutdownTimeout = 10 * time.Second
)

// Do has the active controller decide on an authorized request, whose version
// must be set, and returns once OnImage has seen the outcome. It tries until
// ctx ends, except that AlterPartition is never sent twice: its sender must
// know whether an earlier copy may still take effect, as after any error.
func (c *Client) Do(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	topics, err := c.resolveTopics(ctx, controller.TopicNames(request))
	if err != nil {
		return nil, err
	}
	wrapped := forwardRequest{Key: request.Key(), Version: request.GetVersion(), Body: request.AppendTo(nil), RequestID: newRequestID(), Topics: topics}
	once := request.Key() == kmsg.AlterPartition.Int16()
	reply, err := c.request(ctx, retry{once: once}, func(ctx context.Context, l link) (decisionReply, error) {
		reply, err := call(ctx, l, apikey.ForwardToController, (*Server).serveForward, wrapped)
		wrapped.Resent = wrapped.Resent || !errors.Is(err, kerr.NotController) && !wire.IsRefused(err)
		return reply, err
	})
	if err != nil {
		return nil, err
	}
	response := request.ResponseKind()
	return response, response.ReadFrom(reply.Body)
}

// resolveTopics returns the ids that the names have now. This broker's metadata may be
// behind, so it first waits for the outcome of a request that changes nothing.
func (c *Client) resolveTopics(ctx context.Context, names []string) (controller.TopicIDs, error) {
	if len(names) == 0 {
		return nil, nil
	}
	if _, err := c.Do(ctx, &kmsg.DeleteTopicsRequest{}); err != nil {
		return nil, err
	}
	c.Lock()
	image := c.applied
	c.Unlock()
	return controller.ResolveTopics(image, names), nil
}

func newRequestID() uint64 {
	var random [8]byte
	_, _ = rand.Read(random[:]) // Never fails.
	return binary.BigEndian.Uint64(random[:])
}

// ReportLogs tells the controller how far the logs of leaderless partitions
// reach. Like Do, it returns once OnImage has seen the outcome.
func (c *Client) ReportLogs(ctx context.Context, reports controller.LogReports) error {
	return c.report(ctx, reportRequest{Logs: &reports})
}

// ReportTrouble tells the controller of trouble with replicas. Like Do, it
// returns once OnImage has seen the outcome.
func (c *Client) ReportTrouble(ctx context.Context, trouble controller.ReplicaTrouble) error {
	return c.report(ctx, reportRequest{Trouble: &trouble})
}

// ReserveProducerIDs sets the ids first..next aside, unless any has been handed out.
func (c *Client) ReserveProducerIDs(ctx context.Context, first, next int64) error {
	return c.report(ctx, reportRequest{ProducerIDs: &controller.ReserveProducerIDs{First: first, Next: next}})
}

func (c *Client) report(ctx context.Context, request reportRequest) error {
	_, err := c.request(ctx, retry{}, func(ctx context.Context, l link) (decisionReply, error) {
		return call(ctx, l, apikey.ReportToController, (*Server).serveReport, request)
	})
	return err
}

// Shutdown has the broker's leaderships moved and the other brokers told, and
// then passes on the controller's role if this node has it. Without a quorum it
// soon gives up. The broker may stop whatever it returns.
func (c *Client) Shutdown(ctx context.Context) error {
	if c.o.Local != nil {
		defer c.o.Local.HandOver(ctx)
	}
	c.update(func() { c.stopping = true })
	ref := brokerRef{c.o.Registration.ID, c.Epoch()}
	if ref.Epoch == NoEpoch {
		return nil
	}
	bounded, cancel := context.WithTimeout(ctx, shutdownTimeout)
	defer cancel()
	_, err := c.request(bounded, retry{timeout: shutdownLocateTimeout}, func(ctx context.Context, l link) (decisionReply, error) {
		return call(ctx, l, apikey.ShutDownBroker, (*Server).serveShutdown, ref)
	})
	return err
}

// retry says when to give a request up before its context ends.
type retry struct {
	once    bool          // After a failure that leaves the outcome unknown.
	timeout time.Duration // After this long without a controller, if set.
}

// request sends to the active controller, following it if it changes, and then
// waits for the metadata that shows the outcome.
func (c *Client) request(ctx context.Context, policy retry, send func(context.Context, link) (decisionReply, error)) (decisionReply, error) {
	ctx, cancel := mergeContexts(ctx, c.ctx)
	defer cancel()
	for start := time.Now(); ; {
		to, err := c.awaitControllerFor(ctx, policy.timeout)
		if err != nil {
			return decisionReply{}, cmp.Or(context.Cause(c.ctx), c.unreachable())
		}
		reply, err := c.attempt(ctx, to, send)
		_, answered := errors.AsType[*kerr.Error](err)
		switch {
		case err == nil:
			return reply, c.awaitApplied(ctx, reply, policy.timeout)
		case errors.Is(err, kerr.NotController):
			notify(c.wake)
		case answered && !errors.Is(err, kerr.RequestTimedOut):
			return decisionReply{}, err
		case policy.once || ctx.Err() != nil:
			return decisionReply{}, errcode.New(kerr.RequestTimedOut, "The controller did not answer, so the request may or may not have taken effect: %v", err)
		}
		if wait.Sleep(ctx, Backoff(start)) != nil {
			return decisionReply{}, c.unreachable()
		}
	}
}

// awaitApplied waits for the metadata that shows a decision. If timeout is set it
// gives up without an error, since the last controller may have stopped right after
// deciding.
func (c *Client) awaitApplied(ctx context.Context, d decisionReply, timeout time.Duration) error {
	applied := func() bool { return c.applied.Position.Compare(d.Position) >= 0 }
	if timeout > 0 {
		_ = c.awaitFor(ctx, timeout, applied)
		return nil
	}
	return c.await(ctx, applied)
}

func (c *Client) awaitControllerFor(ctx context.Context, timeout time.Duration) (*controllerConn, error) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	return c.awaitController(ctx)
}

func (c *Client) attempt(ctx context.Context, to *controllerConn, send func(context.Context, link) (decisionReply, error)) (decisionReply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(to.ctx, cancel)()
	l := c.borrow(to)
	defer to.release(l)
	return send(ctx, l)
}

// TakeBack has the controller create a lost topic again. Like Do, it returns once
// OnImage has seen the outcome.
func (c *Client) TakeBack(ctx context.Context, topic controller.TakeBack) error {
	return c.report(ctx, reportRequest{TakeBack: &topic})
}
