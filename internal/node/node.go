// Package node builds one node from its configuration, and owns the order in
// which its parts start and stop.
//
// The parts are wired once, in Start. After that only the settings and the
// metadata change, and each is an immutable value behind an atomic pointer. One
// goroutine stops the node, whoever asks.
package node

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/base/logging"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/broker/api"
	"github.com/tidemark-log/tidemark/internal/broker/monitor"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/controller/raft"
	"github.com/tidemark-log/tidemark/internal/controller/recovery"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/registry/service"
	"github.com/tidemark-log/tidemark/internal/storage"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/internal/web/metrics"
	"github.com/tidemark-log/tidemark/internal/web/schemas"
)

// Options are a node's settings, and all that it sees of the world.
type Options struct {
	Config  *config.Node
	FS      vfs.FS
	Network wire.Network
	Logger  *slog.Logger
	// Buckets opens object stores. Nil means real ones.
	Buckets bucket.Opener
	// NewCluster says that all nodes are in this process and start for the first
	// time in it, so a controller with an empty disk need not listen for others.
	NewCluster bool
	// SchemaRegistry turns the registry on without an address, for ServeSchemaRegistry.
	SchemaRegistry bool
}

// Node is a running broker, controller, or both.
type Node struct {
	opts   Options
	config atomic.Pointer[config.Node] // with the dynamic settings
	image  atomic.Pointer[metadata.Image]

	applying sync.Mutex   // held while new metadata or reloaded settings are acted on
	file     *config.Node // opts.Config, and what has been reloaded since
	reloaded atomic.Pointer[config.Node]
	reloads  chan struct{}

	listeners       atomic.Pointer[[]*listener]
	listenerChanges map[string]string // the last that apply tried
	store           *storage.Store    // of a broker
	buckets         *bucket.Pool      // of a broker that has a bucket
	bucket          bucket.Store      // its own
	restoreBucket   bucket.Store      // another that topics may be restored from, or nil
	copy            *recovery.Copy    // of a broker
	raft            *raft.Store       // of a controller, with Raft
	controller      *quorum.Server    // of a node that may become controller
	client          *quorum.Client    // of a broker
	registry        quorum.Registry   // with ZooKeeper
	api             api.Options       // filled in by the roles
	server          *wire.Server
	schemas         *service.Service // of a broker
	schemaAPI       *schemas.API     // of a broker whose registry is on

	// These reach other nodes' inter-broker and controller listeners.
	toBrokers, toControllers wire.Dialer

	timeline  *monitor.Timeline
	allEvents inspect.Timeline // of every node, if this one has a console
	timings   *metrics.Timings
	metrics   *metrics.Source
	caughtUp  atomic.Bool // see readiness

	stops []func() error // run in reverse
	life  context.Context
	end   context.CancelCauseFunc
	ready chan struct{}
	done  chan struct{}
	err   error // set before done is closed
}

// Reasons to end a node's life that are no failures.
var (
	errStopped = errors.New("the node was stopped")
	errKilled  = errors.New("the node was killed")
)

// Start opens the node's data and listeners, and returns while it joins its
// cluster. The caller must Stop or Kill it.
func Start(opts Options) (*Node, error) {
	timeline := monitor.NewTimeline(opts.Config.ID)
	log := logging.New(opts.Logger.Handler())
	opts.Logger = slog.New(slog.NewMultiHandler(log.Handler(), timeline.Handler()))
	n := &Node{opts: opts, timeline: timeline, timings: metrics.NewTimings(), ready: make(chan struct{}), done: make(chan struct{})}
	n.life, n.end = context.WithCancelCause(context.Background())
	n.file, n.reloads = opts.Config, make(chan struct{}, 1)
	n.config.Store(opts.Config)
	n.image.Store(metadata.Empty())
	n.api = api.Options{Config: n.config.Load, Image: n.image.Load, Ready: n.ready, Observers: &api.Observers{Log: log}, Logger: opts.Logger}
	for _, step := range []func() error{
		n.openStorage, n.openBuckets, n.openCopy, n.secure, n.listen, n.startController, n.startBroker, n.startBackup,
		n.offerRecovery, n.observe, n.serve, n.serveHTTP, n.serveSchemaRegistry,
	} {
		if err := step(); err != nil {
			n.end(err)
			return nil, errors.Join(err, n.stopParts())
		}
	}
	go n.run()
	return n, nil
}

// run joins the cluster, waits for a reason to stop, and stops.
func (n *Node) run() {
	defer close(n.done)
	if n.join() == nil {
		close(n.ready)
		n.opts.Logger.Info("Tidemark is ready", "listeners", n.describeListeners())
		n.serveReloads()
	}
	<-n.life.Done()
	switch cause := context.Cause(n.life); {
	case errors.Is(cause, errStopped):
		n.leave()
	case !errors.Is(cause, errKilled):
		n.err = cause
	}
	n.err = errors.Join(n.err, n.stopParts())
}

// onStop registers how to undo a step of Start.
func (n *Node) onStop(stop func()) {
	n.stops = append(n.stops, func() error { stop(); return nil })
}

func (n *Node) stopParts() error {
	var errs []error
	for _, stop := range slices.Backward(n.stops) {
		errs = append(errs, stop())
	}
	return errors.Join(errs...)
}

// AwaitReady returns once the node serves clients, or says why it does not.
func (n *Node) AwaitReady(ctx context.Context) error {
	select {
	case <-n.ready:
	case <-n.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	return context.Cause(n.life)
}

// Stop hands the node's leaderships to others, flushes its logs and stops it. It
// returns the failure that had stopped the node already, if there was one.
func (n *Node) Stop() error {
	n.end(errStopped)
	<-n.done
	return n.err
}

// Kill stops the node as kill -9 would: it tells nobody, and flushes nothing.
func (n *Node) Kill() {
	n.end(errKilled)
	<-n.done
}

// Done is closed once the node has stopped, also by a failure of its own.
func (n *Node) Done() <-chan struct{} { return n.done }

// Image returns the metadata that the node has acted on.
func (n *Node) Image() *metadata.Image { return n.api.Image() }

// Controlling reports whether the node is the active controller.
func (n *Node) Controlling() bool { return n.controller != nil && n.controller.Active() }
