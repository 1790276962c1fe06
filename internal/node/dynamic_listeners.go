package node

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// checkListeners says why the broker could not apply these config.ListenerChanges, or is nil.
func (n *Node) checkListeners(changes map[string]string) error {
	next, err := n.opts.Config.WithListeners(changes)
	if err != nil {
		return err
	}
	if _, err := n.api.Guard.Reconfigure(next); err != nil {
		return err
	}
	for _, configured := range next.Listeners {
		_, port := splitAddress(configured.Bind)
		if slices.ContainsFunc(*n.listeners.Load(), func(l *listener) bool { _, own := splitAddress(l.bind); return own == port }) {
			continue // The broker itself holds the port.
		}
		l, err := n.bind(configured)
		if err != nil {
			return err
		}
		_ = l.Close()
	}
	return nil
}

// applyListeners follows the broker's dynamic settings. What cannot be applied is
// logged, and tried again when those settings next change, or at the next start.
func (n *Node) applyListeners(image *metadata.Image) {
	changes := config.ListenerChanges(image.Config(metadata.BrokerResource(n.opts.Config.ID)))
	if maps.Equal(changes, n.listenerChanges) {
		return
	}
	n.listenerChanges = changes
	next, err := n.opts.Config.WithListeners(changes)
	var secure func()
	if err == nil {
		secure, err = n.api.Guard.Reconfigure(next)
	}
	if err != nil {
		n.opts.Logger.Error("The dynamic settings of the listeners cannot be applied, so those stay as they are.", event.Broker.Attr(), "error", err)
		return
	}
	secure()
	n.replaceListeners(next.Listeners)
	n.client.SetEndpoints(n.Endpoints())
	n.opts.Logger.Info(fmt.Sprintf("Broker %d has applied the dynamic settings of its listeners.", next.ID), event.Broker.Attr(), "listeners", n.describeListeners())
}

// replaceListeners closes sockets before it opens any, since a port may pass from one listener to another.
func (n *Node) replaceListeners(wanted []config.Listener) {
	kept := map[string]*listener{}
	for _, l := range *n.listeners.Load() {
		name := l.advertised.Listener
		if slices.ContainsFunc(wanted, func(w config.Listener) bool { return w.Name == name && w.Bind == l.bind }) {
			kept[name] = l
		} else {
			n.server.CloseListener(l.Listener, name)
		}
	}
	var listeners []*listener
	for _, configured := range wanted {
		if l := kept[configured.Name]; l != nil {
			listeners = append(listeners, n.newListener(l.Listener, configured))
			continue
		}
		l, err := n.bind(configured)
		if err != nil {
			n.opts.Logger.Error("A listener cannot be opened.", event.Broker.Attr(), "error", err)
			continue
		}
		n.server.Serve(l.Listener, n.api.Guard.Listener(configured.Name))
		listeners = append(listeners, l)
	}
	n.listeners.Store(&listeners)
}
