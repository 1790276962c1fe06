//go:build interop

package interop

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

// byCertificate is a way to log in, beside the SASL mechanisms.
const byCertificate = "SSL"

func waysIn() []string {
	return []string{auth.Plain, auth.ScramSHA256, auth.ScramSHA512, auth.OAuthBearer, byCertificate}
}

// securedCluster is a node that lets the user ann in by every way.
type securedCluster struct {
	*cluster
	ca       *authtest.Authority
	provider *authtest.Provider
	mutualAt string
	keystore string // ann's
}

func startSecured(t *testing.T) *securedCluster {
	s := &securedCluster{ca: authtest.NewAuthority(t), provider: authtest.NewProvider(t)}
	s.keystore = authtest.File(t, s.ca.Issue("ann").PEM())
	settings := s.ca.Secured(t)
	// The node's stores are written by the programs that operators use.
	pkcs12, jks := filepath.Join(t.TempDir(), "node.p12"), filepath.Join(t.TempDir(), "node.jks")
	testkit.Run(t, testkit.Command(testkit.Context(t), "openssl", "pkcs12", "-export", "-in", settings["ssl.keystore.location"], "-out", pkcs12, "-passout", "pass:changeit")).OK(t)
	testkit.Run(t, testkit.Command(testkit.Context(t), "keytool", "-J-XX:TieredStopAtLevel=1", "-importkeystore", "-srckeystore", pkcs12, "-srcstorepass", "changeit",
		"-destkeystore", jks, "-deststorepass", "changeit", "-deststoretype", "JKS")).OK(t)
	settings = authtest.Merge(settings, s.provider.Settings(), map[string]string{
		"ssl.keystore.type": "JKS", "ssl.keystore.location": jks, "ssl.keystore.password": "changeit",
		"listener.name.mutual.ssl.keystore.type": "PKCS12", "listener.name.mutual.ssl.keystore.location": pkcs12,
		"listener.name.mutual.ssl.client.auth": "required", "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
		"listener.security.protocol.map": settings["listener.security.protocol.map"] + ",MUTUAL:SSL",

		"listener.name.plaintext.sasl.enabled.mechanisms": strings.Join(waysIn()[:4], ","),
		"listener.name.plaintext.plain.sasl.jaas.config":  authtest.JAAS(auth.Plain, "ann"),
		"connections.max.reauth.ms":                       "30000",
		"offsets.topic.num.partitions":                    "1",
	})
	s.cluster = start(t, testkit.Options{
		Nodes: 1, Properties: settings, ClientOptions: franzOptions(t, s.ca.Client(auth.ScramSHA512, "node")),
		Configure: func(n *testkit.Node) {
			var err error
			s.mutualAt, err = n.Reserve()
			testkit.Check(t, err)
			n.Properties["listeners"] += ",MUTUAL://" + s.mutualAt
		},
	})
	return s
}

// properties returns those of a Java client that logs in as ann, and uses the
// topic and group that its client id names.
func (s *securedCluster) properties(library, way string) map[string]string {
	name := "ann-" + library + "-" + way
	own := map[string]string{
		"bootstrap.servers": s.Bootstrap(), "client.id": name, "group.id": name, "auto.offset.reset": "earliest", "fetch.max.wait.ms": "10",
	}
	switch way {
	case auth.OAuthBearer:
		own["sasl.oauthbearer.token.endpoint.url"] = s.provider.TokenURL
		own["sasl.login.callback.handler.class"] = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler"
	case byCertificate:
		own["bootstrap.servers"], own["security.protocol"] = s.mutualAt, "SSL"
		own["ssl.keystore.type"], own["ssl.keystore.location"] = "PEM", s.keystore
	}
	return authtest.Merge(s.ca.Client(way, "ann"), own)
}

func clientTLS(t *testing.T, settings map[string]string) *tls.Config {
	config, err := auth.ClientTLS(auth.Properties{Values: settings}, slog.Default())
	testkit.Check(t, err)
	return config("127.0.0.1")
}

// franzOptions uses franz-go's own mechanisms, which package auth only chooses among.
func franzOptions(t *testing.T, settings map[string]string) []kgo.Opt {
	security, err := auth.NewClient(auth.Properties{Values: settings})
	testkit.Check(t, err)
	options := []kgo.Opt{kgo.DialTLSConfig(clientTLS(t, settings))}
	if security.SASL != nil {
		options = append(options, kgo.SASL(security.SASL))
	}
	return options
}

