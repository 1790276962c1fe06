package auth

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	keystore "github.com/pavlo-v-chernykh/keystore-go/v4"
)

const (
	keystoreKey   = "ssl.keystore.location"
	truststoreKey = "ssl.truststore.location"
	jksMagic      = "\xfe\xed\xfe\xed"
)

// pemBlock is laxer than encoding/pem, because a properties file joins the
// lines of a value into one.
var pemBlock = regexp.MustCompile(`-----BEGIN ([A-Z ]+)-----([^-]*)-----END `)

// store is what a key store or trust store holds. Its format is told from its
// bytes, as Java reads PKCS12 under the default type JKS too.
type store struct {
	key          crypto.PrivateKey
	certificates []*x509.Certificate
}

// loadIdentity returns the configured key and certificates, or nil.
func loadIdentity(s Settings) (*tls.Certificate, error) {
	key, data, err := readStore(s, keystoreKey, "ssl.keystore.key", "ssl.keystore.certificate.chain")
	if data == nil {
		return nil, err
	}
	password := get(s, "ssl.keystore.password")
	keyPassword := cmp.Or(get(s, "ssl.key.password"), password)
	var found store
	switch {
	case bytes.HasPrefix(data, []byte(jksMagic)):
		found, err = readJKS(data, password, &keyPassword)
	case pemBlock.Match(data):
		found, err = readPEM(data, &keyPassword)
	default:
		found, err = readPKCS12(data, password)
	}
	if err != nil {
		return nil, s.Errorf(key, "check the store, ssl.keystore.password and ssl.key.password: %v", withCure(err))
	}
	identity, err := found.identity()
	if err != nil {
		return nil, s.Errorf(key, "%v", err)
	}
	return identity, nil
}

// loadTrust returns the configured authorities, or nil.
func loadTrust(s Settings) (*x509.CertPool, error) {
	authorities, err := loadAuthorities(s)
	return poolOf(authorities), err
}

func loadAuthorities(s Settings) ([]*x509.Certificate, error) {
	key, data, err := readStore(s, truststoreKey, "ssl.truststore.certificates")
	if data == nil {
		return nil, err
	}
	password := get(s, "ssl.truststore.password")
	var found store
	switch {
	case bytes.HasPrefix(data, []byte(jksMagic)):
		found, err = readJKS(data, password, nil)
	case pemBlock.Match(data):
		found, err = readPEM(data, nil)
	default:
		found, err = readTrustedPKCS12(data, password)
	}
	if err != nil {
		return nil, s.Errorf(key, "check the store and ssl.truststore.password: %v", withCure(err))
	}
	if len(found.certificates) == 0 {
		return nil, s.Errorf(key, "add the certificate of an authority; it holds none")
	}
	return found.certificates, nil
}

func poolOf(authorities []*x509.Certificate) *x509.CertPool {
	if authorities == nil {
		return nil
	}
	pool := x509.NewCertPool()
	for _, c := range authorities {
		pool.AddCert(c)
	}
	return pool
}

// withCure adds what to do about a store that Go or a library refuses. Their errors have no types.
func withCure(err error) error {
	for _, known := range []struct{ text, cure string }{
		{"unknown algorithm", "the key must be RSA, ECDSA or Ed25519, and older keytools make DSA: make a new one with `keytool -genkeypair -keyalg RSA`"},
		{"exactly one key bag", "it holds several keys: remove the others with `keytool -delete -alias NAME`"},
		{"not marked as trusted", "Java would not trust it either: add it with `keytool -importcert`, or use the PEM file"},
		{"negative serial number", "run this program with GODEBUG=x509negativeserial=1"},
	} {
		if strings.Contains(err.Error(), known.text) {
			return fmt.Errorf("%w; %s", err, known.cure)
		}
	}
	return err
}

// readStore returns the text of the inline keys or else the file's bytes, and
// the key to blame for them.
func readStore(s Settings, locationKey string, inlineKeys ...string) (key string, data []byte, err error) {
	for _, key := range inlineKeys {
		data = append(data, get(s, key)...)
	}
	path := get(s, locationKey)
	switch {
	case path == "":
		return inlineKeys[0], data, nil
	case data != nil:
		return "", nil, s.Errorf(locationKey, "set either this or %s, not both", inlineKeys[0])
	}
	if data, err = os.ReadFile(path); err != nil {
		return "", nil, s.Errorf(locationKey, "name a file that can be read: %v", err)
	}
	return locationKey, data, nil
}

