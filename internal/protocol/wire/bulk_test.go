package wire_test

import (
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// dribble writes in pieces, with pauses in which the reader goes to sleep.
func dribble(to net.Conn, data []byte) {
	for len(data) > 0 {
		n := min(len(data), 300_000)
		_, _ = to.Write(data[:n]) // The reader's side of the test fails then.
		data = data[n:]
		time.Sleep(time.Millisecond)
	}
}

var bulkSizes = []int{1_000_000, 1, 3_000_001, 0, 140_000, 5}

func TestShortRequestsAreSeenBetweenLongOnes(t *testing.T) {
	// A small socket buffer can never hold all that the reader waits for.
	for _, buffer := range []int{0, 128 << 10} {
		p := overTCP(t, wire.Options{Handler: echo, Limits: wire.Limits{ReceiveBuffer: buffer}}).connect()
		_ = p.SetDeadline(time.Now().Add(time.Minute))
		for i, size := range bulkSizes {
			body := strings.Repeat("x", size)
			dribble(p, frame(pipelinedKey, int32(i), body))
			p.expect(int32(i), body)
		}
		dribble(p, frame(pipelinedKey, 0, strings.Repeat("x", 1_000_000))[:400_000])
		_ = p.Conn.(*net.TCPConn).CloseWrite()
		if !p.closedWithin(time.Minute) {
			t.Error("the server still waits for a request that was cut short")
		}
	}
}

func TestShortRepliesAreSeenBetweenLongOnes(t *testing.T) {
	l, err := wire.TCP().Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	d := (&fixture{TB: t, network: wire.TCP(), addr: l.Addr().String()}).client().Duplex()
	_ = d.SetReadDeadline(time.Now().Add(time.Minute))
	server, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	for i, size := range bulkSizes {
		want := strings.Repeat("x", size)
		go dribble(server, sized(append(binary.BigEndian.AppendUint32(nil, uint32(i)), want...)))
		correlation, length, body, err := d.Receive()
		got := make([]byte, length)
		if err == nil {
			_, err = io.ReadFull(body, got)
		}
		if err != nil || correlation != int32(i) || string(got) != want {
			t.Fatalf("reply %d of %d bytes came as reply %d of %d bytes: %v", i, size, correlation, length, err)
		}
	}
}
