package auth

import (
	"crypto/tls"
	"errors"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// This file is for a server outside Kafka's protocol, such as the console.

// Authenticates reports whether any of the node's listeners asks its peers who
// they are.
func (g *Guard) Authenticates() bool {
	for _, l := range g.serving().listeners {
		if l.requiresSASL() || l.certificates {
			return true
		}
	}
	return false
}

// ServesAnonymous reports whether the operator has left one of the node's listeners
// open to anybody, as is done while a running cluster is being secured.
func (g *Guard) ServesAnonymous() bool {
	for name, l := range g.serving().listeners {
		if !l.authenticates && g.allowsAnonymous(name) && (!g.config.Broker || !g.forControllers(name)) {
			return true
		}
	}
	return false
}

// Enforces returns why this node's settings would show a user more of a cluster
// than its brokers do, or nil. A controller's file often lacks their settings.
func (g *Guard) Enforces(image *metadata.Image) error {
	if !g.config.Broker && !g.settings.Authorizer && image.NumACLs() > 0 {
		return errors.New("the cluster has ACLs, and this node has no authorizer.class.name")
	}
	if g.authorizerUnset && image.NumACLs() > 0 && g.image().ClusterID == "" {
		return errors.New("the cluster has ACLs, and this node has neither authorizer.class.name nor current metadata")
	}
	if g.Authenticates() {
		return nil
	}
	for b := range image.Brokers() {
		for _, e := range b.Endpoints {
			// The metadata does not say whether a TLS listener asks for certificates.
			if usesSASL(e.Protocol) || usesTLS(e.Protocol) && !g.config.Broker {
				return errors.New("the brokers' listeners are secured, and none of this node's asks for a login")
			}
		}
	}
	return nil
}

// Certificates is the TLS of such a server, with the users that its clients'
// certificates stand for.
type Certificates struct{ listener }

// Certificates reads the ssl.* keys as a listener of that name would.
func (g *Guard) Certificates(name string) (*Certificates, error) {
	c := new(Certificates)
	return c, g.addTLS(&c.listener, config.Listener{Name: name, Protocol: config.SSL})
}

// TLS returns the server's configuration.
func (c *Certificates) TLS() *tls.Config { return c.tls }

// User returns whom a handshake has proved the client to be.
func (c *Certificates) User(state *tls.ConnectionState) (string, error) {
	if state == nil || len(state.VerifiedChains) == 0 {
		return "", errors.New("the client showed no certificate")
	}
	return certificateUser(state.PeerCertificates[0], c.rules)
}

// CheckPassword reports whether some listener would let the user in with that
// password, by PLAIN or SCRAM. It is for logins outside Kafka's protocol.
func (g *Guard) CheckPassword(user, password string) bool {
	type checker interface {
		accepts(user, password string) bool
	}
	for _, l := range g.serving().listeners {
		for _, m := range l.mechanisms {
			if m, ok := m.(checker); ok && !l.optional && password != "" && m.accepts(user, password) {
				return true
			}
		}
	}
	return false
}
