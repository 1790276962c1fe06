//go:build interop

package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// TestMoveInWithUsersAndBackWithMirrorMaker follows the manual both ways, with one Kafka.
func TestMoveInWithUsersAndBackWithMirrorMaker(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute) // Four JVMs start in turn.
	defer cancel()
	program, err := testkit.Kafka(ctx)
	testkit.Check(t, err)
	shared := map[string]string{
		"authorizer.class.name": authtest.Authorizer, "super.users": "User:ANONYMOUS",
		"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "1", "broker.session.timeout.ms": "60000",
	}
	theirs, err := testkit.New(ctx, testkit.Options{Program: program, Nodes: 1, Properties: shared})
	testkit.Check(t, err)
	t.Cleanup(func() { theirs.Close() })
	testkit.Check(t, theirs.Start(ctx))
	var securedAt string
	ours := testkit.Start(t, testkit.Options{Program: testkit.InProcess(), Nodes: 1, Properties: shared, Configure: func(n *testkit.Node) {
		securedAt, err = n.Reserve()
		testkit.Check(t, err)
		n.Properties["listeners"] += ",SASL_PLAINTEXT://" + securedAt
		n.Properties["listener.security.protocol.map"] = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT"
		n.Properties["sasl.enabled.mechanisms"], n.Properties["tidemark.anonymous.listeners"] = "SCRAM-SHA-512", "PLAINTEXT,CONTROLLER"
	}})
	kafka, tidemark := at(t, theirs.Addrs()), at(t, ours.Addrs())
	kafka.ctx, tidemark.ctx = ctx, ctx

	kafka.create("orders", 1, "cleanup.policy=compact,delete")
	kafka.write("orders", 0, "a=1", "b=1", "c=1")
	kafka.commit("billing", "orders", 3, -1)
	kafka.printed("acls --add --allow-principal User:shop --producer --topic orders")
	kafka.printed("configs --alter --user shop --add-config producer_byte_rate=1048576")
	for _, change := range []string{"shop --add-config SCRAM-SHA-512=[password=old]", "gone --add-config SCRAM-SHA-256=[password=x]",
		"shop --add-config SCRAM-SHA-512=[password=new]", "gone --delete-config SCRAM-SHA-256"} {
		kafka.printed("configs --alter --user " + change)
	}
	testkit.Eventually(t, func() error {
		return differs("users", strings.Fields(kafka.printed("users"))[3:], "[shop SCRAM-SHA-512 4096]")
	})
	logs, _ := filepath.Glob(filepath.Join(theirs.Node(1).Data, "__cluster_metadata-0", "*.log"))
	snapshots, _ := filepath.Glob(filepath.Join(theirs.Node(1).Data, "__cluster_metadata-0", "*.checkpoint"))
	dump, err := testkit.Tool(ctx, "dump-log", "--cluster-metadata-decoder", "--files", strings.Join(append(snapshots, logs...), ","))
	testkit.Check(t, err)
	dumped := tidemark.file(testkit.Run(t, dump).OK(t))
	mirror(kafka, tidemark, "--cut-over").exits(1, "SCRAM users shop.")
	tidemark.do("users import --from-dump "+dumped).exits(0, "shop SCRAM-SHA-512 4096 imported")
	expect(t, "users", tidemark.printed("users"), kafka.printed("users"))
	mirror(kafka, tidemark, "--cut-over").exits(0)
	for _, line := range []string{"acls --export", "configs --describe --user shop"} {
		expect(t, line, tidemark.printed(line), kafka.printed(line))
	}
	shop := testkit.Connect(t, []string{securedAt}, kgo.SASL(scram.Auth{User: "shop", Pass: "new"}.AsSha512Mechanism()))
	testkit.Check(t, tidemark.send(shop, "orders", 0, "d=1"))
	t.Log("the move in is done")

	// Kafka's copy starts at 0, so the group's offset must be translated.
	deleted, err := tidemark.DeleteRecords(ctx, kadm.OffsetsList{{Topic: "orders", At: 2}}.Offsets())
	testkit.Check(t, errors.Join(err, deleted.Error()))
	kafka.printed("topics --delete --topic orders")
	kafka.printed("acls --remove --yes --topic orders")
	// Kafka answers before its broker has applied a change.
	testkit.Eventually(t, func() error {
		return differs("topics and ACLs", kafka.printed("topics --list --exclude-internal")+kafka.printed("acls --list"), "")
	})
	kafka.do("acls --apply --yes --file "+kafka.file(tidemark.printed("acls --export"))).exits(0, "Made 3 changes.")
	stop := testkit.KeepWriting(t, shop, "orders")
	defer stop()
	startMirrorMaker(t, tidemark, kafka)
	await := func(check func() error) {
		for err := check(); err != nil; err = check() { // Asking more often would slow the JVMs.
			select {
			case <-ctx.Done():
				t.Fatal(err)
			case <-time.After(time.Second):
			}
		}
	}
	await(func() error {
		ends, _ := kafka.ListEndOffsets(ctx, "orders")
		end, _ := ends.Lookup("orders", 0)
		return differs("whether records have come", end.Offset > 0, true)
	})
	count := 2 + stop()
	tidemark.commit("billing", "orders", int64(2+count), -1)
	await(func() error {
		return differs("offset", kafka.committed("billing", "orders"), fmt.Sprint(count, " note"))
	})
	expect(t, "cleanup.policy", kafka.setting("orders", "cleanup.policy"), "compact,delete")
	values := func(c *cluster) (all []string) {
		for _, r := range c.read("orders", 0) {
			all = append(all, string(r.Key)+":"+string(r.Value))
		}
		return all
	}
	expect(t, "records", values(kafka), values(tidemark))
}

func startMirrorMaker(t *testing.T, from, to *cluster) {
	jars, err := testkit.Jars(t.Context(), "test", "interop", "clients", "mirrormaker", "pom.xml")
	testkit.Check(t, err)
	logging, err := testkit.Path("test", "kafka", "log4j2.properties")
	testkit.Check(t, err)
	settings := testkit.ManualProperties(t, "migration.md", "tidemark:9092", from.addrs[0], "kafka:9092", to.addrs[0])[0]
	settings["plugin.discovery"], settings["offset.storage.partitions"], settings["status.storage.partitions"] = "service_load", "1", "1"
	for prefix := range strings.SplitSeq(",checkpoints.topic.,heartbeats.topic.,offset-syncs.topic.,offset.storage.,status.storage.,config.storage.", ",") {
		settings[prefix+"replication.factor"] = "1"
	}
	cmd := testkit.Command(t.Context(), slices.Concat([]string{"java", "-cp", jars, "-Dlog4j2.configurationFile=" + logging}, testkit.ShortLivedJVM(),
		[]string{"org.apache.kafka.connect.mirror.MirrorMaker", authtest.PropertiesFile(t, settings)})...)
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	testkit.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The test's context has killed it.
}
