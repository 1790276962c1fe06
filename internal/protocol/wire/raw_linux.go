package wire

import (
	"cmp"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// maxLowWater bounds the wait of readBulk, for which the kernel enlarges the
// socket's buffer.
const maxLowWater = 1 << 20

// rawSocket makes the system calls that net.Conn does not offer. The callbacks are
// bound once and take their arguments from fields, so a call allocates nothing.
// One goroutine may read while another writes.
type rawSocket struct {
	raw syscall.RawConn

	bufferSource bufferSource
	into         []byte
	due          int
	asleep       bool // the socket's low-water mark is raised
	readErr      error
	readFunc     func(fd uintptr) bool
	bulkFunc     func(fd uintptr) bool

	bytes    []byte
	span     *vfs.Span
	wait     bool
	writeErr error
	tryFunc  func(fd uintptr) bool
	sendFunc func(fd uintptr) bool
}

func newRawSocket(conn net.Conn, l bufferSource) *rawSocket {
	tcp, ok := conn.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	d := &rawSocket{raw: raw, bufferSource: l}
	d.readFunc, d.bulkFunc, d.tryFunc, d.sendFunc = d.onReadable, d.onBulk, d.onTry, d.onWritable
	return d
}

func (d *rawSocket) read() error {
	if err := d.raw.Read(d.readFunc); err != nil {
		return err
	}
	return d.readErr
}

func (d *rawSocket) onReadable(fd uintptr) bool {
	n, err := unix.Read(int(fd), d.bufferSource.lend())
	d.bufferSource.filled(n)
	return d.readDone(n, err)
}

// readDone notes how a read went, and returns false if it has to wait.
func (d *rawSocket) readDone(n int, err error) bool {
	switch {
	case errors.Is(err, unix.EAGAIN):
		return false
	case errors.Is(err, unix.EINTR): // The caller reads again.
	case n == 0:
		d.readErr = io.EOF
	default:
		d.readErr = err
	}
	return true
}

// readBulk is Read for a caller whose peer owes it due bytes. If it has to wait,
// it sleeps until they are all there, the socket can take no more, or the
// connection ends. After an error, the socket is of no more use.
func (d *rawSocket) readBulk(p []byte, due int) (int, error) {
	d.into, d.due = p, due
	err := d.raw.Read(d.bulkFunc)
	n := len(p) - len(d.into)
	d.into = nil
	return n, cmp.Or(err, d.readErr)
}

func (d *rawSocket) onBulk(fd uintptr) bool {
	if d.asleep {
		// Left raised, the mark would hide the next short message.
		if d.readErr = wakeAt(fd, 1); d.readErr != nil {
			return true
		}
	}
	n, err := unix.Read(int(fd), d.into)
	d.into = d.into[max(n, 0):]
	done := d.readDone(n, err)
	d.asleep = !done && lowWaterIsSafe() && wakeAt(fd, min(d.due, maxLowWater)) == nil
	return done
}

// lowWaterIsSafe reports whether the kernel surely wakes a reader whose mark cannot
// be reached, because the window has closed or memory is short. Old ones let it hang.
var lowWaterIsSafe = sync.OnceValue(func() bool {
	var system unix.Utsname
	if unix.Uname(&system) != nil {
		return false
	}
	major, _, _ := strings.Cut(unix.ByteSliceToString(system.Release[:]), ".")
	version, _ := strconv.Atoi(major)
	return version >= 6
})

// wakeAt makes the socket readable only when it holds so many bytes.
func wakeAt(fd uintptr, bytes int) error {
	return unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVLOWAT, bytes)
}

// TryWrite implements TryWriter.
func (d *rawSocket) TryWrite(p []byte) int {
	d.bytes = p
	_ = d.raw.Write(d.tryFunc) // The blocking write of the rest meets the same error.
	n := len(p) - len(d.bytes)
	d.bytes = nil
	return n
}

func (d *rawSocket) onTry(fd uintptr) bool {
	if n, err := unix.Write(int(fd), d.bytes); err == nil {
		d.bytes = d.bytes[n:]
	}
	return true
}

// sendfile sends prefix and then span, or without wait as much as fits now. It
// returns how much of prefix went, and takes what went of span off it. It names
// the offset in every call, as the file is shared by all who read the segment.
func (d *rawSocket) sendfile(prefix []byte, span *vfs.Span, wait bool) (int, error) {
	d.bytes, d.span, d.wait, d.writeErr = prefix, span, wait, nil
	err := d.raw.Write(d.sendFunc)
	sent := len(prefix) - len(d.bytes)
	d.bytes, d.span = nil, nil
	return sent, errors.Join(err, d.writeErr)
}

func (d *rawSocket) onWritable(fd uintptr) bool {
	for d.span.Length > 0 {
		switch err := d.sendSome(int(fd)); {
		case errors.Is(err, unix.EAGAIN):
			return !d.wait
		case err != nil && !errors.Is(err, unix.EINTR):
			d.writeErr = err
			return true
		}
	}
	return true
}

func (d *rawSocket) sendSome(socket int) error {
	if len(d.bytes) > 0 {
		// MSG_MORE lets the prefix share a packet with the file's bytes.
		n, err := unix.SendmsgN(socket, d.bytes, nil, nil, unix.MSG_MORE|unix.MSG_NOSIGNAL)
		d.bytes = d.bytes[max(n, 0):]
		return err
	}
	n, err := d.span.ReadFd(func(file uintptr) (int, error) {
		return unix.Sendfile(socket, int(file), &d.span.Offset, int(min(d.span.Length, 1<<30)))
	})
	if err == nil && n == 0 {
		// The frame's length is sent already, so only closing can tell the peer.
		return closeReason("the log file of a reply was truncated while it was being sent")
	}
	d.span.Length -= int64(max(n, 0))
	return err
}
