package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

const schemasTopic = "_schemas"

type props = map[string]string

type cluster struct {
	*testkit.Cluster
	t testing.TB
}

// simulate runs a test on three nodes, in simulated time.
func simulate(t *testing.T, settings props, test func(*cluster)) {
	simulateOn(t, "xxx", settings, test)
}

func simulateOn(t *testing.T, roles string, settings props, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) { test(start(t, roles, settings)) })
}

func start(t testing.TB, roles string, settings props) *cluster {
	all := props{"tidemark.schema.registry.listen": ":8081"}
	maps.Copy(all, settings)
	return &cluster{testkit.Start(t, testkit.Options{Program: testkit.InMemory(), Roles: roles, Properties: all}), t}
}

func (c *cluster) kafka(opts ...kgo.Opt) *kgo.Client {
	return c.Connect(c.t, testkit.Quick(opts...)...)
}

func (c *cluster) dialerOf(host string) func(ctx context.Context, _, address string) (net.Conn, error) {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		return c.Net.Host(host).Dial(ctx, address)
	}
}

func (c *cluster) admin(opts ...kgo.Opt) *kadm.Client { return kadm.NewClient(c.kafka(opts...)) }

func (c *cluster) leader() *testkit.Node {
	return c.Node(c.Node(1).Image().Topic(schemasTopic).Partition(0).Leader)
}

// user makes requests of one node's registry.
type user struct {
	t              testing.TB
	transport      *http.Transport
	url            string
	name, password string
}

// at returns a user on a node's own machine, whom faults between machines do not affect.
func (c *cluster) at(id int32) user { return c.from(fmt.Sprint("node", id), "http://127.0.0.1:8081") }

func (c *cluster) from(host, url string) user {
	transport := &http.Transport{DialContext: c.dialerOf(host)}
	c.t.Cleanup(transport.CloseIdleConnections)
	return user{t: c.t, transport: transport, url: url}
}

// try sends a request written as "METHOD /path", with a body if one is given.
func (u user) try(request string, body ...string) (status int, reply string, err error) {
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(u.t.Context(), method, u.url+path, strings.NewReader(strings.Join(body, "")))
	if err != nil {
		return 0, "", err
	}
	req.Header.Set("Content-Type", "application/vnd.schemaregistry.v1+json")
	if u.name != "" {
		req.SetBasicAuth(u.name, u.password)
	}
	resp, err := u.transport.RoundTrip(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text), err
}

// expect fails unless the reply has a status, and holds a text.
func (u user) expect(status int, part, request string, body ...string) string {
	u.t.Helper()
	got, reply, err := u.try(request, body...)
	if err != nil || got != status || !strings.Contains(reply, part) {
		u.t.Fatalf("%s %.200s\ngot %d %.500s (%v)\nwant %d %s", request, body, got, reply, err, status, part)
	}
	return reply
}

type entry struct {
	Subject, Schema, GUID string
	ID, Version           int
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Errorf("%v in %.200s", err, text)
	}
	return value
}

func (u user) register(subject, schema string) entry {
	u.t.Helper()
	return decode[entry](u.t, u.expect(200, "", "POST /subjects/"+subject+"/versions", body(schema)))
}

// body returns a request with a schema, and any further members.
func body(schema string, members ...string) string {
	quoted, _ := json.Marshal(schema)
	return "{" + strings.Join(append(members, `"schema":`+string(quoted)), ",") + "}"
}

// numbered returns one of a series of Avro schemas, in canonical form, that all read each other.
func numbered(n int) string {
	return fmt.Sprintf(`{"type":"record","name":"R","fields":[{"name":"f%d","type":"int","default":0}]}`, n)
}
