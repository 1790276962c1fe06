package testutil

import (
	"net"
	"testing"
)

func TestPortRefusesWhileIdleAndTakesListenersRepeatedly(t *testing.T) {
	port, err := ReservePort()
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

func TestIdleRangesNeverOverlap(t *testing.T) {
	owned := map[int]bool{}
	for range 50 {
		first := PortRange(t)
		for port := first; port <= first+126; port++ {
			if owned[port] {
				t.Fatalf("port %d was given out twice", port)
			}
			owned[port] = true
		}
	}
}
