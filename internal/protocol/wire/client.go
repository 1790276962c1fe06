package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxKeptBuffer keeps one huge exchange from pinning its memory in a client.
const maxKeptBuffer = 16 << 20

// Dialer opens connections to other nodes.
type Dialer struct {
	Network Network
	// TLS returns the configuration for reaching a host. It is nil for plain
	// connections.
	TLS func(host string) *tls.Config
	// Authenticate, if set, runs on each new connection before Dial returns it.
	Authenticate func(context.Context, *Client) error
	ClientID     string
	// ForListener, if set, returns the dialer for other nodes' listeners of a name.
	ForListener func(name string) Dialer
}

// On returns the dialer for another node's listener. Nodes differ in their
// inter-broker listener while that is being changed.
func (d Dialer) On(listener string) Dialer {
	if d.ForListener == nil {
		return d
	}
	return d.ForListener(listener)
}

// Dial connects to addr. The context bounds only the connecting.
func (d Dialer) Dial(ctx context.Context, addr string) (*Client, error) {
	conn, err := d.Network.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	c := &Client{addr: addr, plain: conn, stream: conn, clientID: d.ClientID, turn: make(chan struct{}, 1)}
	if d.TLS != nil {
		host, _, _ := net.SplitHostPort(addr)
		secure := tls.Client(conn, d.TLS(host))
		if err := secure.HandshakeContext(ctx); err != nil {
			c.Close()
			return nil, fmt.Errorf("TLS handshake with %s: %w", addr, err)
		}
		c.stream = secure
	}
	if c.authenticate = d.Authenticate; c.authenticate != nil {
		if err := c.logIn(ctx); err != nil {
			c.Close()
			return nil, fmt.Errorf("authenticating to %s: %w", addr, err)
		}
	}
	return c, nil
}

// Client is one connection to a node. Concurrent calls take turns. A call that
// fails or is cancelled midway closes the connection, and later calls fail.
type Client struct {
	addr         string
	plain        net.Conn
	stream       io.ReadWriter
	clientID     string
	closed       atomic.Bool
	authenticate func(context.Context, *Client) error

	turn        chan struct{} // holding its slot guards the fields below
	correlation int32
	out, in     []byte
	renewAt     time.Time // when to authenticate again, or zero
}

// Addr returns the address as it was dialled.
func (c *Client) Addr() string { return c.addr }

// RenewAfter is for Dialer.Authenticate, and has it run again before the first
// call that is made after d. Zero means never.
func (c *Client) RenewAfter(d time.Duration) {
	if d > 0 {
		c.renewAt = time.Now().Add(d)
	}
}

// logIn authenticates through a client of its own on the same connection, so
// that its caller can keep the turn, and no other call comes between the steps.
func (c *Client) logIn(ctx context.Context) error {
	steps := &Client{addr: c.addr, plain: c.plain, stream: c.stream, clientID: c.clientID, turn: make(chan struct{}, 1)}
	err := c.authenticate(ctx, steps)
	c.renewAt = steps.renewAt
	return err
}

// Close closes the connection, and fails any call in progress.
func (c *Client) Close() {
	if !c.closed.Swap(true) {
		c.plain.Close()
	}
}

// Closed reports whether the client was closed, by Close or by a failed call.
func (c *Client) Closed() bool { return c.closed.Load() }

// Do sends req at the version set in it, and returns the response.
func (c *Client) Do(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	resp := req.ResponseKind()
	err := c.exchange(ctx, func() error {
		c.begin(req.Key(), req.GetVersion())
		if req.IsFlexible() {
			c.out = append(c.out, 0)
		}
		if c.out = req.AppendTo(c.out); c.out == nil {
			return errors.New("a field of the request is too long to encode")
		}
		body, err := c.roundTrip()
		if err != nil {
			return err
		}
		if req.IsFlexible() && req.Key() != apiVersionsKey {
			body, _ = skipTags(body) // Bad tags leave no body, which fails below.
		}
		return resp.ReadFrom(bytes.Clone(body)) // The response keeps slices of it.
	})
	if err != nil {
		return nil, err
	}
	return resp, nil
}

// Call sends one of Tidemark's own requests, and returns the body of the reply,
// which the next call overwrites.
func (c *Client) Call(ctx context.Context, key, version int16, body []byte) (reply []byte, err error) {
	err = c.exchange(ctx, func() (err error) {
		c.begin(key, version)
		c.out = append(c.out, body...)
		reply, err = c.roundTrip()
		return err
	})
	return reply, err
}

