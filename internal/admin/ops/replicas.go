package ops

import (
	"context"
	"slices"
	"sync"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Leaders returns what the brokers that answer say of the partitions that they lead.
func (n Nodes) Leaders(ctx context.Context, brokers []*cluster.Broker) []status.Replica {
	replicas := make([][]status.Replica, len(brokers))
	var wg sync.WaitGroup
	for i, b := range brokers {
		wg.Go(func() {
			a, _ := n.ask(ctx, b.Address, status.Request{Replicas: true}, detailTimeout)
			replicas[i] = slices.DeleteFunc(a.Replicas, func(r status.Replica) bool { return r.Role != status.Leader })
		})
	}
	wg.Wait()
	return slices.Concat(replicas...)
}
