//go:build !linux

package wire

// HungUp can tell only on Linux that the peer has gone before Receive does.
func (*Duplex) HungUp() bool { return false }
