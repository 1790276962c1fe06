package freeport

import (
	"net"
	"testing"
)

func TestPortRefusesWhileIdleAndTakesListenersRepeatedly(t *testing.T) {
	port, err := Reserve()
	if err != nil {
		t.Fatal(err)
	}
	defer port.Release()
	for range 3 {
		if conn, err := net.Dial("tcp", port.Addr); err == nil {
			conn.Close()
			t.Fatal("an idle port accepted a connection")
		}
		l, err := net.Listen("tcp", port.Addr)
		if err != nil {
			t.Fatal(err)
		}
		l.Close()
	}
}
