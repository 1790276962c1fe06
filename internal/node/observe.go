package node

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/web/console"
	"github.com/tidemark-log/tidemark/internal/web/metrics"
)

// observe makes the node able to say how it is, to the console on any node.
func (n *Node) observe() error {
	local := &inspect.Node{
		Config: n.config.Load, Image: n.Image, Timeline: n.timeline,
		Replicas: n.api.Replicas, Store: n.api.Store, Groups: n.api.Groups, Traffic: n.api.Traffic,
	}
	n.api.Routes = append(n.api.Routes, local.Routes()...)
	if local.Replicas != nil {
		ctx, cancel := context.WithCancel(context.Background())
		var sampler sync.WaitGroup
		sampler.Go(func() { local.Run(ctx) })
		n.onStop(func() { cancel(); sampler.Wait() })
	}
	cluster := &inspect.Cluster{Local: local, Quorum: n.api.Quorum, ToBrokers: n.listenerDialer, ToControllers: n.toControllers}
	n.onStop(cluster.Close)
	n.console = &console.Node{Cluster: cluster, Guard: n.api.Guard, Ready: n.readiness, Metrics: &metrics.Source{
		Cluster: cluster, Timings: n.timings, Controlling: n.Controlling, Connections: func() int { return n.server.Connections() },
	}}
	return nil
}

// Console returns the node as the console sees it.
func (n *Node) Console() *console.Node { return n.console }

func (n *Node) serveHTTP() (err error) {
	cfg := n.opts.Config
	if cfg.HTTP.Listen == "" {
		return nil
	}
	options := console.Options{Node: n.Console, Hosts: n.hostNames(), Logger: n.opts.Logger}
	scheme := "http"
	if cfg.HTTP.TLS {
		if options.Certificates, err = n.api.Guard.Certificates("HTTP"); err != nil {
			return err
		}
		scheme = "https"
	} else if n.api.Guard.Authenticates() {
		n.opts.Logger.Info("Without tidemark.http.tls.enable, the console takes logins only from this machine, and others get metrics that name no topic or group.")
	}
	socket, err := n.opts.Network.Listen(cfg.HTTP.Listen)
	if err != nil {
		return fmt.Errorf("the console cannot use %s; free the port, or change `tidemark.http.listen`: %w", cfg.HTTP.Listen, err)
	}
	n.onStop(console.Serve(socket, options).Close)
	n.opts.Logger.Info("The console is listening", "address", scheme+"://"+socket.Addr().String())
	return nil
}

// hostNames returns the names that the node knows to be its own.
func (n *Node) hostNames() []string {
	http := n.opts.Config.HTTP
	bound, _ := splitAddress(http.Listen)
	machine, _ := os.Hostname()
	names := append(slices.Clone(http.AllowedHosts), bound, machine)
	for _, l := range n.listeners {
		names = append(names, l.advertised.Host)
	}
	return names
}
