package security

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

const loopback = "127.0.0.1"

type page struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

// browse gets a path from node 1, as a user or as "" for none. With a client's
// properties it uses TLS.
func (c *cluster) browse(from, user, path string, secure ...props) page {
	c.t.Helper()
	scheme, transport := "http", &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		return c.net.Host(from).Dial(ctx, address)
	}}
	for _, settings := range secure {
		security, err := auth.NewClient(auth.Properties{Values: settings})
		testkit.Check(c.t, err)
		scheme, transport.TLSClientConfig = "https", security.TLS("node1")
	}
	req, err := http.NewRequestWithContext(testkit.Context(c.t), http.MethodGet, scheme+"://node1:8080"+path, nil)
	testkit.Check(c.t, err)
	if user != "" {
		req.SetBasicAuth(user, authtest.Password(user))
	}
	resp, err := transport.RoundTrip(req)
	testkit.Check(c.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	testkit.Check(c.t, err)
	return page{c.t, resp.StatusCode, resp.Header, string(body)}
}

func (p page) expect(status int, words ...string) page {
	p.t.Helper()
	if p.status != status {
		p.t.Fatalf("got %d, want %d: %.500s", p.status, status, p.body)
	}
	for _, word := range words {
		if !strings.Contains(p.body, word) {
			p.t.Fatalf("the page lacks %q: %.500s", word, p.body)
		}
	}
	return p
}

const recordsPath = "/api/records?topic=" + theTopic

func TestThePortForMetricsShowsNoRecords(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", props{"tidemark.http.listen": ":8080"})
		c.connect(brokerAt(1)).createFixtures()
		c.browse(clientHost, "", "/metrics").expect(200, theTopic)
		c.browse(clientHost, "", "/api/topics").expect(200, theTopic)
		for _, from := range []string{clientHost, loopback} {
			c.browse(from, "", recordsPath).expect(403, "only after a login")
		}
	})
}

func TestALoginFromAnotherMachineNeedsTLS(t *testing.T) {
	ca := authtest.NewAuthority(t)
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs(), props{"tidemark.http.listen": ":8080"})
		c.as("node").createFixtures()
		c.browse(loopback, "node", recordsPath).expect(200)
		c.browse(loopback, "node", "/metrics").expect(200, theTopic)
		for _, user := range []string{"", "node"} {
			if c.browse(clientHost, user, recordsPath).expect(403, "needs TLS").header.Get("WWW-Authenticate") != "" {
				t.Error("the browser is made to ask for a password")
			}
			scraped := c.browse(clientHost, user, "/metrics").expect(200, "tidemark_active_controller 1").body
			if strings.Contains(scraped, theTopic) || strings.Contains(scraped, theGroup) {
				t.Error("a scrape with no login is told names")
			}
		}

		c.nodes[1].Kill()
		c.nodes[1].Properties = authtest.Merge(c.nodes[1].Properties, props{
			"tidemark.http.tls.enable": "true", "ssl.keystore.location": authtest.File(t, ca.Issue("node", "node1").PEM()),
		})
		c.startAll()
		c.as("node").eventually(read(theTopic))
		c.browse(clientHost, "node", recordsPath, ca.Client("PLAIN", "node")).expect(200)
		c.browse(clientHost, "", "/metrics", ca.Client("PLAIN", "node")).expect(401)
	})
}
