// Package wire carries Kafka's framing over a network: the server side with its
// ordered replies and limits, and the client side that nodes use for each other.
//
// A frame is a 4-byte big-endian length and that many bytes:
//
//	request:  length | key(2) version(2) correlation(4) client id(2+n) [tags] | body
//	response: length | correlation(4) [tags] | body
//
// Tags are present in flexible versions, except in the ApiVersions response.
// Tidemark's own requests use keys from FirstPrivateKey and never have tags.
//
// A connection has one goroutine, which reads and runs the handler. Replies may
// come from any goroutine. Conn.mu guards the queue of requests and the right
// to write; it is never held across I/O. Server.mu guards only the set of
// connections, and each budget has a lock of its own. None is taken under
// another.
package wire

import (
	"context"
	"errors"
	"net"
	"syscall"
)

// Network is all that a node needs from a network.
type Network interface {
	Listen(addr string) (net.Listener, error)
	Dial(ctx context.Context, addr string) (net.Conn, error)
}

// TCP returns the real network.
func TCP() Network { return tcp{} }

type tcp struct{}

func (tcp) Listen(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }

func (tcp) Dial(ctx context.Context, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

// windowsRefused is WSAECONNREFUSED, which package syscall does not name.
const windowsRefused = syscall.Errno(10061)

// IsRefused reports whether a dial reached the host and found nothing
// listening, which, unlike a timeout, is evidence that the process is gone.
func IsRefused(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, windowsRefused)
}
