package auth

import (
	"crypto/tls"
	"errors"

	"github.com/tidemark-log/tidemark/internal/config"
)

// This file is for a server outside Kafka's protocol, such as the console.

// Authenticates reports whether any of the node's listeners asks its peers who
// they are.
func (g *Guard) Authenticates() bool {
	for _, l := range g.listeners {
		if l.mechanisms != nil || l.certificates {
			return true
		}
	}
	return false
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
	subject, err := subjectOf(state.PeerCertificates[0])
	if err != nil {
		return "", err
	}
	return userOf(subject, c.rules)
}
