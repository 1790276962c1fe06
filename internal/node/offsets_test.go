package node_test

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestAnIdleGroupLosesOnlyOffsetsWhoseRecordsAreGone(t *testing.T) {
	ctx := testkit.Context(t)
	c := testkit.Start(t, testkit.Options{Program: testkit.InProcess(), Nodes: 1, Properties: map[string]string{
		"offsets.topic.num.partitions": "1", "offsets.retention.check.interval.ms": "20",
	}})
	client := c.Connect(t, testkit.Quick()...)
	admin := kadm.NewClient(client)
	testkit.CreateTopic(t, admin, "orders", 1, 1)
	testkit.Check(t, client.ProduceSync(ctx, &kgo.Record{Topic: "orders"}, &kgo.Record{Topic: "orders"}, &kgo.Record{Topic: "orders"}).FirstErr())
	at := func(offset int64) kadm.Offsets { return kadm.OffsetsList{{Topic: "orders", At: offset}}.Offsets() }
	testkit.Check(t, testkit.Await(ctx, func() error { return admin.CommitAllOffsets(ctx, "kept", at(2)) }))
	testkit.Check(t, admin.CommitAllOffsets(ctx, "overtaken", at(1)))
	c.Node(1).Server().SetOffsetsRetention(time.Millisecond)
	_, err := admin.DeleteRecords(ctx, at(2))
	testkit.Check(t, err)
	testkit.Check(t, testkit.Await(ctx, func() error {
		groups, err := admin.ListGroups(ctx)
		if _, left := groups["overtaken"]; left {
			return errors.New("the group whose record is gone has not expired")
		}
		return err
	}))
	offsets, err := admin.FetchOffsets(ctx, "kept")
	if o, _ := offsets.Lookup("orders", 0); o.At != 2 {
		t.Errorf("the group whose record remains has offset %d (%v)", o.At, err)
	}
}
