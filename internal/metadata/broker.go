package metadata

import (
	"net"
	"strconv"
	"strings"
)

// NoBroker stands for a missing leader or controller.
const NoBroker int32 = -1

// Endpoint is one of a broker's advertised listeners.
type Endpoint struct {
	Listener string `json:"listener"`
	Protocol string `json:"protocol"` // PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL
	Host     string `json:"host"`
	Port     int32  `json:"port"`
}

// Address returns the endpoint as host:port.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) }

// Registration is what a broker's process says about itself.
type Registration struct {
	ID int32 `json:"id"`
	// Incarnation is random, and new each time the process starts.
	Incarnation         [16]byte   `json:"incarnation"`
	Endpoints           []Endpoint `json:"endpoints"`
	InterBrokerListener string     `json:"interBrokerListener"`
	Rack                string     `json:"rack,omitempty"`
	// Directories maps each usable log directory's path to its id. An id that
	// goes missing between two registrations reveals a wiped or replaced disk.
	Directories map[string]string `json:"directories,omitempty"`
	// Stated holds those of StatedKeys that the broker's own file sets.
	Stated map[string]string `json:"stated,omitempty"`
	// MaxLevel is the highest cluster level that the broker's release knows.
	MaxLevel int16 `json:"maxLevel"`
}

// Broker is a registered broker.
type Broker struct {
	Registration
	// Epoch names this registration. A later one has a higher epoch; the value
	// has no other meaning.
	Epoch int64 `json:"epoch"`
	// Fenced brokers have no session, or have not yet caught up with the
	// metadata. Clients are not told about them.
	Fenced       bool `json:"fenced,omitempty"`
	ShuttingDown bool `json:"shuttingDown,omitempty"`
}

// Active reports whether the broker may lead or join an ISR. A nil broker may not.
func (b *Broker) Active() bool { return b != nil && !b.Fenced && !b.ShuttingDown }

// Endpoint returns the endpoint of the named listener.
func (r *Registration) Endpoint(listener string) (Endpoint, bool) {
	for _, e := range r.Endpoints {
		if strings.EqualFold(e.Listener, listener) {
			return e, true
		}
	}
	return Endpoint{}, false
}

// InternalAddress returns where other nodes reach the broker, or "".
func (r *Registration) InternalAddress() string {
	if e, ok := r.Endpoint(r.InterBrokerListener); ok {
		return e.Address()
	}
	return ""
}
