package wire

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

const (
	// copyBuffer is the size of the pieces in which file ranges are copied where
	// sendfile is not to be had.
	copyBuffer = 128 << 10
	// directPiece is the size of the pieces in which bytes that are in memory already are written.
	directPiece = 1 << 20
	// More than bulk bytes arrive in so many packets that a reader is better
	// woken once, by the last.
	bulk = 128 << 10
)

// TryWriter is a connection that can write without waiting, as those of a
// simulated network can. The server uses it to save a goroutine per reply.
type TryWriter interface {
	// TryWrite writes as much of p as fits now, and returns how much that was.
	TryWrite(p []byte) int
}

// bufferSource supplies a buffer only once there may be something to read.
type bufferSource interface {
	lend() []byte
	filled(n int)
}

// socket is an accepted connection, with the fastest ways to use it.
type socket struct {
	plain  net.Conn
	stream io.ReadWriter // plain, or TLS over it
	raw    *rawSocket    // system calls on plain, or nil
	try    TryWriter     // nil if every write may block
	// noSendfile is set once sendfile has refused a file, as it does on some mounts.
	noSendfile bool

	mu          sync.Mutex
	interrupted bool
}

func newSocket(conn net.Conn, l bufferSource) *socket {
	s := &socket{plain: conn, stream: conn, raw: newRawSocket(conn, l)}
	if s.raw != nil {
		s.try = s.raw
	} else {
		s.try, _ = conn.(TryWriter)
	}
	return s
}

// setBuffers applies the sizes that are positive. They are only hints.
func (s *socket) setBuffers(send, receive int) {
	tcp, ok := s.plain.(*net.TCPConn)
	if ok && send > 0 {
		_ = tcp.SetWriteBuffer(send)
	}
	if ok && receive > 0 {
		_ = tcp.SetReadBuffer(receive)
	}
}

func (s *socket) acceptTLS(config *tls.Config) (*tls.ConnectionState, error) {
	secure := newTLSStream(s.plain, config)
	if err := secure.Handshake(); err != nil {
		_, broken := errors.AsType[*os.SyscallError](err)
		if broken || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, err // A port probe, a dial that was given up, or a close that has its own reason.
		}
		return nil, closeReason("the TLS handshake failed: " + ExplainTLS(err).Error())
	}
	s.stream, s.raw, s.try = secure, nil, nil
	return new(secure.ConnectionState()), nil
}

func (s *socket) Read(p []byte) (int, error) { return s.stream.Read(p) }

// lazy reports whether readLazily may be used.
func (s *socket) lazy() bool { return s.raw != nil }

// readLazily waits for bytes without holding a buffer, and reads them into one
// from the bufferSource.
func (s *socket) readLazily() error { return s.raw.read() }

// setReadDeadline cannot undo interrupt.
func (s *socket) setReadDeadline(t time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.interrupted {
		_ = s.plain.SetReadDeadline(t) // It fails only on a closed socket, whose reads fail too.
	}
}

// interrupt fails every read and write, now and later.
func (s *socket) interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interrupted = true
	_ = s.plain.SetDeadline(expiredDeadline())
}

func expiredDeadline() time.Time { return time.Unix(1, 0) }

// trySend reports whether all of r could be written without waiting. Otherwise
// send does the rest, and meets any error.
func (s *socket) trySend(r *Response) bool {
	if s.try == nil || len(r.spans) > 0 && (!r.Cached || !s.canSendfile(r)) {
		return false
	}
	for i := range r.spans {
		if s.sendSpan(r, &r.spans[i], false) != nil || r.spans[i].Length > 0 {
			return false
		}
	}
	if r.start < len(r.Buf) {
		r.start += s.try.TryWrite(r.Buf[r.start:])
	}
	return r.start == len(r.Buf)
}

// send writes r, calling progress as a long reply advances.
func (s *socket) send(r *Response, progress func()) error {
	if len(r.spans) > 0 && !s.canSendfile(r) {
		return s.sendCopy(r, progress)
	}
	for i := range r.spans {
		if err := s.sendSpan(r, &r.spans[i], true); s.noSendfile {
			return s.sendCopy(r, progress)
		} else if err != nil {
			return err
		}
		progress()
	}
	if r.start == len(r.Buf) {
		return nil
	}
	_, err := s.stream.Write(r.Buf[r.start:])
	return err
}

// sendSpan sends what is left of a span, and of the bytes before it.
func (s *socket) sendSpan(r *Response, span *placedSpan, wait bool) error {
	if span.Length == 0 {
		return nil
	}
	sent, err := s.raw.sendfile(r.Buf[r.start:span.at], &span.Span, wait)
	r.start += sent
	s.noSendfile = errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported)
	return err
}

func (s *socket) canSendfile(r *Response) bool {
	for _, span := range r.spans {
		if _, ok := span.File.Fd(); !ok {
			return false
		}
	}
	return s.raw != nil && !s.noSendfile
}

// sendCopy sends what is left of r through a buffer, in which bytes and file ranges share writes.
func (s *socket) sendCopy(r *Response, progress func()) error {
	buf := getBuffer(copyBuffer)
	defer buf.release()
	w := copyWriter{to: s.stream, buf: buf.bytes[:0], progress: progress}
	for _, span := range r.spans {
		if span.Length == 0 {
			continue
		}
		w.bytes(r.Buf[r.start:span.at])
		r.start = span.at
		if data := inMemory(span.Span); s.raw != nil && len(data) >= copyBuffer {
			w.direct(data)
			continue
		}
		w.fill(span.Length, func(p []byte, done int64) error {
			if err := readFull(span.File, p, span.Offset+done); err != nil {
				return closeReason(err.Error())
			}
			return nil
		})
	}
	w.bytes(r.Buf[r.start:])
	w.flush()
	return w.err
}

// inMemory returns a span's bytes, or nil if they must be read.
func inMemory(span vfs.Span) []byte {
	if f, ok := span.File.(vfs.InMemory); ok && span.Offset+span.Length <= int64(len(f.Bytes())) {
		return f.Bytes()[span.Offset:][:span.Length]
	}
	return nil
}

// copyWriter is a buffered writer that lets a source read straight into its buffer.
type copyWriter struct {
	to       io.Writer
	buf      []byte
	progress func()
	err      error
}

func (g *copyWriter) bytes(b []byte) {
	g.fill(int64(len(b)), func(p []byte, done int64) error {
		copy(p, b[done:])
		return nil
	})
}

// direct writes what is buffered and then b, without copying b.
func (g *copyWriter) direct(b []byte) {
	for piece := range slices.Chunk(b, directPiece) {
		if g.err != nil {
			return
		}
		_, g.err = (&net.Buffers{g.buf, piece}).WriteTo(g.to)
		g.buf = g.buf[:0]
		g.progress()
	}
}

func (g *copyWriter) fill(total int64, source func(p []byte, done int64) error) {
	for done := int64(0); done < total && g.err == nil; {
		at := len(g.buf)
		n := min(total-done, int64(cap(g.buf)-at))
		g.buf = g.buf[:at+int(n)]
		g.err = source(g.buf[at:], done)
		if done += n; len(g.buf) == cap(g.buf) {
			g.flush()
		}
	}
}

func (g *copyWriter) flush() {
	if g.err == nil && len(g.buf) > 0 {
		_, g.err = g.to.Write(g.buf)
		g.buf = g.buf[:0]
		g.progress()
	}
}
