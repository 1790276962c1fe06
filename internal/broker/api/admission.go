package api

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// admit returns why the connection may not send this request now, and must be closed.
// The first request begins its session.
func (c *call) admit() (err error) {
	if conn := c.req.Conn; c.session.peer == nil {
		if c.session.peer, err = c.Guard.NewSession(conn.Listener, wire.Host(conn.RemoteAddr), conn.TLS); err != nil {
			return err
		}
		conn.OnClose(c.session.peer.Close)
		if err := c.meterConnection(); err != nil {
			return err
		}
	}
	if c.session.toController {
		// Only a broker is told of each change of the metadata, and calls Guard.Revoke.
		if err := c.session.peer.Revoked(); err != nil {
			return err
		}
	}
	return c.session.peer.Admit(c.req.Key)
}

// admitNode returns an error unless the sender of a request between nodes is a node.
func (c *call) admitNode(r *route) error {
	if err := c.session.peer.RequireNode(); err != nil {
		c.refused(kmsg.ACLOperationClusterAction, clusterResource())
		return fmt.Errorf("it sent %s, but %w", r.name, err)
	}
	c.req.Conn.Exempt()
	return nil
}

func (c *call) ready() bool {
	select {
	case <-c.Ready:
		return true
	default:
		return false
	}
}

// startupTimeout is how long a request waits for the node to join its cluster.
// After that the connection is closed, which sends the client to another node.
const startupTimeout = 5 * time.Second

func (c *call) awaitReady() error {
	if c.ready() {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.context(), startupTimeout)
	defer cancel()
	select {
	case <-c.Ready:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("node %d has not joined its cluster yet", c.Config().ID)
	}
}
