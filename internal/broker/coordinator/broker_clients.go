package coordinator

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// maxConnections bounds the connections of one BrokerClients to one broker.
const maxConnections = 32

// BrokerClients sends requests to other brokers. Each request waits for replication,
// and has a connection to itself meanwhile, so that a slow partition delays no
// other request. Connections are opened as they are needed, and reused.
type BrokerClients struct {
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

// NewBrokerClients returns clients that have no connection yet.
func NewBrokerClients(dialer wire.Dialer) *BrokerClients {
	return &BrokerClients{dialer: dialer, pools: map[int32]*pool{}}
}

// Do sends one of Kafka's requests once. The broker may be nil.
func (ps *BrokerClients) Do(ctx context.Context, broker *metadata.Broker, req kmsg.Request, timeout time.Duration) (resp kmsg.Response, err error) {
	err = ps.with(ctx, broker, timeout, func(ctx context.Context, client *wire.Client) (err error) {
		resp, err = client.Do(ctx, req)
		return err
	})
	return resp, err
}

// CallJSON is Do for wire.CallJSON.
func (ps *BrokerClients) CallJSON(ctx context.Context, broker *metadata.Broker, key int16, req, resp any, timeout time.Duration) error {
	return ps.with(ctx, broker, timeout, func(ctx context.Context, client *wire.Client) error {
		return wire.CallJSON(ctx, client, key, req, resp)
	})
}

func (ps *BrokerClients) with(ctx context.Context, broker *metadata.Broker, timeout time.Duration, use func(context.Context, *wire.Client) error) error {
	if broker == nil {
		return kerr.LeaderNotAvailable
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	p := ps.pool(broker)
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	client := ps.take(p)
	if client == nil {
		var err error
		if client, err = ps.dialer.On(broker.InterBrokerListener).Dial(ctx, broker.InternalAddress()); err != nil {
			return err
		}
	}
	err := use(ctx, client)
	_, answered := errors.AsType[*kerr.Error](err)
	ps.put(p, client, err != nil && !answered)
	return err
}

func (ps *BrokerClients) pool(broker *metadata.Broker) *pool {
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

func (ps *BrokerClients) take(p *pool) *wire.Client {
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
func (ps *BrokerClients) put(p *pool, client *wire.Client, failed bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p.idle = append(p.idle, client)
	if failed || ps.closed {
		p.drain()
	}
}

// Close closes the idle connections, and each of the others when its request ends.
func (ps *BrokerClients) Close() {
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
