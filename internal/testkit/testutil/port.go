package testutil

import "testing"

// Port is a loopback port that the caller may listen on, any number of times,
// until it calls Release. A killed node must refuse connections and later listen
// at its old address, so nobody else may get the port in between.
type Port struct {
	// Addr is the port as 127.0.0.1:N.
	Addr    string
	release func()
}

// Release gives the port back to the system.
func (p Port) Release() {
	if p.release != nil {
		p.release()
	}
}

// Address returns the address of a Port that is the test's own until it ends.
func Address(t testing.TB) string {
	t.Helper()
	port, err := ReservePort()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(port.Release)
	return port.Addr
}
