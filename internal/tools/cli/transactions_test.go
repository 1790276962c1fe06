package cli

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// transactionCluster has topic "orders", with one record.
func transactionCluster(t *testing.T, settings map[string]string) (shell, func(...kgo.Opt) *kgo.Client) {
	t.Parallel()
	settings["transaction.state.log.num.partitions"] = "2"
	sh, c := startCluster(t, tidemarktest.Config{Brokers: 1, Settings: settings})
	sh.run("topics --create --topic orders --partitions 1").ok()
	sh.piping("first\n").run("produce --topic orders").ok()
	return sh, func(opts ...kgo.Opt) *kgo.Client {
		client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(c.Addrs()...), kgo.TransactionTimeout(10*testTimeout))...)
		testkit.Check(t, err)
		t.Cleanup(client.Close)
		return client
	}
}

func openTransactionOf(t *testing.T, client *kgo.Client) *kgo.Client {
	t.Helper()
	testkit.Check(t, errors.Join(client.BeginTransaction(), client.ProduceSync(testkit.Context(t), &kgo.Record{Topic: "orders"}).FirstErr()))
	return client
}

func TestTransactionsAreListedTracedAndAborted(t *testing.T) {
	sh, connect := transactionCluster(t, map[string]string{})
	sh.run("transactions --json").prints("[]\n")
	sh.run("transactions blocking").prints("No transaction is holding consumers back.\n")
	older := openTransactionOf(t, connect(kgo.TransactionalID("older")))
	newer := openTransactionOf(t, connect(kgo.TransactionalID("newer\x1b[2J")))

	sh.run("transactions list").ok("TRANSACTIONAL-ID", "older 1 ", `newer\x1b[2J 1 `, "Ongoing")
	sh.run("transactions list --transactional-id-pattern old.*").ok("older").omits("newer")
	sh.run("transactions list --duration-filter 600000").ok().omits("older")
	sh.run("transactions describe --transactional-id older").ok("Ongoing", "10m0s orders-0")
	sh.run("transactions blocking --topic orders").ok("orders 0 1 2 older ").omits("newer")

	sh.run("transactions abort --topic orders --partition 0 --start-offset 1 --yes").exits(exitFailed, "not hanging", "'older'")
	sh.run("transactions abort --transactional-id older").exits(exitFailed, "nothing was changed")
	sh.run("transactions abort --transactional-id older --yes").ok("Aborted")
	if err := older.EndTransaction(testkit.Context(t), kgo.TryCommit); !errors.Is(err, kerr.ProducerFenced) {
		t.Errorf("the commit of an aborted transaction: %v", err)
	}
	sh.run("transactions abort --transactional-id older --yes").exits(exitFailed, "nothing to abort")

	sh.until("transactions blocking", "orders 0 2 2 newer")
	var blocking []ops.OpenTransaction
	sh.run("transactions blocking --json").ok().decode(&blocking)
	if len(blocking) != 1 || blocking[0].StartOffset != 2 || blocking[0].Transaction.ID != "newer\x1b[2J" {
		t.Errorf("blocking: %+v", blocking)
	}
	testkit.Check(t, newer.EndTransaction(testkit.Context(t), kgo.TryCommit))
	sh.until("transactions blocking --json", "[]")
}

func TestAHangingTransactionIsFoundAndAborted(t *testing.T) {
	sh, connect := transactionCluster(t, map[string]string{"transaction.partition.verification.enable": "false"})
	stray := batch.Builder{Producer: &batch.Producer{ID: 7000, Transactional: true}}
	stray.Add(batch.Record{Value: []byte("stray")})
	resp, err := (&kmsg.ProduceRequest{TransactionID: new("nobody"), Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: stray.Build()}}},
	}}).RequestWith(testkit.Context(t), connect(kgo.MaxVersions(kversion.V3_5_0())).SeedBrokers()[0])
	if err != nil || resp.Topics[0].Partitions[0].ErrorCode != 0 {
		t.Fatalf("%+v, %v", resp, err)
	}
	sh.piping("last\n").run("produce --topic orders").ok()

	const abort = "transactions abort --topic orders --partition 0 --start-offset %d"
	sh.run("transactions blocking").ok("orders 0 1 2 - 7000 Hanging", fmt.Sprintf(abort, 1))
	sh.run(fmt.Sprintf(abort, 2), "--yes").exits(exitFailed, "no open transaction starts at offset 2")
	sh.run(fmt.Sprintf(abort, 1)).exits(exitFailed, "nothing was changed")
	sh.run(fmt.Sprintf(abort, 1), "--yes").ok("Aborted")
	sh.run("consume --topic orders --from-beginning --isolation-level read_committed --max-messages 2").prints("first\nlast\n")
}

func TestATransactionWithAHiddenIDIsNotCalledHanging(t *testing.T) {
	t.Parallel()
	ca := authtest.NewAuthority(t)
	settings := ca.Secured(t)
	settings["transaction.state.log.num.partitions"] = "1"
	sh, c := startCluster(t, tidemarktest.Config{Brokers: 1, Settings: settings})
	nodeFile := authtest.PropertiesFile(t, ca.Client("SCRAM-SHA-512", "node"))
	node, ann := "--command-config="+nodeFile, "--command-config="+authtest.PropertiesFile(t, ca.Client("SCRAM-SHA-512", "ann"))
	sh.piping(authtest.Password("ann")).run("users set-password ann", node).ok()
	sh.run("topics --create --topic orders --partitions 1", node).ok()
	sh.run("acls --add --allow-principal User:ann --topic orders --cluster", node).ok()
	conn := &connection{app: new(app), bootstrap: c.Addrs()[0], configFile: nodeFile}
	producer, err := conn.open(testkit.Context(t), kgo.TransactionalID("billing-1"), kgo.TransactionTimeout(10*testTimeout))
	testkit.Check(t, err)
	defer producer.Close()
	openTransactionOf(t, producer.Kafka)

	unchecked := func() {
		t.Helper()
		sh.run("transactions blocking", ann).ok("Unknown", "could not be checked").omits("Hanging")
		sh.run("transactions blocking --json", ann).ok(`"unchecked":true`)
		sh.run("transactions abort --topic orders --partition 0 --start-offset 0 --yes", ann).exits(exitFailed, "nothing was aborted", "could not be checked")
	}
	unchecked()
	sh.run("acls --add --allow-principal User:ann --transactional-id * --operation Describe", node).ok()
	sh.run("transactions blocking", ann).ok("billing-1", "Ongoing")
	sh.run("acls --add --deny-principal User:ann --transactional-id billing --resource-pattern-type prefixed", node).ok()
	unchecked()
	testkit.Check(t, producer.Kafka.EndTransaction(testkit.Context(t), kgo.TryCommit))
}

func TestTransactionsRefusesBadArguments(t *testing.T) {
	sh, _ := transactionCluster(t, map[string]string{})
	for _, line := range []string{
		"lost", "describe", "describe --transactional-id=", "abort", "abort --topic orders", "list --transactional-id-pattern (",
		"abort --transactional-id a --topic orders --partition 0 --start-offset 0",
	} {
		sh.run("transactions " + line).exits(exitUsage)
	}
	sh.run("transactions describe --transactional-id nobody").exits(exitFailed, "does not exist")
	sh.run("transactions blocking --topic nothing").exits(exitFailed, "does not exist")
	sh.run("transactions abort --topic orders --partition 5 --start-offset 0").exits(exitFailed, "does not exist")
}
