package config

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "server.properties")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustLoad(t *testing.T, text string, environ ...string) (*Node, []Notice) {
	t.Helper()
	n, notices, err := Load(writeFile(t, text), nil, append([]string{"KAFKA_LOG_DIR=/data"}, environ...))
	if err != nil {
		t.Fatal(err)
	}
	return n, notices
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

func joined(notices []Notice) string {
	var all strings.Builder
	for _, n := range notices {
		all.WriteString(n.Message + "\n")
	}
	return all.String()
}

func TestAFileWithOnlyADirectoryIsAClusterOfOne(t *testing.T) {
	n, notices := mustLoad(t, "log.dirs=/data")
	equal(t, "standalone", n.Standalone() && n.Broker && n.Controller, true)
	equal(t, "id", n.ID, 1)
	equal(t, "inter-broker listener", n.InterBrokerListener, Plaintext)
	equal(t, "offsets factor", n.Groups.OffsetsReplicationFactor, 1)
	equal(t, "session", n.Quorum.SessionTimeout, 3*time.Second)
	equal(t, "throttle", n.Replication.LeaderThrottle, Unlimited)
	equal(t, "cleaner rate", n.Log.CleanerRate, Unlimited)
	equal(t, "notices", joined(notices), "")
}

func TestALoneNodeListensOnLoopbackUntilToldOtherwise(t *testing.T) {
	for text, want := range map[string]string{
		"": "127.0.0.1:9092",
		"advertised.listeners=PLAINTEXT://localhost:9092": "127.0.0.1:9092",
		"advertised.listeners=PLAINTEXT://k1:9092":        ":9092",
		"listeners=PLAINTEXT://:9092":                     ":9092",
		"broker.id=1\nzookeeper.connect=zk":               ":9092",
	} {
		n, _ := mustLoad(t, text)
		equal(t, "the address with "+text, n.Listeners[0].Bind, want)
	}
	n, _ := mustLoad(t, "")
	equal(t, "advertised", n.Listeners[0].Advertised, "127.0.0.1:9092")
}

func TestASlipInASafetyKeyStopsStartUp(t *testing.T) {
	for name, meant := range map[string]string{
		"min.insync.replica":                      "min.insync.replicas",
		"min.in.sync.replicas":                    "min.insync.replicas",
		"min.insycn.replicas":                     "min.insync.replicas",
		"log.retention.hour":                      "log.retention.hours",
		"log.retention.days":                      "log.retention.hours",
		"LOG_DIRS":                                "log.dirs",
		"retention.ms":                            "log.retention.ms",
		"flush.messages":                          "log.flush.interval.messages",
		"authoriser.class.name":                   "authorizer.class.name",
		"controller.quorum.voter":                 "controller.quorum.voters",
		"ssl.keystore.pasword":                    "ssl.keystore.password",
		"listener.name.plaintext.ssl.client_auth": "ssl.client.auth",
		"listner.name.plaintext.ssl.client.auth":  "listener.name.plaintext.ssl.client.auth",
	} {
		_, _, err := Load(writeFile(t, "log.dir=/data\n"+name+"=hunter2"), nil, nil)
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Fatalf("%s gave %v", name, err)
		}
		contains(t, err.Error(), "server.properties:2: ", name+" looks like "+meant+",")
	}
}

func TestNoSafetyKeyCanLoseALetterUnnoticed(t *testing.T) {
	keys, names := scratchTable(), append(safetyKeys(), "listener.name.internal.ssl.client.auth", "listener.name.internal.plain.sasl.jaas.config")
	for _, name := range names {
		for i := range name {
			slip := name[:i] + name[i+1:]
			if _, known := keys.find(slip); !known && (ignored(slip) || meantFor(slip) == "") {
				t.Errorf("%s is ignored", slip)
			}
		}
	}
}

func TestASlipInAListenersNameStopsStartUp(t *testing.T) {
	const file = "log.dir=/data\nlisteners=INTERNAL://:9092\nlistener.security.protocol.map=INTERNAL:SSL\n"
	_, _, err := Load(writeFile(t, file+"listener.name.intenral.ssl.client.auth=required"), nil, nil)
	contains(t, fmt.Sprint(err), "server.properties:4: ", "correct the listener's name")
	// One file may serve nodes that have other listeners.
	_, notices := mustLoad(t, file+"listener.name.outside.ssl.client.auth=required")
	contains(t, joined(notices), "there is no listener of that name")
}

