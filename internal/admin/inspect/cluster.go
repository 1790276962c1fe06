package inspect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// askTimeout is how long a frozen node can hold up a page.
const askTimeout = 1500 * time.Millisecond

// Cluster asks all nodes from one of them. Close it.
type Cluster struct {
	Local  *Node
	Quorum func(context.Context) quorum.Status
	// ToBrokers reaches the inter-broker listener of that name.
	ToBrokers     func(listener string) wire.Dialer
	ToControllers wire.Dialer

	mu     sync.Mutex
	closed bool
	peers  map[int32]*wire.Peer
}

// addresses says where each of some nodes is.
type addresses map[int32]string

// brokers returns those that have a session.
func (c *Cluster) brokers() addresses {
	live := addresses{}
	for b := range c.Local.Image().Brokers() {
		if !b.Fenced {
			live[b.ID] = b.InternalAddress()
		}
	}
	return live
}

func (c *Cluster) peer(id int32, address string) *wire.Peer {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.peers[id]
	if p != nil && p.Addr() == address {
		return p
	}
	if p != nil {
		p.Close()
	}
	dialer := c.ToControllers
	if b := c.Local.Image().Broker(id); b != nil {
		dialer = c.ToBrokers(b.InterBrokerListener)
	}
	if p = wire.NewPeer(dialer, address); c.closed {
		p.Close()
	}
	if c.peers == nil {
		c.peers = map[int32]*wire.Peer{}
	}
	c.peers[id] = p
	return p
}

// Close closes the connections.
func (c *Cluster) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, p := range c.peers {
		p.Close()
	}
}

func ask[Req, Resp any](ctx context.Context, c *Cluster, id int32, address string, key int16, q question[Req, Resp], req Req) (resp Resp, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if id == c.Local.Config().ID && (c.Local.Replicas != nil || key == keyEvents) {
		return q(c.Local, ctx, req)
	}
	err = wire.CallJSON(ctx, c.peer(id, address), key, req, &resp)
	return resp, err
}

// askEach asks the nodes all at once, and returns the answers of those that gave one.
func askEach[Req, Resp any](ctx context.Context, c *Cluster, nodes addresses, key int16, q question[Req, Resp], req func(id int32) Req) map[int32]Resp {
	var mu sync.Mutex
	var wg sync.WaitGroup
	answers := map[int32]Resp{}
	for id, address := range nodes {
		wg.Go(func() {
			if resp, err := ask(ctx, c, id, address, key, q, req(id)); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[id] = resp
			}
		})
	}
	wg.Wait()
	return answers
}

// Events returns each node's events that are later than the time given for it.
func (c *Cluster) Events(ctx context.Context, controllers []quorum.Member, after map[int32]time.Time) map[int32][]Event {
	nodes := c.brokers()
	for _, m := range controllers {
		if !m.Missing && c.Local.Image().Broker(m.ID) == nil {
			nodes[m.ID] = m.Address
		}
	}
	nodes[c.Local.Config().ID] = ""
	return askEach(ctx, c, nodes, keyEvents, (*Node).events, func(id int32) time.Time { return after[id] })
}

// Copies returns, by broker, the replicas that each has of the partitions that
// are listed for it.
func (c *Cluster) Copies(ctx context.Context, wanted map[int32][]metadata.PartitionID) map[int32][]Copy {
	nodes := c.brokers()
	maps.DeleteFunc(nodes, func(id int32, _ string) bool { return wanted[id] == nil })
	return askEach(ctx, c, nodes, keyCopies, (*Node).copies, func(id int32) []metadata.PartitionID { return wanted[id] })
}

// Records reads a page from a partition's leader.
func (c *Cluster) Records(ctx context.Context, from Place) (Page, error) {
	p := c.Local.Image().Partition(from.PartitionID)
	if p == nil || p.Leader == metadata.NoBroker {
		return Page{}, errors.New("the partition has no leader")
	}
	page, err := ask(ctx, c, p.Leader, c.brokers()[p.Leader], keyRecords, (*Node).records, from)
	if err != nil {
		return Page{}, fmt.Errorf("broker %d: %w", p.Leader, err)
	}
	return page, nil
}
