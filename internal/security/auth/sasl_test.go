package auth

import (
	"crypto/sha256"
	"encoding/base64"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	jose "github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
)

// runExchange runs a client against a new session, and returns whom that let in.
func runExchange(t *testing.T, g *Guard, m sasl.Mechanism) (string, error) {
	t.Helper()
	s, err := g.NewSession("MAIN", "h", nil)
	check(t, err)
	check(t, s.Handshake(m.Name()))
	client, message, err := m.Authenticate(t.Context(), "")
	check(t, err)
	for {
		step, err := s.Authenticate(t.Context(), message)
		if err != nil {
			return "", err
		}
		_, message, err = client.Challenge(step.Reply)
		if step.Done {
			return s.User, err
		}
	}
}

func TestPasswords(t *testing.T) {
	stored := newScramServer(ScramSHA256, nil, nil).derive(authtest.Password("kept"), &metadata.Credential{Salt: []byte("salt"), Iterations: 4096})
	stored.User, stored.Mechanism = "a,b=c", metadata.ScramSHA256
	g, err := guardOf(t, "SASL_PLAINTEXT", imageOf(&metadata.CredentialRecord{Credential: *stored}), props{
		"sasl.enabled.mechanisms":                           "plain,SCRAM-SHA-256,SCRAM-SHA-512",
		"listener.name.main.plain.sasl.jaas.config":         authtest.JAAS(Plain, "ann"),
		"listener.name.main.scram-sha-512.sasl.jaas.config": authtest.JAAS(ScramSHA512, "node"),
	})
	check(t, err)
	ann, kept, node := authtest.Password("ann"), authtest.Password("kept"), authtest.Password("node")
	for i, c := range []struct {
		client sasl.Mechanism
		want   string
	}{
		{plain.Auth{User: "ann", Pass: ann}.AsMechanism(), "ann"},
		{plain.Auth{Zid: "ann", User: "ann", Pass: ann}.AsMechanism(), "ann"},
		{plain.Auth{Zid: "node", User: "ann", Pass: ann}.AsMechanism(), ""},
		{plain.Auth{User: "ann", Pass: ann + "x"}.AsMechanism(), ""},
		{plain.Auth{User: "bob", Pass: ann}.AsMechanism(), ""},
		{scram.Auth{User: "a,b=c", Pass: kept}.AsSha256Mechanism(), "a,b=c"},
		{scram.Auth{User: "a,b=c", Pass: kept}.AsSha512Mechanism(), ""},
		{scram.Auth{User: "a,b=c", Pass: ann}.AsSha256Mechanism(), ""},
		{scram.Auth{User: "a,b=c", Pass: kept, IsToken: true}.AsSha256Mechanism(), ""},
		{scram.Auth{Zid: "node", User: "a,b=c", Pass: kept}.AsSha256Mechanism(), ""},
		{scram.Auth{User: "node", Pass: node}.AsSha512Mechanism(), "node"},
		{scram.Auth{User: "ann", Pass: ann}.AsSha512Mechanism(), ""},
	} {
		user, err := runExchange(t, g, c.client)
		if user != c.want || user != "" && err != nil {
			t.Errorf("case %d let in %q, %v", i, user, err)
		} else if user == "" {
			wantError(t, err, "authentication failed")
		}
	}
	for user, password := range map[string]string{"ann": ann, "a,b=c": kept, "node": node} {
		if !g.CheckPassword(user, password) || g.CheckPassword(user, password+"x") || g.CheckPassword(user, "") || g.CheckPassword("bob", password) {
			t.Errorf("CheckPassword is wrong about %s", user)
		}
	}
}

// The exchange is that of RFC 7677, section 3.
func TestScramAgreesWithItsRFC(t *testing.T) {
	const nonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
	salt, _ := base64.StdEncoding.DecodeString("W22ZaJ0SNY7soEsUEjb6gQ==")
	server := &scramServer{hash: sha256.New}
	e := scramExchange{
		scramServer: server, user: "user", header: "n,,", nonce: nonce, stored: server.derive("pencil", &metadata.Credential{Salt: salt, Iterations: 4096}),
		transcript: "n=user,r=rOprNGfwEbeRWgbNEkqO,r=" + nonce + ",s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096,",
	}
	const final = "c=biws,r=" + nonce + ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
	if reply, _, err := e.final(final); string(reply) != "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=" {
		t.Errorf("the server's signature is %s, %v", reply, err)
	}
	e.nonce = "that of a later exchange"
	_, _, err := e.final(final)
	wantError(t, err, "malformed")
}

