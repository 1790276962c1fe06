package wire

import (
	"crypto/tls"
	"net"
	"slices"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// maxTLSRecord is the most that one TLS record holds.
const maxTLSRecord = 16 << 10

// tlsStream is the server's end of a TLS connection. Package tls makes a system call, and a packet,
// for each record, which costs more than encrypting it. Here the records of a long write share them.
// One goroutine may read while another writes.
type tlsStream struct {
	*tls.Conn
	under *corkedConn
}

func newTLSStream(plain net.Conn, config *tls.Config) tlsStream {
	under := &corkedConn{Conn: plain}
	return tlsStream{tls.Server(under, config), under}
}

// Write leaves the connection of no more use if it fails.
func (s tlsStream) Write(p []byte) (n int, err error) {
	if len(p) <= maxTLSRecord {
		return s.Conn.Write(p)
	}
	buf := getBuffer(2 * copyBuffer)
	defer buf.release()
	for piece := range slices.Chunk(p, copyBuffer) {
		s.under.cork(buf.bytes)
		_, err = s.Conn.Write(piece)
		if sendErr := s.under.uncork(); err == nil {
			err = sendErr
		}
		if err != nil {
			return n, err
		}
		n += len(piece)
	}
	return n, nil
}

// corkedConn holds back what is written between cork and uncork.
type corkedConn struct {
	net.Conn
	// mu keeps the records in order, since reading can write too: an alert, or a key update.
	mu   vfs.Mutex
	held []byte // nil unless it is corked
}

func (c *corkedConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held == nil {
		return c.Conn.Write(p)
	}
	c.held = append(c.held, p...)
	return len(p), nil
}

func (c *corkedConn) cork(buf []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = buf[:0]
}

func (c *corkedConn) uncork() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.Conn.Write(c.held)
	c.held = nil
	return err
}
