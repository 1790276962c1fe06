package wire_test

import (
	"crypto/tls"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

func TestAPeerThatHangsUpHasNotFailedItsHandshake(t *testing.T) {
	var failures atomic.Int32
	opts := wire.Options{Handler: echo, HandshakeFailed: func(string, string, error) { failures.Add(1) }}
	f := start(t, wire.TCP(), wire.TCP(), opts, wire.ListenerOptions{TLS: new(tls.Config)})
	for _, c := range []struct {
		sent string
		want int32
	}{{"", 0}, {"\x16\x03\x01\x01\x00half a hello", 0}, {"not TLS at all", 1}} {
		conn, err := net.Dial("tcp", f.addr)
		if err != nil {
			t.Fatal(err)
		}
		peer{t, conn}.send([]byte(c.sent))
		_ = conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, conn) // The server closes once it has judged.
		conn.Close()
		if got := failures.Load(); got != c.want {
			t.Errorf("after %q, %d handshakes count as failed, want %d", c.sent, got, c.want)
		}
	}
}
