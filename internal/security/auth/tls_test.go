package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/youmark/pkcs8"

	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit/memnet"
)

// handshake connects a client to a server, which requires its certificate if it
// has a trust store.
func handshake(server, client props, host string) (tls.ConnectionState, error) {
	clientAuth := "none"
	if server[truststoreKey]+server["ssl.truststore.certificates"] != "" {
		clientAuth = "required"
	}
	serverConfig, err := serverTLS(Properties{Values: server}, clientAuth, quiet())
	if err != nil {
		return tls.ConnectionState{}, err
	}
	clientConfig, err := ClientTLS(Properties{Values: client}, quiet())
	if err != nil {
		return tls.ConnectionState{}, err
	}
	network := memnet.New().Host(host)
	listener, _ := network.Listen(host + ":1")
	defer listener.Close()
	dialed, _ := network.Dial(context.Background(), host+":1")
	accepted, _ := listener.Accept()
	served, conn := make(chan error), tls.Client(dialed, clientConfig(host))
	go func() { served <- tls.Server(accepted, serverConfig).Handshake() }()
	err = errors.Join(conn.Handshake(), <-served)
	return conn.ConnectionState(), err
}

func TestEveryKindOfStore(t *testing.T) {
	ca := authtest.NewAuthority(t)
	id, password := ca.Issue("node", "node1"), authtest.Password("store")
	der, err := pkcs8.MarshalPrivateKey(id.Key, []byte(password), nil)
	check(t, err)
	encrypted := append(id.CertificatePEM(), pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: der})...)
	oneLine := func(text []byte) string { return strings.ReplaceAll(string(text), "\n", " ") }
	files := func(keys, trust []byte) props {
		return props{keystoreKey: authtest.File(t, keys), truststoreKey: authtest.File(t, trust)}
	}
	passwords := props{"ssl.keystore.password": password, "ssl.truststore.password": password}
	for name, settings := range map[string]props{
		"PEM":                  files(id.PEM(), ca.CertificatePEM()),
		"PEM, authority first": files(append(ca.CertificatePEM(), id.PEM()...), ca.CertificatePEM()),
		"encrypted PEM":        authtest.Merge(files(encrypted, ca.CertificatePEM()), props{"ssl.key.password": password}),
		"inline PEM": {"ssl.keystore.key": oneLine(id.KeyPEM()), "ssl.keystore.certificate.chain": oneLine(id.CertificatePEM()),
			"ssl.truststore.certificates": oneLine(ca.CertificatePEM())},
		"PKCS12":                  authtest.Merge(files(id.PKCS12(password), ca.TrustPKCS12(password)), passwords),
		"JKS":                     authtest.Merge(files(id.JKS(password, password), ca.TrustJKS(password)), passwords),
		"JKS with a key password": authtest.Merge(files(id.JKS(password, "another"), ca.TrustJKS("unsaid")), props{"ssl.keystore.password": password, "ssl.key.password": "another"}),
		"JKS that trusts itself": authtest.Merge(files(ca.JKS(password, password), ca.JKS(password, password)), passwords,
			props{"ssl.endpoint.identification.algorithm": ""}),
	} {
		if _, err := handshake(settings, settings, "node1"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnUnusableStoreNamesItsKey(t *testing.T) {
	ca := authtest.NewAuthority(t)
	id := ca.Issue("node", "node1")
	store := func(content []byte) props {
		return props{keystoreKey: authtest.File(t, content), "ssl.keystore.password": authtest.Password("wrong")}
	}
	for want, settings := range map[string]props{
		"name the file with this node's key": {},
		"name a file that can be read":       {keystoreKey: t.TempDir() + "/absent"},
		"password incorrect":                 store(id.PKCS12("right")),
		"invalid digest":                     store(id.JKS("right", "right")),
		"not PEM or JKS":                     store([]byte("text")),
		"private key; it holds none":         store(id.CertificatePEM()),
		"none that matches":                  store(append(id.KeyPEM(), ca.CertificatePEM()...)),
		"not both":                           authtest.Merge(store(id.PEM()), props{"ssl.keystore.key": string(id.KeyPEM())}),
	} {
		_, err := serverTLS(Properties{Values: settings}, "none", quiet())
		wantError(t, err, keystoreKey, want)
	}
	_, err := serverTLS(Properties{Values: store(id.PEM())}, "required", quiet())
	wantError(t, err, truststoreKey)
}

func TestWhomAClientBelieves(t *testing.T) {
	ca, stranger := authtest.NewAuthority(t), authtest.NewAuthority(t)
	anyName := props{"ssl.endpoint.identification.algorithm": ""}
	expired := ca.Sign(&x509.Certificate{DNSNames: []string{"node1"}, NotAfter: time.Now().Add(-time.Hour)})
	for name, c := range map[string]struct {
		server authtest.Identity
		client props
		want   bool
	}{
		"its name":                      {ca.Issue("x", "node1"), nil, true},
		"a common name alone":           {ca.Issue("node1"), nil, true},
		"a common name beside others":   {ca.Issue("node1", "node2"), nil, false},
		"another name":                  {ca.Issue("x", "node2"), nil, false},
		"another name, unchecked":       {ca.Issue("x", "node2"), anyName, true},
		"another authority":             {stranger.Issue("x", "node1"), nil, false},
		"another authority, unchecked":  {stranger.Issue("x", "node1"), anyName, false},
		"a certificate that has lapsed": {expired, nil, false},
	} {
		_, err := handshake(props{keystoreKey: authtest.File(t, c.server.PEM())}, authtest.Merge(props{truststoreKey: ca.File}, c.client), "node1")
		if (err == nil) != c.want {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestVersionsAndSuites(t *testing.T) {
	ca := authtest.NewAuthority(t)
	server, client := props{keystoreKey: authtest.File(t, ca.Issue("x", "node1").PEM())}, props{truststoreKey: ca.File}
	with := func(base props, key, value string) props { return authtest.Merge(base, props{key: value}) }
	const versions, suites, suite = "ssl.enabled.protocols", "ssl.cipher.suites", "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"
	state, err := handshake(with(server, suites, suite), client, "node1")
	if err != nil || tls.CipherSuiteName(state.CipherSuite) != suite {
		t.Errorf("one suite: %s, %v", tls.CipherSuiteName(state.CipherSuite), err)
	}
	_, err = handshake(with(server, versions, "TLSv1.3"), with(client, versions, "TLSv1.2,TLSv1.1"), "node1")
	wantError(t, err, "version")
	_, err = handshake(with(server, versions, "TLSv1"), client, "node1")
	wantError(t, err, versions)
	_, err = handshake(with(server, suites, "TLS_RSA_WITH_RC4_128_SHA"), client, "node1")
	wantError(t, err, suites)
}

func TestSubjectsAreWrittenAsJavaWritesThem(t *testing.T) {
	ca := authtest.NewAuthority(t)
	dc, email := asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 25}, asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}
	cn := asn1.ObjectIdentifier{2, 5, 4, 3}
	for want, name := range map[string]pkix.Name{
		"CN=ann,OU=ops,O=Acme,C=DE": {CommonName: "ann", OrganizationalUnit: []string{"ops"}, Organization: []string{"Acme"}, Country: []string{"DE"}},
		`CN=\ ann\,OU\=admins`:      {CommonName: " ann,OU=admins"},
		"CN=ann,DC=acme,DC=com":     {ExtraNames: []pkix.AttributeTypeAndValue{{Type: dc, Value: "com"}, {Type: dc, Value: "acme"}, {Type: cn, Value: "ann"}}},
		"1.2.840.113549.1.9.1=#1603614062": {ExtraNames: []pkix.AttributeTypeAndValue{
			{Type: email, Value: asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte("a@b")}}}},
	} {
		if got, err := subjectOf(ca.Sign(&x509.Certificate{Subject: name}).Certificate); got != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestMappingRules(t *testing.T) {
	rules, err := parseMappingRules(`RULE:^CN=(.*?),OU=Services$/$1/, RULE:^CN=(.*?),OU=(.*?),O=A\/S$/$1@$2/L,RULE:^.*[Cc][Nn]=([a-z.]*),.*$/$1x/U`)
	check(t, err)
	for subject, want := range map[string]string{
		"CN=Billing,OU=Services": "Billing", "CN=Ann,OU=Ops,O=A/S": "ann@ops", "cn=bob,O=Else": "BOBX", "O=Nobody": "",
	} {
		if got, err := userOf(subject, rules); got != want || (err == nil) != (want != "") {
			t.Errorf("%s is %q, %v", subject, got, err)
		}
	}
	for _, text := range []string{"default", "RULE:a/b", "RULE:(?=a)/b/", "RULE:a/b/X"} {
		if _, err := parseMappingRules(text); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

func TestDigitsBeyondTheGroupsOfAMappingRuleAreText(t *testing.T) {
	for replacement, want := range map[string]string{"$12025": "ann2025", "$1@$2": "ann@$2", `\$1$1`: "$1ann"} {
		rules, err := parseMappingRules("RULE:^CN=(.*)$/" + replacement + "/")
		check(t, err)
		if got, _ := userOf("CN=ann", rules); got != want {
			t.Errorf("%s gives %q, not %q", replacement, got, want)
		}
	}
}
