package node

import (
	"maps"
	"net"
	"net/netip"
	"sync/atomic"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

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
	type overrides struct{ byHost, byAddress map[string]int }
	var latest atomic.Pointer[overrides]
	latest.Store(new(overrides))
	return func() wire.ConnectionLimits {
		network, known := n.config.Load().Network, latest.Load()
		if !maps.Equal(known.byHost, network.MaxConnectionsByHost) {
			known = &overrides{network.MaxConnectionsByHost, n.resolveHosts(network.MaxConnectionsByHost)}
			latest.Store(known)
		}
		return wire.ConnectionLimits{Total: network.MaxConnections, PerAddress: network.MaxConnectionsPerIP, Overrides: known.byAddress}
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
