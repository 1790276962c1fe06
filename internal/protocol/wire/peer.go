package wire

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Peer is a Client that connects when first used, and again after a failure. It
// never repeats a request: that is for the caller to decide.
type Peer struct {
	dialer  Dialer
	addr    string
	dialing chan struct{} // holding its slot is the right to dial

	mu     sync.Mutex
	client *Client
	abort  context.CancelFunc // ends the dial in progress
	closed bool
}

// NewPeer returns a peer that has not connected yet.
func NewPeer(d Dialer, addr string) *Peer {
	return &Peer{dialer: d, addr: addr, dialing: make(chan struct{}, 1)}
}

// Addr returns the address that the peer dials.
func (p *Peer) Addr() string { return p.addr }

// Client returns the current connection, and dials if there is none.
func (p *Peer) Client(ctx context.Context) (*Client, error) {
	select {
	case p.dialing <- struct{}{}:
		defer func() { <-p.dialing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, net.ErrClosed
	}
	if p.client != nil && !p.client.Closed() {
		return p.client, nil
	}
	ctx, p.abort = context.WithCancel(ctx)
	defer p.abort()
	p.mu.Unlock()
	client, err := p.dialer.Dial(ctx, p.addr)
	p.mu.Lock()
	if err == nil && p.closed {
		client.Close()
		return nil, net.ErrClosed
	}
	p.client = client
	return client, err
}

// Do is Client.Do on the current connection.
func (p *Peer) Do(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	c, err := p.Client(ctx)
	if err != nil {
		return nil, err
	}
	return c.Do(ctx, req)
}

// Call is Client.Call on the current connection.
func (p *Peer) Call(ctx context.Context, key, version int16, body []byte) ([]byte, error) {
	c, err := p.Client(ctx)
	if err != nil {
		return nil, err
	}
	return c.Call(ctx, key, version, body)
}

// Stream is Client.Stream on the current connection.
func (p *Peer) Stream(ctx context.Context, key, version int16, body []byte, read func(reply io.Reader, size int) error) error {
	c, err := p.Client(ctx)
	if err != nil {
		return err
	}
	return c.Stream(ctx, key, version, body, read)
}

// Send is Client.Send on the current connection.
func (p *Peer) Send(ctx context.Context, key, version int16, body []byte) error {
	c, err := p.Client(ctx)
	if err != nil {
		return err
	}
	return c.Send(ctx, key, version, body)
}

// Close fails the calls in progress, and all later ones.
func (p *Peer) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.abort != nil {
		p.abort()
	}
	if p.client != nil {
		p.client.Close()
	}
}
