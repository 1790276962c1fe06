package main

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// addTLSListeners gives each node a second listener. Replication stays in the
// clear, so that the row can run on the cluster that is already warm.
func (s *side) addTLSListeners() error {
	keystore, err := testkit.SelfSigned()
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

// overTLS returns the options of a client of those listeners.
func (s *side) overTLS() []kgo.Opt {
	return []kgo.Opt{kgo.SeedBrokers(s.tlsAddrs...), kgo.DialTLSConfig(s.tlsConfig)}
}
