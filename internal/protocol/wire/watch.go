package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// watchAfter is how long the connection's goroutine may stay away from its
	// socket before another looks out for the peer's close.
	watchAfter = 25 * time.Millisecond
	// maxReadAhead bounds what that other goroutine takes in meanwhile.
	maxReadAhead = 16 << 10
)

// watch notices a peer's close while the connection's goroutine is in a handler
// or behind a barrier. Most such absences are brief, so a timer that is left
// running between them, not a goroutine for each, decides when to look.
type watch struct {
	conn *Conn
	// ahead belongs to the watching goroutine while there is one, and otherwise
	// to the connection's.
	ahead []byte
	// queued is what the reader held of later requests when the absence began. It
	// comes before ahead, and has the same owner.
	queued []byte

	mu      sync.Mutex
	timer   *time.Timer
	armed   bool
	since   time.Time     // when the absence began, or zero
	reading chan struct{} // closed when the watching goroutine is done
}

// begin marks the start of an absence.
func (w *watch) begin(queued []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since, w.queued = time.Now(), queued
	switch {
	case w.timer == nil:
		w.timer = time.AfterFunc(watchAfter, w.look)
	case !w.armed:
		w.timer.Reset(watchAfter)
	}
	w.armed = true
}

// end takes the socket back.
func (w *watch) end() {
	w.mu.Lock()
	reading := w.reading
	w.since, w.reading = time.Time{}, nil
	w.mu.Unlock()
	if reading != nil {
		w.conn.sock.setReadDeadline(longAgo())
		<-reading
		w.conn.sock.setReadDeadline(time.Time{})
	}
	w.queued = nil
}

func (w *watch) look() {
	done := w.takeOver()
	if done == nil {
		return
	}
	defer close(done)
	for len(w.ahead) < maxReadAhead {
		w.ahead = slices.Grow(w.ahead, 64)
		n, err := w.conn.sock.Read(w.ahead[len(w.ahead):cap(w.ahead)])
		w.ahead = w.ahead[:len(w.ahead)+n]
		if err != nil {
			if !errors.Is(err, os.ErrDeadlineExceeded) && !w.barrierHoldsWrite() {
				w.conn.Close(nil)
			}
			return
		}
	}
}

// barrierHoldsWrite reports whether a pipelined request has arrived whole, and
// waits behind a barrier. It is served although the peer has gone, because a
// producer with acks=0 hangs up as soon as it has written.
func (w *watch) barrierHoldsWrite() bool {
	w.conn.mu.Lock()
	barrier := w.conn.out.barrier
	w.conn.mu.Unlock()
	if !barrier {
		return false
	}
	const keySize = 2
	frames := io.MultiReader(bytes.NewReader(w.queued), bytes.NewReader(w.ahead))
	var head struct {
		Size uint32
		Key  int16
	}
	for binary.Read(frames, binary.BigEndian, &head) == nil {
		if _, err := io.CopyN(io.Discard, frames, int64(head.Size)-keySize); err != nil {
			return false
		}
		if w.conn.server.pipelined(head.Key) {
			return true
		}
	}
	return false
}

func (w *watch) takeOver() chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.armed = false
	if w.since.IsZero() {
		return nil
	}
	if left := watchAfter - time.Since(w.since); left > 0 {
		w.armed = true
		w.timer.Reset(left)
		return nil
	}
	w.reading = make(chan struct{})
	return w.reading
}

func (w *watch) holdsBytes() bool { return len(w.ahead) > 0 }

// take moves bytes that were read ahead into p.
func (w *watch) take(p []byte) int {
	n := copy(p, w.ahead)
	if w.ahead = w.ahead[n:]; len(w.ahead) == 0 {
		w.ahead = nil
	}
	return n
}

func (w *watch) stop() {
	w.end()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
}
