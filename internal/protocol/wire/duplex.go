package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"time"
)

// Duplex is a connection on which one goroutine sends requests while another
// receives replies. Requests that end with NoReply are simply never answered.
// After any error it must be closed. It cannot authenticate again, so it breaks
// when its session expires.
type Duplex struct {
	client *Client
	in     *bufio.Reader
	reply  replyReader
	try    TryWriter // nil if every write may block
	unsent []byte    // of the last request
}

// Duplex takes the connection over; of the client, only Close may still be used.
func (c *Client) Duplex() *Duplex {
	var from io.Reader = c.stream
	try, _ := c.stream.(TryWriter)
	if d := newRawSocket(c.plain, nil); d != nil && c.stream == c.plain {
		from, try = bulkReader{c.plain, d}, d
	}
	return &Duplex{client: c, in: bufio.NewReaderSize(from, readAhead), try: try}
}

// readAhead is enough for a small reply to take one read. Longer reads bypass it.
const readAhead = bulk / 2

// bulkReader lies below a Duplex's buffer. A read that is longer than that buffer
// has been cut to what is left of its reply, so all of it is due.
type bulkReader struct {
	plain io.Reader
	raw   *rawSocket
}

func (r bulkReader) Read(p []byte) (int, error) {
	if len(p) > bulk {
		return r.raw.readBulk(p, len(p))
	}
	return r.plain.Read(p)
}

// BeginSend sends as much of one of Tidemark's own requests as goes without waiting, and returns
// its correlation id. The last request must be finished.
func (d *Duplex) BeginSend(key, version int16, body []byte) int32 {
	c := d.client
	c.begin(key, version)
	c.out = append(c.out, body...)
	if d.unsent = c.frame(); d.try != nil {
		d.unsent = d.unsent[d.try.TryWrite(d.unsent):]
	}
	return c.correlation
}

// Finished reports whether the socket has taken all of the last request.
func (d *Duplex) Finished() bool { return len(d.unsent) == 0 }

// Finish sends what is left of the last request.
func (d *Duplex) Finish() error {
	if d.Finished() {
		return nil
	}
	_, err := d.client.stream.Write(d.unsent)
	d.unsent = nil
	return err
}

// Receive waits for the next reply, skipping what is unread of the last. The
// reader is valid until the next call.
func (d *Duplex) Receive() (correlation int32, size int, body io.Reader, err error) {
	if _, err := d.in.Discard(d.reply.left); err != nil {
		return 0, 0, nil, err
	}
	header, err := d.in.Peek(replyHeaderSize)
	if err != nil {
		return 0, 0, nil, err
	}
	correlation, size = parseReplyHeader(header)
	if size < 0 {
		return 0, 0, nil, errors.New("the reply's length is malformed")
	}
	_, err = d.in.Discard(replyHeaderSize)
	d.reply = replyReader{rest: d.in, left: size}
	return correlation, size, &d.reply, err
}

func parseReplyHeader(b []byte) (correlation int32, bodySize int) {
	return int32(binary.BigEndian.Uint32(b[lengthSize:])), int(int32(binary.BigEndian.Uint32(b))) - 4
}

// SetReadDeadline bounds Receive and the reading of its reply.
func (d *Duplex) SetReadDeadline(t time.Time) error { return d.client.plain.SetReadDeadline(t) }

// SetWriteDeadline bounds Finish.
func (d *Duplex) SetWriteDeadline(t time.Time) error { return d.client.plain.SetWriteDeadline(t) }

// Close closes the connection, and fails any call in progress.
func (d *Duplex) Close() { d.client.Close() }
