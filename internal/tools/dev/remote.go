package dev

import (
	"context"
	"fmt"

	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// Action is something that can be done to one node.
type Action string

// The actions.
const (
	StopNode   Action = "stop"   // in good order, as SIGTERM would
	KillNode   Action = "kill"   // at once, as kill -9 would
	FreezeNode Action = "freeze" // it goes silent, as SIGSTOP would make it
	StartNode  Action = "start"  // undoes any of those
)

// Do acts on a node.
func (c *Cluster) Do(action Action, id int32) error {
	if id < 1 || id > Nodes {
		return fmt.Errorf("there is no node %d; the nodes are 1, 2 and 3", id)
	}
	return c.nodes[id-1].do(action)
}

// remoteKey is the remote control's request. It uses Kafka's framing, which a
// web page cannot make a browser send.
const remoteKey = apikey.DevControl

type controlRequest struct {
	Action Action `json:"action"`
	Node   int32  `json:"node"`
}

func (c *Cluster) remoteRoute() wire.Route {
	return wire.JSONRoute(remoteKey, "DevControl", func(_ context.Context, _ *wire.Conn, o controlRequest) (struct{}, error) {
		return struct{}{}, c.Do(o.Action, o.Node)
	})
}

// Order has the cluster on these ports, in another process, act on a node.
func Order(ctx context.Context, ports Ports, action Action, id int32) error {
	conn, err := wire.Dialer{Network: wire.TCP()}.Dial(ctx, ports.remote())
	if err != nil {
		return fmt.Errorf("no `tidemark dev` runs at port %d; start it, or give its --port: %w", ports, err)
	}
	defer conn.Close()
	return wire.CallJSON(ctx, conn, remoteKey, controlRequest{action, id}, nil)
}
