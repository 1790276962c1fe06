package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestAListOfThrottledReplicasThatNoRequestHoldsIsRefusedWithItsCure(t *testing.T) {
	t.Parallel()
	c := tidemarktest.Start(t, tidemarktest.Config{Brokers: 1})
	sh, ctx := through(t, c, 1), testkit.Context(t)
	sh.run("topics --create --topic t").ok()
	client, err := ops.Connect(ctx, testkit.Connect(t, c.Addrs()), time.Minute)
	testkit.Check(t, err)
	var moves []ops.Move
	for p := range int32(5000) {
		moves = append(moves, ops.Move{PartitionID: cluster.PartitionID{Topic: "t", Partition: p}, From: cluster.IDs{1}, To: cluster.IDs{2}})
	}
	throttle := func() error {
		view, err := client.View(ctx)
		testkit.Check(t, err)
		return client.Throttle(ctx, view, moves, 1)
	}
	if err := throttle(); err == nil || !strings.Contains(err.Error(), "throttled.replicas to *") {
		t.Fatalf("got %v", err)
	}
	sh.run("configs --alter --topic t --add-config leader.replication.throttled.replicas=*,follower.replication.throttled.replicas=*").ok()
	testkit.Eventually(t, throttle)
}
