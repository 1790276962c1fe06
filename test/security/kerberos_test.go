//go:build interop

package security

import (
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

// krb5Conf serves both the KDC and its clients, and keeps them all on loopback.
const krb5Conf = `[libdefaults]
default_realm = EXAMPLE.COM
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
qualify_shortname = ""
udp_preference_limit = 1
[kdcdefaults]
kdc_listen = %[1]s
kdc_tcp_listen = %[1]s
[realms]
EXAMPLE.COM = {
  kdc = %[1]s
  database_name = %[2]s/principal
  key_stash_file = %[2]s/stash
}
[logging]
kdc = FILE:%[2]s/kdc.log
`

// realm is MIT's KDC, with its files in a directory.
type realm struct {
	t   *testing.T
	dir string
}

func (r realm) file(name string) string { return filepath.Join(r.dir, name) }

func (r realm) within(cmd *exec.Cmd) *exec.Cmd {
	conf := r.file("krb5.conf")
	cmd.Env = append(os.Environ(), "KRB5_CONFIG="+conf, "KRB5_KDC_PROFILE="+conf, "KRB5CCNAME=FILE:"+r.file("cache"),
		"JAVA_TOOL_OPTIONS=-Djava.security.krb5.conf="+conf)
	return cmd
}

func (r realm) command(argv ...string) *exec.Cmd {
	return r.within(testkit.Command(r.t.Context(), argv...))
}

func (r realm) java(name string, args ...string) string {
	cmd, err := testkit.Tool(r.t.Context(), name, args...)
	testkit.Check(r.t, err)
	return testkit.Run(r.t, r.within(cmd)).OK(r.t)
}

// startRealm gives each principal a keytab, which is named by the key.
func startRealm(t *testing.T, principals map[string]string) realm {
	r, address := realm{t, t.TempDir()}, testutil.Address(t)
	testkit.Check(t, os.WriteFile(r.file("krb5.conf"), fmt.Appendf(nil, krb5Conf, address, r.dir), 0o600))
	testkit.Run(t, r.command("/usr/sbin/kdb5_util", "create", "-s", "-P", authtest.Secret)).OK(t)
	admin, script := r.command("/usr/sbin/kadmin.local"), ""
	for keytab, name := range principals {
		script += fmt.Sprintf("addprinc -randkey +requires_preauth %s\nktadd -k %s %[1]s\n", name, r.file(keytab))
	}
	admin.Stdin = strings.NewReader(script)
	testkit.Run(t, admin).OK(t)
	kdc := r.command("/usr/sbin/krb5kdc", "-n")
	testkit.Check(t, kdc.Start())
	t.Cleanup(func() { _ = kdc.Wait() }) // The test's context has killed it.
	testkit.Eventually(t, func() error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		return err
	})
	return r
}

func (r realm) connectAs(address string, settings props) *kgo.Client {
	security, err := auth.NewClient(auth.Properties{Values: authtest.Merge(settings, props{"tidemark.kerberos.config": r.file("krb5.conf")})})
	testkit.Check(r.t, err)
	return testkit.Connect(r.t, []string{address}, kgo.SASL(security.SASL))
}

