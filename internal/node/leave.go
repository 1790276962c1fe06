package node

import (
	"context"
	"time"
)

// controlledShutdownTimeout bounds an orderly stop's wait for the rest of the cluster.
const controlledShutdownTimeout = 30 * time.Second

// leave is Kafka's controlled shutdown. It hands over leaderships while the node
// still serves, so that clients see a change of leader and no outage.
func (n *Node) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), controlledShutdownTimeout)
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
