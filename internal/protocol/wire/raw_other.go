//go:build !linux

package wire

import (
	"net"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// rawSocket has no implementation on this platform: sockets use net.Conn alone.
type rawSocket struct{ rawCalls }

type rawCalls interface {
	TryWriter
	read() error
	readBulk(p []byte, due int) (int, error)
	sendfile(prefix []byte, span *vfs.Span, wait bool) (int, error)
}

func newRawSocket(net.Conn, bufferSource) *rawSocket { return nil }
