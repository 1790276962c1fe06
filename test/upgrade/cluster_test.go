//go:build upgrade

package upgrade

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// released is the commit of the last release, which knows cluster level 1.
const released = "28ece64"

// cluster has nodes that each run one of two programs.
type cluster struct {
	*testkit.Cluster
	t            *testing.T
	old, current testkit.Program
	command      string // The path of the current one.
	admin        *kadm.Client
	// login is the command's client file, on a cluster that has logins.
	login string
}

const jaas = `org.apache.kafka.common.security.scram.ScramLoginModule required username="node" password="secret";`

// logins are those of the secured cluster in the release's manual, less TLS.
var logins = map[string]string{
	"listener.security.protocol.map":       "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
	"inter.broker.listener.name":           "PLAINTEXT",
	"sasl.enabled.mechanisms":              "SCRAM-SHA-512",
	"sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-512",
	"sasl.mechanism.controller.protocol":   "SCRAM-SHA-512",
	"sasl.jaas.config":                     jaas,
	"super.users":                          "User:node",
}

func loginAs(user, password string) kgo.Opt {
	return kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism())
}

// start runs a cluster of the release, except for the nodes that are named.
func start(t *testing.T, opts testkit.Options, secured bool, upgraded ...int32) *cluster {
	c := &cluster{t: t}
	c.old = must(testkit.Release(t.Context(), released))(t)
	c.current = must(testkit.Tidemark(t.Context()))(t)
	c.command = must(testkit.Binary(t.Context()))(t)
	properties := map[string]string{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
		"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3", "log.cleaner.backoff.ms": "200",
		// Small, so that each release reads segments and snapshots that the other has written.
		"offsets.topic.segment.bytes": "1048576", "metadata.log.max.record.bytes.between.snapshots": "8192",
	}
	if secured {
		maps.Copy(properties, logins)
		opts.ClientOptions = []kgo.Opt{loginAs("node", "secret")}
		c.login = filepath.Join(t.TempDir(), "client.properties")
		testkit.Check(t, os.WriteFile(c.login, []byte("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-512\nsasl.jaas.config="+jaas+"\n"), 0o600))
	}
	maps.Copy(properties, opts.Properties)
	configure := opts.Configure
	opts.Properties, opts.Configure = properties, func(n *testkit.Node) {
		if slices.Contains(upgraded, n.ID) {
			n.Program = c.current
		}
		if configure != nil {
			configure(n)
		}
	}
	opts.Program = c.old
	c.Cluster = testkit.Start(t, opts)
	c.admin = kadm.NewClient(c.client())
	return c
}

// must unpacks a result that may not be an error.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		testkit.Check(t, err)
		return value
	}
}

func (c *cluster) client(opts ...kgo.Opt) *kgo.Client {
	return c.Connect(c.t, append([]kgo.Opt{kgo.RetryBackoffFn(testkit.Backoff), kgo.MetadataMinAge(50 * time.Millisecond), kgo.FetchMaxWait(200 * time.Millisecond)}, opts...)...)
}

// eventually repeats a step until it succeeds.
func (c *cluster) eventually(try func(context.Context) error) {
	c.t.Helper()
	ctx := testkit.Context(c.t)
	testkit.Check(c.t, testkit.Await(ctx, func() error { return try(ctx) }))
}

// says repeats a command of this code's tidemark until it exits with the code and
// prints all the texts.
func (c *cluster) says(line string, code int, texts ...string) {
	c.t.Helper()
	args := append([]string{c.command}, strings.Fields(line+" --bootstrap-server "+c.Bootstrap())...)
	if c.login != "" {
		args = append(args, "--command-config", c.login)
	}
	c.eventually(func(context.Context) error {
		result := testkit.Run(c.t, testkit.Command(c.t.Context(), args...))
		printed := result.Stdout + result.Stderr
		if result.Exit != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(printed, text) }) {
			return fmt.Errorf("tidemark %s: exit code %d and\n%s\nwant %d and %q", line, result.Exit, printed, code, texts)
		}
		return nil
	})
}

// run starts a node that is down on a program, and waits as an operator would
// before stopping the next.
func (c *cluster) run(n *testkit.Node, program testkit.Program) {
	c.t.Helper()
	n.Program = program
	testkit.Check(c.t, n.Start())
	c.settle()
}

func (c *cluster) settle() {
	c.t.Helper()
	testkit.Check(c.t, c.AwaitInSync(testkit.Context(c.t)))
	c.says("status", 0, "is healthy")
}

// refuses starts the release on a node that is down. It must stop by itself, say
// one of the reasons, and leave the node's data as it was.
func (c *cluster) refuses(n *testkit.Node, reasons ...string) {
	c.t.Helper()
	before := c.files(n)
	n.Program = c.old
	testkit.Check(c.t, n.Start())
	code, log := must(n.AwaitExit(testkit.Context(c.t)))(c.t), n.LogTail(3)
	if code == 0 || !slices.ContainsFunc(reasons, func(reason string) bool { return strings.Contains(log, reason) }) {
		c.t.Fatalf("node %d ended with code %d and\n%s\nwant one of %q", n.ID, code, log, reasons)
	}
	after := c.files(n)
	for name, sum := range before {
		if after[name] != sum {
			c.t.Errorf("the release has changed %s", name)
		}
	}
}

// files returns a checksum of each file in a node's data directory.
func (c *cluster) files(n *testkit.Node) map[string][32]byte {
	sums := map[string][32]byte{}
	err := filepath.WalkDir(n.Data, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(name)
		sums[name] = sha256.Sum256(data)
		return err
	})
	if !errors.Is(err, fs.ErrNotExist) {
		testkit.Check(c.t, err)
	}
	return sums
}