func TestClientsLogInByEveryWayThatKafkasToolsSetUp(t *testing.T) {
	t.Parallel()
	s := startSecured(t)
	admin := authtest.PropertiesFile(t, s.ca.Client(auth.ScramSHA512, "node"))
	tool := func(name, line string) string {
		return s.RunTool(t, name, append(strings.Fields(line), "--command-config", admin)...).OK(t)
	}
	for _, mechanism := range []string{auth.ScramSHA256, auth.ScramSHA512} {
		tool("configs", "--alter --entity-type users --entity-name ann --add-config "+mechanism+"=[iterations=8192,password="+authtest.Password("ann")+"]")
	}
	tool("configs", "--alter --entity-type users --entity-name ann --add-config producer_byte_rate=1000000")
	mustContain(t, tool("configs", "--describe --entity-type users"), "producer_byte_rate=1000000", "SCRAM-SHA-512=iterations=8192")
	tool("acls", "--add --allow-principal User:ann --producer --consumer --topic ann- --group ann- --resource-pattern-type prefixed")
	mustContain(t, tool("acls", "--list"), "name=ann-, patternType=PREFIXED", "(principal=User:ann, host=*, operation=WRITE, permissionType=ALLOW)")

	for library, roundTrips := range map[string]func(*testing.T, []map[string]string) string{
		"java": javaLogins, "librdkafka": s.librdkafkaLogins, "franz-go": franzLogins, "sarama": s.saramaLogins,
	} {
		t.Run(library, func(t *testing.T) {
			var logins []map[string]string
			var want []string
			for _, way := range waysIn() {
				settings := s.properties(library, way)
				s.in(t).createTopic(settings["client.id"], 1)
				logins, want = append(logins, settings), append(want, "read "+settings["client.id"])
			}
			mustContain(t, roundTrips(t, logins), want...)
		})
	}

	tool("acls", "--remove --force --topic ann- --resource-pattern-type prefixed")
	ann := s.properties("franz-go", auth.Plain)
	client, err := kgo.NewClient(append(franzOptions(t, ann), kgo.SeedBrokers(s.Addrs()...))...)
	testkit.Check(t, err)
	defer client.Close()
	if err := client.ProduceSync(testkit.Context(t), &kgo.Record{Topic: ann["client.id"]}).FirstErr(); err == nil || !strings.Contains(err.Error(), "AUTHORIZATION_FAILED") {
		t.Errorf("a write after the ACLs were removed: %v", err)
	}
}

func javaLogins(t *testing.T, logins []map[string]string) string {
	var files []string
	for _, settings := range logins {
		files = append(files, authtest.PropertiesFile(t, settings))
	}
	return testkit.RunTool(t, source(t, "logins", "Logins.java"), files...).OK(t)
}

func (s *securedCluster) librdkafkaLogins(t *testing.T, logins []map[string]string) string {
	argv := []string{python(t), "-B", source(t, "logins", "logins.py")}
	for _, java := range logins {
		own := map[string]string{"ssl.ca.location": s.ca.File}
		switch java["sasl.mechanism"] {
		case byCertificate:
			own["ssl.certificate.location"], own["ssl.key.location"] = s.keystore, s.keystore
		case auth.OAuthBearer:
			own["sasl.mechanism"], own["sasl.oauthbearer.method"], own["sasl.oauthbearer.token.endpoint.url"] = auth.OAuthBearer, "oidc", s.provider.TokenURL
			own["sasl.oauthbearer.client.id"], own["sasl.oauthbearer.client.secret"] = "ann", authtest.Password("ann")
		default:
			own["sasl.mechanism"], own["sasl.username"], own["sasl.password"] = java["sasl.mechanism"], "ann", authtest.Password("ann")
		}
		for _, key := range []string{"bootstrap.servers", "client.id", "security.protocol"} {
			own[key] = java[key]
		}
		text, _ := json.Marshal(own)
		argv = append(argv, string(text))
	}
	return testkit.Run(t, testkit.Command(testkit.Context(t), argv...)).OK(t)
}

