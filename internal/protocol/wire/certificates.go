package wire

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
)

// ExplainTLS adds, to the error of a handshake that refused the peer's certificate,
// which certificate that was, and the cure if Go refuses one that Java accepts.
func ExplainTLS(err error) error {
	refusal, ok := errors.AsType[*tls.CertificateVerificationError](err)
	if !ok || len(refusal.UnverifiedCertificates) == 0 {
		return err
	}
	weak := []x509.SignatureAlgorithm{x509.MD5WithRSA, x509.SHA1WithRSA, x509.DSAWithSHA1, x509.ECDSAWithSHA1}
	for _, c := range refusal.UnverifiedCertificates {
		// Nobody checks a root's signature of itself.
		if slices.Contains(weak, c.SignatureAlgorithm) && !bytes.Equal(c.RawSubject, c.RawIssuer) {
			return fmt.Errorf("%w; the certificate of %q is signed with %v, which can be forged: have %q sign it again, with `openssl x509 -req -sha256`",
				err, c.Subject, c.SignatureAlgorithm, c.Issuer)
		}
	}
	leaf := refusal.UnverifiedCertificates[0]
	return fmt.Errorf("%w; it is the certificate of %q, signed by %q", err, leaf.Subject, leaf.Issuer)
}
