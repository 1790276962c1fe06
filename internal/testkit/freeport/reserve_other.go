//go:build !linux

package freeport

import (
	"fmt"
	"net"
)

// Reserve returns a port that is free now. This system cannot hold it without
// listening, so another program could take it later.
func Reserve() (Port, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return Port{}, fmt.Errorf("reserve a port: %w", err)
	}
	return Port{Addr: l.Addr().String()}, l.Close()
}