// readPEM skips keys if it is given no password for them.
func readPEM(data []byte, keyPassword *string) (found store, err error) {
	if keyPassword != nil && bytes.Contains(data, []byte("Proc-Type: 4,ENCRYPTED")) {
		return store{}, errors.New("its key is encrypted in OpenSSL's traditional format, which Kafka does not read either: " + reencrypt)
	}
	for _, block := range pemBlock.FindAllSubmatch(data, -1) {
		kind := string(block[1])
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(string(block[2])), ""))
		switch {
		case err != nil:
		case kind == "CERTIFICATE":
			err = found.add(der)
		case kind == "TRUSTED CERTIFICATE":
			err = found.addIfTrusted(der)
		case keyPassword == nil:
		case kind == "PRIVATE KEY":
			found.key, err = x509.ParsePKCS8PrivateKey(der)
		case kind == "RSA PRIVATE KEY":
			found.key, err = x509.ParsePKCS1PrivateKey(der)
		case kind == "EC PRIVATE KEY":
			found.key, err = x509.ParseECPrivateKey(der)
		case kind == "ENCRYPTED PRIVATE KEY":
			found.key, err = decryptKey(der, *keyPassword)
		}
		if err != nil {
			return store{}, fmt.Errorf("its %s is unreadable: %w", kind, err)
		}
	}
	return found, nil
}

// addIfTrusted adds a certificate that is followed by the uses for which OpenSSL is to trust it
// and to reject it. A system's bundle in that form also lists the authorities that it distrusts.
func (s *store) addIfTrusted(der []byte) error {
	var certificate asn1.RawValue
	var uses struct {
		Trusted  []asn1.ObjectIdentifier `asn1:"optional"`
		Rejected []asn1.ObjectIdentifier `asn1:"optional,tag:0"`
	}
	rest, err := asn1.Unmarshal(der, &certificate)
	if err == nil && len(rest) > 0 {
		_, err = asn1.Unmarshal(rest, &uses)
	}
	forTLS := func(use asn1.ObjectIdentifier) bool {
		const serverAuth, clientAuth, anyUse = "1.3.6.1.5.5.7.3.1", "1.3.6.1.5.5.7.3.2", "2.5.29.37.0"
		return slices.Contains([]string{serverAuth, clientAuth, anyUse}, use.String())
	}
	if err != nil || slices.ContainsFunc(uses.Rejected, forTLS) || uses.Trusted != nil && !slices.ContainsFunc(uses.Trusted, forTLS) {
		return err
	}
	return s.add(certificate.FullBytes)
}

// readJKS returns the first key with its chain or, given no password for keys,
// what Java would trust: the trusted entries and each key's own certificate.
func readJKS(data []byte, password string, keyPassword *string) (found store, err error) {
	jks := keystore.New(keystore.WithOrderedAliases())
	// Java reads a trust store without its password, by skipping the digest.
	if err := jks.Load(bytes.NewReader(data), []byte(password)); err != nil &&
		(password != "" || !strings.Contains(err.Error(), "invalid digest")) {
		return store{}, err
	}
	for _, alias := range jks.Aliases() {
		chain, _ := jks.GetPrivateKeyEntryCertificateChain(alias)
		if keyPassword != nil && len(chain) > 0 {
			return readJKSKey(jks, alias, *keyPassword)
		}
		if trusted, err := jks.GetTrustedCertificateEntry(alias); err == nil {
			chain = []keystore.Certificate{trusted.Certificate}
		}
		if len(chain) > 0 {
			err = errors.Join(err, found.add(chain[0].Content))
		}
	}
	return found, err
}

func readJKSKey(jks keystore.KeyStore, alias, password string) (found store, err error) {
	entry, err := jks.GetPrivateKeyEntry(alias, []byte(password))
	if err != nil {
		return store{}, err
	}
	found.key, err = x509.ParsePKCS8PrivateKey(entry.PrivateKey)
	for _, c := range entry.CertificateChain {
		err = errors.Join(err, found.add(c.Content))
	}
	return found, err
}

func (s *store) add(der []byte) error {
	c, err := x509.ParseCertificate(der)
	if err == nil {
		s.certificates = append(s.certificates, c)
	}
	return err
}

// identity pairs the key with its certificate, wherever in the store that is.
func (s *store) identity() (*tls.Certificate, error) {
	signer, ok := s.key.(crypto.Signer)
	if !ok {
		return nil, errors.New("add an RSA, ECDSA or Ed25519 private key; it holds none")
	}
	public, _ := signer.Public().(interface{ Equal(crypto.PublicKey) bool })
	identity := &tls.Certificate{PrivateKey: signer, Certificate: [][]byte{nil}}
	for _, c := range s.certificates {
		if identity.Leaf == nil && public != nil && public.Equal(c.PublicKey) {
			identity.Leaf, identity.Certificate[0] = c, c.Raw
		} else {
			identity.Certificate = append(identity.Certificate, c.Raw)
		}
	}
	if identity.Leaf == nil {
		return nil, errors.New("add the certificate of its private key; it holds none that matches")
	}
	return identity, nil
}
