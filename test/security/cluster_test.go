package security

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/memnet"
)

type props = map[string]string

// cluster is nodes named node1, node2 and so on, on a memory network.
type cluster struct {
	t     testing.TB
	net   *memnet.Net
	log   *testkit.Transcript
	nodes map[int]*testkit.Node // those that startAll starts
}

// simulate runs a test on a simulated clock.
func simulate(t *testing.T, test func(*testing.T)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, test)
}

// prepare lays out a cluster with testkit.Options.Roles, and starts nothing.
func prepare(t testing.TB, roles string, settings ...props) *cluster {
	log := new(testkit.Transcript)
	small := props{"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1"}
	// With New, a node may stop by itself, as some of these tests expect.
	kit, err := testkit.New(t.Context(), testkit.Options{
		Program: testkit.InMemory(), Roles: roles, Properties: authtest.Merge(small, authtest.Merge(settings...)),
		Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	testkit.Check(t, err)
	c := &cluster{t: t, net: kit.Net, log: log, nodes: map[int]*testkit.Node{}}
	for _, n := range kit.Nodes {
		c.nodes[int(n.ID)] = n
	}
	return c
}

func brokerAt(id int) string     { return fmt.Sprintf("node%d:9092", id) }
func controllerAt(id int) string { return fmt.Sprintf("node%d:9093", id) }

// start is prepare and run.
func start(t *testing.T, roles string, settings ...props) *cluster {
	t.Helper()
	return prepare(t, roles, settings...).run()
}

// run starts every node. When the test ends, no password may be in their log.
func (c *cluster) run() *cluster {
	c.t.Helper()
	c.t.Cleanup(func() {
		c.stop()
		if strings.Contains(c.log.String(), authtest.Secret) {
			c.t.Error("the log shows a secret")
		}
		if c.t.Failed() {
			log := c.log.String()
			c.t.Logf("The end of the log:\n%s", log[max(0, len(log)-3000):])
		}
	})
	c.startAll()
	return c
}

func (c *cluster) startAll() {
	c.t.Helper()
	for id := range c.nodes {
		testkit.Check(c.t, c.nodes[id].Start())
	}
	for id := range c.nodes {
		testkit.Check(c.t, c.nodes[id].AwaitReady(testkit.Context(c.t)))
	}
}

func (c *cluster) stop() {
	for id := range c.nodes {
		c.nodes[id].Kill()
	}
}

func (c *cluster) await(what string, holds func() bool) {
	c.t.Helper()
	testkit.Eventually(c.t, func() error {
		if !holds() {
			return errors.New(what)
		}
		return nil
	})
}

// logged waits until a node has said the text.
func (c *cluster) logged(text string) {
	c.t.Helper()
	c.await("the log to say "+text, func() bool { return strings.Contains(c.log.String(), text) })
}

// anonymousAt is the listener of withACLs that asks for no proof.
const anonymousAt = "node1:9094"

// withACLs secures a cluster of one in the cheapest way. The user "node" may do
// anything; "ann" and "bob" may log in.
func withACLs() props {
	return props{
		"listeners":                      "PLAINTEXT://" + brokerAt(1) + ",CONTROLLER://" + controllerAt(1) + ",OPEN://" + anonymousAt,
		"listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT,OPEN:PLAINTEXT",
		"sasl.enabled.mechanisms":        "PLAIN", "sasl.mechanism.inter.broker.protocol": "PLAIN", "sasl.mechanism.controller.protocol": "PLAIN",
		"sasl.jaas.config":      authtest.JAAS("PLAIN", "node", "ann", "bob"),
		"authorizer.class.name": authtest.Authorizer, "super.users": "User:node",
	}
}
