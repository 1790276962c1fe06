package freeport

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
)

// Range returns a port from which these offsets are free. They lie below the
// ports that the system hands out, so no other test is given one.
func Range(offsets ...int) int {
	for {
		first := 10_000 + rand.IntN(20_000)
		if !slices.ContainsFunc(offsets, func(offset int) bool { return taken(first + offset) }) {
			return first
		}
	}
}

func taken(port int) bool {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	return err != nil || listener.Close() != nil
}
