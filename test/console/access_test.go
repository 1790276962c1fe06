package console

import (
	"crypto/tls"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func header(name, value string) func(*http.Request) {
	return func(r *http.Request) { r.Header.Set(name, value) }
}

func TestOtherSitesAreKeptOut(t *testing.T) {
	site, _ := serve(t, tidemarktest.Config{Brokers: 1}, 1, map[string]string{"tidemark.http.allowed.hosts": "console.example"})
	named := func(host string) func(*http.Request) { return func(r *http.Request) { r.Host = host } }
	site.with(named("rebound.example:80")).await("/api/overview", http.StatusForbidden, "tidemark.http.allowed.hosts")
	site.with(named("rebound.example")).await("/healthz", ok)
	for _, host := range []string{"Console.Example:8080", "localhost", "[::1]:80"} {
		site.with(named(host)).await("/api/overview", ok)
	}
	site.with(header("Sec-Fetch-Site", "cross-site")).await("/api/overview", http.StatusForbidden)
	site.with(header("Sec-Fetch-Site", "cross-site")).await("/", ok)

	site.await("/api/overview", ok).omits(`"dev"`)
	if status, _ := site.do(http.MethodPost, "/api/dev?action=stop&node=1"); status != http.StatusMethodNotAllowed {
		t.Errorf("outside dev, a button gave %d", status)
	}
}

func TestOtherSitesCannotPressTheButtons(t *testing.T) {
	site, _ := startDev(t)
	for _, foreign := range []func(*http.Request){header("Sec-Fetch-Site", "same-site"), header("Origin", "http://elsewhere.example")} {
		if status, _ := site.with(foreign).do(http.MethodPost, "/api/dev?action=kill&node=1"); status != http.StatusForbidden {
			t.Errorf("another site's press gave %d", status)
		}
	}
	site.await("/api/dev?action=kill&node=1", http.StatusNotFound)
	site.await("/api/overview", ok, `{"id":1,"state":"running"}`)

	for _, node := range []string{"1", "2", "3"} {
		if status, body := site.do(http.MethodPost, "/api/dev?action=kill&node="+node); status != http.StatusNoContent {
			t.Errorf("the console's own press gave %d: %s", status, body)
		}
	}
	site.await("/api/overview", http.StatusServiceUnavailable, `{"id":1,"state":"stopped"}`, "No node is running")
}

func TestASecuredConsoleNeedsALoginAndObeysTheACLs(t *testing.T) {
	ca := authtest.NewAuthority(t)
	anybody, cluster := serve(t, tidemarktest.Config{Settings: ca.Secured(t, "alice", "watcher")}, 1, map[string]string{
		"tidemark.http.tls.enable": "true", "listener.name.http.ssl.client.auth": "requested",
	})
	security, err := auth.NewClient(auth.Properties{Values: ca.Client(auth.ScramSHA512, "node")})
	testkit.Check(t, err)
	secure := func(config *tls.Config) *http.Client {
		transport := &http.Transport{TLSClientConfig: config}
		t.Cleanup(transport.CloseIdleConnections)
		return &http.Client{Transport: transport}
	}
	anybody.base, anybody.client = strings.Replace(anybody.base, "http:", "https:", 1), secure(security.TLS("127.0.0.1"))
	as := func(user, password string) site {
		return anybody.with(func(r *http.Request) { r.SetBasicAuth(user, password) })
	}

	u := connect(t, cluster.Addrs(), kgo.DialTLSConfig(security.TLS("127.0.0.1")), kgo.SASL(security.SASL))
	for _, topic := range []string{"open", "listed", "hidden"} {
		u.create(topic, 1)
		u.write(&kgo.Record{Topic: topic, Value: []byte(topic)})
		u.commit("readers", topic, 0)
		u.commit("of-"+topic, topic, 0)
	}
	for _, acls := range []*kadm.ACLBuilder{
		kadm.NewACLs().Topics("open").Groups("readers").Operations(kadm.OpRead),
		kadm.NewACLs().Topics("listed").Operations(kadm.OpDescribe),
	} {
		_, err := u.admin.CreateACLs(u.ctx, acls.ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:alice", "User:watcher", "User:CN=carol"))
		testkit.Check(t, err)
	}
	_, err = u.admin.CreateACLs(u.ctx, kadm.NewACLs().Clusters().Operations(kadm.OpDescribe).ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:watcher"))
	testkit.Check(t, err)

	anybody.await("/readyz", ok)
	for _, path := range []string{"/", "/metrics", "/api/topics"} {
		anybody.await(path, http.StatusUnauthorized)
		as("alice", "guess").await(path, http.StatusUnauthorized)
	}

	alice := as("alice", authtest.Password("alice"))
	alice.await("/api/topics", ok, `"open"`, `"listed"`, `"partitions":2`, `"user":"alice"`).omits("hidden")
	alice.await("/api/search?topic=open", ok, encoded("open"))
	for _, path := range []string{"/api/records", "/api/search", "/api/record", "/api/whole-record", "/api/download"} {
		alice.await(path+"?offset=0&topic=listed", http.StatusForbidden, "lacks the right to Read")
		alice.await(path+"?offset=0&topic=hidden", http.StatusNotFound, "There is no topic")
	}
	alice.await("/api/topic?topic=listed", ok, `"settings":null`)
	for _, group := range []string{"of-open", "of-nothing"} {
		alice.await("/api/group?group="+group, http.StatusForbidden, "if there is one")
	}
	for _, path := range []string{"/api/topic", "/api/partition"} {
		alice.await(path+"?topic=hidden", http.StatusNotFound, "There is no topic")
	}
	for _, path := range []string{"/metrics", "/api/overview", "/api/timeline", "/api/doctor"} {
		alice.await(path, http.StatusForbidden, "lacks the right to Describe the cluster")
	}

	watcher := as("watcher", authtest.Password("watcher"))
	as("node", authtest.Password("node")).await("/api/timeline?filter=created", ok, "Topic hidden was created")
	watcher.await("/api/groups", ok, `"topics":["listed","open"]`, "any group that User:watcher lacks", "the lag in any topic that")
	for _, path := range []string{"/metrics", "/api/overview", "/api/map", "/api/timeline", "/api/doctor", "/api/groups", "/api/group?group=readers"} {
		watcher.await(path, ok).omits("hidden", "of-open", authtest.Secret)
	}

	_, err = u.admin.AlterBrokerConfigs(u.ctx, []kadm.AlterConfig{{Name: "min.insync.replicas", Value: new("1")}})
	testkit.Check(t, err)
	as("node", authtest.Password("node")).await("/api/doctor", ok, "default-min-isr-1").omits("unchecked")
	watcher.await("/api/doctor", ok, "any topic that User:watcher lacks", "DescribeConfigs").omits("default-min-isr-1")

	identity := ca.Issue("carol")
	certificate, err := tls.X509KeyPair(identity.CertificatePEM(), identity.KeyPEM())
	testkit.Check(t, err)
	config := security.TLS("127.0.0.1").Clone()
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
	carol := anybody
	carol.client = secure(config)
	carol.await("/api/topics", ok, `"user":"CN=carol"`, `"open"`).omits("hidden")
}

// securedWithController returns the console of a node that is only a controller.
// Its settings are those of the secured brokers, but for own.
func securedWithController(t *testing.T, shared, own map[string]string) (site, user) {
	t.Helper()
	ca := authtest.NewAuthority(t)
	site, cluster := serve(t, tidemarktest.Config{Controllers: 1, Settings: authtest.Merge(ca.Secured(t), shared)}, 4, own)
	security, err := auth.NewClient(auth.Properties{Values: ca.Client(auth.ScramSHA512, "node")})
	testkit.Check(t, err)
	u := connect(t, cluster.Addrs(), kgo.DialTLSConfig(security.TLS("127.0.0.1")), kgo.SASL(security.SASL))
	u.create("orders", 1)
	u.write(&kgo.Record{Topic: "orders", Value: []byte("sale")})
	return site, u
}

func asNode(r *http.Request) { r.SetBasicAuth("node", authtest.Password("node")) }

func TestASecuredControllerShowsWhatTheBrokersHold(t *testing.T) {
	site, _ := securedWithController(t, nil, nil)
	site.await("/api/records?topic=orders", http.StatusUnauthorized)
	site.with(asNode).await("/api/search?topic=orders", ok, encoded("sale"))
}

func TestAControllerWithNoLoginShowsNothingOfSecuredBrokers(t *testing.T) {
	site, _ := securedWithController(t, map[string]string{
		"listener.security.protocol.map": "PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT", "super.users": "User:node;User:ANONYMOUS",
		"tidemark.anonymous.listeners": "CONTROLLER",
	}, nil)
	for _, path := range []string{"/api/topics", "/api/timeline", "/api/records?topic=orders"} {
		site.await(path, http.StatusForbidden, "asks for a login").omits("orders")
	}
	site.await("/metrics", ok, "tidemark_active_controller 1").omits("orders")
}

func TestAControllerWithNoAuthorizerShowsNothingThatHasACLs(t *testing.T) {
	site, u := securedWithController(t, nil, map[string]string{"authorizer.class.name": ""})
	acl := kadm.NewACLs().Topics("orders").Operations(kadm.OpRead).ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:alice")
	_, err := u.admin.CreateACLs(u.ctx, acl)
	testkit.Check(t, err)
	site.with(asNode).await("/api/records?topic=orders", http.StatusForbidden, "authorizer.class.name")
}
