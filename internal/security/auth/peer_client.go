package auth

import (
	"slices"
	"strings"
)

// PeerClient is Client for a listener that another broker has made its inter-broker
// listener before this one has. Kafka's procedure states the brokers' mechanism only
// in that step, so until then the first one with a login for this node serves.
func (g *Guard) PeerClient(listener string) (Client, error) {
	own := g.listeners[listener]
	if own == nil || !own.requiresSASL() || slices.Contains(own.offered, strings.ToUpper(g.settings.InterBrokerMechanism)) {
		return g.Client(listener)
	}
	for _, name := range own.offered {
		if modules, _ := g.modules(listener, name); ownModule(modules, name).options["username"] == "" {
			continue
		}
		return g.clientWith(listener, name)
	}
	return g.Client(listener)
}

func (g *Guard) clientWith(listener, mechanism string) (c Client, err error) {
	s := g.config.ListenerSettings(listener)
	if usesTLS(g.config.Protocols[listener]) {
		if c.TLS, err = ClientTLS(storeSettings{g, listener}, g.log); err != nil {
			return Client{}, err
		}
	}
	modules, err := g.modules(listener, mechanism)
	if err == nil {
		c.SASL, err = clientMechanism(mechanism, s.Mechanism(mechanism), modules, g.log)
	}
	return c, err
}
