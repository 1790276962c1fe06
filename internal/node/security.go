package node

import (
	"fmt"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/auth"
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
