//go:build !linux

package testutil

import (
	"fmt"
	"net"
)

// ReservePort returns a port that is free now. This system cannot hold it without
// listening, so another program could take it later.
func ReservePort() (Port, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return Port{}, fmt.Errorf("reserve a port: %w", err)
	}
	return Port{Addr: l.Addr().String()}, l.Close()
}
