package testutil

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// ReservePort binds a socket that never listens. Linux then hands its port to nobody
// who asks for any port, yet lets a listener with SO_REUSEADDR name it.
func ReservePort() (Port, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return Port{}, fmt.Errorf("reserve a port: %w", err)
	}
	release := func() { _ = unix.Close(fd) }
	port, err := bindAny(fd)
	if err != nil {
		release()
		return Port{}, fmt.Errorf("reserve a port: %w", err)
	}
	return Port{Addr: fmt.Sprintf("127.0.0.1:%d", port), release: release}, nil
}

func bindAny(fd int) (int, error) {
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return 0, err
	}
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return 0, err
	}
	name, err := unix.Getsockname(fd)
	if err != nil {
		return 0, err
	}
	return name.(*unix.SockaddrInet4).Port, nil
}
