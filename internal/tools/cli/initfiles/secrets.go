package initfiles

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"strings"
	"time"

	"github.com/tidemark-log/tidemark/internal/security/certs"
)

// certificateYears is long because nothing renews the certificates, and their
// expiry would stop the cluster.
const certificateYears = 10

// secrets are what a secured cluster's files share.
type secrets struct {
	authority                   certs.Identity
	nodePassword, adminPassword string
}

func newSecrets(clusterID string) (*secrets, error) {
	authority, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Tidemark cluster " + clusterID},
		IsCA:    true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	return &secrets{authority, rand.Text(), rand.Text()}, err
}

func issue(template *x509.Certificate, signer *certs.Identity) (certs.Identity, error) {
	// A day's leeway is for hosts whose clocks are behind.
	template.NotBefore, template.NotAfter = time.Now().AddDate(0, 0, -1), time.Now().AddDate(certificateYears, 0, 0)
	template.BasicConstraintsValid = true
	return certs.Issue(template, signer)
}

// nodeSettings returns the security settings of a node, with a new key for its host.
func (s *secrets) nodeSettings(n *Node, aliases []string) (string, error) {
	template := certs.Template(fmt.Sprintf("node-%d", n.ID), append([]string{n.host}, aliases...)...)
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	own, err := issue(template, &s.authority)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf(securedTemplate, s.nodePassword, s.adminPassword,
		inline(s.authority.CertificatePEM()), inline(own.CertificatePEM()), inline(own.KeyPEM())), nil
}

// files returns those that belong to no node.
func (s *secrets) files(nodes []*Node) []File {
	var servers []string
	for _, n := range nodes {
		servers = append(servers, n.Address)
	}
	admin := fmt.Sprintf(adminTemplate, strings.Join(servers, ","), s.adminPassword, inline(s.authority.CertificatePEM()))
	return []File{{AdminFile, admin, true}, {"ca.pem", string(s.authority.CertificatePEM()), false}, {"ca.key", string(s.authority.KeyPEM()), true}}
}

// inline makes PEM the value of a property, so that a file works wherever it is copied.
func inline(text []byte) string {
	return strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", " \\\n  ")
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
