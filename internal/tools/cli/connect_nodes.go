package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// nodes returns the client for Tidemark's own requests, and the properties that it was made from.
func (c *connection) nodes() (ops.Nodes, map[string]string, error) {
	settings, err := c.settings()
	if err != nil {
		return ops.Nodes{}, nil, err
	}
	security, err := c.security(settings)
	if err != nil {
		return ops.Nodes{}, nil, err
	}
	return ops.Nodes{Dialer: security.Dialer(appNetwork{wire.TCP(), c.app}, "tidemark-cli")}, settings, nil
}

func (c *connection) loadReplicas(ctx context.Context, view *cluster.View, partitions []*cluster.PartitionHealth) error {
	nodes, _, err := c.nodes()
	if err != nil {
		return err
	}
	nodes.LoadReplicas(ctx, view, partitions)
	return ctx.Err()
}

// view asks every node for its status, starting from the bootstrap servers and more.
func (c *connection) view(ctx context.Context, more ...string) (*cluster.View, error) {
	return c.viewBy(ctx, ops.Nodes.View, more)
}

// members is view without the topics, and with the client for further requests.
func (c *connection) members(ctx context.Context, more ...string) (ops.Nodes, *cluster.View, error) {
	nodes, _, err := c.nodes()
	if err != nil {
		return nodes, nil, err
	}
	view, err := c.viewBy(ctx, ops.Nodes.Members, more)
	return nodes, view, err
}

func (c *connection) viewBy(ctx context.Context, ask func(ops.Nodes, context.Context, []string) (*cluster.View, error), more []string) (*cluster.View, error) {
	nodes, settings, err := c.nodes()
	if err != nil {
		return nil, err
	}
	seeds, err := c.seeds(ctx, settings)
	if err != nil {
		return nil, err
	}
	seeds = slices.Compact(slices.Sorted(slices.Values(append(seeds, more...))))
	view, err := ask(nodes, ctx, seeds)
	failures, ok := errors.AsType[ops.UnreachableError](err)
	if !ok {
		return view, err
	}
	return nil, c.unreachable(seeds, failures, func(failure error) error {
		if errors.Is(failure, io.EOF) {
			return fmt.Errorf("%w; if it is Apache Kafka, it cannot answer this command", c.diagnose(failure))
		}
		return c.diagnose(failure)
	})
}

// appNetwork is a network whose connections are opened as the run's others are.
type appNetwork struct {
	wire.Network
	app *app
}

func (d appNetwork) Dial(ctx context.Context, address string) (net.Conn, error) {
	return d.app.dial(ctx, "tcp", address)
}
