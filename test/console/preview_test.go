package console

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestAPreviewChecksSettingsAndChangesNone(t *testing.T) {
	ca := authtest.NewAuthority(t)
	site, cluster := serve(t, tidemarktest.Config{Brokers: 1, Settings: ca.Secured(t)}, 1, nil)
	security, err := auth.NewClient(auth.Properties{Values: ca.Client(auth.ScramSHA512, "node")})
	testkit.Check(t, err)
	u := connect(t, cluster.Addrs(), kgo.DialTLSConfig(security.TLS("127.0.0.1")), kgo.SASL(security.SASL))
	testkit.CreateTopic(t, u.admin, "orders", 1, 1)
	site.with(asNode).await("/api/topic?topic=orders", ok, "change-settings")

	for setting, valid := range map[string]bool{"retention.ms=123456789": true, "retention.ms=soon": false, "retension.ms=1": false} {
		status, body := site.with(func(r *http.Request) {
			asNode(r)
			r.Header.Set("Content-Type", "application/json")
			r.Body = io.NopCloser(strings.NewReader(`{"fields": {"settings": "` + setting + `"}}`))
		}).do(http.MethodPost, "/api/action?do=change-settings&topic=orders")
		if key, _, _ := strings.Cut(setting, "="); valid != (status == ok) || !strings.Contains(body, key) {
			t.Errorf("the preview of %s gave %d: %s", setting, status, body)
		}
	}
	described, err := u.admin.DescribeTopicConfigs(u.ctx, "orders")
	testkit.Check(t, err)
	for _, setting := range described[0].Configs {
		if setting.MaybeValue() == "123456789" {
			t.Errorf("a preview set %s", setting.Key)
		}
	}
}
