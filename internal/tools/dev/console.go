package dev

import (
	"log/slog"
	"net"

	"github.com/tidemark-log/tidemark/internal/web/console"
)

// serveConsole serves from outside the nodes, so that the console outlives any of them.
func (c *Cluster) serveConsole(l net.Listener, logger *slog.Logger) {
	c.console = console.Serve(l, console.Options{Node: c.witness, Controls: controls{c}, Logger: logger})
}

// witness returns a node that is running, and if there is one, a node that is ready.
func (c *Cluster) witness() (found *console.Node) {
	for _, id := range c.nodes.IDs() {
		if n := c.nodes.Node(id); n != nil && c.nodes.Reachable(id) {
			if found = n.Console(); found.Ready() == nil {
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
	t := c.traffic
	state := console.DevState{Traffic: t.on.Load(), Acknowledged: t.acknowledged.Load(), Read: t.read.Load(), Failed: t.failed.Load()}
	for _, id := range c.nodes.IDs() {
		node := console.DevNode{ID: id, State: "running"}
		if c.nodes.Node(id) == nil {
			node.State = "stopped"
		} else if c.nodes.Paused(id) {
			node.State = "frozen"
		}
		state.Nodes = append(state.Nodes, node)
	}
	return state
}
