package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/broker/monitor"
	"github.com/tidemark-log/tidemark/internal/security/audit"
	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/web"
	"github.com/tidemark-log/tidemark/internal/web/console"
	"github.com/tidemark-log/tidemark/internal/web/metrics"
	"github.com/tidemark-log/tidemark/internal/web/schemas"
)

// observe serves the Inspect requests, and prepares what the console and the metrics read.
func (n *Node) observe() error {
	n.api.Guard.Audit = audit.New(n.opts.Config.ID, n.api.Log.Unfiltered()) // No level set at run time may silence it.
	if n.lastKnownImage().ClusterID != "" {
		n.timeline.MarkRestart()
	}
	local := &monitor.Node{
		Config: n.config.Load, Image: n.Image, Timeline: n.timeline, Copied: n.allEvents.CopiedAfter,
		Replicas: n.api.Replicas, Coordinator: n.api.Groups, Traffic: n.api.Traffic, Bucket: n.api.Bucket,
	}
	n.api.Routes = append(n.api.Routes, local.Routes()...)
	if local.Replicas != nil {
		ctx, cancel := context.WithCancel(context.Background())
		var sampler sync.WaitGroup
		sampler.Go(func() { local.Run(ctx) })
		n.onStop(func() { cancel(); sampler.Wait() })
	}
	client := &inspect.Client{
		Local: local, Config: n.config.Load, Quorum: n.api.Quorum,
		Image: n.lastKnownImage, Current: func() bool { return n.Image().ClusterID != "" },
		ToBrokers: n.listenerDialer, ToControllers: n.toControllers, Logger: n.opts.Logger,
	}
	n.onStop(client.Close)
	n.metrics = &metrics.Source{
		Node: local, Cluster: client, Timings: n.timings, Clients: &n.api.Clients, Errors: &n.api.Errors, Telemetry: &n.api.Telemetry,
		Shares: n.api.Shares, Bucket: n.api.Bucket, Controlling: n.Controlling, Connections: func() int { return n.server.Connections() },
	}
	n.api.Diagnose = n.diagnose
	return nil
}

// Readiness returns why the node should be sent no clients, or nil.
func (n *Node) Readiness() error { return n.readiness() }

// ServeConsole serves the console, the metrics and the probes of the node that current
// returns, which may be nil. It gathers all nodes' events, and sets options.Guard and Background.
func ServeConsole(l net.Listener, current func() *Node, options web.Options, events *inspect.Timeline, controls console.Controls) *web.Server {
	client := ofCurrent(current, nil, func(n *Node) *inspect.Client { return n.metrics.Cluster })
	options.Background = func(ctx context.Context) { events.Follow(ctx, client) }
	options.Guard = ofCurrent(current, nil, func(n *Node) *auth.Guard { return n.api.Guard })
	return web.Serve(l, options, slices.Concat(
		web.Probes(ofCurrent(current, errors.New("no node is running"), (*Node).Readiness), ofCurrent(current, nil, (*Node).unreachableVoters)),
		[]web.Route{metrics.Route(ofCurrent(current, nil, func(n *Node) *metrics.Source { return n.metrics }))},
		console.Routes(console.Options{
			Client: client, Events: events, Controls: controls,
			Registry: ofCurrent(current, nil, func(n *Node) *schemas.API { return n.schemaAPI }),
			Connect: func(ctx context.Context, options ...kgo.Opt) (*ops.Client, error) {
				if n := current(); n != nil {
					return n.connect(ctx, options...)
				}
				return nil, web.ErrNoNode
			},
		}),
	))
}

// ofCurrent returns a function that gets a part of the current node, or none if there is no node.
func ofCurrent[T any](current func() *Node, none T, get func(*Node) T) func() T {
	return func() T {
		if n := current(); n != nil {
			return get(n)
		}
		return none
	}
}

func (n *Node) serveHTTP() error {
	cfg := n.opts.Config
	if cfg.HTTP.Listen == "" {
		return nil
	}
	options, scheme, err := n.webOptions(cfg.HTTP.Listen)
	if err != nil {
		return err
	}
	if options.Certificates == nil && n.api.Guard.Authenticates() {
		n.opts.Logger.Info("Without tidemark.http.tls.enable, the console takes logins only from this machine, and others get metrics that name no topic, group or user.")
	}
	socket, err := n.opts.Network.Listen(cfg.HTTP.Listen)
	if err != nil {
		return fmt.Errorf("the console cannot use %s; free the port, or change `tidemark.http.listen`: %w", cfg.HTTP.Listen, err)
	}
	n.onStop(ServeConsole(socket, func() *Node { return n }, options, &n.allEvents, nil).Close)
	n.opts.Logger.Info("The console is listening", "address", scheme+"://"+socket.Addr().String())
	return nil
}

// webOptions returns what the node's HTTP servers have in common.
func (n *Node) webOptions(address string) (options web.Options, scheme string, err error) {
	options = web.Options{Hosts: n.hostNames(address), Logger: n.opts.Logger}
	if !n.opts.Config.HTTP.TLS {
		return options, "http", nil
	}
	options.Certificates, err = n.api.Guard.Certificates("HTTP")
	return options, "https", err
}

// hostNames returns the names that the node knows to be its own.
func (n *Node) hostNames(address string) []string {
	bound, _ := splitAddress(address)
	machine, _ := os.Hostname()
	names := append(slices.Clone(n.opts.Config.HTTP.AllowedHosts), bound, machine)
	for _, l := range *n.listeners.Load() {
		names = append(names, l.advertised.Host)
	}
	return names
}
