package auth

import (
	"bytes"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
)

// made returns a file that testdata/stores/make.sh made with openssl or keytool.
func made(t testing.TB, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", "stores", name))
	check(t, err)
	return data
}

// stores returns settings with that trust store, and a key store that joins the other files.
func stores(t *testing.T, trust string, identity ...string) props {
	var keys []byte
	for _, name := range identity {
		keys = append(keys, made(t, name)...)
	}
	return props{
		keystoreKey: authtest.File(t, keys), truststoreKey: authtest.File(t, made(t, trust)),
		"ssl.keystore.password": "changeit", "ssl.truststore.password": "changeit",
	}
}

func TestStoresFromTheUsualRecipes(t *testing.T) {
	for _, files := range [][]string{
		{"ca.pem", "cert.pem", "key-PBE-MD5-DES.pem"},
		{"ca.pem", "cert.pem", "key-PBE-SHA1-3DES.pem"},
		{"ca.pem", "cert.pem", "key-pbes2-des3.pem"},
		{"ca.pem", "cert.pem", "key-pbes2.pem"},
		{"ca-negative-serial.pem", "cert-negative-serial.pem", "key.pem"},
		{"ca-sha1.pem", "cert.pem", "key.pem"},
		{"ca-trusted.pem", "cert.pem", "key.pem"},
		{"trust-keytool.p12", "openssl1.p12"},
		{"trust-keytool.p12", "openssl3.p12"},
		{"trust-no-mac.p12", "no-mac.p12"},
		{"ca.pem", "no-mac-encrypted.p12"},
		{"keytool.p12", "keytool.p12"},
	} {
		settings := stores(t, files[0], files[1:]...)
		if _, err := handshake(settings, settings, "node1"); err != nil {
			t.Errorf("%s: %v", files, err)
		}
	}
}

func TestAWrongPasswordOpensNoKey(t *testing.T) {
	for _, name := range []string{"key-PBE-MD5-DES.pem", "key-PBE-SHA1-3DES.pem", "no-mac.p12"} {
		settings := authtest.Merge(stores(t, "ca.pem", name), props{"ssl.keystore.password": authtest.Password("wrong")})
		_, err := loadIdentity(Properties{Values: settings})
		wantError(t, err, "ssl.key.password", "incorrect")
	}
}

func TestARefusedStoreComesWithItsCure(t *testing.T) {
	for cure, files := range map[string][]string{
		"-keyalg RSA":              {"ca.pem", "dsa.p12"},
		"keytool -delete":          {"ca.pem", "two-keys.p12"},
		"keytool -importcert":      {"trust-openssl.p12", "openssl3.p12"},
		"openssl pkcs8 -topk8":     {"ca.pem", "cert.pem", "key-traditional.pem"},
		"openssl pkcs8 -topk8 -v2": {"ca.pem", "cert.pem", "key-PBE-SHA1-RC2-40.pem"},
	} {
		_, err := serverTLS(Properties{Values: stores(t, files[0], files[1:]...)}, "required", quiet())
		t.Run(cure, func(t *testing.T) { wantError(t, err, cure) })
	}
}

func TestACertificateSignedWithSHA1IsNamed(t *testing.T) {
	_, err := handshake(stores(t, "ca.pem", "cert-sha1.pem", "key.pem"), stores(t, "ca.pem", "cert.pem", "key.pem"), "node1")
	wantError(t, err, "CN=node1", "SHA1", "-sha256")
	// By this type, the commands know that trying again is useless.
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		t.Errorf("it does not count as a refused certificate: %v", err)
	}
}

func FuzzOldKeyFormats(f *testing.F) {
	for _, name := range []string{"key-PBE-MD5-DES.pem", "key-PBE-SHA1-3DES.pem"} {
		block, _ := pem.Decode(made(f, name))
		f.Add(block.Bytes)
	}
	f.Add(made(f, "no-mac.p12"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if key, err := decryptKey(data, "changeit"); key == nil && err == nil {
			t.Error("neither a key nor an error")
		}
		if once := withMAC(data, "changeit"); !bytes.Equal(withMAC(once, "other"), once) {
			t.Error("a MAC was replaced")
		}
	})
}

func TestAKeyStoreDoesNotTrustTheAuthorityThatSignedIt(t *testing.T) {
	for name, want := range map[string]bool{"openssl3.p12": false, "keytool.p12": true} { // The second has it as a trusted entry.
		_, err := handshake(stores(t, name, name), stores(t, "ca.pem", "cert-negative-serial.pem", "key.pem"), "node1")
		if (err == nil) != want {
			t.Errorf("%s, with another certificate of that authority: %v", name, err)
		}
	}
}

func TestAKeyStoreWithAnEd25519KeyDoesNotTrustItsChainEither(t *testing.T) {
	chain, err := readPEM(append(made(t, "cert.pem"), made(t, "ca.pem")...), nil)
	check(t, err)
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	data, err := pkcs12.Modern.Encode(key, chain.certificates[0], []*x509.Certificate{chain.certificates[1]}, "changeit")
	check(t, err)
	found, err := readTrustedPKCS12(data, "changeit")
	if check(t, err); len(found.certificates) != 1 {
		t.Errorf("%d certificates are trusted", len(found.certificates))
	}
}

func TestAnAuthorityThatOpenSSLDistrustsIsNotTrusted(t *testing.T) {
	for _, name := range []string{"ca-rejected.pem", "ca-for-email.pem"} {
		_, err := loadTrust(Properties{Values: stores(t, name)})
		t.Run(name, func(t *testing.T) { wantError(t, err, "holds none") })
	}
}
