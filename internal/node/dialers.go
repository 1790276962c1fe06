package node

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// peerDialers returns a broker's wire.Dialer.ForListener. A peer's inter-broker
// listener is reached with the settings of this broker's listener of that name. They
// are read at first use, since most listeners are only for clients, and have no login
// for nodes. A name that this broker lacks is reached like its own inter-broker listener.
func (n *Node) peerDialers(own wire.Dialer) func(listener string) wire.Dialer {
	cfg := n.opts.Config
	others := map[string]func() wire.Dialer{}
	for _, l := range cfg.Listeners {
		if l.Name == cfg.InterBrokerListener {
			continue
		}
		others[l.Name] = sync.OnceValue(func() wire.Dialer {
			client, err := n.api.Guard.PeerClient(l.Name)
			if err != nil {
				return wire.Dialer{Network: unreachable{n.opts.Network, fmt.Errorf("this node cannot log in to the inter-broker listener %s: %w", l.Name, err)}}
			}
			return client.Dialer(n.opts.Network, own.ClientID)
		})
	}
	return func(listener string) wire.Dialer {
		if dialer, ok := others[listener]; ok {
			return dialer()
		}
		return own
	}
}

// unreachable is a network on which every dial fails for one reason.
type unreachable struct {
	wire.Network
	reason error
}

func (u unreachable) Dial(context.Context, string) (net.Conn, error) { return nil, u.reason }
