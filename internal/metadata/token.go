package metadata

import (
	"iter"
	"slices"
	"time"
)

// Token is a delegation token, without its password. Users are named without "User:".
type Token struct {
	ID               string
	Owner, Requester string
	Renewers         []string
	// The times are in Unix milliseconds. Renewals move Expires, as far as MaxExpires.
	Issued, Expires, MaxExpires int64
}

// ValidAt reports whether the token, which may be nil, lets anybody log in.
func (t *Token) ValidAt(now time.Time) bool { return t != nil && now.UnixMilli() < t.Expires }

// ManagedBy reports whether a user may see, renew and expire the token without any ACL.
func (t *Token) ManagedBy(user string) bool {
	return user == t.Owner || user == t.Requester || slices.Contains(t.Renewers, user)
}

// TokenRecord sets or removes a delegation token, from Level2 on.
type TokenRecord struct {
	Token
	Removed bool
}

func (*TokenRecord) kind() recordKind { return kindToken }

func (r *TokenRecord) code(c *codec) {
	c.text(&r.ID)
	c.text(&r.Owner)
	c.text(&r.Requester)
	list(c, &r.Renewers, (*codec).text)
	integer(c, &r.Issued)
	integer(c, &r.Expires)
	integer(c, &r.MaxExpires)
	c.flag(&r.Removed)
}

func (r *TokenRecord) apply(b *builder) {
	store(&b.tokens, r.ID, &r.Token, !r.Removed)
	b.delta.Credentials = true
}

// Token returns the delegation token with that id, or nil. It may have expired.
func (m *Image) Token(id string) *Token {
	t, _ := m.tokens.Get(id)
	return t
}

// Tokens yields the delegation tokens by id, some that have expired too.
func (m *Image) Tokens() iter.Seq[*Token] { return values(&m.tokens) }
