package security

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

const mutualAt = "node1:9095"

// withMutualTLS is withACLs and a listener that asks for certificates.
func withMutualTLS(ca *authtest.Authority, keystore string) props {
	settings := withACLs()
	settings["listeners"] += ",MUTUAL://" + mutualAt
	settings["listener.security.protocol.map"] += ",MUTUAL:SSL"
	return authtest.Merge(settings, props{
		"listener.name.mutual.ssl.keystore.location": keystore, "ssl.truststore.location": ca.File,
		"listener.name.mutual.ssl.client.auth": "required",
	})
}

func showing(t *testing.T, trusted *authtest.Authority, id ...authtest.Identity) props {
	settings := props{"security.protocol": "SSL", "ssl.truststore.location": trusted.File}
	if len(id) > 0 {
		settings["ssl.keystore.location"] = authtest.File(t, id[0].PEM())
	}
	return settings
}

func (c *cluster) refusesConnection(who, address string, settings ...props) {
	c.t.Helper()
	if c.tryConnect(address, settings...) == nil {
		c.t.Errorf("%s got in", who)
	}
}

func TestACertificateNamesItsUser(t *testing.T) {
	simulate(t, func(t *testing.T) {
		ca := authtest.NewAuthority(t)
		c := start(t, "x", withMutualTLS(ca, authtest.File(t, ca.Issue("node", "node1").JKS("store-hush-hush", "key-hush-hush"))), props{
			"ssl.keystore.password": "store-hush-hush", "ssl.key.password": "key-hush-hush",
			"ssl.principal.mapping.rules": "RULE:^CN=staff-(.*)$/$1/L,RULE:^(CN=app)$/$1/",
		})
		c.as("node").create("anns", "apps")
		c.as("node").setACLs(allow("ann", kmsg.ACLOperationDescribe, onTopic, "anns"), allow("CN=app", kmsg.ACLOperationDescribe, onTopic, "apps"))
		for name, want := range map[string]string{"staff-Ann": "anns", "app": "apps"} {
			if got := c.connect(mutualAt, showing(t, ca, ca.Issue(name))).topics(); !slices.Equal(got, []string{want}) {
				t.Errorf("%s sees %v", name, got)
			}
		}
		c.refusesConnection("a client without a certificate", mutualAt, showing(t, ca))
		c.refusesConnection("another authority's client", mutualAt, showing(t, ca, authtest.NewAuthority(t).Issue("staff-Ann")))
		c.refusesConnection("a subject that no rule maps", mutualAt, showing(t, ca, ca.Issue("node")))
		c.logged("no rule of ssl.principal.mapping.rules")
		c.refusesConnection("a client without TLS", mutualAt)
		c.refusesConnection("a client with TLS", anonymousAt, showing(t, ca))
		c.logged("this listener does not use TLS")
	})
}

func TestARequestedCertificateMayBeLeftOut(t *testing.T) {
	simulate(t, func(t *testing.T) {
		ca := authtest.NewAuthority(t)
		c := start(t, "x", withMutualTLS(ca, authtest.File(t, ca.Issue("node", "node1").PKCS12("hush-hush"))),
			props{"ssl.keystore.password": "hush-hush", "listener.name.mutual.ssl.client.auth": "requested"})
		c.as("node").setACLs(allow("ANONYMOUS", kmsg.ACLOperationCreate, onTopic, "*"))
		c.connect(mutualAt, showing(t, ca)).create("open")
		c.connect(mutualAt, showing(t, ca, ca.Issue("ann"))).expect(createRequest("closed", 1), kerr.TopicAuthorizationFailed)
	})
}

func TestCertificatesReloadWithoutARestart(t *testing.T) {
	simulate(t, func(t *testing.T) {
		old, next := authtest.NewAuthority(t), authtest.NewAuthority(t)
		keystore, truststore := authtest.File(t, old.Issue("node", "node1").PEM()), authtest.File(t, old.CertificatePEM())
		c := start(t, "x", withMutualTLS(old, keystore), props{"ssl.truststore.location": truststore})
		replace := func(path string, content []byte) {
			testkit.Check(c.t, os.WriteFile(path, content, 0o600))
			time.Sleep(time.Second)
		}
		oldClient, nextClient := showing(t, old, old.Issue("ann")), showing(t, next, next.Issue("ann"))
		established := c.connect(mutualAt, oldClient)
		c.refusesConnection("a client of the next authority", mutualAt, nextClient)

		replace(keystore, []byte("half a file"))
		testkit.Check(c.t, c.tryConnect(mutualAt, oldClient))
		c.logged("the old one stays in force")

		replace(keystore, next.Issue("node", "node1").PEM())
		replace(truststore, next.CertificatePEM())
		testkit.Check(c.t, c.tryConnect(mutualAt, nextClient))
		c.refusesConnection("a client of the old authority", mutualAt, showing(t, next, old.Issue("ann")))
		testkit.Check(c.t, established.ping())
	})
}

// setPassword is the request that gives a user both kinds of SCRAM credential.
func setPassword(user, password string) *kmsg.AlterUserSCRAMCredentialsRequest {
	salt := []byte("salt")
	short, _ := pbkdf2.Key(sha256.New, password, salt, 4096, sha256.Size)
	long, _ := pbkdf2.Key(sha512.New, password, salt, 4096, sha512.Size)
	return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
		{Name: user, Mechanism: 1, Iterations: 4096, Salt: salt, SaltedPassword: short},
		{Name: user, Mechanism: 2, Iterations: 4096, Salt: salt, SaltedPassword: long},
	}}
}

