// Package faultnet puts faults into the real TCP connections of nodes that run in
// one process: it pauses a node, isolates it, or closes its sockets as kill -9
// would. `tidemark dev` and the in-process clusters of tests use it.
//
// Its locks are never held while waiting.
package faultnet

import (
	"context"
	"io"
	"maps"
	"net"
	"sync"
	"sync/atomic"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// Network holds the faults of a cluster.
type Network struct {
	faults atomic.Pointer[faults]
	dialed sync.Map // of each open *dialed, by route

	mu     sync.Mutex // orders changes of faults, and guards owners
	owners map[string]int32
}

// faults is immutable, so that a healthy connection pays one atomic load.
type faults struct {
	paused, isolated map[int32]bool
	replaced         chan struct{}
}

// notANode stands for the far end of a connection that is not to a node.
const notANode = -1

// New returns a network with no faults.
func New() *Network {
	n := &Network{owners: map[string]int32{}}
	n.faults.Store(&faults{paused: map[int32]bool{}, isolated: map[int32]bool{}, replaced: make(chan struct{})})
	return n
}

// Assign says which node listens at an address.
func (n *Network) Assign(address string, id int32) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.owners[address] = id
}

func (n *Network) owner(address string) int32 {
	n.mu.Lock()
	defer n.mu.Unlock()
	if id, ok := n.owners[address]; ok {
		return id
	}
	return notANode
}

func (n *Network) change(edit func(*faults)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	old := n.faults.Load()
	next := &faults{paused: maps.Clone(old.paused), isolated: maps.Clone(old.isolated), replaced: make(chan struct{})}
	edit(next)
	n.faults.Store(next)
	close(old.replaced)
}

// SetPaused blocks all of a node's reads and writes, and keeps its connections.
func (n *Network) SetPaused(id int32, on bool) { n.change(func(f *faults) { f.paused[id] = on }) }

// SetIsolated cuts a node off from the other nodes. Clients still reach it.
func (n *Network) SetIsolated(id int32, on bool) {
	n.change(func(f *faults) {
		if on {
			f.isolated[id] = true
		} else {
			delete(f.isolated, id)
		}
	})
}

// Paused reports whether a node is paused.
func (n *Network) Paused(id int32) bool { return n.faults.Load().paused[id] }

// Healthy reports whether a node is neither paused nor isolated.
func (n *Network) Healthy(id int32) bool {
	f := n.faults.Load()
	return !f.paused[id] && !f.isolated[id]
}

func (f *faults) cut(from, to int32) bool { return from != to && (f.isolated[from] || f.isolated[to]) }

// await waits until the faults allow something, and reports false if done
// closes first.
func (n *Network) await(done <-chan struct{}, allowed func(*faults) bool) bool {
	for {
		f := n.faults.Load()
		if allowed(f) {
			return true
		}
		select {
		case <-f.replaced:
		case <-done:
			return false
		}
	}
}

// Host is the wire.Network of one run of one node.
type Host struct {
	network *Network
	id      int32

	mu   sync.Mutex
	open map[io.Closer]struct{} // nil once killed
}

// Host returns the network for a new run of a node.
func (n *Network) Host(id int32) *Host {
	return &Host{network: n, id: id, open: map[io.Closer]struct{}{}}
}

// Kill closes all of the node's sockets, and any that it opens later.
func (h *Host) Kill() {
	h.mu.Lock()
	open := h.open
	h.open = nil
	h.mu.Unlock()
	// Listeners go first: peers probe as soon as a connection breaks.
	for socket := range open {
		if _, listening := socket.(net.Listener); listening {
			_ = socket.Close()
		}
	}
	for socket := range open {
		_ = socket.Close()
	}
}

func (h *Host) track(socket io.Closer) error {
	h.mu.Lock()
	killed := h.open == nil
	if !killed {
		h.open[socket] = struct{}{}
	}
	h.mu.Unlock()
	if killed {
		_ = socket.Close()
		return net.ErrClosed
	}
	return nil
}

func (h *Host) forget(socket io.Closer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.open, socket)
}

// Listen implements wire.Network.
func (h *Host) Listen(address string) (net.Listener, error) {
	inner, err := wire.TCP().Listen(address)
	if err != nil {
		return nil, err
	}
	l := &listener{Listener: inner, host: h}
	return l, h.track(l)
}

// Dial implements wire.Network. Across a cut it hangs, as on a real network.
func (h *Host) Dial(ctx context.Context, address string) (net.Conn, error) {
	to := h.network.owner(address)
	if !h.network.await(ctx.Done(), func(f *faults) bool { return !f.paused[h.id] && !f.cut(h.id, to) }) {
		return nil, ctx.Err()
	}
	inner, err := wire.TCP().Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	c := &dialed{conn: h.wrap(inner), to: to, route: routeOf(inner.LocalAddr(), inner.RemoteAddr())}
	h.network.dialed.Store(c.route, c)
	return c, h.track(c.conn)
}
