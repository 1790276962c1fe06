package memnet

import (
	"bytes"
	"time"
)

const (
	// pipeCapacity stands for a send buffer and a receive buffer together.
	pipeCapacity = 512 << 10
	// tunedCapacity is that on a link with a bandwidth, which sends in pieces of burst bytes.
	tunedCapacity = 128 << 20
	burst         = 64 << 10
	// window is how much arrives while no acknowledgement can return.
	window = 16 << 10
)

// pipe is one direction of a connection.
type pipe struct {
	net     *Net
	route   route
	changed signal

	buf      bytes.Buffer // written and not yet read
	arrived  int          // how much of buf the reader may take
	inFlight []segment    // the rest of buf, and then perhaps the close
	unacked  int
	ended    bool // the writer's close has arrived
	reset    bool
}

// segment is one write on its way. One of no bytes is the close.
type segment struct {
	bytes int
	due   time.Time
}

func newPipe(n *Net, r route) *pipe {
	p := &pipe{net: n, route: r}
	p.changed.L = &n.mu
	return p
}

// send takes as much of b as fits.
func (p *pipe) send(b []byte) int {
	capacity, piece := pipeCapacity, pipeCapacity
	if p.net.links[p.route].rate > 0 {
		capacity, piece = tunedCapacity, burst
	}
	n := max(min(len(b), capacity-p.buf.Len()), 0)
	p.buf.Write(b[:n])
	for left := n; left > 0; left -= piece {
		p.launch(min(left, piece))
	}
	return n
}

func (p *pipe) launch(bytes int) {
	l, sent := p.net.links[p.route], time.Now()
	if l.rate > 0 {
		if l.busyUntil.After(sent) {
			sent = l.busyUntil
		}
		sent = sent.Add(time.Duration(bytes) * time.Second / time.Duration(l.rate))
		l.busyUntil = sent
		p.net.links[p.route] = l
	}
	due := sent.Add(l.delay)
	p.inFlight = append(p.inFlight, segment{bytes, due})
	p.changed.ringAt(due)
}

// deliver lets arrive what can, and returns when more will, or the zero time if
// that depends on something else.
func (p *pipe) deliver() (next time.Time) {
	if p.net.blocked(p.route) {
		return time.Time{}
	}
	acked := !p.net.blocked(p.route.reverse())
	for len(p.inFlight) > 0 {
		s := &p.inFlight[0]
		if !passed(s.due) {
			return s.due
		}
		if acked {
			p.unacked = 0
		}
		if s.bytes == 0 && p.net.paused[p.route.from] {
			break // A frozen process cannot have closed anything.
		}
		p.ended = s.bytes == 0
		n := s.bytes
		if !acked {
			n = min(n, window-p.unacked)
			p.unacked += n
		}
		p.arrived += n
		if s.bytes -= n; s.bytes > 0 {
			break
		}
		p.inFlight = p.inFlight[1:]
	}
	return time.Time{}
}

func (p *pipe) receive(b []byte) int {
	n := copy(b, p.buf.Next(min(len(b), p.arrived)))
	p.arrived -= n
	p.changed.Broadcast()
	return n
}
