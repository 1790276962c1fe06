package local

import (
	"context"
	"io"
	"maps"
	"net"
	"sync"
	"sync/atomic"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// switchboard sits between the nodes and the real network, and holds the faults.
type switchboard struct {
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

// stranger stands for the far end of a connection that is not to a node.
const stranger = -1

func newSwitchboard() *switchboard {
	b := &switchboard{owners: map[string]int32{}}
	b.faults.Store(&faults{paused: map[int32]bool{}, isolated: map[int32]bool{}, replaced: make(chan struct{})})
	return b
}

func (b *switchboard) assign(address string, id int32) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.owners[address] = id
}

func (b *switchboard) owner(address string) int32 {
	b.mu.Lock()
	defer b.mu.Unlock()
	if id, ok := b.owners[address]; ok {
		return id
	}
	return stranger
}

func (b *switchboard) change(edit func(*faults)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.faults.Load()
	next := &faults{paused: maps.Clone(old.paused), isolated: maps.Clone(old.isolated), replaced: make(chan struct{})}
	edit(next)
	b.faults.Store(next)
	close(old.replaced)
}

func (b *switchboard) setPaused(id int32, on bool) { b.change(func(f *faults) { f.paused[id] = on }) }

func (b *switchboard) setIsolated(id int32, on bool) {
	b.change(func(f *faults) {
		if on {
			f.isolated[id] = true
		} else {
			delete(f.isolated, id)
		}
	})
}

func (b *switchboard) isPaused(id int32) bool { return b.faults.Load().paused[id] }

func (b *switchboard) healthy(id int32) bool {
	f := b.faults.Load()
	return !f.paused[id] && !f.isolated[id]
}

func (f *faults) cut(from, to int32) bool { return from != to && (f.isolated[from] || f.isolated[to]) }

// await waits until the faults allow something, and reports false if done
// closes first.
func (b *switchboard) await(done <-chan struct{}, allowed func(*faults) bool) bool {
	for {
		f := b.faults.Load()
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

// plug is the wire.Network of one run of one node.
type plug struct {
	board *switchboard
	id    int32

	mu   sync.Mutex
	open map[io.Closer]struct{} // nil once pulled
}

func (b *switchboard) plug(id int32) *plug {
	return &plug{board: b, id: id, open: map[io.Closer]struct{}{}}
}

// pull closes all of the node's sockets, and any that it opens later.
func (p *plug) pull() {
	p.mu.Lock()
	open := p.open
	p.open = nil
	p.mu.Unlock()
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

func (p *plug) track(socket io.Closer) error {
	p.mu.Lock()
	pulled := p.open == nil
	if !pulled {
		p.open[socket] = struct{}{}
	}
	p.mu.Unlock()
	if pulled {
		_ = socket.Close()
		return net.ErrClosed
	}
	return nil
}

func (p *plug) forget(socket io.Closer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.open, socket)
}

// Listen implements wire.Network.
func (p *plug) Listen(address string) (net.Listener, error) {
	inner, err := wire.TCP().Listen(address)
	if err != nil {
		return nil, err
	}
	l := &listener{Listener: inner, plug: p}
	return l, p.track(l)
}

// Dial implements wire.Network. Across a cut it hangs, as on a real network.
func (p *plug) Dial(ctx context.Context, address string) (net.Conn, error) {
	to := p.board.owner(address)
	if !p.board.await(ctx.Done(), func(f *faults) bool { return !f.paused[p.id] && !f.cut(p.id, to) }) {
		return nil, ctx.Err()
	}
	inner, err := wire.TCP().Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	c := &dialed{conn: p.wrap(inner), to: to, route: routeOf(inner.LocalAddr(), inner.RemoteAddr())}
	p.board.dialed.Store(c.route, c)
	return c, p.track(c.conn)
}
