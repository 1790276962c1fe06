package cli

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestWhoUsesACluster(t *testing.T) {
	t.Parallel()
	sh, c := startCluster(t, tidemarktest.Config{Brokers: 1})
	sh.run("topics --create --topic orders --partitions 1").ok()
	sh.run("topics --create --topic idle --partitions 1").ok()
	const hostile = "shop\x1b[2J\nforged"
	client := testkit.Connect(t, c.Addrs(), testkit.Quick(kgo.ClientID(hostile), kgo.SoftwareNameAndVersion("till", "1.2"))...)
	stop := testkit.KeepWriting(t, client, "orders")

	var busiest cluster.Busiest
	await(t, func() bool {
		sh.run("top --json --interval 100ms --rows 1").ok().decode(&busiest)
		return busiest.Total.RecordsIn > 0 && len(busiest.Clients) == 1
	}, func() string { return "top sees no writes" })
	if busiest.Topics[0].Topic != "orders" || busiest.Clients[0].ClientID != hostile || busiest.Partitions[0].Size == 0 {
		t.Errorf("the busiest are %+v, %+v and %+v", busiest.Topics[0], busiest.Partitions[0], busiest.Clients[0])
	}
	stop()
	const shown = `ANONYMOUS shop\x1b[2J\nforged`
	sh.run("top --interval 1ms --sort size").ok("SIZE\norders ", "\norders-0 ", shown).omits("\x1b")
	sh.run("top --sort age").exits(exitUsage, "traffic, in, out or size")
	sh.run("clients").ok(shown + " till 1.2 127.0.0.1:").omits("\x1b")
	sh.run("clients --user nobody --json").prints("[]\n")
	sh.run("topics --describe --topic orders").ok("\tBytes: ").omits("Bytes: 0")
	sh.run("audit --resource orders").ok("done ANONYMOUS 127.0.0.1 CreateTopics Topic:orders created").omits("idle")

	sh.run("configs --alter --broker-logger 1 --add-config root=WARN,tidemark.storage=DEBUG").ok("broker-logger 1")
	sh.run("configs --describe --entity-type broker-loggers").ok("root=WARN", "tidemark.broker=WARN", "tidemark.storage=DEBUG", "kafka.request.logger=INFO")
	sh.run("configs --alter --broker-logger 1 --add-config root=LOUD").exits(exitFailed, "TRACE, DEBUG")
	sh.run("configs --alter --broker-logger 1 --add-config kafka.server=INFO").exits(exitFailed, "tidemark.broker")
	sh.run("configs --alter --client-metrics all --add-config metrics=*").ok()
	sh.run("configs --describe --entity-type client-metrics").ok("client-metrics all", "metrics=*").omits("interval")
	sh.run("configs --alter --client-metrics all --add-config match=client_id=(").exits(exitFailed, "RE2")

	profile := filepath.Join(t.TempDir(), "heap.pprof")
	sh.run("profile heap --node 7 --out", profile).exits(exitFailed, "no node 7")
	sh.run("profile heap --node 1 --out", profile).ok()
	sh.run("profile heap --node 1 --out", profile).exits(exitFailed, "exists")
	data, err := os.ReadFile(profile)
	if testkit.Check(t, err); !strings.Contains(unzipped(t, data), "inuse_space") {
		t.Error("that is no profile of the heap")
	}
}

// unzipped returns the content of a profile, and any other file as it is.
func unzipped(t *testing.T, data []byte) string {
	if r, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		data, err = io.ReadAll(r)
		testkit.Check(t, err)
	}
	return string(data)
}

func TestABundleHasNoSecretsAndNoRecords(t *testing.T) {
	t.Parallel()
	ca := authtest.NewAuthority(t)
	settings := ca.Secured(t, "alice")
	settings["sasl.oauthbearer.token.endpoint.url"] = "https://me:canary-login@127.0.0.1/token?key=canary-query"
	settings["delegation.token.secret.key"] = "canary-key"
	anybody, _ := startCluster(t, tidemarktest.Config{Brokers: 1, Settings: settings})
	as := func(user string) shell {
		var text strings.Builder
		for key, value := range ca.Client(auth.ScramSHA512, user) {
			text.WriteString(key + "=" + value + "\n")
		}
		sh := anybody
		sh.environ = append([]string{configVariable + "=" + sh.file("client.properties", text.String())}, sh.environ...)
		return sh
	}
	admin, file := as("node"), filepath.Join(t.TempDir(), "report.zip")
	admin.run("topics --create --topic orders").ok()
	admin.piping("canary-record\n").run("produce --topic orders").ok()
	admin.run("configs --alter --user bob --add-config SCRAM-SHA-256=[password=canary-password]").ok()
	admin.run("acls --add --allow-principal User:alice --operation Describe --cluster").ok()
	as("alice").run("audit").exits(exitFailed, "Alter the cluster")
	admin.run("audit").ok("User:bob set a password", "refused alice 127.0.0.1 Diagnose Cluster lacks Alter").omits("canary")

	admin.run("doctor --bundle", file).ok("Wrote")
	archive, err := zip.OpenReader(file)
	testkit.Check(t, err)
	defer archive.Close()
	files := map[string]string{}
	for _, f := range archive.File {
		data, err := fs.ReadFile(archive, f.Name)
		testkit.Check(t, err)
		files[f.Name] = unzipped(t, data)
		for _, secret := range []string{"canary", authtest.Password("node"), authtest.Password("alice"), "PRIVATE KEY"} {
			if strings.Contains(files[f.Name], secret) {
				t.Errorf("%s has %q", f.Name, secret)
			}
		}
	}
	for name, want := range map[string]string{
		"status.json": `"clusterId"`, "findings.json": "single-copy", "topics.json": `"orders"`, "node-1/replicas.json": `"highWatermark": 1`,
		"node-1/settings.properties": "delegation.token.secret.key=[hidden]", "node-1/log.txt": "Tidemark is ready",
		"node-1/metrics.txt": "\ntidemark_certificate_expiry_timestamp_seconds{", "node-1/goroutine.pprof": "wire.(*Conn).serve",
	} {
		if !strings.Contains(files[name], want) {
			t.Errorf("%s lacks %q; missing: %s", name, want, files["missing.txt"])
		}
	}
}