func TestCompleteKafkaFiles(t *testing.T) {
	load := func(name string) *Node {
		n, notices, err := Load(filepath.Join("testdata", name), nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		if slices.ContainsFunc(notices, func(n Notice) bool { return n.Level != slog.LevelInfo }) {
			t.Errorf("%s drew warnings:\n%s", name, joined(notices))
		}
		equal(t, "notices of ignored keys", strings.Count(joined(notices), "num.io.threads"), 1)
		return n
	}
	old := load("zookeeper-3.x.properties")
	equal(t, "id", old.ID, 0)
	equal(t, "servers", strings.Join(old.ZooKeeper.Servers, " "), "zk1.example.com:2181 zk2.example.com:2181")
	equal(t, "chroot", old.ZooKeeper.Chroot, "/kafka")
	equal(t, "listener", old.Listeners[0], Listener{Plaintext, Plaintext, ":9092", "k0.example.com:9092"})
	equal(t, "metadata dir", old.MetadataDir, "/data/a")
	equal(t, "retention", old.Topic(nil).Retention, 72*time.Hour)
	equal(t, "min ISR", old.Topic(nil).MinISR, 2)

	stock := load("kraft-4.x.properties")
	equal(t, "founder", slices.Equal(stock.Quorum.Voters, []Voter{{1, "localhost:9093"}}), true)
}

const quorumFile = `node.id=2
process.roles=broker,controller
log.dirs=/data
listeners=PLAINTEXT://k2:9092,CONTROLLER://0.0.0.0:9093
controller.listener.names=CONTROLLER
controller.quorum.voters=1@k1:9093,2@k2:9093,3@[::1]:9093
`

func TestQuorum(t *testing.T) {
	n, _ := mustLoad(t, quorumFile)
	equal(t, "third voter", n.Quorum.Voters[2], Voter{3, "[::1]:9093"})
	equal(t, "controller listener", n.Listeners[1], Listener{"CONTROLLER", Plaintext, "0.0.0.0:9093", "k2:9093"})
	equal(t, "offsets factor", n.Groups.OffsetsReplicationFactor, 3)

	for _, servers := range []string{"k1:9093", "k1:9093,k2:9093"} {
		joiner, _ := mustLoad(t, quorumFile+"controller.quorum.voters=\ncontroller.quorum.bootstrap.servers="+servers)
		equal(t, "voters of a node that only joins", len(joiner.Quorum.Voters), 0)
		equal(t, "standalone", joiner.Standalone(), false)
	}
}

func TestTimersFitEachOther(t *testing.T) {
	n, _ := mustLoad(t, "broker.session.timeout.ms=400\nreplica.lag.time.max.ms=300")
	equal(t, "heartbeat", n.Quorum.HeartbeatInterval, 100*time.Millisecond)
	equal(t, "fetch wait", n.Replication.FetchWait, 150*time.Millisecond)
	n, _ = mustLoad(t, "broker.heartbeat.interval.ms=2000")
	equal(t, "session", n.Quorum.SessionTimeout, 8*time.Second)
}

func TestAStatedTimerTurnsFastFailoverOff(t *testing.T) {
	for _, line := range []string{"", "broker.session.timeout.ms=3000", "broker.heartbeat.interval.ms=250", "controller.quorum.election.timeout.ms=1000"} {
		n, _ := mustLoad(t, line)
		equal(t, "fast failover with "+line, n.Quorum.FastFailover, line == "")
	}
}

func TestWrongSettingsNamePlaceValueAndCure(t *testing.T) {
	for line, cure := range map[string]string{
		"num.partitions=3 # three":                     "a line of its own",
		"auto.create.topics.enable=true\t# for now":    "a line of its own",
		"log.dirs=/data # the big disk":                "a line of its own",
		`log.dirs="/data"`:                             "remove the quotes",
		"log.dirs=${DATA}/kafka":                       "${env:NAME}",
		"log.dirs=/data,/data/":                        "only once",
		"log.dirs=~/data":                              "whole path",
		"log.retention.ms=7d":                          "no unit",
		"log.retention.hours=1,000":                    "no unit or separator",
		"log.roll.hours=0":                             "at least 1",
		"num.partitions=0":                             "at least 1",
		"default.replication.factor=40000":             "at most 32767",
		"log.flush.interval.ms=99999999999999999999":   "at most",
		"log.cleaner.min.cleanable.ratio=0,5":          "with a point",
		"log.cleaner.min.cleanable.ratio=NaN":          "from 0 to 1",
		"unclean.leader.election.enable=yes":           "true or false",
		"compression.type=brotli":                      "one of producer",
		"broker.id=7":                                  "equal to node.id",
		"process.roles=broker":                         "add controller",
		"listeners=k2:9092":                            "NAME://host:port",
		"listeners=PLAINTEXT://k2:9092":                "add the controller's listener",
		"listeners=PLAINTEXT://:1,CONTROLLER://k2:1":   "own name and port",
		"advertised.listeners=PLAINTEXT://0.0.0.0:1":   "cannot connect to 0.0.0.0",
		"advertised.listeners=OUTSIDE://edge:1":        "add it to listeners",
		"inter.broker.listener.name=CONTROLLER":        "one of PLAINTEXT",
		"listener.security.protocol.map=PLAINTEXT:SSL": "add the listener CONTROLLER",
		"controller.quorum.voters=k1:9093":             "id@host:port",
		"controller.quorum.voters=2@k1:1,2@k2:1":       "its own id",
		"controller.quorum.voters=1@k1:9093":           "add this controller",
		"zookeeper.connect=a:1/x,b:1/x":                "chroot once",
		"super.users=User:a,User:b":                    "semicolons",
		"replica.fetch.wait.max.ms=40000":              "lower than replica.lag.time.max.ms",
		// Ignoring any of these would leave access or data less safe than the file says.
		"authorizer.class.name=com.example.Ranger":                                    "cannot load Java classes",
		"create.topic.policy.class.name=com.example.Policy":                           "cannot load Java classes",
		"listener.name.plaintext.plain.sasl.server.callback.handler.class=com.x.Ldap": "cannot load Java classes",
		"listener.name.PLAINTEXT.ssl.client.auth=required":                            "lower case",
		"ssl.client.auth=require":                                                     "one of none",
		"zookeeper.metadata.migration.enable=true":                                    "tidemark mirror",
	} {
		t.Run(line, func(t *testing.T) {
			_, _, err := Load(writeFile(t, quorumFile+line), nil, nil)
			if err == nil {
				t.Fatal("accepted")
			}
			contains(t, err.Error(), "server.properties:7: ", strings.ReplaceAll(line, "true\t# for now", ""), cure)
		})
	}
}

func TestUnsafeOmissionsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"node.id=1":           "log.dirs is not set: add a directory",
		"host.name=127.0.0.1": "listeners=PLAINTEXT://127.0.0.1:9092",
		"broker.id=1\nlog.dirs=/a\nzookeeper.connect=zk\nzookeeper.set.acl=true": "tidemark.zookeeper.digest",
		"zookeeper.connect=zk":                                  "node.id is not set",
		"process.roles=controller":                              "controller.quorum.voters",
		quorumFile + "listeners=SSL://:9092,CONTROLLER://:9093": "add the listener CONTROLLER",
	} {
		_, _, err := Load(writeFile(t, text), nil, nil)
		if err == nil {
			t.Fatalf("accepted %q", text)
		}
		contains(t, err.Error(), want)
	}
}

