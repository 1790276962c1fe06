package wire_test

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/testkit/memnet"
)

// The tests' two kinds of request.
const (
	pipelinedKey = wire.FirstPrivateKey + iota
	barrierKey
)

// fixture is a server, and a way to reach it.
type fixture struct {
	testing.TB
	server  *wire.Server
	network wire.Network
	addr    string
	net     *memnet.Net
}

func start(t testing.TB, listenOn, dialFrom wire.Network, opts wire.Options, listener wire.ListenerOptions) *fixture {
	t.Helper()
	l, err := listenOn.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	opts.Pipelined = func(key int16) bool { return key == pipelinedKey }
	server := wire.NewServer(opts)
	server.Serve(l, listener)
	t.Cleanup(server.Close)
	return &fixture{TB: t, server: server, network: dialFrom, addr: l.Addr().String()}
}

func overTCP(t testing.TB, opts wire.Options) *fixture {
	return start(t, wire.TCP(), wire.TCP(), opts, wire.ListenerOptions{})
}

// inMemory must be called inside synctest.Test.
func inMemory(t *testing.T, opts wire.Options, listener wire.ListenerOptions) *fixture {
	n := memnet.New()
	f := start(t, n.Host("server"), n.Host("client"), opts, listener)
	f.net = n
	return f
}

func echo(r *wire.Request) { r.ReplyBytes(r.Body) }

// parked collects requests without answering them.
type parked chan *wire.Request

func newParked() parked                 { return make(parked, 1000) }
func (p parked) handle(r *wire.Request) { p <- r }

// started returns the requests that reach the handler until all is quiet.
func (p parked) started() []*wire.Request {
	synctest.Wait()
	var requests []*wire.Request
	for len(p) > 0 {
		requests = append(requests, <-p)
	}
	return requests
}

// peer writes frames by hand.
type peer struct {
	testing.TB
	net.Conn
}

func (f *fixture) connect() peer {
	f.Helper()
	conn, err := f.network.Dial(f.Context(), f.addr)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { conn.Close() })
	return peer{f.TB, conn}
}

func (f *fixture) client() *wire.Client {
	f.Helper()
	c, err := wire.Dialer{Network: f.network, ClientID: "test"}.Dial(f.Context(), f.addr)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(c.Close)
	return c
}

func sized(payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...)
}

func frame(key int16, correlation int32, body string) []byte {
	b := binary.BigEndian.AppendUint32(nil, uint32(key)<<16)
	b = binary.BigEndian.AppendUint32(b, uint32(correlation))
	return sized(append(append(b, 0xff, 0xff), body...))
}

func (p peer) send(frames ...[]byte) {
	p.Helper()
	var all []byte
	for _, f := range frames {
		all = append(all, f...)
	}
	if _, err := p.Write(all); err != nil {
		p.Fatal(err)
	}
}

func (p peer) readFrame() []byte {
	p.Helper()
	var size [4]byte
	if _, err := io.ReadFull(p, size[:]); err != nil {
		p.Fatal(err)
	}
	payload := make([]byte, binary.BigEndian.Uint32(size[:]))
	if _, err := io.ReadFull(p, payload); err != nil {
		p.Fatal(err)
	}
	return payload
}

func (p peer) expect(correlation int32, body string) {
	p.Helper()
	payload := p.readFrame()
	if got := int32(binary.BigEndian.Uint32(payload)); got != correlation || string(payload[4:]) != body {
		p.Fatalf("got reply %d of %d bytes %.20q, want %d of %d bytes %.20q", got, len(payload)-4, payload[4:], correlation, len(body), body)
	}
}

// closedWithin reports whether the server closes the connection in d, having
// sent nothing more.
func (p peer) closedWithin(d time.Duration) bool {
	p.Helper()
	_ = p.SetReadDeadline(time.Now().Add(d))
	n, err := p.Read(make([]byte, 1))
	_ = p.SetReadDeadline(time.Time{})
	if n > 0 {
		p.Fatal("the server sent something")
	}
	return !errors.Is(err, os.ErrDeadlineExceeded)
}
