// Package inspect lets any node see the whole cluster, for the console and the
// metrics. It sends the Inspect requests with the node's own identity, so its
// caller must hold back what a user may not see.
package inspect

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// askTimeout is how long a frozen node can hold up a page.
const askTimeout = 1500 * time.Millisecond

// Client sends Inspect requests from one node to all. Close it.
type Client struct {
	// Local answers in place of a request to the node itself.
	Local  status.Inspector
	Config func() *config.Node
	// Image returns the newest metadata that the node has. Until Current, that is from its disk.
	Image   func() *metadata.Image
	Current func() bool
	Quorum  func(context.Context) status.Quorum
	// ToBrokers reaches the inter-broker listener of that name.
	ToBrokers     func(listener string) wire.Dialer
	ToControllers wire.Dialer
	Logger        *slog.Logger

	mu     sync.Mutex // never held across I/O
	closed bool
	peers  map[link]*wire.Peer
	silent map[int32]bool // the brokers that were last logged as not answering

	trends trends
}

// link names a connection. Records have one of their own, so that a search holds up no other page.
type link struct {
	node int32
	bulk bool
}

// addresses says where each of some nodes is.
type addresses map[int32]string

// brokers returns those that are not fenced.
func (c *Client) brokers() addresses {
	live := addresses{}
	for b := range c.Image().Brokers() {
		if !b.Fenced {
			live[b.ID] = b.InternalAddress()
		}
	}
	return live
}

func (c *Client) peer(to link, address string) *wire.Peer {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.peers[to]
	if p != nil && p.Addr() == address {
		return p
	}
	if p != nil {
		p.Close()
	}
	dialer := c.ToControllers
	if b := c.Image().Broker(to.node); b != nil {
		dialer = c.ToBrokers(b.InterBrokerListener)
	}
	if p = wire.NewPeer(dialer, address); c.closed {
		p.Close()
	}
	if c.peers == nil {
		c.peers = map[link]*wire.Peer{}
	}
	c.peers[to] = p
	return p
}

// Close stops measuring trends, and closes the connections.
func (c *Client) Close() {
	c.trends.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, p := range c.peers {
		p.Close()
	}
}

// method is one of status.Inspector's.
type method[Req, Resp any] func(status.Inspector, context.Context, Req) (Resp, error)

func ask[Req, Resp any](ctx context.Context, c *Client, id int32, address string, key int16, local method[Req, Resp], req Req) (resp Resp, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if self := c.Config(); id == self.ID && (self.Broker || key == apikey.InspectEvents) {
		return local(c.Local, ctx, req)
	}
	err = wire.CallJSON(ctx, c.peer(link{node: id}, address), key, req, &resp)
	return resp, err
}

// askEach asks the nodes all at once, and returns the answers of those that gave one.
func askEach[Req, Resp any](ctx context.Context, c *Client, nodes addresses, key int16, local method[Req, Resp], req func(id int32) Req) map[int32]Resp {
	var mu sync.Mutex
	var wg sync.WaitGroup
	answers := map[int32]Resp{}
	for id, address := range nodes {
		wg.Go(func() {
			if resp, err := ask(ctx, c, id, address, key, local, req(id)); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[id] = resp
			}
		})
	}
	wg.Wait()
	return answers
}

// ReplicaLogs returns, by broker, the replicas that each has of the partitions that
// are listed for it.
func (c *Client) ReplicaLogs(ctx context.Context, wanted map[int32][]status.PartitionID) map[int32][]status.ReplicaLog {
	nodes := c.brokers()
	maps.DeleteFunc(nodes, func(id int32, _ string) bool { return wanted[id] == nil })
	return askEach(ctx, c, nodes, apikey.InspectCopies, status.Inspector.ReplicaLogs, func(id int32) []status.PartitionID { return wanted[id] })
}
