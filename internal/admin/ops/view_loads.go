package ops

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// askEach sends a request to every broker of a view that has an address and answers.
// It calls use for each answer, concurrently, and returns the first failure.
func (n Nodes) askEach(ctx context.Context, view *cluster.View, req status.Request, timeout time.Duration, use func(*cluster.Broker, status.Node)) error {
	var all errgroup.Group
	for _, b := range view.Brokers {
		if b.Address == "" || !b.Answers() {
			continue
		}
		all.Go(func() error {
			a, err := n.ask(ctx, b.Address, req, timeout)
			if err == nil && a.ID != b.ID {
				err = fmt.Errorf("node %d has its address", a.ID)
			}
			if err != nil {
				return fmt.Errorf("broker %d: %w", b.ID, err)
			}
			use(b, a.Node)
			return nil
		})
	}
	return all.Wait()
}

// LoadLoads fills in the brokers' Logs, with their traffic. A broker that fails, or is
// of a release that does not report them, keeps the Logs that it has.
func (n Nodes) LoadLoads(ctx context.Context, view *cluster.View) error {
	return n.askEach(ctx, view, status.Request{Loads: true}, detailTimeout, func(b *cluster.Broker, node status.Node) {
		if node.Loads != nil {
			b.SetLoads(node.Loads)
		}
	})
}
