package console

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// usageMetrics has clients use and misuse a secured broker, checks what it counts, and returns its scrape.
func usageMetrics(t *testing.T) string {
	ca, addr := authtest.NewAuthority(t), testutil.Address(t)
	settings := authtest.Merge(ca.Secured(t, "alice"), map[string]string{"log.cleaner.enable": "false", "tidemark.http.listen": addr})
	cluster := tidemarktest.Start(t, tidemarktest.Config{Brokers: 1, Settings: settings})
	anybody := site{t: t, base: "http://" + addr, client: new(http.Client)}
	as := func(user, password string) site {
		return anybody.with(func(r *http.Request) { r.SetBasicAuth(user, password) })
	}
	login := func(user string, more ...kgo.Opt) []kgo.Opt {
		security, err := auth.NewClient(auth.Properties{Values: ca.Client(auth.ScramSHA512, user)})
		testkit.Check(t, err)
		return testkit.Quick(append(more, kgo.DialTLSConfig(security.TLS("127.0.0.1")), kgo.SASL(security.SASL))...)
	}
	admin, ctx := testkit.Connect(t, cluster.Addrs(), login("node")...), testkit.Context(t)
	testkit.CreateTopic(t, kadm.NewClient(admin), "prices", 1, 1, "cleanup.policy=compact", "internal.segment.bytes=200")
	subscribe := kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeClientMetrics, ResourceName: "all",
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "metrics", Value: new("*")}, {Name: "interval.ms", Value: new("100")}},
	}}}
	_, err := subscribe.RequestWith(ctx, admin)
	testkit.Check(t, err)

	shop := testkit.Connect(t, cluster.Addrs(), login("node", kgo.ClientID("shop\xff"), testkit.FromStart("prices", 0), kgo.DisableIdempotentWrite())...)
	for range 3 {
		testkit.Check(t, shop.ProduceSync(ctx, &kgo.Record{Topic: "prices", Key: []byte("k"), Value: make([]byte, 100)}).FirstErr())
	}
	testkit.Poll(ctx, shop, 3)
	if _, err := kadm.NewClient(testkit.Connect(t, cluster.Addrs(), login("alice")...)).DeleteTopic(ctx, "prices"); err == nil {
		t.Error("alice deleted the topic")
	}
	if conn, err := tls.Dial("tcp", cluster.Addrs()[0], new(tls.Config)); err == nil {
		t.Error(errors.Join(errors.New("an unknown authority was trusted"), conn.Close()))
	}
	as("alice", "guess").await("/metrics", http.StatusUnauthorized)
	as("alice", authtest.Password("alice")).await("/metrics", http.StatusForbidden)

	const client = `{client_id="shop` + "\uFFFD" + `",user="node"} `
	body := as("node", authtest.Password("node")).await("/metrics", ok,
		`tidemark_topic_produced_records_total{topic="prices"} 3`, `tidemark_topic_fetched_records_total{topic="prices"} 3`,
		"tidemark_client_produced_records_total"+client+"3", "tidemark_client_fetched_records_total"+client+"3",
		`tidemark_request_errors_total{api="DeleteTopics",error="TOPIC_AUTHORIZATION_FAILED"} 1`, `tidemark_refusals_total{resource="http"} 1`,
		`tidemark_failed_logins_total{kind="tls"} 1`, `tidemark_failed_logins_total{kind="http"} 1`,
		`store="keystore"`, `store="truststore"`, `metric="org.apache.kafka.producer.`,
	).body
	value := func(series string) (v float64) {
		_, _ = fmt.Sscan(regexp.MustCompile(`\n` + regexp.QuoteMeta(series) + `(.*)|$`).FindStringSubmatch(body)[1], &v)
		return v
	}
	size := value(`tidemark_topic_size_bytes{topic="prices"}`)
	for _, series := range []string{
		`tidemark_topic_produced_bytes_total{topic="prices"}`, `tidemark_topic_fetched_bytes_total{topic="prices"}`,
		"tidemark_client_produced_bytes_total" + client, "tidemark_client_fetched_bytes_total" + client,
	} {
		if value(series) != size || size == 0 {
			t.Errorf("%s is %v, but the log has %v bytes", series, value(series), size)
		}
	}
	// Each batch has a segment of its own, and the last is active.
	if backlog := value(`tidemark_topic_cleaner_backlog_bytes{topic="prices"}`); backlog != size/3*2 || value("tidemark_cleaner_backlog_bytes ") != backlog {
		t.Errorf("the backlog is %v of %v bytes", backlog, size)
	}
	if strings.Contains(body, `tidemark_refusals_total{resource="topic"} 0`) {
		t.Error("alice's refusal is not counted")
	}
	return body
}
