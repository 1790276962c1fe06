//go:build upgrade

package upgrade

import (
	"context"
	"errors"
	"testing"

	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// The release does not log in on such a listener, so it closes only at level 2.
func TestAControllerListenerWithNoLoginClosesAtLevel2(t *testing.T) {
	t.Parallel()
	c := start(t, testkit.Options{Properties: map[string]string{
		"listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT", "super.users": "User:node;User:ANONYMOUS",
	}}, true)
	served := func(ctx context.Context, n *testkit.Node) bool {
		stranger := wire.NewPeer(wire.Dialer{Network: wire.TCP()}, n.ControllerAddr)
		defer stranger.Close()
		return wire.CallJSON(ctx, stranger, apikey.DescribeControllers, struct{}{}, nil) == nil
	}
	stored := c.addMetadata("ann", 100_000)
	for _, n := range c.Nodes {
		if !served(testkit.Context(t), n) {
			t.Fatalf("the release does not serve a stranger on controller %d", n.ID)
		}
		testkit.Check(t, n.Stop(testkit.Context(t)))
		c.run(n, c.current)
	}

	c.says("cluster-level raise --yes", 0, "at level 2")
	for _, n := range c.Nodes {
		c.eventually(func(ctx context.Context) error {
			if served(ctx, n) {
				return errors.New("a stranger is still taken for a node")
			}
			return ctx.Err()
		})
	}
	testkit.Check(t, c.Node(1).Stop(testkit.Context(t)))
	c.run(c.Node(1), c.current)
	c.holds(stored)
}
