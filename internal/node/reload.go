package node

import (
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Reload has the node take up those of the settings that can change while it runs, and
// log what became of them. A node that has yet to join its cluster does so afterwards.
func (n *Node) Reload(settings *config.Node) {
	n.reloaded.Store(settings)
	select {
	case n.reloads <- struct{}{}:
	default:
	}
}

// serveReloads returns when the node's life ends, so that no reload meets a stopped part.
func (n *Node) serveReloads() {
	for n.life.Err() == nil {
		select {
		case <-n.reloads:
			n.reload()
		case <-n.life.Done():
		}
	}
}

func (n *Node) reload() {
	n.applying.Lock()
	defer n.applying.Unlock()
	// The cluster learns of the stated keys only when a broker registers.
	file, changed, needRestart := n.file.Reload(n.reloaded.Load(), metadata.StatedKeys())
	if n.file = file; n.opts.Config.Broker {
		n.applyLocked(n.image.Load(), &metadata.Delta{Configs: true})
	} else {
		n.config.Store(file)
	}
	n.opts.Logger.Info("The settings were read again", "changed", changed)
	if len(needRestart) > 0 {
		n.opts.Logger.Warn("Some settings have changed that take effect only after a restart", "keys", needRestart)
	}
}
