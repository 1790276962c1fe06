// Package freeport finds loopback ports for clusters that tests start. It holds
// no shared state.
//
// A killed node must refuse connections and later listen at its old address, so
// its port has to stay out of other hands while nothing listens on it.
package freeport

// Port is a loopback port that the caller may listen on, any number of times,
// until it calls Release.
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
