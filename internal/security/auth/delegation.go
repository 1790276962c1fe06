package auth

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// tokenMechanism stands for a SCRAM mechanism's number in the storedUser of a delegation token.
const tokenMechanism = -1

// Delegation is a node's settings for delegation tokens (KIP-48). A token's password
// is the HMAC of its id, so the metadata holds no secret.
type Delegation struct {
	secret []byte // empty if tokens are off
	// MaxLifetime bounds a token's whole life, and RenewInterval the time to its next renewal.
	MaxLifetime, RenewInterval time.Duration
}

// Delegation returns the node's settings for delegation tokens.
func (g *Guard) Delegation() Delegation {
	const day = 24 * time.Hour
	s := g.config.ListenerSettings("")
	return Delegation{
		secret:        []byte(cmp.Or(get(s, "delegation.token.secret.key"), get(s, "delegation.token.master.key"))),
		MaxLifetime:   duration(s, "delegation.token.max.lifetime.ms", time.Millisecond, 7*day),
		RenewInterval: duration(s, "delegation.token.expiry.time.ms", time.Millisecond, day),
	}
}

// HMAC returns the password of the token with that id.
func (d Delegation) HMAC(id string) []byte {
	mac := hmac.New(sha512.New, d.secret)
	mac.Write([]byte(id))
	return mac.Sum(nil)
}

// Find returns the token that has this password, or nil.
func (d Delegation) Find(image *metadata.Image, password []byte) *metadata.Token {
	mac, sum := hmac.New(sha512.New, d.secret), make([]byte, 0, sha512.Size)
	for token := range image.Tokens() {
		mac.Reset()
		mac.Write([]byte(token.ID))
		if hmac.Equal(mac.Sum(sum), password) {
			return token
		}
	}
	return nil
}

// tokenCredential returns the credential of a token that is valid now, or a decoy.
func (s *scramServer) tokenCredential(id string) *metadata.Credential {
	if token := s.image().Token(id); len(s.delegation.secret) > 0 && token.ValidAt(time.Now()) {
		return s.derive(base64.StdEncoding.EncodeToString(s.delegation.HMAC(id)), s.decoy(id))
	}
	return s.decoy(id)
}

func (s *scramServer) tokenLogin(id string) (*login, error) {
	token := s.image().Token(id)
	if !token.ValidAt(time.Now()) {
		return nil, errTokenEnded
	}
	return &login{user: token.Owner, expires: time.UnixMilli(token.Expires), stored: storedUser{id, tokenMechanism}}, nil
}

var errTokenEnded = errors.New("its delegation token has expired")

func (u storedUser) isToken() bool { return u.mechanism == tokenMechanism }

// RequireTokenRequests returns why the peer may not create, renew, expire or describe tokens, or nil.
func (s *Session) RequireTokenRequests() error {
	switch {
	case !s.proved || s.stored.isToken():
		return errcode.New(kerr.DelegationTokenRequestNotAllowed, "Delegation tokens are only for users who have logged in without one.")
	case len(s.guard.Delegation().secret) == 0:
		return errcode.New(kerr.DelegationTokenAuthDisabled, "Set delegation.token.secret.key on every broker.")
	}
	return nil
}

// Grants is Allows for the rights that let a user act as another. Those are never had
// for want of an authorizer or of ACLs.
func (a *Authorizer) Grants(id *Identity, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return slices.Contains(a.settings.SuperUsers, id.Principal) || a.decide(id, op, kind, name, false)
}

func tokenIsNoNode(principal string) error {
	return fmt.Errorf("it takes a node's own login, and this is a delegation token of %s", principal)
}
