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

// closeWatcher notices a peer's close while the connection's goroutine is in a handler
// or behind a barrier. Most such waits are brief, so a timer that is left
// running between them, not a goroutine for each, decides when to look.
type closeWatcher struct {
	conn *Conn
	// ahead belongs to the watching goroutine while there is one, and otherwise
	// to the connection's.
	ahead []byte
	// queued is what the reader held of later requests when the wait began. It
	// comes before ahead, and has the same owner.
	queued []byte

	mu      sync.Mutex
	timer   *time.Timer
	armed   bool
	since   time.Time     // when the wait began, or zero
	reading chan struct{} // closed when the watching goroutine is done
}

// begin marks that the connection's goroutine has stopped reading.
func (w *closeWatcher) begin(queued []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since, w.queued = time.Now(), queued
	switch {
	case w.timer == nil:
		w.timer = time.AfterFunc(watchAfter, w.watch)
	case !w.armed:
		w.timer.Reset(watchAfter)
	}
	w.armed = true
}

// end takes the socket back.
func (w *closeWatcher) end() {
	w.mu.Lock()
	reading := w.reading
	w.since, w.reading = time.Time{}, nil
	w.mu.Unlock()
	if reading != nil {
		w.conn.sock.setReadDeadline(expiredDeadline())
		<-reading
		w.conn.sock.setReadDeadline(time.Time{})
	}
	w.queued = nil
}

func (w *closeWatcher) watch() {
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
func (w *closeWatcher) barrierHoldsWrite() bool {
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

func (w *closeWatcher) takeOver() chan struct{} {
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

func (w *closeWatcher) holdsBytes() bool { return len(w.ahead) > 0 }

// take moves bytes that were read ahead into p.
func (w *closeWatcher) take(p []byte) int {
	n := copy(p, w.ahead)
	if w.ahead = w.ahead[n:]; len(w.ahead) == 0 {
		w.ahead = nil
	}
	return n
}

func (w *closeWatcher) stop() {
	w.end()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
}
