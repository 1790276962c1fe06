package mirror_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestMoveFromTidemark(t *testing.T) { move(t, single(t)) }

// move is a whole migration, from a source whose cleaner is quick.
func move(t *testing.T, from *cluster) {
	to := start(t, tidemarktest.Config{})
	from.create("orders", 3, "retention.ms=-1", "max.message.bytes=2000000")
	from.create("prices", 1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0.01")
	from.create("payments", 1)

	// Orders: one partition for each of all codecs, a start inside a batch, and nothing left.
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		testkit.Check(t, from.send(from.client(kgo.ProducerBatchCompression(codec)), "orders", 0, strings.Repeat("a", 200), strings.Repeat("b", 200)))
	}
	from.write("orders", 1, "old")
	batched := from.client(kgo.ManualFlushing())
	for i := range 5 {
		batched.Produce(from.ctx, &kgo.Record{Topic: "orders", Partition: 1, Value: fmt.Append(nil, i)}, nil)
	}
	testkit.Check(t, batched.Flush(from.ctx))
	from.write("orders", 2, "x", "y", "z")
	deleted, err := from.DeleteRecords(from.ctx, kadm.OffsetsList{{Topic: "orders", Partition: 1, At: 3}, {Topic: "orders", Partition: 2, At: 3}}.Offsets())
	testkit.Check(t, errors.Join(err, deleted.Error()))

	from.write("prices", 0, "a=1", "b=1", "a=2", "a=3", "b=2", "a=4")
	ticks := 0
	testkit.Eventually(t, func() error {
		ticks++
		from.write("prices", 0, fmt.Sprintf("tick%d=", ticks))
		return differs("prices", from.values("prices", 0)[:2], "[4:b=2 5:a=4]")
	})

	payer := from.client(kgo.TransactionalID("payer"))
	pay := func(text string) {
		testkit.Check(t, payer.BeginTransaction())
		testkit.Check(t, from.send(payer, "payments", 0, text))
	}
	pay("kept")
	testkit.Check(t, payer.EndTransaction(from.ctx, kgo.TryCommit))
	pay("aborted")
	testkit.Check(t, payer.EndTransaction(from.ctx, kgo.TryAbort))
	pay("undecided")

	consume := func(c *cluster, n int) (last *kgo.Record) {
		member := c.client(kgo.ConsumerGroup("shipping"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
		defer member.Close()
		for n > 0 {
			fetches := member.PollRecords(c.ctx, 1)
			testkit.Check(c.t, fetches.Err())
			for r := range fetches.RecordsAll() {
				if r.Partition == 0 {
					last, n = r, n-1
				}
			}
		}
		testkit.Check(c.t, member.CommitRecords(c.ctx, last))
		return last
	}
	expect(t, "last offset read on the source", consume(from, 7).Offset, 6)

	mirror(from, to).exits(0, "Lag: 0. Topics: 3. Groups: 1.", "orders 3", "mirrored", "--cut-over")
	expect(t, "settings", []string{to.setting("orders", "max.message.bytes"), to.setting("prices", "cleanup.policy")}, "[2000000 compact]")
	stable, err := to.ListCommittedOffsets(to.ctx, "payments")
	testkit.Check(t, err)
	expect(t, "last stable offset", stable["payments"][0].Offset, 4)
	mirror(from, to, "--cut-over").exits(1, "payments-0 has a transaction open at offset 4")

	// Nobody else gets in, not even the marker of an older client, which enlists a partition before it writes.
	intruder := to.client(kgo.TransactionalID("intruder"), kgo.MaxVersions(kversion.V3_7_0()))
	testkit.Check(t, intruder.BeginTransaction())
	for _, producer := range []*kgo.Client{to.plain, intruder} {
		if err := to.send(producer, "orders", 0, "intruding"); !errors.Is(err, kerr.PolicyViolation) {
			t.Fatalf("a write to a mirrored topic gives %v", err)
		}
	}
	testkit.Check(t, intruder.EndTransaction(to.ctx, kgo.TryAbort))
	testkit.Eventually(t, func() error {
		described, err := to.DescribeTransactions(to.ctx, "intruder")
		return errors.Join(err, differs("state", described["intruder"].State, "CompleteAbort"))
	})

	testkit.Check(t, payer.EndTransaction(from.ctx, kgo.TryCommit))
	testkit.Eventually(t, func() error { return differs("payments", from.span("payments", 0), "[0 6]") })
	from.write("orders", 0, "last")
	mirror(from, to, "--cut-over").exits(0, "cut over")
	mirror(from, to, "--cut-over").exits(0, "payments 1 0 B 0 cut over")
	for topic, partitions := range map[string]int32{"orders": 3, "prices": 1, "payments": 1} {
		for p := range partitions {
			to.expectCopyOf(from, topic, p)
		}
	}
	expect(t, "payments", to.values("payments", 0), "[0:kept 4:undecided]")
	expect(t, "first offset read on the target", consume(to, 1).Offset, 7)

	testkit.Check(t, to.send(to.client(), "orders", 2, "new"))
	expect(t, "orders", to.values("orders", 2), "[3:new]")
}

func TestFollowsThroughKillsAndFailoversUntilTheCutOver(t *testing.T) {
	from, to := start(t, tidemarktest.Config{}), start(t, tidemarktest.Config{})
	from.create("events", 2)
	producer, written := from.client(), int64(0)
	writeAndAwait := func(meanwhile func()) {
		for i := range 40 {
			if written++; i == 20 {
				meanwhile()
			}
			testkit.Check(t, from.send(producer, "events", 0, fmt.Sprint(written)))
		}
		testkit.Eventually(t, func() error { return differs("copy", to.span("events", 0)[1], written) })
	}
	follower := mirror(from, to, "--follow")
	writeAndAwait(func() {})
	writeAndAwait(func() {
		follower.kill()
		follower = mirror(from, to, "--follow")
	})
	rival := mirror(from, to, "--follow")
	writeAndAwait(func() { to.nodes.Kill(to.nodes.Leader("events", 0)) })
	writeAndAwait(func() { from.nodes.Kill(from.nodes.Leader("events", 0)) })
	rival.kill()
	rival.exits(0)

	from.commit("readers", "events", 33, 5)
	_, err := from.AlterTopicConfigs(from.ctx, []kadm.AlterConfig{{Name: "retention.bytes", Value: new("123456789")}}, "events")
	testkit.Check(t, err)
	testkit.Eventually(t, func() error {
		return differs("offset and setting", to.committed("readers", "events")+" "+to.setting("events", "retention.bytes"), "33 note 123456789")
	})
	mirror(from, to, "--cut-over").exits(0)
	follower.exits(0, "cut over")
	to.expectCopyOf(from, "events", 0)
}

func TestResumesAfterItsProcessIsKilled(t *testing.T) {
	from, to := single(t), single(t)
	from.create("events", 1)
	producer, written := from.client(), 0
	write := func() {
		testkit.Check(t, from.send(producer, "events", 0, fmt.Sprint(written)))
		written++
	}
	for range 3 {
		write()
		follower, goal := to.spawn(mirrorArgs(from, to, "--follow")...), int64(written)
		// The source is written all along, so the kill finds the process at work.
		testkit.Eventually(t, func() error {
			write()
			ends, err := to.ListEndOffsets(to.ctx, "events")
			write()
			return errors.Join(err, differs("caught up", ends["events"][0].Offset > goal, true))
		})
		follower.kill()
		<-follower.done
	}
	write()
	mirror(from, to, "--cut-over").exits(0)
	to.expectCopyOf(from, "events", 0)
	expect(t, "records", len(to.values("events", 0)), written)
}

func TestAbortByHandIsRefusedUntilTheMirrorIsGivenUp(t *testing.T) {
	from, to := single(t), single(t)
	from.create("payments", 1)
	payer := from.client(kgo.TransactionalID("payer"))
	testkit.Check(t, payer.BeginTransaction())
	testkit.Check(t, from.send(payer, "payments", 0, "undecided"))
	mirror(from, to).exits(0)
	abort := append(strings.Fields("transactions abort --topic payments --partition 0 --start-offset 0 --yes --bootstrap-server"), to.addrs[0])
	to.run(abort...).exits(1, "nothing was aborted", "is being mirrored")
	expect(t, "offsets", to.span("payments", 0), "[0 1]")

	_, err := to.AlterTopicConfigs(to.ctx, []kadm.AlterConfig{{Op: kadm.DeleteConfig, Name: "tidemark.mirror"}}, "payments")
	testkit.Check(t, err)
	testkit.Eventually(t, func() error { return to.importTo(apikey.ImportPartition{Topic: "payments"}).Err() }) // The leader has heard.
	to.run(abort...).exits(0, "Aborted")
	to.write("payments", 0, "next")
	expect(t, "records", to.values("payments", 0), "[2:next]")
}

func TestLaterRunsBringNewTopicsPartitionsAndOffsets(t *testing.T) {
	from := start(t, tidemarktest.Config{Brokers: 1, Settings: map[string]string{"log.retention.hours": "-1"}})
	to := single(t)
	from.create("app.a", 2)
	from.create("other", 1)
	to.create("app.a", 1)
	from.write("app.a", 0, "1", "2", "3", "4")
	from.commit("rewound", "app.a", 3, 0)
	from.commit("moved", "app.a", 1, 0)
	from.commit("ahead", "app.a", 99, 0)
	mirror(from, to, "--include", `app\..*`).exits(0, "Topics: 1. Groups: 3.")
	expect(t, "the source brokers' retention", to.setting("app.a", "retention.ms"), "-1")

	from.create("app.b", 1)
	_, err := from.UpdatePartitions(from.ctx, 3, "app.a")
	testkit.Check(t, err)
	testkit.Check(t, from.send(from.client(kgo.DisableIdempotentWrite()), "app.a", 2, "5"))
	from.commit("rewound", "app.a", 1, 0)
	to.commit("moved", "app.a", 3, 0)
	mirror(from, to, "--include", `app\..*`, "--json").exits(0, `"topic":"app.b"`)
	to.expectCopyOf(from, "app.a", 2)
	expect(t, "offsets", []string{to.committed("rewound", "app.a"), to.committed("moved", "app.a"), to.committed("ahead", "app.a")}, "[1 note 3 note 4 note]")
	topics, err := to.ListTopics(to.ctx)
	testkit.Check(t, err)
	expect(t, "topics", topics.Names(), "[app.a app.b]")
}

// Both clusters count producers from 0, so a local producer's first batch looks just like a retry of the imported one.
func TestImportedProducersNeverPassForLocalOnes(t *testing.T) {
	from, to := single(t), single(t)
	from.create("orders", 1)
	to.create("local", 1)
	local := to.client()
	testkit.Check(t, from.send(from.client(), "orders", 0, "imported"))
	testkit.Check(t, to.send(local, "local", 0, "x"))
	expect(t, "the local producer's id", to.read("local", 0)[0].ProducerID, from.read("orders", 0)[0].ProducerID)
	mirror(from, to, "--cut-over").exits(0)
	testkit.Check(t, to.send(local, "orders", 0, "local"))
	expect(t, "records", to.values("orders", 0), "[0:imported 1:local]")
}

func TestRefusals(t *testing.T) {
	from, to, other := single(t), single(t), single(t)
	for _, topic := range []string{"fine", "taken", "wide"} {
		from.create(topic, 1)
		from.write(topic, 0, "theirs")
	}
	to.create("taken", 1)
	to.write("taken", 0, "ours")
	to.create("wide", 2)
	mirror(from, to, "--topic", "fine,taken").exits(1, "taken holds other data")
	mirror(from, to, "--topic", "wide").exits(1, "its keys would move")
	mirror(from, to, "--topic", "missing").exits(1, `no topic "missing"`)
	mirror(from, to, "--include", "fin").exits(1, "must match the whole name")
	mirror(from, to, "--include", "(").exits(2, "--include")
	mirror(from, to, "--follow", "--cut-over").exits(2)
	mirror(from, from).exits(1, "the same cluster")
	to.write("taken", 0, "still ours")
	topics, err := to.ListTopics(to.ctx)
	testkit.Check(t, err)
	expect(t, "topics", topics.Names(), "[taken wide]")

	mirror(from, to, "--topic", "fine").exits(0)
	to.run("topics", "--alter", "--topic", "fine", "--partitions", "2", "--bootstrap-server", to.addrs[0]).exits(1, "is being mirrored")
	grown, err := to.UpdatePartitions(to.ctx, 2, "fine")
	testkit.Check(t, err)
	expect(t, "another tool's partitions are refused", errors.Is(grown["fine"].Err, kerr.PolicyViolation), "true")
	state := to.setting("fine", "tidemark.mirror")
	to.importTo(apikey.ImportPartition{Topic: "fine", Mirror: state, From: 1, Batches: batchAt(1, "lost on the source")})
	mirror(from, to, "--topic", "fine").exits(1, "so it has lost records")

	// A write that slips in just before a topic is claimed is found, and the topic is given back.
	source, err := from.Metadata(from.ctx)
	testkit.Check(t, err)
	claim := "claimed:0:" + source.Cluster + "/" + metadata.FormatID(source.Topics["taken"].ID)
	_, err = to.AlterTopicConfigs(to.ctx, []kadm.AlterConfig{{Name: "tidemark.mirror", Value: &claim}}, "taken")
	testkit.Check(t, err)
	mirror(from, to, "--topic", "taken").exits(1, "taken holds other data")
	to.write("taken", 0, "ours again")

	other.create("fine", 1)
	mirror(other, to).exits(1, "a copy of another cluster's")
	_, err = from.DeleteTopic(from.ctx, "fine")
	testkit.Check(t, err)
	from.create("fine", 1)
	mirror(from, to, "--topic", "fine").exits(1, "an earlier topic of that name")
}

func TestImportTakesTheRightToAlterTheCluster(t *testing.T) {
	from := single(t)
	to := start(t, tidemarktest.Config{Brokers: 1, Settings: map[string]string{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "allow.everyone.if.no.acl.found": "true",
	}})
	from.create("orders", 1)
	from.create("new", 1)
	mirror(from, to, "--topic", "orders").exits(0)
	from.write("orders", 0, "x")
	restrict := func(acls *kadm.ACLBuilder) {
		_, err := to.CreateACLs(to.ctx, acls.ResourcePatternType(kadm.ACLPatternLiteral))
		testkit.Check(t, err)
	}
	restrict(kadm.NewACLs().Topics("orders").Allow("User:*").Operations(kadm.OpDescribe, kadm.OpDescribeConfigs, kadm.OpAlterConfigs))
	mirror(from, to, "--topic", "orders").exits(1, "import to orders-0: Not authorized")
	restrict(kadm.NewACLs().Clusters().Allow("User:*").Operations(kmsg.ACLOperationClusterAction, kadm.OpCreate))
	for _, topic := range []string{"orders", "new"} {
		mirror(from, to, "--topic", topic).exits(1, "takes the Alter right on the cluster")
	}
	expect(t, "offsets", to.span("orders", 0), "[0 0]")
}
