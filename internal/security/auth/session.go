package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Anonymous is the user of a connection that proves nothing.
const Anonymous = "ANONYMOUS"

// Session is one connection's progress in proving who it is.
type Session struct {
	// Identity does not change once the session is first authenticated.
	Identity
	guard    *Guard
	listener *listener

	proved      bool              // who it is, by a login or a certificate
	node        bool              // RequireNode has accepted it, for the whole session
	certificate *x509.Certificate // if that is what named the user
	stored      storedUser        // if it logged in by a credential in the metadata
	key         []byte            // that credential's StoredKey, as of the last login

	authenticated bool
	mechanism     string
	exchange      exchange  // in progress, or nil
	expires       time.Time // or zero
}

// NewSession begins the session of a connection from host to a listener. The
// state is that of its TLS handshake, if any.
func (g *Guard) NewSession(listener, host string, state *tls.ConnectionState) (*Session, error) {
	l := g.serving().listeners[listener]
	if l == nil {
		return nil, fmt.Errorf("the listener %s is not configured", listener)
	}
	s := &Session{Identity: NewIdentity(Anonymous, host), guard: g, listener: l, authenticated: l.mechanisms == nil}
	if s.authenticated && state != nil && len(state.VerifiedChains) > 0 {
		user, err := certificateUser(state.PeerCertificates[0], l.rules)
		if err != nil {
			return nil, err
		}
		s.Identity, s.proved, s.certificate = NewIdentity(user, host), true, state.PeerCertificates[0]
	}
	return s, nil
}

// Admit returns why a request with that key may not be served now, or nil. The
// connection must then be closed.
func (s *Session) Admit(key int16) error {
	switch {
	case key == kmsg.SASLHandshake.Int16() || key == kmsg.SASLAuthenticate.Int16():
		return nil
	case s.exchange != nil:
		return fmt.Errorf("it sent a %s request in the middle of authenticating", kmsg.NameForKey(key))
	case !s.authenticated && !s.listener.optional && key != kmsg.ApiVersions.Int16():
		return fmt.Errorf("it sent a %s request without authenticating; check the client's security.protocol", kmsg.NameForKey(key))
	case !s.expires.IsZero() && time.Now().After(s.expires):
		return errors.New("its session expired, and it did not authenticate again")
	case s.stored.isToken() && !s.guard.image().Token(s.stored.name).ValidAt(time.Now()):
		return errTokenEnded
	case s.listener.refusesAnonymous && !s.proved && key != kmsg.ApiVersions.Int16():
		return s.guard.admitAnonymous(key)
	}
	return nil
}

// Authenticated reports whether the peer has ever passed what its listener asks.
func (s *Session) Authenticated() bool { return s.authenticated }

// Mechanisms returns the SASL mechanisms that the listener offers.
func (s *Session) Mechanisms() []string { return s.listener.offered }

// Handshake begins an authentication, or a further one that extends the session (KIP-368).
func (s *Session) Handshake(mechanism string) error {
	server := s.listener.mechanisms[mechanism]
	switch {
	case s.listener.mechanisms == nil || s.exchange != nil:
		return errcode.New(kerr.IllegalSaslState, "No SASL handshake is expected here.")
	case server == nil || s.authenticated && mechanism != s.mechanism:
		return errcode.New(kerr.UnsupportedSaslMechanism, "The SASL mechanism %.40q is not offered.", mechanism)
	}
	s.mechanism, s.exchange = mechanism, server.begin(s.Host)
	return nil
}

// Step is the server's answer to one SASL message.
type Step struct {
	Reply []byte
	// Done says that the client has proved itself, for Lifetime if that is not zero.
	Done     bool
	Lifetime time.Duration
	// Silent says that the mechanism has no last reply, not even an empty one.
	Silent bool
}

// Authenticate takes the client's next message. After an error the connection
// must be closed. The client may be told the error's code, but its text is for
// the log alone.
func (s *Session) Authenticate(ctx context.Context, message []byte) (Step, error) {
	if s.exchange == nil {
		return Step{}, errcode.New(kerr.IllegalSaslState, "a SASL message came without a handshake")
	}
	reply, proved, err := s.exchange(ctx, message)
	if err == nil && proved != nil && s.authenticated && (proved.user != s.User || proved.stored.isToken() != s.stored.isToken()) {
		err = fmt.Errorf("%.100q tried to continue as %.100q, or with another kind of credential", s.User, proved.user)
	}
	if err != nil {
		s.exchange, s.expires = nil, time.Unix(1, 0)
		return Step{}, errcode.New(kerr.SaslAuthenticationFailed, "%s authentication failed: %v", s.mechanism, err)
	}
	if proved == nil {
		return Step{Reply: reply}, nil
	}
	if !s.authenticated {
		s.Identity, s.proved, s.stored = NewIdentity(proved.user, s.Host), true, proved.stored
	}
	s.authenticated, s.exchange, s.expires, s.key = true, nil, time.Time{}, proved.key
	lifetime := s.listener.reauth
	if !proved.expires.IsZero() {
		lifetime = shorter(lifetime, max(time.Until(proved.expires), time.Millisecond))
	}
	if lifetime != 0 {
		s.expires = time.Now().Add(lifetime)
	}
	return Step{reply, true, lifetime, s.mechanism == GSSAPI}, nil
}
