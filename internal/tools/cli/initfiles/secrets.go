package initfiles

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"strings"
	"time"
)

// certificateYears is long because nothing renews the certificates, and their
// expiry would stop the cluster.
const certificateYears = 10

// secrets are what a secured cluster's files share.
type secrets struct {
	authority                   identity
	nodePassword, adminPassword string
}

// identity is a certificate and its key.
type identity struct {
	certificate            *x509.Certificate
	key                    *ecdsa.PrivateKey
	certificatePEM, keyPEM string
}

func newSecrets(clusterID string) (*secrets, error) {
	authority, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Tidemark cluster " + clusterID},
		IsCA:    true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	return &secrets{authority, rand.Text(), rand.Text()}, err
}

// issue makes a key and its certificate, which signs itself if signer is nil.
func issue(template *x509.Certificate, signer *identity) (id identity, err error) {
	if id.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return id, err
	}
	// A day's leeway is for hosts whose clocks are behind.
	template.NotBefore, template.NotAfter = time.Now().AddDate(0, 0, -1), time.Now().AddDate(certificateYears, 0, 0)
	template.BasicConstraintsValid = true
	if signer == nil {
		signer = &identity{certificate: template, key: id.key}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, signer.certificate, id.key.Public(), signer.key)
	if err != nil {
		return id, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(id.key)
	if err != nil {
		return id, err
	}
	id.certificatePEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	id.keyPEM = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	id.certificate, err = x509.ParseCertificate(certificate)
	return id, err
}

// nodeSettings returns the security settings of a node, with a new key for its host.
func (s *secrets) nodeSettings(n *Node, aliases []string) (string, error) {
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: fmt.Sprintf("node-%d", n.ID)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range append([]string{n.host}, aliases...) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	own, err := issue(template, &s.authority)
	return fmt.Sprintf(securedTemplate, s.nodePassword, s.adminPassword,
		inline(s.authority.certificatePEM), inline(own.certificatePEM), inline(own.keyPEM)), err
}

// files returns those that belong to no node.
func (s *secrets) files(nodes []*Node) []File {
	var servers []string
	for _, n := range nodes {
		servers = append(servers, n.Address)
	}
	admin := fmt.Sprintf(adminTemplate, strings.Join(servers, ","), s.adminPassword, inline(s.authority.certificatePEM))
	return []File{{AdminFile, admin, true}, {"ca.pem", s.authority.certificatePEM, false}, {"ca.key", s.authority.keyPEM, true}}
}

// inline makes PEM the value of a property, so that a file works wherever it is copied.
func inline(text string) string {
	return strings.ReplaceAll(strings.TrimSpace(text), "\n", " \\\n  ")
}

const securedTemplate = `
# Nodes log in as "node", and admin.properties as "admin". Other users are made
# with ` + "`tidemark users`" + `, and may do only what ` + "`tidemark acls`" + ` allows them.
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:node;User:admin
sasl.enabled.mechanisms=SCRAM-SHA-512
sasl.mechanism.inter.broker.protocol=SCRAM-SHA-512
sasl.mechanism.controller.protocol=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
  username="node" password="%s" user_admin="%s";

# The cluster's authority, and this host's certificate and key.
ssl.truststore.type=PEM
ssl.truststore.certificates=%s
ssl.keystore.type=PEM
ssl.keystore.certificate.chain=%s
ssl.keystore.key=%s
`

const adminTemplate = `# Logs in as a super user. Give it to tidemark, or to Kafka's tools, as --command-config.
bootstrap.servers=%s
security.protocol=SASL_SSL
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
  username="admin" password="%s";
ssl.truststore.type=PEM
ssl.truststore.certificates=%s
`
