// Package authtest makes what tests of security need: certificates in each kind
// of store, an identity provider on loopback, and the settings of a secured
// cluster. Its values are safe for concurrent use.
package authtest

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"os"
	"path/filepath"
	"testing"
	"time"

	keystore "github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/tidemark-log/tidemark/internal/security/certs"
)

// Identity is a key and its certificate, in each kind of store.
type Identity struct{ certs.Identity }

// Authority signs certificates.
type Authority struct {
	Identity
	// File holds its certificate, as PEM.
	File string
}

// NewAuthority returns an authority that nobody else trusts.
func NewAuthority(t testing.TB) *Authority {
	a := &Authority{Identity: sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Test authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)}
	a.File = File(t, a.CertificatePEM())
	return a
}

// Issue returns an identity with that common name, valid for the hosts.
func (a *Authority) Issue(name string, hosts ...string) Identity {
	return a.Sign(certs.Template(name, hosts...))
}

// Sign returns an identity with a new key, and the template's other fields.
func (a *Authority) Sign(template *x509.Certificate) Identity {
	return sign(template, &a.Identity.Identity)
}

func sign(template *x509.Certificate, signer *certs.Identity) Identity {
	// The clock of testing/synctest starts in 2000.
	template.NotBefore = time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC)
	if template.NotAfter.IsZero() {
		template.NotAfter = template.NotBefore.AddDate(200, 0, 0)
	}
	return Identity{must(certs.Issue(template, signer))}
}

// PKCS12 returns a key store in that format.
func (id Identity) PKCS12(password string) []byte {
	return must(pkcs12.Modern.Encode(id.Key, id.Certificate, nil, password))
}

// JKS returns a key store in that format.
func (id Identity) JKS(password, keyPassword string) []byte {
	return jks(password, func(store keystore.KeyStore) error {
		return store.SetPrivateKeyEntry("key", keystore.PrivateKeyEntry{
			PrivateKey:       must(x509.MarshalPKCS8PrivateKey(id.Key)),
			CertificateChain: []keystore.Certificate{{Type: "X.509", Content: id.Certificate.Raw}},
		}, []byte(keyPassword))
	})
}

// TrustPKCS12 returns a trust store in that format.
func (a *Authority) TrustPKCS12(password string) []byte {
	return must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{a.Certificate}, password))
}

// TrustJKS returns a trust store in that format.
func (a *Authority) TrustJKS(password string) []byte {
	return jks(password, func(store keystore.KeyStore) error {
		return store.SetTrustedCertificateEntry("authority",
			keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X.509", Content: a.Certificate.Raw}})
	})
}

func jks(password string, fill func(keystore.KeyStore) error) []byte {
	var out bytes.Buffer
	store := keystore.New()
	must(store, fill(store))
	must(store, store.Store(&out, []byte(password)))
	return out.Bytes()
}

// File writes a file that lasts as long as the test, and returns its path.
func File[T string | []byte](t testing.TB, content T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return filepath.ToSlash(path)
}

// must guards calls that only a mistake in a test can fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
