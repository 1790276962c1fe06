package node

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"sync"

	"github.com/tidemark-log/tidemark/internal/auth"
	"github.com/tidemark-log/tidemark/internal/wire"
)

// secure reads the security settings. One that cannot be enforced stops the
// start before any port is open.
func (n *Node) secure() (err error) {
	cfg := n.opts.Config
	if n.api.Guard, err = auth.New(cfg, n.Image, n.opts.Logger); err != nil {
		return err
	}
	var toBrokers, toControllers auth.Client
	if cfg.Broker {
		if toBrokers, err = n.api.Guard.Client(cfg.InterBrokerListener); err != nil {
			return err
		}
	}
	if toControllers = toBrokers; len(cfg.ControllerListeners) > 0 && !cfg.Standalone() {
		if toControllers, err = n.api.Guard.Client(cfg.ControllerListeners[0]); err != nil {
			return err
		}
	}
	clientID := fmt.Sprintf("tidemark-%d", cfg.ID)
	n.toBrokers, n.toControllers = toBrokers.Dialer(n.opts.Network, clientID), toControllers.Dialer(n.opts.Network, clientID)
	return nil
}

// listenerDialer reaches an inter-broker listener. A node that is only a
// controller has none of its own, and learns the name from the metadata.
func (n *Node) listenerDialer(listener string) wire.Dialer {
	if n.opts.Config.Broker {
		return n.toBrokers
	}
	client, err := n.api.Guard.Client(listener)
	if err != nil {
		n.opts.Logger.Warn("The console lacks the settings with which to ask the brokers", "listener", listener, "error", err)
	}
	return client.Dialer(n.opts.Network, n.toBrokers.ClientID)
}

func (n *Node) limits() wire.Limits {
	network, security := n.opts.Config.Network, n.opts.Config.Security
	return wire.Limits{
		RequestBytes: network.MaxRequestBytes, IdleTime: network.IdleTimeout,
		BufferedBytes: int(network.MaxInFlightBytes), PipelinedBytes: int(network.MaxConnectionInFlightBytes),
		SendBuffer: network.SendBufferBytes, ReceiveBuffer: network.ReceiveBufferBytes,
		AuthenticationTime: security.AuthenticationTimeout, AnonymousBytes: security.MaxUnauthenticatedBytes,
	}
}

// connectionLimits returns a function that follows the dynamic settings. It looks
// up the host names in them only when those change.
func (n *Node) connectionLimits() func() wire.ConnectionLimits {
	var mu sync.Mutex
	var byHost, byAddress map[string]int
	return func() wire.ConnectionLimits {
		network := n.config.Load().Network
		mu.Lock()
		defer mu.Unlock()
		if !maps.Equal(byHost, network.MaxConnectionsByHost) {
			byHost, byAddress = network.MaxConnectionsByHost, n.resolveHosts(network.MaxConnectionsByHost)
		}
		return wire.ConnectionLimits{Total: network.MaxConnections, PerAddress: network.MaxConnectionsPerIP, Overrides: byAddress}
	}
}

func (n *Node) resolveHosts(byHost map[string]int) map[string]int {
	byAddress := map[string]int{}
	for host, limit := range byHost {
		if address, err := netip.ParseAddr(host); err == nil {
			byAddress[address.Unmap().String()] = limit
			continue
		}
		addresses, err := net.DefaultResolver.LookupHost(n.life, host)
		if err != nil {
			n.opts.Logger.Warn("A host in max.connections.per.ip.overrides has no address, so max.connections.per.ip applies to it", "error", err)
		}
		for _, address := range addresses {
			byAddress[address] = limit
		}
	}
	return byAddress
}
