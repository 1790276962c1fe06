package wire

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// HungUp reports whether the kernel knows that the peer has closed or reset the connection,
// which Receive may not have got to yet. It never waits, and any goroutine may call it.
func (d *Duplex) HungUp() (hungUp bool) {
	conn, ok := d.client.plain.(syscall.Conn)
	if !ok {
		return false
	}
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // It fails only if this end is closed.
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
			hungUp = n > 0
		})
	}
	return hungUp
}
