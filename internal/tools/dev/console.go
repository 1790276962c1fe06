package dev

import (
	"log/slog"
	"net"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/node"
	"github.com/tidemark-log/tidemark/internal/web"
	"github.com/tidemark-log/tidemark/internal/web/console"
)

// serveHTTP serves from outside the nodes, so that the console and the schema registry outlive any of them.
func (c *Cluster) serveHTTP(l, registry net.Listener, logger *slog.Logger) {
	c.console = node.ServeConsole(l, c.consoleNode, web.Options{Logger: logger}, new(inspect.Timeline), controls{c})
	c.registry = node.ServeSchemaRegistry(registry, c.consoleNode, web.Options{Logger: logger})
}

// consoleNode returns a node that is running, and if there is one, a node that is ready.
func (c *Cluster) consoleNode() (found *node.Node) {
	for _, m := range c.nodes {
		if n := m.running.Load(); n != nil && !m.frozen() {
			if found = n; n.Readiness() == nil {
				break
			}
		}
	}
	return found
}

// controls implements console.Controls.
type controls struct{ *Cluster }

func (c controls) Press(action string, node int32) error { return c.Do(Action(action), node) }
func (c controls) SetTraffic(on bool)                    { c.traffic.set(on) }

func (c controls) State() console.DevState {
	n := c.traffic.tally.snapshot()
	state := console.DevState{Traffic: c.traffic.on.Load(), Acknowledged: n.acknowledged, Read: n.read, ReadAgain: n.readAgain, Failed: n.failed}
	for _, m := range c.nodes {
		node := console.DevNode{ID: m.config.ID, State: "running"}
		if m.running.Load() == nil {
			node.State = "stopped"
		} else if m.frozen() {
			node.State = "frozen"
		}
		state.Nodes = append(state.Nodes, node)
	}
	return state
}
