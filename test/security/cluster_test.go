package security

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/node"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit/memnet"
	"github.com/tidemark-log/tidemark/internal/testkit/rig"
	"github.com/tidemark-log/tidemark/internal/tools/local"
)

type props = map[string]string

// timeout bounds every wait.
const timeout = time.Minute

// cluster is nodes named node1, node2 and so on, on a memory network.
type cluster struct {
	t     testing.TB
	net   *memnet.Net
	log   *rig.Transcript
	nodes map[int]*member
}

type member struct {
	*node.Node // nil while it is down
	settings   props
	disk       *vfs.Mem
	host       *memnet.Host
}

// simulate runs a test on a simulated clock.
func simulate(t *testing.T, test func(*testing.T)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, test)
}

// prepare lays out a cluster with a node for each letter: b for a broker, c for
// a controller, x for both. It starts nothing.
func prepare(t testing.TB, roles string, settings ...props) *cluster {
	c := &cluster{t: t, net: memnet.New(), log: new(rig.Transcript), nodes: map[int]*member{}}
	var layout local.Layout
	for i, role := range roles {
		place := local.Place{Dir: "/data"}
		if role != 'c' {
			place.Broker = brokerAt(i + 1)
		}
		if role != 'b' {
			place.Controller = controllerAt(i + 1)
		}
		layout.Places = append(layout.Places, place)
	}
	small := props{"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1"}
	for i, own := range layout.Settings() {
		c.nodes[i+1] = &member{settings: authtest.Merge(own, small, authtest.Merge(settings...)), disk: vfs.NewMem()}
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
		c.check(c.launch(id))
	}
	for id := range c.nodes {
		c.awaitReady(id)
	}
}

func (c *cluster) launch(id int) error {
	m := c.nodes[id]
	cfg, notices, err := config.FromMap(m.settings)
	if err != nil {
		return err
	}
	logger := slog.New(slog.NewTextHandler(c.log, &slog.HandlerOptions{Level: slog.LevelDebug})).With("node", id)
	for _, notice := range notices {
		logger.Info(notice.Message)
	}
	m.host = c.net.Host(fmt.Sprint("node", id))
	m.Node, err = node.Start(node.Options{Config: cfg, FS: m.disk.Mount(), Network: m.host, Logger: logger})
	return err
}

func (c *cluster) awaitReady(id int) {
	c.t.Helper()
	c.check(c.nodes[id].AwaitReady(c.context()))
}

func (c *cluster) kill(id int) {
	if m := c.nodes[id]; m.Node != nil {
		m.host.Kill()
		m.Kill()
		m.Node = nil
	}
}

func (c *cluster) stop() {
	for id := range c.nodes {
		c.kill(id)
	}
}

func (c *cluster) context() context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), timeout)
	c.t.Cleanup(cancel)
	return ctx
}

func (c *cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) await(what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("waited %v for %s", timeout, what)
		}
	}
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