// Stream is Call for a reply that is read as it arrives, or by a client that is
// shared. What read leaves unread is skipped; its error closes the connection.
func (c *Client) Stream(ctx context.Context, key, version int16, body []byte, read func(reply io.Reader, size int) error) error {
	return c.exchange(ctx, func() error {
		c.begin(key, version)
		c.out = append(c.out, body...)
		size, err := c.sendAndReadHeader()
		if err != nil {
			return err
		}
		reply := &replyReader{c.in[replyHeaderSize:], c.stream, size}
		if err := read(reply, size); err != nil || reply.left == 0 {
			return err
		}
		_, err = io.Copy(io.Discard, reply)
		return err
	})
}

// Send sends a request that its handler ends with NoReply.
func (c *Client) Send(ctx context.Context, key, version int16, body []byte) error {
	return c.exchange(ctx, func() error {
		c.begin(key, version)
		c.out = append(c.out, body...)
		return c.send()
	})
}

// exchange runs f as the only user of the connection.
func (c *Client) exchange(ctx context.Context, f func() error) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, c.Close)
	var err error
	if !c.renewAt.IsZero() && time.Now().After(c.renewAt) {
		err = c.logIn(ctx)
	}
	if err == nil {
		err = f()
	}
	if !stop() || err != nil {
		c.Close()
	}
	if cap(c.out) > maxKeptBuffer || cap(c.in) > maxKeptBuffer {
		c.out, c.in = nil, nil
	}
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("request to %s: %w", c.plain.RemoteAddr(), err)
	}
	return nil
}

func (c *Client) begin(key, version int16) {
	c.correlation++
	b := binary.BigEndian.AppendUint32(c.out[:0], 0)
	b = binary.BigEndian.AppendUint16(b, uint16(key))
	b = binary.BigEndian.AppendUint16(b, uint16(version))
	b = binary.BigEndian.AppendUint32(b, uint32(c.correlation))
	b = binary.BigEndian.AppendUint16(b, uint16(len(c.clientID)))
	c.out = append(b, c.clientID...)
}

// frame fills in the request's length, and returns it.
func (c *Client) frame() []byte {
	binary.BigEndian.PutUint32(c.out, uint32(len(c.out)-lengthSize))
	return c.out
}

func (c *Client) send() error {
	_, err := c.stream.Write(c.frame())
	return err
}

const replyHeaderSize = lengthSize + 4

// sendAndReadHeader returns the size of the reply's body. Only one reply is ever
// due, so the read may take in as much of it as has arrived.
func (c *Client) sendAndReadHeader() (int, error) {
	if err := c.send(); err != nil {
		return 0, err
	}
	c.in = slices.Grow(c.in[:0], 4<<10)
	n, err := io.ReadAtLeast(c.stream, c.in[:cap(c.in)], replyHeaderSize)
	if err != nil {
		return 0, err
	}
	c.in = c.in[:n]
	correlation, size := parseReplyHeader(c.in)
	if size < n-replyHeaderSize || correlation != c.correlation {
		return 0, errors.New("the reply does not match the request; do both sides use the same security protocol?")
	}
	return size, nil
}

func (c *Client) roundTrip() ([]byte, error) {
	size, err := c.sendAndReadHeader()
	if err != nil {
		return nil, err
	}
	for total := replyHeaderSize + size; len(c.in) < total; {
		have := len(c.in)
		next := min(total, max(cap(c.in), growth*have))
		c.in = slices.Grow(c.in, next-have)[:next]
		if _, err := io.ReadFull(c.stream, c.in[have:]); err != nil {
			return nil, err
		}
	}
	return c.in[replyHeaderSize:], nil
}

// replyReader reads one reply: what came with its header, then the connection.
type replyReader struct {
	buffered []byte
	rest     io.Reader
	left     int
}

func (r *replyReader) Read(p []byte) (n int, err error) {
	switch {
	case r.left == 0:
		return 0, io.EOF
	case len(r.buffered) > 0:
		n = copy(p, r.buffered)
		r.buffered = r.buffered[n:]
	default:
		n, err = r.rest.Read(p[:min(len(p), r.left)])
	}
	if r.left -= n; r.left > 0 && errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
