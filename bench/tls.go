package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"
)

// addTLSListeners gives each node a second listener. Replication stays in the
// clear, so that the row can run on the cluster that is already warm.
func (s *side) addTLSListeners() error {
	keystore, err := selfSigned()
	if err != nil {
		return err
	}
	s.tlsConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	s.tlsConfig.RootCAs.AppendCertsFromPEM(keystore)
	file := filepath.Join(s.cluster.Dir, "keystore.pem")
	for _, n := range s.cluster.Nodes {
		addr, err := n.Reserve()
		if err != nil {
			return err
		}
		s.tlsAddrs = append(s.tlsAddrs, addr)
		n.Properties["listeners"] += ",SSL://" + addr
		n.Properties["listener.security.protocol.map"] += ",SSL:SSL"
		n.Properties["ssl.keystore.type"], n.Properties["ssl.keystore.location"] = "PEM", file
	}
	return os.WriteFile(file, keystore, 0o600)
}

// selfSigned returns a key and its certificate for 127.0.0.1, as PEM.
func selfSigned() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "bench"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})...), err
}