func TestSettingsThatCannotBeEnforcedStopTheStart(t *testing.T) {
	const mechanisms = "sasl.enabled.mechanisms"
	keys := props{mechanisms: OAuthBearer, oauthPrefix + "jwks.endpoint.url": "file:" + authtest.File(t, `{"keys":[]}`)}
	for want, settings := range map[string]props{
		"GSSAPI (Kerberos":             {},
		"Kerberos":                     {mechanisms: "SCRAM-SHA-256,GSSAPI"},
		"AWS_MSK_IAM is not supported": {mechanisms: "AWS_MSK_IAM"},
		"list the users of PLAIN":      {mechanisms: Plain},
		"the closing quote":            {mechanisms: Plain, jaasKey: `a.PlainLoginModule required user_a="hush-hush;`},
		"unsigned tokens":              {mechanisms: OAuthBearer},
		"expected.issuer":              keys,
		"expected.audience":            authtest.Merge(keys, props{oauthPrefix + "expected.issuer": "i"}),
		"cannot load":                  {mechanisms: ScramSHA256, "sasl.server.callback.handler.class": "com.example.Ldap"},
		"tidemark.jaas.file":           {mechanisms: ScramSHA256, "tidemark.jaas.file": authtest.File(t, "KafkaServer { hush-hush")},
	} {
		_, err := guardOf(t, "SASL_PLAINTEXT", imageOf(), settings)
		wantError(t, err, want)
	}
}

func bearer(token string) sasl.Mechanism { return oauth.Auth{Token: token}.AsMechanism() }

func oauthGuard(t *testing.T, p *authtest.Provider, more props) *Guard {
	g, err := guardOf(t, "SASL_PLAINTEXT", imageOf(), p.Settings(), props{"sasl.enabled.mechanisms": OAuthBearer}, more)
	check(t, err)
	return g
}

func TestTokens(t *testing.T) {
	type claims = map[string]any
	p := authtest.NewProvider(t)
	g, good := oauthGuard(t, p, nil), p.Token("ann", nil)
	parts := strings.Split(good, ".")
	shared, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: make([]byte, 32)}, nil)
	check(t, err)
	sharedKey, err := jwt.Signed(shared).Claims(claims{"sub": "ann"}).Serialize()
	check(t, err)
	for name, token := range map[string]string{
		"expired":          p.Token("ann", claims{"exp": time.Now().Add(-time.Minute).Unix()}),
		"endless":          p.Token("ann", claims{"exp": nil}),
		"early":            p.Token("ann", claims{"nbf": time.Now().Add(time.Hour).Unix()}),
		"other issuer":     p.Token("ann", claims{"iss": "else"}),
		"other audience":   p.Token("ann", claims{"aud": "else"}),
		"no audience":      p.Token("ann", claims{"aud": nil}),
		"no subject":       p.Token("", nil),
		"other provider":   authtest.NewProvider(t).Token("ann", nil),
		"changed subject":  parts[0] + "." + strings.Split(p.Token("node", nil), ".")[1] + "." + parts[2],
		"unsigned":         base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
		"under shared key": sharedKey,
	} {
		if user, err := runExchange(t, g, bearer(token)); err == nil || strings.Contains(err.Error(), token) {
			t.Errorf("%s: %q, %v", name, user, err)
		}
	}
	if user, err := runExchange(t, g, bearer(good)); user != "ann" {
		t.Errorf("a good token: %q, %v", user, err)
	}
	g = oauthGuard(t, p, props{oauthPrefix + "sub.claim.name": "email"})
	if user, err := runExchange(t, g, bearer(p.Token("1", claims{"email": "a@b", "aud": []string{"x", "tidemark"}}))); user != "a@b" {
		t.Errorf("another claim: %q, %v", user, err)
	}
}

func TestSigningKeysFollowTheProvider(t *testing.T) {
	p := authtest.NewProvider(t)
	synctest.Test(t, func(t *testing.T) {
		g, old := oauthGuard(t, p, props{oauthPrefix + "jwks.endpoint.refresh.ms": "60000"}), p.Token("ann", nil)
		expect := func(when, token string, want bool, fetches int32) {
			t.Helper()
			if _, err := runExchange(t, g, bearer(token)); (err == nil) != want || p.Fetches.Load() != fetches {
				t.Fatalf("%s: %v, after %d fetches", when, err, p.Fetches.Load())
			}
		}
		expect("at first", old, true, 1)
		p.Rotate()
		expect("an unknown key must not cause a fetch each time", p.Token("ann", nil), false, 1)
		p.Down.Store(true)
		time.Sleep(time.Minute)
		expect("while the provider is down", old, true, 2)
		p.Down.Store(false)
		time.Sleep(refetchInterval)
		expect("the new key", p.Token("ann", nil), true, 3)
		expect("the withdrawn key", old, false, 3)
	})
}

func TestAClientsFileIsChecked(t *testing.T) {
	secured := func(mechanism string) props {
		return props{"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": mechanism}
	}
	for want, settings := range map[string]props{
		"f: security.protocol":    {"security.protocol": "TLS"},
		"login for GSSAPI":        secured(""),
		"give the login":          secured(ScramSHA256),
		"token.endpoint.url":      secured(OAuthBearer),
		"f: sasl.jaas.config: at": authtest.Merge(secured(Plain), props{jaasKey: "hush-hush"}),
	} {
		_, err := NewClient(Properties{"f: ", settings})
		wantError(t, err, want)
	}
}
