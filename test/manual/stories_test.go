//go:build unix

package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// zooKeeperPage is followed under the build tag zookeeper.
const zooKeeperPage = "docs/zookeeper.md"

func TestTheCommandsOfEachPageWork(t *testing.T) {
	stories := map[string]func(*reader){
		"README.md": tour, "docs/operations.md": runbook, "docs/migration.md": migration,
		"docs/configuration.md": configuration, "docs/transactions.md": openTransaction, "docs/changing.md": changing,
		"docs/tiered-storage.md": restoreDrill,
		"docs/usage.md":          usage,
		"docs/balancing.md":      balancing,
	}
	for _, p := range pages(t) {
		story := stories[p.path]
		if story == nil {
			story = ordinary
		}
		if p.path != zooKeeperPage {
			t.Run(p.path, func(t *testing.T) {
				t.Parallel()
				follow(t, p, story)
			})
		}
	}
}

// ordinary is the story of a page that takes a cluster for granted.
func ordinary(r *reader) {
	if slices.ContainsFunc(r.left, func(c command) bool { return excuse(c) == "" }) {
		r.withOrders()
	}
}

func (r *reader) newCluster(brokers int) []string {
	return tidemarktest.Start(r.t, tidemarktest.Config{Brokers: brokers, Settings: unhurried}).Addrs()
}

// withOrders starts a cluster that has records in the topic "orders".
func (r *reader) withOrders() (addrs []string) {
	addrs = r.newCluster(3)
	r.bootstrap = strings.Join(addrs, ",")
	r.rename("127.0.0.1:9092", addrs[0])
	r.run("tidemark topics --create --topic orders")
	r.run("seq 100 | tidemark produce --topic orders")
	return addrs
}

// reserve returns a loopback address for a node.
func (r *reader) reserve() string {
	return testutil.Address(r.t)
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

func tour(r *reader) {
	port := testutil.PortRange(r.t)
	dev := fmt.Sprint("tidemark dev --port ", port)
	r.bootstrap = loopback(port)
	r.rename("go run ./cmd/tidemark dev", dev, "tidemark dev", dev)
}

func configuration(r *reader) {
	r.withOrders()
	r.runQuoted("tidemark configs --alter")
}

func openTransaction(r *reader) {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.withOrders()...), kgo.DefaultProduceTopic("orders"),
		kgo.TransactionalID("billing-1"), kgo.TransactionTimeout(10*time.Minute), kgo.RetryBackoffFn(testkit.Backoff))
	testkit.Check(r.t, err)
	defer client.Close()
	testkit.Check(r.t, client.BeginTransaction())
	testkit.Check(r.t, client.ProduceSync(testkit.Context(r.t), kgo.StringRecord("unpaid")).FirstErr())
	r.through("tidemark transactions blocking")
	r.runQuoted("tidemark transactions list")
	r.runQuoted("tidemark transactions abort --transactional-id")
}

// ready is in a node's log once it serves.
const ready = "is ready"

// runbook takes one cluster of real processes through its whole life.
func runbook(r *reader) {
	port := testutil.PortRange(r.t)
	k1, k2, k3, k4, c5 := loopback(port), loopback(port+2), loopback(port+4), r.reserve(), r.reserve()
	r.bootstrap = strings.Join([]string{k1, k2, k3}, ",")
	r.rename("k1.example.com:9092", k1, "k1.example.com", k1, "k2.example.com", k2, "k3.example.com", k3,
		"c5.example.com:9093", c5, "/var/lib/tidemark", "data", "/disk2", filepath.Join(r.dir, "disk2"))
	r.upTo("tidemark server")
	r.login = "admin.properties"
	// All nodes share a host here, so node 1's certificate serves the later ones too.
	first, err := os.ReadFile(filepath.Join(r.dir, "server-1.properties"))
	testkit.Check(r.t, err)
	shared := regexp.MustCompile(`(?m)^tidemark.quorum.initial.voters=.*|^(node.id|process.roles|broker.rack|log.dirs|listeners)=.*`).ReplaceAllString(string(first), "")
	r.write("server-4.properties", shared+"node.id=4\nprocess.roles=broker\nbroker.rack=c\nlog.dirs=data/node-4,/disk2\nlisteners=SASL_SSL://"+k4)
	r.write("server-5.properties", shared+"node.id=5\nprocess.roles=controller\nlog.dirs=data/node-5\nlisteners=CONTROLLER://"+c5)
	r.write("plan.json", r.page.block("json"))

	nodes := map[int]*job{1: r.through("tidemark server")}
	start := func(ids ...int) {
		for _, id := range ids {
			nodes[id] = r.start(fmt.Sprintf("tidemark server server-%d.properties", id))
		}
		for _, id := range ids {
			nodes[id].await(ready)
		}
	}
	// A node that stops is fenced, but the brokers hear of that a moment later.
	stop := func(id int) {
		nodes[id].stop()
		r.until("tidemark status", fmt.Sprintf("Broker %d is down", id))
	}
	start(2, 3)
	nodes[1].await(ready)
	r.through("tidemark status")
	r.run("tidemark topics --create --topic orders --replica-assignment 1:2:3")
	r.run("seq 100 | tidemark produce --topic orders")

	r.through("tidemark status --watch").stop()
	r.through("tidemark status --topic")
	stop(3)
	r.through("tidemark status")
	start(3)

	r.through("systemctl restart")
	stop(2)
	start(2)
	r.run("tidemark status")

	r.upTo("tidemark rebalance")
	start(4)
	r.run("tidemark topics --create --topic invoices --replica-assignment 1:2:3,2:3:1,3:1:2")
	r.through("systemctl stop")
	stop(4)
	r.upTo("tidemark configs")
	start(4)

	r.upTo("tidemark topics --alter")
	r.run("tidemark topics --alter --topic orders --replication-factor 2 --yes")

	r.upTo("tidemark reassign-partitions --verify")
	r.until("tidemark reassign-partitions --list", "No partition reassignments")
	r.until("tidemark reassign-partitions --verify --reassignment-json-file plan.json --preserve-throttles", "completed successfully")

	r.upTo("tidemark controllers add")
	start(5)

	// Broker 2 misses a write, and is then the only one left that has a copy.
	r.upTo("tidemark leader-election --election-type unclean")
	stop(2)
	r.run("echo unlucky | tidemark produce --topic orders")
	stop(1)
	stop(4)
	start(2)
	r.through("tidemark leader-election --election-type unclean")
	r.through("tidemark leader-election --election-type unclean")
	r.until("tidemark topics --describe --topic orders", "Leader: 2")

	// Of the voters 2, 3 and 5, two lose their logs.
	start(1, 4)
	for _, id := range []int{2, 3, 5} {
		nodes[id].stop()
	}
	for _, id := range []int{3, 5} {
		testkit.Check(r.t, os.Remove(filepath.Join(r.dir, "data", fmt.Sprint("node-", id), "__cluster_metadata", "metadata.log")))
		nodes[id] = r.start(fmt.Sprintf("tidemark server server-%d.properties", id))
	}
	r.until("tidemark controllers recover server-2.properties --dry-run", "broker 3")
	r.until("tidemark controllers recover server-2.properties --dry-run --json 2>&1 >/dev/null", "goes on from the metadata of")
	r.through("tidemark server").await(ready)
	nodes[3].await(ready)
	r.run("echo recovered | tidemark produce --topic invoices")
}