// TestKerberosAndTokensAsInTheManual adds the manual's settings to a running cluster,
// whose nodes log in to each other by Kerberos too.
func TestKerberosAndTokensAsInTheManual(t *testing.T) {
	t.Parallel()
	r := startRealm(t, props{"peer": "kafka/127.0.0.1", "node": "kafka/localhost", "ann": "ann", "etl": "etl/nightly"})
	manual := testkit.ManualProperties(t, "kerberos.md", "/etc/tidemark/node.keytab", r.file("node"), "b1.example.com", "localhost", "ann.keytab", r.file("ann"))
	const module = "com.sun.security.auth.module.Krb5LoginModule required "
	asNode := props{
		"sasl.jaas.config":           fmt.Sprintf(module+`keyTab=%q principal="kafka/127.0.0.1";`, r.file("peer")),
		"sasl.kerberos.service.name": "kafka", "tidemark.kerberos.config": r.file("krb5.conf"),
	}
	secured := props{"security.protocol": "SASL_PLAINTEXT"}
	security, err := auth.NewClient(auth.Properties{Values: authtest.Merge(asNode, secured)})
	testkit.Check(t, err)
	var at string
	c := testkit.Start(t, testkit.Options{
		Program: testkit.InProcess(), ClientOptions: []kgo.Opt{kgo.SASL(security.SASL)},
		Properties: authtest.Merge(asNode, props{
			"listener.security.protocol.map":                "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT,CLIENTS:SASL_PLAINTEXT",
			"listener.name.clients.sasl.enabled.mechanisms": "SCRAM-SHA-256", "authorizer.class.name": authtest.Authorizer, "super.users": "User:kafka",
			"offsets.topic.num.partitions": "1", "group.initial.rebalance.delay.ms": "0",
			"broker.session.timeout.ms": "30000", "controller.quorum.election.timeout.ms": "5000", "tidemark.authentication.timeout.ms": "120000",
		}),
		Configure: func(n *testkit.Node) {
			address, err := n.Reserve()
			testkit.Check(t, err)
			at = strings.Replace(address, "127.0.0.1", "localhost", 1)
			n.Properties["advertised.listeners"] = "PLAINTEXT://" + n.Addr + ",CLIENTS://" + at
			n.Properties["listeners"] += ",CLIENTS://" + address
		},
	})
	admin := kadm.NewClient(c.Connect(t))
	for _, name := range []string{"steady", "ann-kerberos", "ann-token", "etl"} {
		testkit.CreateTopic(t, admin, name, 1, -1)
	}
	for user, prefix := range (props{"User:ann": "ann-", "User:etl-nightly": "etl"}) {
		_, err := admin.CreateACLs(t.Context(), kadm.NewACLs().Allow(user).Topics(prefix).Groups(prefix).ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpAll))
		testkit.Check(t, err)
	}
	stop := testkit.KeepWriting(t, c.Connect(t), "steady")
	for _, n := range c.Nodes {
		testkit.Check(t, n.Stop(testkit.Context(t)))
		maps.Copy(n.Properties, manual[0])
		testkit.Check(t, n.Start())
		testkit.Check(t, c.AwaitBrokers(testkit.Context(t)))
		testkit.Check(t, c.AwaitInSync(testkit.Context(t)))
	}
	stop()

	testkit.Run(t, r.command("kinit", "-k", "-t", r.file("etl"), "etl/nightly")).OK(t)
	kcat := r.command("kcat", "-b", at, "-P", "-t", "etl", "-X", "security.protocol=SASL_PLAINTEXT", "-X", "sasl.kerberos.min.time.before.relogin=0", "-X", "message.timeout.ms=60000")
	kcat.Stdin = strings.NewReader("from librdkafka\n")
	testkit.Run(t, kcat).OK(t)
	etl := r.connectAs(at, authtest.Merge(manual[1], secured, props{"sasl.jaas.config": fmt.Sprintf(module+"useTicketCache=true ticketCache=%q;", r.file("cache"))}))
	ends, err := kadm.NewClient(etl).ListEndOffsets(testkit.Context(t), "etl")
	if end, _ := ends.Lookup("etl", 0); err != nil || end.Offset != 1 {
		t.Fatalf("librdkafka's topic ends at %+v: %v", end, err)
	}
	if err := etl.ProduceSync(testkit.Context(t), &kgo.Record{Topic: "ann-kerberos"}).FirstErr(); !strings.Contains(fmt.Sprint(err), "AUTHORIZATION_FAILED") {
		t.Errorf("a write to another user's topic: %v", err)
	}
	t.Log("the nodes, librdkafka and a ticket cache have logged in")

	java := authtest.Merge(secured, props{"bootstrap.servers": at, "auto.offset.reset": "earliest", "group.id": "ann-java"})
	byKerberos := authtest.PropertiesFile(t, java, manual[1], props{"client.id": "ann-kerberos"})
	created := r.java("org.apache.kafka.tools.DelegationTokenCommand", "--bootstrap-server", at, "--command-config", byKerberos,
		"--create", "--max-life-time-period", "-1", "--renewer-principal", "User:etl-nightly")
	token := regexp.MustCompile(`(\S{22}) +(\S{88}) +User:ann +User:ann +\[User:etl-nightly\]`).FindStringSubmatch(created)
	if token == nil {
		t.Fatalf("the tool printed no token of ann's:\n%s", created)
	}
	byToken := testkit.ManualProperties(t, "kerberos.md", "TOKEN-ID", token[1], "TOKEN-HMAC", token[2])[2]
	logins, err := testkit.Path("test", "interop", "clients", "logins", "Logins.java")
	testkit.Check(t, err)
	if out := r.java(logins, byKerberos, authtest.PropertiesFile(t, java, byToken, props{"client.id": "ann-token"})); !strings.Contains(out, "read ann-kerberos\nread ann-token") {
		t.Errorf("the Java client printed:\n%s", out)
	}
}
