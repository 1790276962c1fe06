package node

import (
	"context"
	"time"
)

// leavePatience bounds an orderly stop's wait for the rest of the cluster.
const leavePatience = 30 * time.Second

// leave passes on the node's duties while it still serves, so that clients see
// a change of leader and no outage.
func (n *Node) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), leavePatience)
	defer cancel()
	if n.client != nil && n.config.Load().Replication.ControlledShutdown {
		if err := n.client.Shutdown(ctx); err != nil {
			n.opts.Logger.Info("Stopping without handing over leaderships", "reason", err)
		}
		n.api.Replicas.AwaitDrains(ctx)
	} else if n.controller != nil {
		n.controller.HandOver(ctx)
	}
}
