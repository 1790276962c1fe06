package testutil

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
