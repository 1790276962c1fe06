package cli

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestReadsByTimeAndOfCommittedRecordsCrossTheTiers(t *testing.T) {
	t.Parallel()
	sh, c := startWithBucket(t, t.TempDir(), nil)
	sh.run("topics --create --topic orders --partitions 1 --config remote.storage.enable=true --config local.retention.ms=1").ok()
	ctx, first := testkit.Context(t), time.Now().Add(-time.Hour)
	client := c.Connect(t, testkit.Quick(kgo.TransactionalID("till"), kgo.DefaultProduceTopic("orders"))...)
	admin := kadm.NewClient(client)
	write := func(value string, at time.Duration, end kgo.TransactionEndTry) {
		testkit.Check(t, client.BeginTransaction())
		testkit.Check(t, client.ProduceSync(ctx, &kgo.Record{Value: []byte(value), Timestamp: first.Add(at)}).FirstErr())
		testkit.Check(t, client.EndTransaction(ctx, end))
	}
	wantOffset := func(want int64, list func() (kadm.ListedOffsets, error)) {
		t.Helper()
		testkit.Eventually(t, func() error {
			listed, err := list()
			if got, _ := listed.Lookup("orders", 0); err != nil || got.Err != nil || got.Offset != want {
				return fmt.Errorf("got %+v and %v, want offset %d", got, err, want) //nolint:errorlint // It may be nil.
			}
			return nil
		})
	}
	write("old", 0, kgo.TryCommit)
	write("old and aborted", time.Second, kgo.TryAbort)
	write("newest", 90*time.Minute, kgo.TryCommit)
	wantOffset(6, func() (kadm.ListedOffsets, error) { return admin.ListLocalLogStartOffsets(ctx, "orders") })
	sh.run("configs --alter --topic orders --add-config local.retention.ms=-2").ok()
	write("aborted", 2*time.Second, kgo.TryAbort)
	write("local", 3*time.Second, kgo.TryCommit)

	sh.run("consume --topic orders --from-beginning --max-messages 3 --isolation-level read_committed").prints("old\nnewest\nlocal\n")
	wantOffset(0, func() (kadm.ListedOffsets, error) {
		return admin.ListOffsetsAfterMilli(ctx, first.UnixMilli(), "orders")
	})
	wantOffset(4, func() (kadm.ListedOffsets, error) {
		return admin.ListOffsetsAfterMilli(ctx, first.Add(80*time.Minute).UnixMilli(), "orders")
	})
	wantOffset(4, func() (kadm.ListedOffsets, error) { return admin.ListMaxTimestampOffsets(ctx, "orders") })
}