func franzLogins(t *testing.T, logins []map[string]string) (out string) {
	for _, settings := range logins {
		name := settings["client.id"]
		client, err := kgo.NewClient(append(franzOptions(t, settings), kgo.SeedBrokers(settings["bootstrap.servers"]), kgo.ConsumerGroup(name), kgo.ConsumeTopics(name))...)
		testkit.Check(t, err)
		t.Cleanup(client.Close)
		testkit.Check(t, client.ProduceSync(testkit.Context(t), &kgo.Record{Topic: name, Value: []byte(name)}).FirstErr())
		fetches := client.PollFetches(testkit.Context(t))
		testkit.Check(t, fetches.Err())
		out += "read " + string(fetches.Records()[0].Value) + "\n"
	}
	return out
}

func (s *securedCluster) saramaLogins(t *testing.T, logins []map[string]string) (out string) {
	for _, settings := range logins {
		name, way, config := settings["client.id"], settings["sasl.mechanism"], sarama.NewConfig()
		config.Version, config.Producer.Return.Successes = sarama.MaxVersion, true
		config.Net.TLS.Enable, config.Net.TLS.Config = true, clientTLS(t, settings)
		login := &config.Net.SASL
		login.Enable, login.Mechanism, login.User, login.Password = way != byCertificate, sarama.SASLMechanism(way), "ann", authtest.Password("ann")
		login.TokenProvider = saramaToken(s.provider.Token("ann", nil))
		login.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &saramaScram{mechanism: way} }
		client, err := sarama.NewClient([]string{settings["bootstrap.servers"]}, config)
		testkit.Check(t, err)
		t.Cleanup(func() { client.Close() })
		producer, err := sarama.NewSyncProducerFromClient(client)
		testkit.Check(t, err)
		_, offset, err := producer.SendMessage(&sarama.ProducerMessage{Topic: name, Value: sarama.StringEncoder(name)})
		testkit.Check(t, errors.Join(err, producer.Close()))
		consumer, err := sarama.NewConsumerFromClient(client)
		testkit.Check(t, err)
		partition, err := consumer.ConsumePartition(name, 0, offset)
		testkit.Check(t, err)
		select {
		case message := <-partition.Messages():
			out += "read " + string(message.Value) + "\n"
		case <-testkit.Context(t).Done():
		}
		testkit.Check(t, partition.Close())
	}
	return out
}

type saramaToken string

func (t saramaToken) Token() (*sarama.AccessToken, error) {
	return &sarama.AccessToken{Token: string(t)}, nil
}

// saramaScram is SCRAM's arithmetic, which sarama leaves to the application.
type saramaScram struct {
	mechanism string
	session   sasl.Session
	first     []byte
	done      bool
}

func (s *saramaScram) Begin(user, password, _ string) (err error) {
	mechanism := scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	if s.mechanism == auth.ScramSHA256 {
		mechanism = scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	}
	s.session, s.first, err = mechanism.Authenticate(context.Background(), "")
	return err
}

func (s *saramaScram) Step(challenge string) (string, error) {
	if challenge == "" {
		return string(s.first), nil
	}
	done, reply, err := s.session.Challenge([]byte(challenge))
	s.done = done
	return string(reply), err
}

func (s *saramaScram) Done() bool { return s.done }

// TestTheManualsRecipe runs its commands as they are written, but on free ports.
func TestTheManualsRecipe(t *testing.T) {
	t.Parallel()
	page, err := testkit.Path("docs", "security.md")
	testkit.Check(t, err)
	text, err := os.ReadFile(page)
	testkit.Check(t, err)
	recipe := strings.Split(string(text), "\n## ")[1]
	script := "trap 'kill $(jobs -p); wait; tail -n 5 *.log >&2' EXIT\n"
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(recipe, -1) {
		script += block[1]
	}
	for _, port := range []string{"9092", "9093", "9094", "9095", "9096", "9097"} {
		script = strings.ReplaceAll(script, "127.0.0.1:"+port, testutil.Address(t))
	}
	binary, err := testkit.Binary(t.Context())
	testkit.Check(t, err)
	cmd := testkit.Command(testkit.Context(t), "timeout", "110", "bash", "-euc", script)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "PATH="+filepath.Dir(binary)+string(os.PathListSeparator)+os.Getenv("PATH"))
	mustContain(t, testkit.Run(t, cmd).OK(t), "\nhello\n")
}
