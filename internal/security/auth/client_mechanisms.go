package auth

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// ownModule picks the entry with a client's own login: the mechanism's, or else,
// as Java pools the credentials of all entries, any that has a user name.
func ownModule(modules []loginModule, mechanism string) loginModule {
	var other loginModule
	for _, m := range modules {
		named := m.options["username"] != ""
		if m.is(moduleFor(mechanism)) && (named || mechanism == OAuthBearer) {
			return m
		}
		if named && other.class == "" {
			other = m
		}
	}
	return other
}

// clientMechanism returns the client's side of a supported mechanism.
func clientMechanism(name string, s Settings, modules []loginModule, log *slog.Logger) (sasl.Mechanism, error) {
	if name == GSSAPI {
		return newKerberosClient(s, modules)
	}
	own := ownModule(modules, name)
	if name == OAuthBearer {
		return oauthClient(s, own, log)
	}
	user, password := own.options["username"], own.options["password"]
	if user == "" || password == "" {
		return nil, s.Errorf(jaasKey, `give the login for %s, as in: %s required username="…" password="…";`, name, moduleFor(name))
	}
	byToken := strings.EqualFold(own.options["tokenauth"], "true")
	switch name {
	case ScramSHA256:
		return scram.Auth{User: user, Pass: password, IsToken: byToken}.AsSha256Mechanism(), nil
	case ScramSHA512:
		return scram.Auth{User: user, Pass: password, IsToken: byToken}.AsSha512Mechanism(), nil
	}
	return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
}

func oauthClient(s Settings, own loginModule, log *slog.Logger) (sasl.Mechanism, error) {
	source, err := newEndpoint(s, oauthPrefix+"token.endpoint.url", own, log)
	if err != nil {
		return nil, err
	}
	const idKey = oauthPrefix + "client.credentials.client.id"
	tokens := &tokenSource{source: source, grant: clientcredentials.Config{
		TokenURL:     source.url,
		ClientID:     cmp.Or(get(s, idKey), own.options["clientId"]),
		ClientSecret: cmp.Or(get(s, oauthPrefix+"client.credentials.client.secret"), own.options["clientSecret"]),
		Scopes:       strings.Fields(cmp.Or(get(s, oauthPrefix+"scope"), own.options["scope"])),
		AuthStyle:    oauth2.AuthStyleInHeader,
	}}
	if source.file == "" && (tokens.grant.ClientID == "" || tokens.grant.ClientSecret == "") {
		return nil, s.Errorf(idKey, "give the client id and secret with which to get a token")
	}
	if source.file == "" && !strings.EqualFold(get(s, oauthPrefix+"header.urlencode"), "true") {
		tokens.sendSecretUnencoded()
	}
	extensions := map[string]string{}
	for option, value := range own.options {
		if name, ok := strings.CutPrefix(option, "extension_"); ok {
			extensions[name] = value
		}
	}
	return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		token, err := tokens.token(ctx)
		return oauth.Auth{Token: token, Extensions: extensions}, err
	}), nil
}

// tokenSource gets tokens by the client credentials grant, or from a file.
type tokenSource struct {
	source *endpoint
	grant  clientcredentials.Config
	last   atomic.Pointer[oauth2.Token]
}

// sendSecretUnencoded does as Kafka does by default. The library URL-encodes the id
// and the secret, as RFC 6749 asks, and many providers do not decode them.
func (t *tokenSource) sendSecretUnencoded() {
	next := t.source.client.Transport
	t.source.client.Transport = roundTripper(func(req *http.Request) (*http.Response, error) {
		req = req.Clone(req.Context())
		req.SetBasicAuth(t.grant.ClientID, t.grant.ClientSecret)
		return next.RoundTrip(req)
	})
}

func (t *tokenSource) token(ctx context.Context) (string, error) {
	if t.source.file != "" {
		text, err := t.source.read(ctx)
		return strings.TrimSpace(string(text)), err
	}
	if last := t.last.Load(); last.Valid() && !last.Expiry.IsZero() {
		return last.AccessToken, nil
	}
	var fresh *oauth2.Token
	err := withRetries(context.WithValue(ctx, oauth2.HTTPClient, t.source.client), func(ctx context.Context) (err error) {
		fresh, err = t.grant.Token(ctx)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("getting a token: %w", err)
	}
	t.last.Store(fresh)
	return fresh.AccessToken, nil
}
