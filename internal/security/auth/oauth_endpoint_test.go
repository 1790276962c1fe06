package auth

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
)

func serving(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// unavailableAtFirst answers 503 twice.
func unavailableAtFirst(then http.HandlerFunc) http.HandlerFunc {
	var calls atomic.Int32
	return func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) <= 2 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		then(w, r)
	}
}

func TestSigningKeysAsProvidersServeThem(t *testing.T) {
	p := authtest.NewProvider(t)
	published, err := (&endpoint{url: p.KeysURL, client: http.DefaultClient}).read(t.Context())
	check(t, err)
	with := func(edit func(key map[string]any)) http.HandlerFunc {
		var set map[string][]map[string]any
		check(t, json.Unmarshal(published, &set))
		edit(set["keys"][0])
		return func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(set) }
	}
	for name, handler := range map[string]http.HandlerFunc{
		"after a 503":    unavailableAtFirst(with(func(map[string]any) {})),
		"by a redirect":  http.RedirectHandler(p.KeysURL, http.StatusFound).ServeHTTP,
		"a padded x5t":   with(func(key map[string]any) { key["x5t"] = strings.Repeat("A", 27) + "=" }),
		"a broken chain": with(func(key map[string]any) { key["x5c"] = []string{"AAAA"} }),
		"a padded key":   with(func(key map[string]any) { key["x"] = key["x"].(string) + "=" }),
	} {
		settings := authtest.Merge(p.Settings(), props{oauthPrefix + "jwks.endpoint.url": serving(t, handler)})
		server, err := newOAuthServer(Properties{Values: settings}, nil, quiet())
		check(t, err)
		if _, err := server.verify(t.Context(), p.Token("ann", nil)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSigningKeysAreNotFollowedOutOfTLS(t *testing.T) {
	p, ca := authtest.NewProvider(t), authtest.NewAuthority(t)
	server := httptest.NewUnstartedServer(http.RedirectHandler(p.KeysURL, http.StatusFound))
	var err error
	server.TLS, err = serverTLS(Properties{Values: props{keystoreKey: authtest.File(t, ca.Issue("x", "127.0.0.1").PEM())}}, "none", quiet())
	check(t, err)
	server.StartTLS()
	defer server.Close()
	source, err := newEndpoint(Properties{Values: props{"url": server.URL}}, "url", loginModule{options: props{truststoreKey: ca.File}}, quiet())
	check(t, err)
	_, err = source.read(t.Context())
	wantError(t, err, "302")
}

func TestTheClientSecretIsSentAsKafkaSendsIt(t *testing.T) {
	for urlencode, want := range map[string]string{"": "a@b:c+d/e=", "true": "a%40b:c%2Bd%2Fe%3D"} {
		mechanism, err := oauthClient(Properties{Values: props{
			oauthPrefix + "header.urlencode": urlencode,
			oauthPrefix + "token.endpoint.url": serving(t, unavailableAtFirst(func(w http.ResponseWriter, r *http.Request) {
				if id, secret, _ := r.BasicAuth(); id+":"+secret != want || r.FormValue("grant_type") != "client_credentials" {
					t.Errorf("got %s:%s and %v, want %s", id, secret, r.Form, want)
				}
				w.Header().Set("Content-Type", "application/json")
				_, _ = io.WriteString(w, `{"access_token":"t"}`)
			})),
		}}, loginModule{options: props{"clientId": "a@b", "clientSecret": "c+d/e="}}, quiet())
		check(t, err)
		_, _, err = mechanism.Authenticate(t.Context(), "")
		check(t, err)
	}
}
