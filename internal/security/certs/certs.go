// Package certs issues TLS certificates, for `tidemark init` and for tests.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
)

// Identity is a key and its certificate.
type Identity struct {
	Key         *ecdsa.PrivateKey
	Certificate *x509.Certificate
}

// Template describes a certificate with that common name, valid for the hosts.
func Template(name string, hosts ...string) *x509.Certificate {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

// Issue makes a key and its certificate, which signs itself if signer is nil.
func Issue(template *x509.Certificate, signer *Identity) (id Identity, err error) {
	if id.Key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return id, err
	}
	if signer == nil {
		signer = &Identity{id.Key, template}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Certificate, id.Key.Public(), signer.Key)
	if err == nil {
		id.Certificate, err = x509.ParseCertificate(der)
	}
	return id, err
}

// CertificatePEM returns the certificate alone.
func (id Identity) CertificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: id.Certificate.Raw})
}

// KeyPEM returns the key alone.
func (id Identity) KeyPEM() []byte {
	der, _ := x509.MarshalPKCS8PrivateKey(id.Key) // It fails only for an unknown curve.
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

// PEM returns a key store in that format.
func (id Identity) PEM() []byte { return append(id.KeyPEM(), id.CertificatePEM()...) }
