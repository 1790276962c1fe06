package main

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/wait"
)

// A proxy holds at most proxyPieces of proxyPiece bytes for each direction of a connection.
const (
	proxyPiece  = 256 << 10
	proxyPieces = 1024
)

// serveDelayed relays a listener's connections to an address until ctx ends. Bytes take delay to
// pass, either way, and there is no limit on bandwidth.
func serveDelayed(ctx context.Context, listener net.Listener, to string, delay time.Duration) {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var relays sync.WaitGroup
	defer relays.Wait()
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		far, err := new(net.Dialer).DialContext(ctx, "tcp", to)
		if err != nil {
			_ = near.Close()
			continue
		}
		relays.Go(func() { relay(ctx, near, far, delay) })
		relays.Go(func() { relay(ctx, far, near, delay) })
	}
}

func relay(ctx context.Context, from, to net.Conn, delay time.Duration) {
	type piece struct {
		bytes []byte
		due   time.Time
	}
	defer context.AfterFunc(ctx, func() { _ = to.Close() })()
	defer to.Close()
	pieces := make(chan piece, proxyPieces)
	go func() {
		defer close(pieces)
		for buffer := make([]byte, proxyPiece); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			pieces <- piece{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}
		}
	}()
	for p := range pieces {
		_ = wait.Sleep(ctx, time.Until(p.due))
		if _, err := to.Write(p.bytes); err != nil {
			_ = from.Close() // That ends the reader.
		}
	}
}