func TestEveryMistakeIsReportedAtOnce(t *testing.T) {
	_, _, err := Load(writeFile(t, "num.partitions=x\nnode.id=y"), []string{"min.insync.replicas=z"}, []string{"KAFKA_LOG_RETENTION_MS=w"})
	contains(t, err.Error(), ":1: num.partitions=x", ":2: node.id=y", "--override: min.insync.replicas=z", "KAFKA_LOG_RETENTION_MS: log.retention.ms=w")
}

func TestUnknownKeysGetTheNearestSpelling(t *testing.T) {
	for name, want := range map[string]string{
		"num.partition": "Did you mean num.partitions?",
		"KAFKA_NODE_ID": "Did you mean node.id?",
		"http.listen":   "Did you mean tidemark.http.listen?",
		"segment.ms":    "the default for all topics is log.roll.ms",
		"listener.name.plaintext.max.connections": "A listener cannot override it",
		"something.unrelated":                     "unknown setting something.unrelated is ignored\n",
	} {
		_, notices := mustLoad(t, name+"=1")
		contains(t, joined(notices), "server.properties:1: ", want)
	}
}

func TestPrecedence(t *testing.T) {
	path := writeFile(t, "num.partitions=2\nnum.partitions=3\nbroker.rack=file\nnode.id=4")
	n, notices, err := Load(path, []string{"node.id=6"}, []string{"KAFKA_BROKER_RACK=env", "KAFKA_NODE_ID=5", "KAFKA_LOG_DIRS=/data"})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "partitions", n.Topics.Partitions, 3)
	equal(t, "rack", n.Rack, "env")
	equal(t, "id", n.ID, 6)
	contains(t, joined(notices), ":2: num.partitions is set again")
}

