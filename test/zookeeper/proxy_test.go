//go:build zookeeper

package zookeeper

import (
	"bytes"
	"net"
	"sync/atomic"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// proxy stands between one broker and the shared ZooKeeper.
type proxy struct {
	trap atomic.Pointer[trap]
}

type trap struct {
	text   string
	caught chan *link
}

// link is one connection through a proxy.
type link struct {
	broker, server net.Conn
	released       chan struct{}
	deaf           atomic.Bool
}

// addProxy takes effect when the node next starts.
func (s *cluster) addProxy(n *testkit.Node) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Check(s.t, err)
	s.t.Cleanup(func() { _ = listener.Close() })
	n.Properties["zookeeper.connect"] = listener.Addr().String() + s.chroot
	p := new(proxy)
	go func() {
		for {
			broker, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", shared.Nodes[0].Addr); err == nil {
				p.join(&link{broker: broker, server: server, released: make(chan struct{})})
			}
		}
	}()
	return p
}

func (p *proxy) join(l *link) {
	go l.relay(l.server, l.broker, func([]byte) bool { return !l.deaf.Load() })
	go l.relay(l.broker, l.server, func(data []byte) bool {
		if t := p.trap.Load(); t != nil && bytes.Contains(data, []byte(t.text)) && p.trap.CompareAndSwap(t, nil) {
			t.caught <- l
			<-l.released
		}
		return true
	})
}

// catch holds back the next request that has the text, and all behind it.
func (p *proxy) catch(text string) <-chan *link {
	t := &trap{text, make(chan *link, 1)}
	p.trap.Store(t)
	return t.caught
}

func (s *cluster) awaitCatch(caught <-chan *link) *link {
	s.t.Helper()
	select {
	case l := <-caught:
		return l
	case <-s.ctx.Done():
		s.t.Fatal("the broker never sent the request that was to be held back")
		return nil
	}
}

func (l *link) relay(from, to net.Conn, pass func([]byte) bool) {
	defer l.cut()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err == nil && pass(buffer[:n]) {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

func (l *link) release() { close(l.released) }

// dropReplies drops the server's replies from now on.
func (l *link) dropReplies() { l.deaf.Store(true) }

func (l *link) cut() {
	_ = l.broker.Close()
	_ = l.server.Close()
}
