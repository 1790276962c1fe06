package auth

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

const clientAuthKey = "ssl.client.auth"

// serverTLS returns a listener's TLS configuration, which follows changes to its
// stores' files. Clients are asked for certificates as clientAuth says: "required",
// "requested", or anything else for not at all.
func serverTLS(s Settings, clientAuth string, log *slog.Logger) (*tls.Config, error) {
	base, ring, err := baseTLS(s, log)
	if err != nil {
		return nil, err
	}
	switch strings.ToLower(clientAuth) {
	case "required":
		base.ClientAuth = tls.RequireAndVerifyClientCert
	case "requested":
		base.ClientAuth = tls.VerifyClientCertIfGiven
	}
	switch keys := ring.current(); {
	case keys.identity == nil:
		return nil, s.Errorf(keystoreKey, "name the file with this node's key and certificate, as the listener uses TLS")
	case keys.trusted == nil && base.ClientAuth != tls.NoClientCert:
		// Falling back on the system's authorities would let in any public site.
		return nil, s.Errorf(truststoreKey, "name the file with the authorities that sign clients' certificates, as %s asks for them", clientAuthKey)
	}
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		keys, c := ring.current(), base.Clone()
		c.Certificates, c.ClientCAs = []tls.Certificate{*keys.identity}, keys.trusted
		return c, nil
	}}, nil
}

// ClientTLS returns a function that gives the TLS configuration for reaching a
// host, from the stores' files as they then are.
func ClientTLS(s Settings, log *slog.Logger) (func(host string) *tls.Config, error) {
	base, ring, err := baseTLS(s, log)
	if err != nil {
		return nil, err
	}
	const algorithmKey = "ssl.endpoint.identification.algorithm"
	algorithm, set := s.Lookup(algorithmKey)
	anyName := set && strings.TrimSpace(algorithm) == ""
	if set && !anyName && !strings.EqualFold(strings.TrimSpace(algorithm), "https") {
		return nil, s.Errorf(algorithmKey, "use https, or leave it empty to skip the check of host names")
	}
	return func(host string) *tls.Config {
		keys, c := ring.current(), base.Clone()
		c.ServerName, c.RootCAs = host, keys.trusted
		if keys.identity != nil {
			c.Certificates = []tls.Certificate{*keys.identity}
		}
		// Go's own check cannot skip just the name, nor read it where Java does.
		c.InsecureSkipVerify = true
		c.VerifyConnection = func(state tls.ConnectionState) error {
			if err := verifyServer(state.PeerCertificates, keys.trusted, host, anyName); err != nil {
				return wire.ExplainTLS(&tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err})
			}
			return base.VerifyConnection(state)
		}
		return c
	}, nil
}

func verifyServer(chain []*x509.Certificate, trusted *x509.CertPool, host string, anyName bool) error {
	leaf, opts := chain[0], x509.VerifyOptions{Roots: trusted, Intermediates: x509.NewCertPool()}
	for _, c := range chain[1:] {
		opts.Intermediates.AddCert(c)
	}
	if _, err := leaf.Verify(opts); err != nil || anyName {
		return err
	}
	return verifyHost(leaf, host)
}

func verifyHost(leaf *x509.Certificate, host string) error {
	if len(leaf.DNSNames) == 0 {
		// Java falls back on the common name, and many Kafka clusters depend on it.
		leaf = &x509.Certificate{DNSNames: []string{leaf.Subject.CommonName}, IPAddresses: leaf.IPAddresses}
	}
	return leaf.VerifyHostname(host)
}

func baseTLS(s Settings, log *slog.Logger) (*tls.Config, *keyring, error) {
	c := &tls.Config{
		// Connections last, and a resumed one would skip a changed trust store.
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
	if err := restrictTLS(c, s); err != nil {
		return nil, nil, err
	}
	ring, err := newKeyring(s, log)
	return c, ring, err
}

// restrictTLS applies the allowed versions and cipher suites.
func restrictTLS(c *tls.Config, s Settings) error {
	const protocolsKey, suitesKey = "ssl.enabled.protocols", "ssl.cipher.suites"
	protocols, suites := config.SplitList(get(s, protocolsKey)), config.SplitList(get(s, suitesKey))
	v12 := len(protocols) == 0 || slices.Contains(protocols, "TLSv1.2")
	v13 := len(protocols) == 0 || slices.Contains(protocols, "TLSv1.3")
	if !v12 && !v13 {
		return s.Errorf(protocolsKey, "include TLSv1.2 or TLSv1.3; older versions are not supported")
	}
	if len(suites) > 0 {
		for _, suite := range tls.CipherSuites() {
			if slices.Contains(suites, suite.Name) && slices.Contains(suite.SupportedVersions, tls.VersionTLS12) {
				c.CipherSuites = append(c.CipherSuites, suite.ID)
			}
		}
		// Go chooses among TLS 1.3's suites by itself, and mostly this one.
		const usual = "TLS_AES_128_GCM_SHA256"
		v12, v13 = v12 && len(c.CipherSuites) > 0, v13 && slices.Contains(suites, usual)
		if !v12 && !v13 {
			return s.Errorf(suitesKey, "include %s for TLS 1.3, or an ECDHE suite for TLS 1.2", usual)
		}
	}
	c.MinVersion, c.MaxVersion = tls.VersionTLS12, tls.VersionTLS13
	if !v12 {
		c.MinVersion = tls.VersionTLS13
	}
	if !v13 {
		c.MaxVersion = tls.VersionTLS12
	}
	c.VerifyConnection = func(state tls.ConnectionState) error {
		if name := tls.CipherSuiteName(state.CipherSuite); len(suites) > 0 && !slices.Contains(suites, name) {
			return fmt.Errorf("the cipher suite %s is not in %s", name, suitesKey)
		}
		return nil
	}
	return nil
}
