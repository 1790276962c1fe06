package node

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/auth"
)

// secure reads the security settings. One that cannot be enforced stops the
// start before any port is open.
func (n *Node) secure() (err error) {
	cfg := n.opts.Config
	if n.api.Guard, err = auth.New(cfg, n.knownImage, n.opts.Logger); err != nil {
		return err
	}
	var toBrokers, toControllers auth.Client
	if toBrokers, err = n.api.Guard.Client(cfg.InterBrokerListener); err != nil {
		return err
	}
	if toControllers = toBrokers; len(cfg.ControllerListeners) > 0 && !cfg.Standalone() {
		if toControllers, err = n.api.Guard.Client(cfg.ControllerListeners[0]); err != nil {
			return err
		}
	}
	clientID := fmt.Sprintf("tidemark-%d", cfg.ID)
	n.toBrokers, n.toControllers = toBrokers.Dialer(n.opts.Network, clientID), toControllers.Dialer(n.opts.Network, clientID)
	n.toControllers = n.refusingOpenPeers(n.toControllers)
	if cfg.Broker {
		peers := n.peerDialers(n.toBrokers)
		n.toBrokers.ForListener = peers
		// With ZooKeeper, the controller is reached on its inter-broker listener.
		n.toControllers.ForListener = func(name string) wire.Dialer { return n.refusingOpenPeers(peers(name)) }
	}
	n.restrictFiles()
	return nil
}

// knownImage is Image, or the controller's own copy until a broker has joined.
func (n *Node) knownImage() *metadata.Image {
	if image := n.Image(); image.ClusterID != "" || n.controller == nil {
		return image
	}
	return n.controller.Stored()
}

// refusingOpenPeers has d stop a broker that is about to join a controller which is open to all.
func (n *Node) refusingOpenPeers(d wire.Dialer) wire.Dialer {
	cfg, logIn := n.opts.Config, d.Authenticate
	if logIn == nil || !cfg.Broker {
		return d
	}
	listener := cfg.InterBrokerListener
	if len(cfg.ControllerListeners) > 0 {
		listener = cfg.ControllerListeners[0]
	}
	d.Authenticate = func(ctx context.Context, conn *wire.Client) error {
		err := logIn(ctx, conn)
		if errors.Is(err, auth.ErrOpenPeer) && n.image.Load().ClusterID == "" {
			n.end(fmt.Errorf("clients must log in, and a controller was reached on the listener %s, but %w", listener, err))
		}
		return err
	}
	return d
}

// checkStored holds the settings of a node that is only a controller against the
// metadata on its disk. A broker does that with the first metadata that it is sent.
func (n *Node) checkStored() error {
	if n.opts.Config.Broker {
		return nil
	}
	n.controller.Describe() // It is answered once the committed log is applied.
	return n.api.Guard.CheckCluster(n.Image())
}

// restrictFiles closes what an earlier release, or whoever made the directories,
// left open to other users of the machine.
func (n *Node) restrictFiles() {
	cfg := n.opts.Config
	var dirs []string
	if cfg.Broker {
		dirs = slices.Clone(cfg.LogDirs)
	}
	if cfg.Controller && len(cfg.ZooKeeper.Servers) == 0 && !slices.Contains(dirs, cfg.MetadataDir) {
		dirs = append(dirs, cfg.MetadataDir)
	}
	for _, dir := range dirs {
		if err := vfs.Restrict(n.opts.FS, dir); err != nil {
			n.opts.Logger.Warn("Part of a data directory cannot be closed to other users. Make this node's user its owner.", "dir", dir, "error", err)
		}
	}
}

// listenerDialer reaches an inter-broker listener. A node that is only a
// controller has none of its own, and learns the name from the metadata.
func (n *Node) listenerDialer(listener string) wire.Dialer {
	if n.opts.Config.Broker {
		return n.toBrokers.On(listener)
	}
	client, err := n.api.Guard.Client(listener)
	if err != nil {
		n.opts.Logger.Warn("This controller lacks the settings with which to ask the brokers", "listener", listener, "error", err)
	}
	return client.Dialer(n.opts.Network, n.toBrokers.ClientID)
}
