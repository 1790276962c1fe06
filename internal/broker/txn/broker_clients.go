package txn

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// maxConnections bounds the connections of one brokerClients to one broker.
const maxConnections = 32

// brokerClients sends requests to other brokers. Each request waits for replication,
// and has a connection to itself meanwhile, so that a slow partition delays no
// other transaction. Connections are opened as they are needed, and reused.
type brokerClients struct {
	dialer wire.Dialer

	mu     sync.Mutex
	pools  map[int32]*pool
	closed bool
}

type pool struct {
	slots chan struct{}
	epoch int64 // of the broker's registration that the idle connections lead to
	idle  []*wire.Client
}

func newBrokerClients(dialer wire.Dialer) *brokerClients {
	return &brokerClients{dialer: dialer, pools: map[int32]*pool{}}
}

// do sends a request once. The broker may be nil.
func (ps *brokerClients) do(ctx context.Context, broker *metadata.Broker, req kmsg.Request, timeout time.Duration) (kmsg.Response, error) {
	if broker == nil {
		return nil, kerr.LeaderNotAvailable
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	p := ps.pool(broker)
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	client := ps.take(p)
	if client == nil {
		var err error
		if client, err = ps.dialer.On(broker.InterBrokerListener).Dial(ctx, broker.InternalAddress()); err != nil {
			return nil, err
		}
	}
	resp, err := client.Do(ctx, req)
	ps.put(p, client, err != nil)
	return resp, err
}

func (ps *brokerClients) pool(broker *metadata.Broker) *pool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.pools[broker.ID]
	if p == nil {
		p = &pool{slots: make(chan struct{}, maxConnections)}
		ps.pools[broker.ID] = p
	}
	if p.epoch != broker.Epoch {
		p.epoch = broker.Epoch
		p.drain()
	}
	return p
}

func (ps *brokerClients) take(p *pool) *wire.Client {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	client := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return client
}

// put drops the idle connections after a failure, as they are likely dead too.
func (ps *brokerClients) put(p *pool, client *wire.Client, failed bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p.idle = append(p.idle, client)
	if failed || ps.closed {
		p.drain()
	}
}

func (ps *brokerClients) close() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.closed = true
	for _, p := range ps.pools {
		p.drain()
	}
}

func (p *pool) drain() {
	for _, client := range p.idle {
		client.Close()
	}
	p.idle = nil
}
