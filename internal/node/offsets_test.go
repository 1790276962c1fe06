package node

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/testkit/rig"
)

func TestAnIdleGroupLosesOnlyOffsetsWhoseRecordsAreGone(t *testing.T) {
	ctx := rig.Context(t)
	cfg, _, err := config.FromMap(map[string]string{
		"log.dirs": t.TempDir(), "listeners": "PLAINTEXT://127.0.0.1:0",
		"offsets.topic.num.partitions": "1", "offsets.retention.check.interval.ms": "20",
	})
	rig.Check(t, err)
	n, err := Start(Options{Config: cfg, FS: vfs.OS(), Network: wire.TCP(), Logger: slog.New(slog.DiscardHandler)})
	rig.Check(t, err)
	defer func() { rig.Check(t, n.Stop()) }()
	rig.Check(t, n.AwaitReady(ctx))
	client, err := kgo.NewClient(kgo.SeedBrokers(n.Image().Broker(cfg.ID).InternalAddress()), kgo.RetryBackoffFn(rig.Backoff))
	rig.Check(t, err)
	defer client.Close()
	admin := kadm.NewClient(client)

	_, err = admin.CreateTopic(ctx, 1, 1, nil, "orders")
	rig.Check(t, err)
	rig.Check(t, client.ProduceSync(ctx, &kgo.Record{Topic: "orders"}, &kgo.Record{Topic: "orders"}, &kgo.Record{Topic: "orders"}).FirstErr())
	at := func(offset int64) kadm.Offsets { return kadm.OffsetsList{{Topic: "orders", At: offset}}.Offsets() }
	rig.Check(t, rig.Await(ctx, func() error { return admin.CommitAllOffsets(ctx, "kept", at(2)) }))
	rig.Check(t, admin.CommitAllOffsets(ctx, "overtaken", at(1)))
	hasty := *n.config.Load()
	hasty.Groups.OffsetsRetention = time.Millisecond // in place of the default week
	n.config.Store(&hasty)
	_, err = admin.DeleteRecords(ctx, at(2))
	rig.Check(t, err)
	rig.Check(t, rig.Await(ctx, func() error {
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
