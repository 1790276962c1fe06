package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// errOldRelease explains an answer that lacks what was asked for.
var errOldRelease = errors.New("it does not report this: upgrade it")

// gather asks every broker that answers, and calls use for one at a time. It returns
// the first failure, and the others' answers count all the same.
func (n Nodes) gather(ctx context.Context, view *cluster.View, req status.Request, use func(status.Node) (reported bool)) error {
	var mu sync.Mutex
	var old error
	err := n.askEach(ctx, view, req, detailTimeout, func(b *cluster.Broker, node status.Node) {
		mu.Lock()
		defer mu.Unlock()
		if !use(node) {
			old = fmt.Errorf("broker %d: %w", b.ID, errOldRelease)
		}
	})
	return cmp.Or(err, old)
}

// Readings returns the brokers' counters.
func (n Nodes) Readings(ctx context.Context, view *cluster.View) (map[int32]cluster.Reading, error) {
	readings := map[int32]cluster.Reading{}
	err := n.gather(ctx, view, status.Request{Loads: true, Clients: true}, func(node status.Node) bool {
		readings[node.ID] = cluster.Reading{At: time.Now(), Loads: node.Loads, Clients: node.Clients}
		return node.Clients != nil
	})
	return readings, err
}

// Connections lists those of the brokers, by user and client id. The list is nil if no broker reports them.
func (n Nodes) Connections(ctx context.Context, view *cluster.View) ([]status.Connection, error) {
	var all []status.Connection
	err := n.gather(ctx, view, status.Request{Connections: true}, func(node status.Node) bool {
		all = extend(all, node.Connections)
		return node.Connections != nil
	})
	slices.SortFunc(all, func(a, b status.Connection) int {
		return cmp.Or(compareClients(a.Client, b.Client), cmp.Compare(a.Node, b.Node), a.Opened.Compare(b.Opened))
	})
	return all, err
}

// extend is append, but its result is nil only if both lists are.
func extend[T any](all, more []T) []T {
	if all == nil {
		return more
	}
	return append(all, more...)
}

func compareClients(a, b status.Client) int {
	return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.ClientID, b.ClientID))
}

// Telemetry returns each client instance's latest push to any broker, by user and client id.
// The list is nil if no broker reports them.
func (n Nodes) Telemetry(ctx context.Context, view *cluster.View) ([]status.Telemetry, error) {
	var all []status.Telemetry
	err := n.gather(ctx, view, status.Request{Telemetry: true}, func(node status.Node) bool {
		all = extend(all, node.Telemetry)
		return node.Telemetry != nil
	})
	slices.SortFunc(all, func(a, b status.Telemetry) int {
		return cmp.Or(compareClients(a.Client, b.Client), cmp.Compare(a.Instance, b.Instance), b.Pushed.Compare(a.Pushed))
	})
	return slices.CompactFunc(all, func(a, b status.Telemetry) bool { return a.Client == b.Client && a.Instance == b.Instance }), err
}

// LoadSizes sets the Bytes of these topics' partitions, as their leaders tell them. It leaves
// out what no broker tells in time, as for a user who may not describe the cluster.
func (c *Client) LoadSizes(ctx context.Context, view *cluster.View, topics []*cluster.Topic) {
	led := map[int32][]cluster.PartitionID{}
	for _, t := range topics {
		for _, p := range t.Partitions {
			led[p.Leader] = append(led[p.Leader], p.PartitionID)
		}
	}
	c.eachLiveBroker(ctx, view, func(ctx context.Context, b *cluster.Broker) error {
		if led[b.ID] == nil {
			return nil
		}
		return c.loadLogDirs(ctx, b, led[b.ID])
	})
	for _, t := range topics {
		for _, p := range t.Partitions {
			if log := view.Log(p.Leader, p.PartitionID); log.Dir != "" {
				p.Bytes = &log.Bytes
			}
		}
	}
}
