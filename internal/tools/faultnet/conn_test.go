package faultnet

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect returns both ends of a connection from node 2 to node 1.
func connect(t *testing.T, network *Network) (dialer, acceptor net.Conn) {
	t.Helper()
	one, two := network.Host(1), network.Host(2)
	t.Cleanup(one.Kill)
	t.Cleanup(two.Kill)
	listener, err := one.Listen("127.0.0.1:0")
	must(t, err)
	network.Assign(listener.Addr().String(), 1)
	dialer, err = two.Dial(t.Context(), listener.Addr().String())
	must(t, err)
	acceptor, err = listener.Accept()
	must(t, err)
	deadline := time.Now().Add(time.Minute)
	must(t, errors.Join(dialer.SetDeadline(deadline), acceptor.SetDeadline(deadline)))
	return dialer, acceptor
}

func write(t *testing.T, from net.Conn) {
	t.Helper()
	_, err := from.Write([]byte("news"))
	must(t, err)
}

// writeRaw goes round the connection's Write, as sendfile does.
func writeRaw(t *testing.T, from net.Conn) {
	t.Helper()
	raw, err := from.(syscall.Conn).SyscallConn()
	must(t, err)
	must(t, raw.Write(func(uintptr) bool { return true }))
	write(t, from.(accepted).Conn)
}

func TestBytesSentAcrossACutStayLostHoweverLateTheyAreRead(t *testing.T) {
	for name, c := range map[string]struct {
		send  func(*testing.T, net.Conn)
		reply bool
	}{"request": {write, false}, "reply": {write, true}, "raw reply": {writeRaw, true}} {
		t.Run(name, func(t *testing.T) {
			for _, isolated := range []int32{1, 2} {
				network := New()
				from, to := connect(t, network)
				if c.reply {
					from, to = to, from
				}
				network.SetIsolated(isolated, true)
				c.send(t, from)
				network.SetIsolated(isolated, false)

				got, err := io.ReadAll(to)
				if len(got) > 0 {
					t.Errorf("%q crossed the cut round node %d", got, isolated)
				} else if errors.Is(err, os.ErrDeadlineExceeded) {
					t.Errorf("the connection outlived the cut round node %d", isolated)
				}
			}
		})
	}
}

func TestAConnectionThatLostNothingOutlivesACut(t *testing.T) {
	network := New()
	dialer, acceptor := connect(t, network)
	network.SetIsolated(1, true)
	network.SetIsolated(1, false)
	network.SetIsolated(3, true)
	for from, to := range map[net.Conn]net.Conn{dialer: acceptor, acceptor: dialer} {
		write(t, from)
		got := make([]byte, len("news"))
		if _, err := io.ReadFull(to, got); err != nil || string(got) != "news" {
			t.Errorf("read %q, %v", got, err)
		}
	}
}
