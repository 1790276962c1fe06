package security

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// FuzzRequests sends any body, as any API, to a whole node. No handler may
// panic, and the node must go on serving.
func FuzzRequests(f *testing.F) {
	// Requests share a node, for speed, until they may have wrecked its topic.
	const requestsPerNode = 300
	var c *cluster
	renew := func(t testing.TB) []kmsg.ApiVersionsResponseApiKey {
		c = prepare(t, "x", props{"tidemark.max.partitions": "100", "authorizer.class.name": authtest.Authorizer, "super.users": "User:ANONYMOUS"})
		c.startAll()
		return c.connect(brokerAt(1)).createFixtures()
	}
	f.Cleanup(func() { c.stop() })
	for _, api := range renew(f) {
		for _, version := range []int16{api.MinVersion, api.MaxVersion} {
			f.Add(uint8(api.ApiKey), uint8(version), c.sample(api.ApiKey, version, theTopic).AppendTo(nil))
		}
	}
	sent := 0
	f.Fuzz(func(t *testing.T, key, version uint8, body []byte) {
		if sent++; sent%requestsPerNode == 0 {
			c.stop()
			renew(t)
		}
		c.t = t
		if req := kmsg.RequestForKey(int16(key)); req != nil {
			if req.SetVersion(int16(version)); req.IsFlexible() {
				body = append([]byte{0}, body...) // the header's tags
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond) // Some requests ask to wait.
		defer cancel()
		conn, err := wire.Dialer{Network: c.net.Host(clientHost)}.Dial(t.Context(), brokerAt(1))
		testkit.Check(c.t, err)
		defer conn.Close()
		_, _ = conn.Call(ctx, int16(key), int16(version), body)
		if _, after, found := strings.Cut(c.log.String(), "panicked"); found {
			t.Fatal(after)
		}
		testkit.Check(c.t, c.tryConnect(brokerAt(1)))
	})
}
