package node

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-log/tidemark/internal/broker/api"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/audit"
)

// listener is a bound socket, and where others reach it.
type listener struct {
	net.Listener
	bind       string
	advertised metadata.Endpoint
	controller bool
}

func (n *Node) listen() error {
	var listeners []*listener
	for _, configured := range n.opts.Config.Listeners {
		l, err := n.bind(configured)
		if err != nil {
			return err
		}
		n.onStop(func() { _ = l.Close() })
		listeners = append(listeners, l)
	}
	n.listeners.Store(&listeners)
	return nil
}

func (n *Node) bind(configured config.Listener) (*listener, error) {
	socket, err := n.opts.Network.Listen(configured.Bind)
	if err != nil {
		return nil, fmt.Errorf("listener %s cannot use %s; free the port, or change `listeners`: %w", configured.Name, configured.Bind, err)
	}
	return n.newListener(socket, configured), nil
}

func (n *Node) newListener(socket net.Listener, configured config.Listener) *listener {
	host, port := splitAddress(configured.Advertised)
	if port == 0 {
		_, port = splitAddress(socket.Addr().String())
	}
	return &listener{
		Listener: socket, bind: configured.Bind,
		advertised: metadata.Endpoint{Listener: configured.Name, Protocol: configured.Protocol, Host: host, Port: port},
		controller: slices.Contains(n.opts.Config.ControllerListeners, configured.Name),
	}
}

// splitAddress splits a host:port that is known to be well formed.
func splitAddress(address string) (string, int32) {
	host, port, _ := net.SplitHostPort(address)
	number, _ := strconv.ParseUint(port, 10, 16)
	return host, int32(number)
}

// serve starts answering. Requests between nodes are served at once, since they
// are how the node joins its cluster; those of clients wait until it has.
func (n *Node) serve() error {
	if err := n.checkStored(); err != nil {
		return err
	}
	handlers, err := api.New(n.api)
	if err != nil {
		return err
	}
	n.server = wire.NewServer(wire.Options{
		Handler: handlers.Handle, Pipelined: handlers.Pipelined, Answered: n.timings.Request, Logger: n.opts.Logger,
		Limits: n.limits(), Connections: n.connectionLimits(),
		HandshakeFailed: func(listener, host string, reason error) {
			n.api.Guard.Audit.LoginFailed(audit.TLS, host, listener, reason.Error())
		},
	})
	n.onStop(n.server.Close)
	for _, l := range *n.listeners.Load() {
		n.server.Serve(l.Listener, n.api.Guard.Listener(l.advertised.Listener))
	}
	return nil
}

// Endpoints returns where clients reach the node, in the order of `listeners`.
func (n *Node) Endpoints() []metadata.Endpoint {
	var endpoints []metadata.Endpoint
	for _, l := range *n.listeners.Load() {
		if !l.controller {
			endpoints = append(endpoints, l.advertised)
		}
	}
	return endpoints
}

// controllerAddress returns where other nodes reach this controller, or "".
func (n *Node) controllerAddress() string {
	for _, l := range *n.listeners.Load() {
		if l.controller && l.advertised.Listener == n.opts.Config.ControllerListeners[0] {
			return l.advertised.Address()
		}
	}
	return ""
}

func (n *Node) describeListeners() string {
	var parts []string
	for _, l := range *n.listeners.Load() {
		parts = append(parts, l.advertised.Listener+"://"+l.advertised.Address())
	}
	return strings.Join(parts, ",")
}
