package auth

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"strings"

	"software.sslmate.com/src/go-pkcs12"
)

// javaTrustMark is the attribute that keytool gives a trusted entry.
const javaTrustMark = "2.16.840.1.113894.746875.1.1"

func readPKCS12(data []byte, password string) (store, error) {
	key, leaf, others, err := pkcs12.DecodeChain(withMAC(data, password), password)
	if err != nil {
		return store{}, fmt.Errorf("it is not PEM or JKS, and as PKCS12: %w", err)
	}
	return store{key, append([]*x509.Certificate{leaf}, others...)}, nil
}

func readTrustedPKCS12(data []byte, password string) (store, error) {
	certificates, err := pkcs12.DecodeTrustStore(withMAC(data, password), password)
	if err == nil {
		return store{certificates: certificates}, nil
	}
	found, keyErr := readPKCS12(data, password) // A key store may serve as its own trust store.
	if keyErr != nil && strings.Contains(keyErr.Error(), "private key missing") {
		return store{}, err
	} else if keyErr != nil {
		return store{}, keyErr
	}
	// Java then trusts the key's own certificate, and its authority only if that is marked as trusted.
	//nolint:staticcheck // Only this function tells of such marks, by refusing them.
	if _, err := pkcs12.ToPEM(withMAC(data, password), password); err == nil || !strings.Contains(err.Error(), javaTrustMark) {
		found.certificates = found.certificates[:1]
	}
	return found, nil
}

// pfx is the outside of a PKCS12 file (RFC 7292).
type pfx struct {
	Version int
	Content struct {
		Type asn1.ObjectIdentifier
		Data []byte `asn1:"explicit,tag:0"`
	}
	MAC struct {
		Digest struct {
			Algorithm pkix.AlgorithmIdentifier
			Sum       []byte
		}
		Salt []byte
	} `asn1:"optional"`
}

// withMAC adds a MAC to a store that has none. It is optional in the RFC and in
// Java, but the library takes no password without it.
func withMAC(data []byte, password string) []byte {
	var file pfx
	if _, err := asn1.Unmarshal(data, &file); err != nil || file.MAC.Digest.Sum != nil {
		return data
	}
	mac := hmac.New(sha1.New, pbeParameters{Iterations: 1}.derive(forMAC, password, sha1.Size))
	mac.Write(file.Content.Data)
	file.MAC.Digest.Algorithm.Algorithm = asn1.ObjectIdentifier{1, 3, 14, 3, 2, 26} // SHA-1
	file.MAC.Digest.Sum = mac.Sum(nil)
	if sealed, err := asn1.Marshal(file); err == nil {
		return sealed
	}
	return data
}
