package authtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	jose "github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const (
	issuer   = "test-provider"
	audience = "tidemark"
)

// Provider is an identity provider on loopback. It grants a token to any client
// id whose secret is Password(id).
type Provider struct {
	KeysURL, TokenURL string
	// Fetches counts the requests for its keys, which fail while it is Down.
	Fetches atomic.Int32
	Down    atomic.Bool

	key atomic.Pointer[jose.JSONWebKey]
}

// NewProvider serves until the test ends. Call it outside any synctest bubble.
func NewProvider(t testing.TB) *Provider {
	p, mux := new(Provider), http.NewServeMux()
	p.Rotate()
	mux.HandleFunc("GET /keys", p.serveKeys)
	mux.HandleFunc("POST /token", p.serveToken)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	p.KeysURL, p.TokenURL = server.URL+"/keys", server.URL+"/token"
	return p
}

// Settings returns the keys with which a node accepts the provider's tokens.
func (p *Provider) Settings() map[string]string {
	return map[string]string{
		"sasl.oauthbearer.jwks.endpoint.url": p.KeysURL,
		"sasl.oauthbearer.expected.issuer":   issuer,
		"sasl.oauthbearer.expected.audience": audience,
	}
}

// Rotate replaces the signing key.
func (p *Provider) Rotate() {
	p.key.Store(&jose.JSONWebKey{Key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), KeyID: rand.Text(), Algorithm: "ES256", Use: "sig"})
}

// Token returns a user's token, good for an hour. Claims replace its own, and a
// nil one removes it.
func (p *Provider) Token(user string, claims map[string]any) string {
	all := map[string]any{"iss": issuer, "aud": audience, "sub": user, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: p.key.Load()}, nil))
	return must(jwt.Signed(signer).Claims(all).Serialize())
}

func (p *Provider) serveKeys(w http.ResponseWriter, _ *http.Request) {
	if p.Fetches.Add(1); p.Down.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	reply(w, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{p.key.Load().Public()}})
}

func (p *Provider) serveToken(w http.ResponseWriter, r *http.Request) {
	id, secret, _ := r.BasicAuth()
	if secret != Password(id) {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	reply(w, map[string]any{"access_token": p.Token(id, nil), "token_type": "Bearer", "expires_in": 3600})
}

func reply(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}
