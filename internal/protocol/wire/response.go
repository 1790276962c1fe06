package wire

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

const (
	// headerRoom fits the longest response header: length, correlation id, tags.
	headerRoom = lengthSize + 4 + 1
	// Up to smallSpan, copying a file range costs less than the extra packet
	// and system call of sending it alone.
	smallSpan = 32 << 10
	// maxCopied bounds what one response holds in memory by such copying.
	maxCopied = 256 << 10
	// maxPooledResponse keeps one huge reply from pinning its memory.
	maxPooledResponse = 1 << 20
)

var responses = sync.Pool{New: func() any { return &Response{Buf: make([]byte, 0, 256)} }}

// Response builds a reply's body from bytes and file ranges.
type Response struct {
	// Buf is where the body is appended. It starts with room for the header,
	// which must be left alone; positions taken with len(Buf) stay valid.
	Buf []byte
	// Cached says that the file ranges were just written, so that sending them
	// will not wait for the disk. That saves a goroutine.
	Cached bool

	start     int // where the unsent bytes of Buf begin
	spans     []placedSpan
	spanBytes int64
	err       error
}

// placedSpan is a file range that is sent just before Buf[at].
type placedSpan struct {
	at int
	vfs.Span
}

// NewResponse returns an empty response, to be passed to Request.Send or
// released.
func NewResponse() *Response {
	r := responses.Get().(*Response)
	r.Buf = slices.Grow(r.Buf, headerRoom)[:headerRoom]
	return r
}

// Span appends a file range, and takes over releasing it. A small range is read
// at once, so hold no lock that must not wait for the disk. If the range cannot
// be read in full, sending closes the connection.
func (r *Response) Span(s vfs.Span) {
	if s.Length > smallSpan || s.Length > 0 && len(r.Buf) > maxCopied {
		r.spans = append(r.spans, placedSpan{len(r.Buf), s})
		r.spanBytes += s.Length
		return
	}
	defer s.Release()
	if s.Length == 0 {
		return
	}
	at, n := len(r.Buf), int(s.Length)
	r.Buf = slices.Grow(r.Buf, n)[:at+n]
	if err := readFull(s.File, r.Buf[at:], s.Offset); err != nil {
		r.err = err
	}
}

func readFull(f vfs.File, p []byte, offset int64) error {
	if n, err := f.ReadAt(p, offset); n < len(p) {
		return fmt.Errorf("the log file of a reply was truncated or is unreadable: %w", err)
	}
	return nil
}

// Len returns the size of the body so far, file ranges included.
func (r *Response) Len() int64 { return int64(len(r.Buf)-headerRoom) + r.spanBytes }

// Release frees a response that will not be sent, and its spans.
func (r *Response) Release() {
	for _, s := range r.spans {
		s.Release()
	}
	if cap(r.Buf) <= maxPooledResponse {
		clear(r.spans)
		*r = Response{Buf: r.Buf[:0], spans: r.spans[:0]}
		responses.Put(r)
	}
}

// frame writes the header of the reply to req just before the body.
func (r *Response) frame(req *Request) error {
	r.start = headerRoom
	if req.taggedReply {
		r.start--
		r.Buf[r.start] = 0
	}
	if req.Key != TokenKey {
		r.start -= 4
		binary.BigEndian.PutUint32(r.Buf[r.start:], uint32(req.correlation))
	}
	size := r.Len() + int64(headerRoom-r.start)
	if size > math.MaxInt32 {
		return fmt.Errorf("a reply of %d bytes does not fit in a frame", size)
	}
	r.start -= lengthSize
	binary.BigEndian.PutUint32(r.Buf[r.start:], uint32(size))
	return r.err
}

// absorb moves the framed response next to the end of r, so that they share a
// write.
func (r *Response) absorb(next *Response) {
	for _, s := range next.spans {
		r.spans = append(r.spans, placedSpan{len(r.Buf) + s.at - next.start, s.Span})
	}
	r.Buf = append(r.Buf, next.Buf[next.start:]...)
	r.Cached = r.Cached && next.Cached
	clear(next.spans)
	next.spans = next.spans[:0]
	next.Release()
}
