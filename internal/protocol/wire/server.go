package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Options configure a Server.
type Options struct {
	Handler Handler
	// Pipelined says which requests may start while earlier ones of that sort
	// await their replies. Any other request starts only after every earlier one
	// has been answered, and holds back later ones until it is. Nil means none.
	Pipelined func(key int16) bool
	// Answered, if set, is told how long each request took from its arrival to its
	// answer. It must not block.
	Answered func(key int16, took time.Duration)
	// HandshakeFailed, if set, is told of each TLS handshake that a peer began and failed.
	HandshakeFailed func(listener, host string, reason error)
	Limits          Limits
	// Connections is asked about each new connection. Nil means no limits.
	Connections func() ConnectionLimits
	Logger      *slog.Logger
}

// Limits bound what peers can take. A field that is not positive has the default
// given here.
type Limits struct {
	RequestBytes      int // one request: 100 MiB
	BufferedBytes     int // all requests being received or handled, plus two; as much again for unread replies: 64 MiB
	PipelinedRequests int // unanswered on one connection: 256
	PipelinedBytes    int // likewise: 32 MiB

	IdleTime                  time.Duration // no limit
	SendBuffer, ReceiveBuffer int           // of a socket: tuned by the operating system

	AuthenticationTime time.Duration // for the TLS handshake and authentication: 30 s
	AnonymousBytes     int           // one request before authentication: 512 KiB
}

// ConnectionLimits bound the number of connections. Zero means none at all.
type ConnectionLimits struct {
	Total, PerAddress int
	Overrides         map[string]int // of PerAddress, by IP address
}

func (l Limits) withDefaults() Limits {
	orDefault(&l.RequestBytes, 100<<20)
	l.RequestBytes = min(l.RequestBytes, math.MaxInt32-lengthSize)
	orDefault(&l.BufferedBytes, 64<<20)
	orDefault(&l.PipelinedRequests, 256)
	orDefault(&l.PipelinedBytes, 32<<20)
	orDefault(&l.IdleTime, math.MaxInt64)
	orDefault(&l.AuthenticationTime, 30*time.Second)
	orDefault(&l.AnonymousBytes, 512<<10)
	return l
}

func orDefault[T int | time.Duration](value *T, fallback T) {
	if *value <= 0 {
		*value = fallback
	}
}

// ListenerOptions describe one listener.
type ListenerOptions struct {
	Name string
	TLS  *tls.Config // nil for a plain listener
	// Authenticate holds each connection to Limits.AuthenticationTime and
	// AnonymousBytes until Conn.Authenticated is called.
	Authenticate bool
	// Internal marks a listener that nodes use. ConnectionLimits.Total refuses
	// nobody there, so that clients cannot lock the cluster out of itself.
	Internal bool
}

// Server serves requests from any number of listeners.
type Server struct {
	handler          Handler
	pipelined        func(key int16) bool
	answered         func(key int16, took time.Duration)
	handshakeFailed  func(listener, host string, reason error)
	limits           Limits
	connections      func() ConnectionLimits
	log              *slog.Logger
	flexibleVersions *flexibleVersions
	ordinary, large  *requestBudget
	unread           replyBudget
	burstBuffers     atomic.Int32
	stopped          chan struct{}
	running          sync.WaitGroup

	mu        sync.Mutex
	closed    bool
	listeners []net.Listener
	conns     map[*Conn]struct{}
	byAddress map[string]int
	logSecond time.Time // when the current second of logged closes began
	logged    int
}

// NewServer returns a server that has no listener yet.
func NewServer(opts Options) *Server {
	s := &Server{
		handler:          opts.Handler,
		pipelined:        opts.Pipelined,
		answered:         opts.Answered,
		handshakeFailed:  opts.HandshakeFailed,
		connections:      opts.Connections,
		limits:           opts.Limits.withDefaults(),
		log:              cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		flexibleVersions: newFlexibleVersions(),
		stopped:          make(chan struct{}),
		conns:            make(map[*Conn]struct{}),
		byAddress:        make(map[string]int),
	}
	if s.pipelined == nil {
		s.pipelined = func(int16) bool { return false }
	}
	if s.connections == nil {
		s.connections = func() ConnectionLimits { return ConnectionLimits{Total: math.MaxInt, PerAddress: math.MaxInt} }
	}
	s.unread.limit = s.limits.BufferedBytes
	s.ordinary, s.large = newRequestBudget(s.limits.BufferedBytes/2), newRequestBudget(s.limits.BufferedBytes/2)
	return s
}

