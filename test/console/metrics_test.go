package console

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestMetricsFollowAFailure(t *testing.T) {
	site, cluster := serve(t, tidemarktest.Config{Controllers: 1}, 4, nil)
	u := connect(t, cluster.Addrs())
	u.create("orders", 3)
	site.await("/metrics", ok, "tidemark_active_controller 1", "tidemark_cluster_partitions 3", `tidemark_cluster_brokers{state="active"} 3`)
	cluster.Kill(1)
	site.await("/metrics", ok, `tidemark_elections_total{kind="clean"} 1`, `tidemark_isr_changes_total{change="shrink"} 3`,
		`tidemark_elections_total{kind="unclean"} 0`, "tidemark_cluster_offline_partitions 0")
	cluster.Kill(2, 3)
	site.await("/metrics", ok, "tidemark_cluster_offline_partitions 3")
}

func TestOddGroupNamesDoNotSpoilAScrape(t *testing.T) {
	site, cluster := serve(t, tidemarktest.Config{Brokers: 1, Settings: map[string]string{"offsets.topic.num.partitions": "1"}}, 1, nil)
	u := connect(t, cluster.Addrs())
	testkit.CreateTopic(t, u.admin, "orders", 1, 1)
	for _, end := range []string{"1", "2"} {
		u.commit(strings.Repeat("\xffa", 100)+end, "orders", 0)
	}
	site.await("/metrics", ok, "tidemark_consumer_lag_records{")
}

// busyBroker returns the console of a broker that leads a partition, and
// coordinates a group that reads it.
func busyBroker(t *testing.T) (site, *tidemarktest.Cluster) {
	site, cluster := serve(t, tidemarktest.Config{Controllers: 1, Settings: map[string]string{
		"offsets.topic.num.partitions": "1", "log.flush.interval.messages": "1", "auto.leader.rebalance.enable": "false",
	}}, 1, nil)
	u := connect(t, cluster.Addrs())
	u.create("orders", 1)
	u.commit("billing\n\"}\xff", "orders", 1)
	cluster.Stop(2)
	cluster.Stop(3) // which leaves broker 1 leading everything
	cluster.Restart(2, 3)
	site.await("/metrics", ok, "tidemark_leaders 2", "tidemark_under_replicated_partitions 0")
	return site, cluster
}

func TestEveryMetricIsInTheManual(t *testing.T) {
	site, cluster := busyBroker(t)
	u := connect(t, cluster.Addrs())
	u.write(&kgo.Record{Topic: "orders"})
	cluster.Isolate(3)
	u.write(&kgo.Record{Topic: "orders"}, &kgo.Record{Topic: "orders"})
	served := site.await("/metrics", ok, "tidemark_produced_records_total 3",
		"tidemark_under_replicated_partitions 2", "tidemark_under_min_isr_partitions 0",
		`tidemark_request_duration_seconds_count{api="Produce"}`, `tidemark_replica_lag_records{follower="3",topic="orders"} 2`,
		`tidemark_consumer_lag_records{group="billing\n\"}`+"\uFFFD"+`",topic="orders"} 2`)
	served.omits("tidemark_fsync_duration_seconds_count 0")
	served.body += usageMetrics(t) + bucketMetrics(t) + queueMetrics(t)

	manual, names := read(t, "../../docs/monitoring.md"), regexp.MustCompile(`tidemark_[a-z_]+`)
	for _, m := range regexp.MustCompile(`# TYPE (tidemark_\w+)`).FindAllStringSubmatch(served.body, -1) {
		if !strings.Contains(manual, "`"+m[1]+"`") {
			t.Errorf("the manual lacks %s", m[1])
		}
	}
	for _, name := range names.FindAllString(manual+read(t, "../../deploy/prometheus/alerts.yml")+read(t, "../../deploy/prometheus/dashboard.json"), -1) {
		if !strings.Contains(served.body, "\n"+name) {
			t.Errorf("%s is named, but not served", name)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testkit.Check(t, err)
	return string(text)
}

func TestANodeIsAliveBeforeItIsReady(t *testing.T) {
	t.Parallel()
	var addrs []string
	for range 4 {
		addrs = append(addrs, testutil.Address(t))
	}
	node, err := tidemark.Start(tidemark.Config{Settings: map[string]string{
		"node.id": "1", "process.roles": "broker,controller", "log.dirs": t.TempDir(), "tidemark.http.listen": addrs[0],
		"listeners": fmt.Sprintf("PLAINTEXT://%s,CONTROLLER://%s", addrs[1], addrs[2]), "controller.listener.names": "CONTROLLER",
		"controller.quorum.voters": fmt.Sprintf("1@%s,2@%s", addrs[2], addrs[3]),
	}})
	testkit.Check(t, err)
	defer func() { testkit.Check(t, node.Stop()) }()
	site := site{t: t, base: "http://" + addrs[0], client: new(http.Client)}
	site.await("/healthz", ok)
	site.await("/readyz", http.StatusServiceUnavailable, "has not joined")
	site.await("/api/overview", ok, "No current metadata")
	site.await("/metrics", ok, "tidemark_active_controller 0")
}