func mechanisms() []string { return []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"} }

func TestEachMechanism(t *testing.T) {
	provider := authtest.NewProvider(t)
	simulate(t, func(t *testing.T) {
		ca := authtest.NewAuthority(t)
		c := start(t, "x", withACLs(), provider.Settings(), props{
			"listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT,OPEN:SASL_SSL",
			"ssl.keystore.location":          authtest.File(t, ca.Issue("node", "node1").PEM()),

			"listener.name.open.sasl.enabled.mechanisms": strings.Join(mechanisms(), ","),
		})
		const securedAt = anonymousAt
		admin, tokens := c.as("node"), props{"sasl.oauthbearer.token.endpoint.url": provider.TokenURL}
		admin.create("anns", "others")
		admin.setACLs(allow("ann", kmsg.ACLOperationDescribe, onTopic, "anns"))
		admin.expect(setPassword("ann", authtest.Password("ann")), nil)
		for _, mechanism := range mechanisms() {
			if got := c.connect(securedAt, ca.Client(mechanism, "ann"), tokens).topics(); !slices.Equal(got, []string{"anns"}) {
				t.Errorf("by %s, ann sees %v", mechanism, got)
			}
			wrong, began := ca.Client(mechanism, "ann"), time.Now()
			wrong["sasl.jaas.config"] = strings.ReplaceAll(wrong["sasl.jaas.config"], authtest.Secret, authtest.Secret+"?")
			err := c.tryConnect(securedAt, wrong, props{"sasl.oauthbearer.token.endpoint.url": "file:" + authtest.File(t, authtest.Secret)})
			if !errors.Is(err, kerr.SaslAuthenticationFailed) || time.Since(began) != 100*time.Millisecond {
				t.Errorf("a wrong password by %s: %v after %v", mechanism, err, time.Since(began))
			}
		}
		if err := c.tryConnect(brokerAt(1), login("SCRAM-SHA-256", "ann")); !errors.Is(err, kerr.UnsupportedSaslMechanism) {
			t.Errorf("another listener's mechanism: %v", err)
		}

		admin.expect(&kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "ann", Mechanism: 1}}}, nil)
		c.nodes[1].Kill()
		c.startAll()
		c.refusesConnection("a deleted credential", securedAt, ca.Client("SCRAM-SHA-256", "ann"))
		testkit.Check(c.t, c.tryConnect(securedAt, ca.Client("SCRAM-SHA-512", "ann")))
	})
}

// logIn goes through PLAIN by hand, so that the client does not renew by itself.
func (c client) logIn(user string) *kmsg.SASLAuthenticateResponse {
	c.t.Helper()
	c.expect(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}, nil)
	message := "\x00" + user + "\x00" + authtest.Password(user)
	return c.ask(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte(message)}).(*kmsg.SASLAuthenticateResponse)
}

func TestReauthentication(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs(), props{"connections.max.reauth.ms": "10000"})
		renewing, lazy, turncoat, halfway := c.connect(brokerAt(1)), c.connect(brokerAt(1)), c.connect(brokerAt(1)), c.connect(brokerAt(1))
		for _, conn := range []client{renewing, lazy, turncoat, halfway} {
			if lifetime := conn.logIn("ann").SessionLifetimeMillis; lifetime != 10_000 {
				t.Fatalf("the session lasts %d ms", lifetime)
			}
		}
		if turncoat.logIn("node").ErrorCode != kerr.SaslAuthenticationFailed.Code || turncoat.ping() == nil {
			t.Error("a connection changed its user")
		}
		halfway.expect(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}, nil)
		halfway.expectClosed(createRequest("x", 1))

		time.Sleep(9 * time.Second)
		testkit.Check(c.t, lazy.ping())
		renewing.logIn("ann")
		time.Sleep(2 * time.Second)
		testkit.Check(c.t, renewing.ping())
		lazy.expectClosed(createRequest("x", 1))
		c.logged("its session expired")
	})
}

func TestASessionEndsWithItsToken(t *testing.T) {
	provider := authtest.NewProvider(t)
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs(), provider.Settings(), props{"sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER"})
		short := func() string { return provider.Token("ann", map[string]any{"exp": time.Now().Add(time.Minute).Unix()}) }
		connect := func(file string) client {
			return c.connect(brokerAt(1), login("OAUTHBEARER", "ann"), props{"sasl.oauthbearer.token.endpoint.url": "file:" + file})
		}
		refreshed := authtest.File(t, short())
		stale, fresh := connect(authtest.File(t, short())), connect(refreshed)
		time.Sleep(2 * time.Minute)
		testkit.Check(c.t, os.WriteFile(refreshed, []byte(short()), 0o600))
		testkit.Check(c.t, fresh.ping())
		if stale.ping() == nil {
			t.Error("a session outlived its token")
		}
	})
}

// After version 0 of the handshake, SASL messages are bare frames.
func TestTheOldestHandshake(t *testing.T) {
	simulate(t, func(t *testing.T) {
		conn := start(t, "x", withACLs()).socket(brokerAt(1), clientHost)
		token := "\x00ann\x00" + authtest.Password("ann")
		for _, frame := range [][]byte{
			framed(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}), append(claim(len(token)), token...), framed(&kmsg.MetadataRequest{}),
		} {
			_, err := conn.Write(frame)
			if err = errors.Join(err, skipFrame(conn)); err != nil {
				t.Fatalf("after %q: %v", frame, err)
			}
		}
	})
}

func TestKerberosWithoutAKeytabStopsTheStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, key := range []string{"sasl.enabled.mechanisms", "sasl.mechanism.inter.broker.protocol", "sasl.mechanism.controller.protocol"} {
			err := prepare(t, "x", withACLs(), props{key: "GSSAPI"}).nodes[1].Start()
			if err == nil || !strings.Contains(err.Error(), "sasl.enabled.mechanisms") {
				t.Errorf("%s: %v", key, err)
			}
		}
	})
}
