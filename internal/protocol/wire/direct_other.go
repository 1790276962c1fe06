//go:build !linux

package wire

import (
	"net"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// direct has no implementation on this platform: sockets use net.Conn alone.
type direct struct{ directCalls }

type directCalls interface {
	TryWriter
	read() error
	readBulk(p []byte, due int) (int, error)
	sendfile(prefix []byte, span *vfs.Span, wait bool) (int, error)
}

func newDirect(net.Conn, lender) *direct { return nil }
