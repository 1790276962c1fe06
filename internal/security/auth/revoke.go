package auth

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// storedUser names a credential in the metadata.
type storedUser struct {
	name      string
	mechanism int8
}

// openSessions are those that rest on a credential in the metadata, each with the
// function that closes its connection.
type openSessions struct {
	mu     sync.Mutex
	byUser map[storedUser]map[*Session]func(error)
}

func (u storedUser) checkIn(image *metadata.Image) error {
	if u.isToken() && image.Token(u.name) == nil {
		return errTokenEnded
	}
	if !u.isToken() && image.Credential(u.name, u.mechanism) == nil {
		return fmt.Errorf("the user %.100q was deleted", u.name)
	}
	return nil
}

// Revoked returns an error if the credential by which the peer logged in is gone. A
// replaced one counts too: a caller that looks only now and then cannot tell a new
// password from a user who was deleted and created again.
func (s *Session) Revoked() error {
	if s.stored == (storedUser{}) {
		return nil
	}
	if s.stored.isToken() {
		return s.stored.checkIn(s.guard.image())
	}
	if now := s.guard.image().Credential(s.stored.name, s.stored.mechanism); now == nil || !bytes.Equal(now.StoredKey, s.key) {
		return fmt.Errorf("the user %.100q was deleted, or has a new password", s.stored.name)
	}
	return nil
}

// OnRevoked has end called if the credential by which the peer has just logged in
// is deleted. It must not block. Call Close when the connection ends.
func (s *Session) OnRevoked(end func(reason error)) {
	if s.stored == (storedUser{}) {
		return
	}
	open := &s.guard.open
	open.mu.Lock()
	if open.byUser[s.stored] == nil {
		open.byUser[s.stored] = map[*Session]func(error){}
	}
	open.byUser[s.stored][s] = end
	open.mu.Unlock()
	if err := s.Revoked(); err != nil { // during the exchange
		end(err)
	}
}

// Close undoes OnRevoked.
func (s *Session) Close() {
	open := &s.guard.open
	open.mu.Lock()
	defer open.mu.Unlock()
	if delete(open.byUser[s.stored], s); len(open.byUser[s.stored]) == 0 {
		delete(open.byUser, s.stored)
	}
}

// Revoke ends the sessions of deleted users, also those that wait in a fetch. Call
// it once the Guard's image shows a change of credentials.
func (g *Guard) Revoke() {
	image := g.image()
	g.open.mu.Lock()
	defer g.open.mu.Unlock()
	for user, sessions := range g.open.byUser {
		if err := user.checkIn(image); err != nil {
			for _, end := range sessions {
				end(err)
			}
		}
	}
}
