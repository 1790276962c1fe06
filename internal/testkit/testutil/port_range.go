package testutil

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// A block is the ports that PortRange gives to one test. A listener on the last of
// them keeps out other tests, in any process, while the rest are idle.
const (
	firstBlock = 10_000
	blockSize  = 128
	blocks     = 156
)

// PortRange returns the first of 127 free ports, which are the test's own until it
// ends. They lie below the ports that the system hands out.
func PortRange(t testing.TB) int {
	for _, block := range rand.Perm(blocks) {
		first := firstBlock + blockSize*block
		last := first + blockSize - 1
		claim, err := listen(last)
		if err != nil {
			continue
		}
		if allFree(first, last-1) {
			t.Cleanup(func() { _ = claim.Close() })
			return first
		}
		_ = claim.Close()
	}
	t.Fatal("no block of loopback ports is free")
	return 0
}

func listen(port int) (net.Listener, error) { return net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)) }

func allFree(first, last int) bool {
	for port := first; port <= last; port++ {
		if listener, err := listen(port); err != nil || listener.Close() != nil {
			return false
		}
	}
	return true
}
