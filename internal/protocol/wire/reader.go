package wire

import (
	"encoding/binary"
	"fmt"
	"net"
)

const (
	// smallBuffer is what a connection starts with when no burst one is free.
	smallBuffer = 1 << minBufferBits
	// A buffer up to freeBuffer is outside the budgets, so that small requests
	// are served whatever others hold.
	freeBuffer = 32 << 10
	// A burst buffer lets one read take in several pipelined requests. It is
	// taken before their size is known, so a node lends only maxBurstBuffers of them.
	burstBuffer     = 128 << 10
	maxBurstBuffers = 128
	// Frames above largeFrame have their own budget, and so cannot crowd out
	// the requests that clients send by default.
	largeFrame = 2 << 20
	// A buffer is at most growth times the bytes that the peer has sent.
	growth = 4
)

// reader cuts a connection's bytes into frames. Only the connection's goroutine
// uses it. Between requests on a plain socket it holds no buffer.
type reader struct {
	conn       *Conn
	buf        *buffer
	start, end int            // the unread bytes of buf
	burst      bool           // buf is one of the node's burst buffers
	budget     *requestBudget // what buf is charged to, if anything
	largest    int            // the largest frame received in full
}

func (r *reader) unread() []byte {
	if r.buf == nil {
		return nil
	}
	return r.buf.bytes[r.start:r.end]
}

// hasFrame reports whether peek would return without reading.
func (r *reader) hasFrame() bool {
	b := r.unread()
	return len(b) >= lengthSize && int64(binary.BigEndian.Uint32(b)) <= int64(len(b)-lengthSize)
}

// peek returns the next frame, which is valid until compact or discard.
func (r *reader) peek(limit int) ([]byte, error) {
	if err := r.fill(lengthSize); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(r.unread())
	if int64(size) > int64(limit) {
		return nil, oversized(size, limit)
	}
	total := lengthSize + int(size)
	if err := r.fill(total); err != nil {
		return nil, err
	}
	r.largest = max(r.largest, total)
	return r.unread()[lengthSize:total:total], nil
}

func oversized(size uint32, limit int) error {
	const tlsHandshake = 0x1603
	if size>>16 == tlsHandshake {
		return closeReason("it began a TLS handshake, but this listener does not use TLS; check the client's security.protocol")
	}
	return closeReason(fmt.Sprintf("it announced a request of %d bytes, above the limit of %d "+
		"(socket.request.max.bytes, or sasl.server.max.receive.size before authentication)", size, limit))
}

// discard drops the frame that peek returned.
func (r *reader) discard(frameSize int) {
	r.start += lengthSize + frameSize
	if r.start == r.end {
		r.release()
	}
}

// compact gives back a burst buffer that holds little, ahead of a long wait.
func (r *reader) compact() {
	if n := r.end - r.start; r.burst && n <= freeBuffer {
		r.moveTo(getBuffer(n))
		r.returnBurstBuffer()
	}
}

// fill reads until need bytes are unread.
func (r *reader) fill(need int) error {
	for r.end-r.start < need {
		if r.buf == nil && r.conn.sock.lazy() && !r.conn.watcher.holdsBytes() {
			if err := r.conn.sock.readLazily(); err != nil {
				return err
			}
			continue
		}
		if err := r.makeRoom(need); err != nil {
			return err
		}
		into := r.buf.bytes[r.end:]
		if r.budget != nil {
			// Reading no further lets the buffer go when its frame is done.
			into = into[:min(len(into), need-r.end)]
		}
		n, err := r.conn.read(into, min(len(into), need-len(r.unread())))
		if r.end += n; n == 0 && err != nil {
			return err
		}
	}
	return nil
}

// lend returns a buffer to read into, once the socket may have bytes.
func (r *reader) lend() []byte {
	if !r.takeBurstBuffer() {
		r.buf = getBuffer(smallBuffer)
	}
	return r.buf.bytes
}

// filled takes back what lend gave, now holding n bytes.
func (r *reader) filled(n int) {
	if r.end = n; n <= 0 {
		r.release()
	}
}

func (r *reader) makeRoom(need int) error {
	if r.buf == nil {
		r.buf = getBuffer(smallBuffer)
	}
	size, have := len(r.buf.bytes), r.end-r.start
	if r.start+need <= size {
		return nil
	}
	next := bufferSize(min(need, max(growth*have, r.largest)))
	switch {
	case need <= size || next <= size:
		r.start, r.end = 0, copy(r.buf.bytes, r.unread())
		return nil
	case need <= burstBuffer && r.budget == nil && r.takeBurstBuffer():
		return nil
	case next > freeBuffer && !r.conn.exempt.Load():
		r.budget = r.conn.server.budgetFor(need)
		if !r.budget.hold(r.conn, next, need) {
			return net.ErrClosed
		}
	}
	r.moveTo(getBuffer(next))
	r.returnBurstBuffer()
	return nil
}

func (r *reader) takeBurstBuffer() bool {
	lent := &r.conn.server.burstBuffers
	if lent.Add(1) > maxBurstBuffers {
		lent.Add(-1)
		return false
	}
	r.moveTo(getBuffer(burstBuffer))
	r.burst = true
	return true
}

func (r *reader) returnBurstBuffer() {
	if r.burst {
		r.burst = false
		r.conn.server.burstBuffers.Add(-1)
	}
}

func (r *reader) moveTo(b *buffer) {
	n := copy(b.bytes, r.unread())
	if r.buf != nil {
		r.buf.release()
	}
	r.buf, r.start, r.end = b, 0, n
}

func (r *reader) release() {
	if r.buf != nil {
		r.buf.release()
	}
	r.buf, r.start, r.end = nil, 0, 0
	r.returnBurstBuffer()
	if r.budget != nil {
		r.budget.release(r.conn)
		r.budget = nil
	}
}