func TestContainerEnvironment(t *testing.T) {
	n, notices := mustLoad(t, "",
		"KAFKA_LISTENERS=IN_HOUSE://:19092,EXTERNAL://0.0.0.0:9092",
		"KAFKA_ADVERTISED_LISTENERS=IN_HOUSE://k1:19092,EXTERNAL://edge:31092",
		"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=IN_HOUSE:SSL,EXTERNAL:SASL_SSL",
		"KAFKA_INTER_BROKER_LISTENER_NAME=IN_HOUSE",
		"KAFKA_CFG_LOG_DIRS=/data",
		"KAFKA_LISTENER_NAME_IN__HOUSE_SSL_CLIENT_AUTH=required",
		"KAFKA_LISTENER_NAME_EXTERNAL_SCRAM___SHA___256_SASL_JAAS_CONFIG=scram;",
		"KAFKA_SSL_KEYSTORE_FILENAME=k1.jks",
		"CLUSTER_ID=MkU3OEVBNTcwNTJENDM2Qk",
		"KAFKA_OPTS=-Xss1m -Djava.security.auth.login.config=/etc/jaas.conf",
		"KAFKA_HEAP_OPTS=-Xmx1g", "KAFKA_LOG4J_LOGGERS=kafka=INFO", "KAFKA_VERSION=4.4.0",
		"KAFKA_PORT=tcp://10.0.0.1:9092", "KAFKA_SERVICE_HOST=10.0.0.1", "KAFKA_0_PORT_9092_TCP_PORT=9092")
	equal(t, "notices", joined(notices), "")
	equal(t, "listener", n.Listeners[1], Listener{"EXTERNAL", SASLSSL, "0.0.0.0:9092", "edge:31092"})
	equal(t, "cluster id", n.ClusterID, "MkU3OEVBNTcwNTJENDM2Qk")
	equal(t, "JAAS file", n.Security.JAASFile, "/etc/jaas.conf")
	inside, outside := n.ListenerSettings("IN_HOUSE"), n.ListenerSettings("EXTERNAL")
	equal(t, "override", inside.Get("ssl.client.auth"), "required")
	equal(t, "default", outside.Get("ssl.client.auth"), "none")
	equal(t, "shared", outside.Get("ssl.keystore.location"), "/etc/kafka/secrets/k1.jks")
	equal(t, "mechanism", outside.Mechanism("SCRAM-SHA-256").Get("sasl.jaas.config"), "scram;")
	equal(t, "other mechanism", outside.Mechanism("PLAIN").Get("sasl.jaas.config"), "")
	contains(t, inside.Errorf("ssl.client.auth", "do this").Error(), "KAFKA_LISTENER_NAME_IN__HOUSE_SSL_CLIENT_AUTH", "=required: do this")
}

func TestProviders(t *testing.T) {
	secrets := filepath.ToSlash(writeFile(t, "store = s3cret\n"))
	n, _ := mustLoad(t, `config.providers=vault
config.providers.vault.class=org.apache.kafka.common.config.provider.FileConfigProvider
ssl.keystore.password=${vault:`+secrets+`:store}
ssl.key.password=a${b:c}
ssl.truststore.password=${directory:`+filepath.ToSlash(filepath.Dir(secrets))+`:server.properties}
broker.rack=zone-${env:ZONE}`, "ZONE=b")
	equal(t, "rack", n.Rack, "zone-b")
	equal(t, "from a file", n.Raw("ssl.")["keystore.password"], "s3cret")
	equal(t, "from a directory", n.Raw("ssl.")["truststore.password"], "store = s3cret")
	equal(t, "no reference", n.Raw("ssl.")["key.password"], "a${b:c}")

	for text, want := range map[string]string{
		"broker.rack=${env:MISSING}":                                                          "set the environment variable MISSING",
		"broker.rack=${file:" + secrets + ":rack}":                                            "add the key rack",
		"config.providers=v\nconfig.providers.v.class=com.x.Vault\nssl.key.password=${v:a:b}": "cannot load the Java class com.x.Vault",
	} {
		_, _, err := Load(writeFile(t, text), nil, nil)
		if err == nil {
			t.Fatalf("accepted %q", text)
		}
		contains(t, err.Error(), want)
	}
}

func TestSecretsAreNeverShown(t *testing.T) {
	n, notices := mustLoad(t, `ssl.keystore.password=hunter2
ssl.keystore.password=hunter2 # again
ssl.keystore.pswd=hunter2
ssl.keystore.key=-----BEGIN PRIVATE KEY-----
hunter2+base64
hunter2=
listener.name.plaintext.plain.sasl.jaas.config=PlainLoginModule required password="hunter2";
confluent.license=hunter2`)
	shown := joined(notices) + n.ListenerSettings(Plaintext).Mechanism("PLAIN").Errorf("sasl.jaas.config", "bad").Error()
	for _, e := range n.DescribeBroker() {
		for _, s := range append(e.Synonyms, Synonym{Name: e.Name, Value: e.Value}) {
			if shown += s.Name; s.Value != nil {
				shown += *s.Value
			}
		}
	}
	if strings.Contains(shown, "hunter2") {
		t.Errorf("a secret is shown in:\n%s", shown)
	}
	contains(t, shown, ":5: this line is no setting")
	for name, k := range scratchTable() {
		if k.sensitive() && !Sensitive(name) {
			t.Errorf("errors would show the value of %s", name)
		}
	}
}
