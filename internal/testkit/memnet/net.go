// Package memnet is a network in memory that misbehaves on request, for tests of
// whole clusters. It behaves as TCP does: bytes arrive in order or not at all,
// buffers are bounded, and a partition stalls a connection without breaking it.
//
// One mutex guards a whole Net. Every wait is on a condition variable, so it
// blocks durably inside testing/synctest, and the network has no goroutine.
package memnet

import (
	"sync"
	"time"
)

// Net is a set of hosts, known by name, and the links between them.
type Net struct {
	mu        sync.Mutex
	changed   signal // a fault was set or lifted, or a host was killed
	listeners map[addr]*listener
	conns     map[*conn]struct{}
	links     map[route]link
	isolated  map[string]bool
	paused    map[string]bool
	lastPort  int
}

// route is one direction between two hosts.
type route struct{ from, to string }

func (r route) reverse() route { return route{r.to, r.from} }

type link struct {
	blocked   bool
	delay     time.Duration
	rate      int       // bytes a second, or 0 for no limit
	busyUntil time.Time // when it will have sent all that it has been given
}

// New returns a network without faults.
func New() *Net {
	n := &Net{
		listeners: make(map[addr]*listener),
		conns:     make(map[*conn]struct{}),
		links:     make(map[route]link),
		isolated:  make(map[string]bool),
		paused:    make(map[string]bool),
		lastPort:  32767,
	}
	n.changed.L = &n.mu
	return n
}

// Block holds back all that from sends to to, until Unblock or Heal. The other
// direction goes on until its window fills, as no acknowledgement returns, and
// dials wait in both directions.
func (n *Net) Block(from, to string) { n.editLink(from, to, func(l *link) { l.blocked = true }) }

// Unblock undoes Block. What was held back arrives.
func (n *Net) Unblock(from, to string) { n.editLink(from, to, func(l *link) { l.blocked = false }) }

// SetDelay makes what from sends to to from now on take d to arrive.
func (n *Net) SetDelay(from, to string, d time.Duration) {
	n.editLink(from, to, func(l *link) { l.delay = d })
}

// SetBandwidth limits what from sends to to from now on, over all connections together.
// Their buffers become so large that the link is the only limit.
func (n *Net) SetBandwidth(from, to string, bytesPerSecond int) {
	n.editLink(from, to, func(l *link) { l.rate = bytesPerSecond })
}

// Isolate blocks a host from all others, both ways, until Rejoin or Heal.
func (n *Net) Isolate(host string) { n.edit(func() { n.isolated[host] = true }) }

// Rejoin undoes Isolate.
func (n *Net) Rejoin(host string) { n.edit(func() { delete(n.isolated, host) }) }

// Pause freezes a host as SIGSTOP would, as far as others can tell: dials to it
// succeed and its buffers fill, but it reads, writes, accepts and dials nothing.
// Its own deadlines still pass.
func (n *Net) Pause(host string) { n.edit(func() { n.paused[host] = true }) }

// Resume undoes Pause.
func (n *Net) Resume(host string) { n.edit(func() { delete(n.paused, host) }) }

// Heal lifts every block, isolation, delay and pause.
func (n *Net) Heal() {
	n.edit(func() {
		clear(n.links)
		clear(n.isolated)
		clear(n.paused)
	})
}

// Cut resets every connection between two hosts. Bytes not yet read are lost.
func (n *Net) Cut(a, b string) {
	n.edit(func() {
		for c := range n.conns {
			if r := c.out.route; r == (route{a, b}) || r == (route{b, a}) {
				c.in.reset, c.out.reset = true, true
			}
		}
	})
}

func (n *Net) editLink(from, to string, change func(*link)) {
	n.edit(func() {
		l := n.links[route{from, to}]
		change(&l)
		n.links[route{from, to}] = l
	})
}

// edit changes the faults. Pipes work out what has arrived only when asked, so
// it first has them do that under the old faults, and then wakes everybody.
func (n *Net) edit(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		c.in.deliver()
		c.in.changed.Broadcast()
		c.out.changed.Broadcast()
	}
	for _, l := range n.listeners {
		l.changed.Broadcast()
	}
	n.changed.Broadcast()
	change()
}

func (n *Net) blocked(r route) bool {
	return r.from != r.to && (n.links[r].blocked || n.isolated[r.from] || n.isolated[r.to])
}

func passed(t time.Time) bool { return !t.IsZero() && !time.Now().Before(t) }

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
