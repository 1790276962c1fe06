package console

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

const ok = http.StatusOK

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestAnyNodeShowsTheWholeCluster(t *testing.T) {
	for name, node := range map[string]int32{"a broker": 3, "a controller": 4} {
		t.Run(name, func(t *testing.T) {
			site, cluster := serve(t, tidemarktest.Config{Controllers: 1}, node, nil)
			u := connect(t, cluster.Addrs())
			u.create("orders", 3)
			for i := range 30 {
				u.write(&kgo.Record{Topic: "orders", Value: fmt.Append(nil, "order-", i), Timestamp: time.Now().Add(-time.Hour)})
			}
			u.commit("billing", "orders", 18)

			site.await("/", ok, "app.js")
			site.await("/readyz", ok)
			site.await("/api/overview", ok, `"verdict":"Healthy"`, `"controller":4`, `"records":`, `"events":[{`)
			site.await("/api/timeline?filter=created", ok, "Topic orders was created")
			site.await("/api/topics?filter=ORD", ok, `"name":"orders"`).omits("__consumer_offsets")
			site.await("/api/topic?topic=orders", ok, `"end":30`, `"name":"retention.ms"`)
			site.await("/api/partition?topic=orders&partition=0", ok, "Every record is committed", `"epochs":[{"epoch":0,"start":0}]`)
			site.await("/api/search?topic=orders&contains=ORDER-2", ok, encoded("order-29"), `"left":[]`).omits(encoded("order-19"))
			site.await("/api/whole-record?topic=orders&offset=3", ok, encoded("order-3"))
			site.await("/api/groups", ok, `"id":"billing"`, `"lag":12,"seconds":36`)
			site.await("/api/group?group=billing", ok, `"offset":18,"end":30`)
			site.await("/api/doctor", ok, "quorum-size")

			cluster.Kill(1)
			site.await("/api/map?troubled=1", ok, `"1":"offline"`, `"condition":"under-replicated"`, "Serving, with fewer copies")
			site.await("/api/timeline?filter=orders", ok, "Broker 1 left the ISR of orders-0", `"kind":"election"`)
			cluster.Restart(1)
			site.await("/api/timeline?filter=ISR+expand+Broker+1+joined+the+ISR+of+orders", ok, "Broker 1 joined the ISR of orders-0")
		})
	}
}

func TestAPartitionSaysWhyARecordIsNotVisible(t *testing.T) {
	site, cluster := serve(t, tidemarktest.Config{Controllers: 1, Settings: map[string]string{
		"broker.session.timeout.ms": "600000", "replica.lag.time.max.ms": "600000", "tidemark.replica.stall.timeout.ms": "600000",
	}}, 4, nil)
	u := connect(t, cluster.Addrs(), kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	u.create("orders", 1)
	u.write(&kgo.Record{Topic: "orders"})
	site.await("/api/partition?topic=orders", ok, "Every record is committed")

	follower := cluster.Leader("orders", 0)%3 + 1
	cluster.Pause(follower)
	u.write(&kgo.Record{Topic: "orders"}, &kgo.Record{Topic: "orders"})
	site.await("/api/partition?topic=orders", ok,
		fmt.Sprintf("Records from offset 1 on are not visible yet: broker %d counts as in sync, and lacks 2 of them.", follower))
}

func TestAbortedRecordsAreMarked(t *testing.T) {
	site, cluster := serve(t, tidemarktest.Config{Settings: map[string]string{"transaction.state.log.num.partitions": "1"}}, 1, nil)
	u := connect(t, cluster.Addrs(), kgo.TransactionalID("till"))
	u.create("orders", 1)
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		testkit.Check(t, u.BeginTransaction())
		u.write(&kgo.Record{Topic: "orders", Value: []byte("sale")})
		if outcome == kgo.TryCommit {
			site.await("/api/partition?topic=orders", ok, "stop at offset 2, where a transaction is still open")
		}
		testkit.Check(t, u.EndTransaction(u.ctx, outcome))
	}
	body := site.await("/api/search?topic=orders&start=oldest", ok, `"from":0,"to":4`).body
	if strings.Count(body, encoded("sale")) != 2 || strings.Count(body, `"aborted":true},{"partition":0,"offset":2`) != 1 || strings.Count(body, "aborted") != 1 {
		t.Errorf("want an aborted record, then a committed one: %s", body)
	}
}

func TestTheMapOfTenThousandPartitionsComesAPageAtATime(t *testing.T) {
	if testing.Short() {
		t.Skip("it adds only size to what the other tests run")
	}
	site, cluster := serve(t, tidemarktest.Config{}, 1, nil)
	connect(t, cluster.Addrs()).create("wide", 10_000)
	body := site.await("/api/map?page=25", ok, `"total":10000,"page":25,"pages":25`, `"index":9999`).body
	if len(body) > 64<<10 {
		t.Errorf("a page takes %d bytes", len(body))
	}
	if series := strings.Count(site.await("/metrics", ok, "tidemark_cluster_partitions 10000").body, "\ntidemark_"); series > 500 {
		t.Errorf("%d series", series)
	}
}

func TestBadParametersAreAnsweredPlainly(t *testing.T) {
	site, cluster := serve(t, tidemarktest.Config{}, 1, nil)
	connect(t, cluster.Addrs()).create("orders", 2)
	site.await("/api/topic?topic=%3Cb%3E", http.StatusNotFound, "There is no topic").omits("<b>")
	site.await("/api/partition?topic=orders&partition=4294967296", http.StatusNotFound, "are 0 to 1")
	site.await("/api/records?topic=orders&partition=-1", ok, `"problem":"There is no partition -1`, "are 0 to 1")
	site.await("/api/search?topic=orders&offset=9223372036854775807", ok, `"hits":[]`)
	site.await("/api/search?topic=orders&start=since&time=noon", http.StatusBadRequest, "date and the time")
	site.await("/api/search?topic=orders&field=a%3D", http.StatusBadRequest, "has no value")
	for _, offset := range []string{"-1", "0", "9223372036854775807", "x"} {
		site.await("/api/whole-record?topic=orders&offset="+offset, http.StatusNotFound, "has no record at offset")
	}
	if status, body := site.do(http.MethodPost, "/api/search?topic=orders"); status != http.StatusBadRequest {
		t.Errorf("a step with no ranges gave %d: %s", status, body)
	}
	site.await("/api/map?page=-9223372036854775808", ok, `"page":1`)
	site.await("/api/group", http.StatusNotFound, "There is no group")
}