// Serve starts accepting connections from l, and returns at once. Close closes l.
func (s *Server) Serve(l net.Listener, opts ListenerOptions) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		l.Close()
		return
	}
	s.listeners = append(s.listeners, l)
	s.running.Go(func() { s.accept(l, opts) })
}

// Close closes the listeners and connections, and waits for running handlers.
func (s *Server) Close() {
	s.mu.Lock()
	if !s.closed {
		s.closed = true
		close(s.stopped)
	}
	listeners, conns := s.listeners, slices.Collect(maps.Keys(s.conns))
	s.listeners = nil
	s.mu.Unlock()
	for _, l := range listeners {
		l.Close()
	}
	for _, c := range conns {
		c.Close(nil)
	}
	s.running.Wait()
}

// Connections returns how many connections are open.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.conns)
}

func (s *Server) accept(l net.Listener, opts ListenerOptions) {
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.log.Warn("A listener cannot accept connections, and will try again.", "listener", opts.Name, "error", err)
			select {
			case <-time.After(time.Second):
				continue
			case <-s.stopped:
				return
			}
		}
		resetOnClose(conn, true)
		if err := s.admit(conn, opts); err != nil {
			s.closeConn(conn)
			s.logClose(opts.Name, conn.RemoteAddr(), err)
		}
	}
}

// resetOnClose has the end of the process, or Close, reset the connection. Some clients
// take an orderly close before their first reply for missing TLS or SASL, and give up.
func resetOnClose(conn net.Conn, reset bool) {
	linger := -1
	if reset {
		linger = 0
	}
	if tcp, ok := conn.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(linger) // It fails only if the connection is gone already.
	}
}

// closeConn closes a connection in an orderly way, unless the node is going away. It skips
// TLS's closing alert, which could wait for a peer that is not reading. Frames carry
// their length, so a cut cannot pass for an end.
func (s *Server) closeConn(conn net.Conn) {
	select {
	case <-s.stopped:
	default:
		resetOnClose(conn, false)
	}
	conn.Close()
}

func (s *Server) admit(conn net.Conn, opts ListenerOptions) error {
	address, limits := Host(conn.RemoteAddr()), s.connections()
	perAddress, overridden := limits.Overrides[address]
	if !overridden {
		perAddress = limits.PerAddress
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return errors.New("the node is stopping")
	case len(s.conns) >= limits.Total && !opts.Internal:
		return fmt.Errorf("the node has %d connections, the limit of max.connections", len(s.conns))
	case s.byAddress[address] >= perAddress:
		return fmt.Errorf("its address has %d connections, the limit of max.connections.per.ip", perAddress)
	}
	c := &Conn{Listener: opts.Name, RemoteAddr: conn.RemoteAddr(), server: s, opened: time.Now(), progress: make(chan struct{}, 1)}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.in.conn, c.watcher.conn, c.sock = c, c, newSocket(conn, &c.in)
	s.conns[c] = struct{}{}
	s.byAddress[address]++
	s.running.Go(func() { c.serve(opts) })
	return nil
}

func (s *Server) forget(c *Conn) {
	address := Host(c.RemoteAddr)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	if s.byAddress[address]--; s.byAddress[address] == 0 {
		delete(s.byAddress, address)
	}
}

// Host returns an address without its port.
func Host(addr net.Addr) string {
	host, _, err := net.SplitHostPort(addr.String())
	if err != nil {
		return addr.String()
	}
	return host
}

func (s *Server) budgetFor(frame int) *requestBudget {
	if frame > largeFrame {
		return s.large
	}
	return s.ordinary
}

// logClose says why a connection was closed. Peers decide how often that
// happens, so it logs only the first few in any second.
func (s *Server) logClose(listener string, peer net.Addr, reason error) {
	const perSecond = 10
	s.mu.Lock()
	if time.Since(s.logSecond) >= time.Second {
		s.logSecond, s.logged = time.Now(), 0
	}
	s.logged++
	wanted := s.logged <= perSecond && !s.closed
	s.mu.Unlock()
	if wanted {
		s.log.Info("Closed a connection.", "listener", listener, "peer", peer.String(), "reason", reason.Error())
	}
}
