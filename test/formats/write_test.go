package formats

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// send writes one batch for each text, which is a value, key=value, or key= for a tombstone.
func (b *broker) send(producer *kgo.Client, topic string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		r := &kgo.Record{Topic: topic, Value: []byte(text)}
		if key, value, keyed := strings.Cut(text, "="); keyed && value == "" {
			r.Key, r.Value = []byte(key), nil
		} else if keyed {
			r.Key, r.Value = []byte(key), []byte(value)
		}
		testkit.Check(b.t, producer.ProduceSync(b.ctx, r).FirstErr())
	}
}

// write makes a node store some of everything, and stops it.
func write(t *testing.T) *vfs.Mem {
	disk, quiet := vfs.NewMem(), slog.New(slog.DiscardHandler)
	b := start(t, disk, quiet)
	must(b.CreateTopic(b.ctx, 1, 1, map[string]*string{"internal.segment.bytes": new("200"), "retention.ms": new("-1")}, "events"))
	must(b.CreateTopic(b.ctx, 1, 1, map[string]*string{"internal.segment.bytes": new("200"), "cleanup.policy": new("compact")}, "prices"))
	must(b.CreateTopic(b.ctx, 1, 1, nil, "payments"))
	must(b.CreateTopic(b.ctx, 2, 1, nil, "empty"))
	must(b.CreateACLs(b.ctx, kadm.NewACLs().Topics("events").Allow("User:alice").Operations(kadm.OpRead).ResourcePatternType(kadm.ACLPatternLiteral)))
	must(b.AlterUserSCRAMs(b.ctx, nil, []kadm.UpsertSCRAM{{User: "alice", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "example"}}))
	must(b.AlterClientQuotas(b.ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("alice")}}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1000}},
	}}))
	must(b.AlterBrokerConfigs(b.ctx, []kadm.AlterConfig{{Name: "message.max.bytes", Value: new("2000000")}}))
	b.send(b.client(), "events", "e0", "e1", "e2", "e3")
	b.send(b.client(), "prices", "a=1", "b=1", "a=2", "c=1", "b=", "a=3", "d=1")
	b.stop()

	b = start(t, disk, quiet) // The logs get a second epoch.
	b.send(b.client(), "events", "e4", "e5")
	must(b.DeleteRecords(b.ctx, kadm.OffsetsList{{Topic: "events", At: 3}}.Offsets()))
	time.Sleep(6 * time.Minute) // Retention and compaction have their turn.

	for _, group := range []string{"classic", "modern"} {
		opts := []kgo.Opt{kgo.ConsumerGroup(group), kgo.ConsumeTopics("events"), kgo.DisableAutoCommit(), kgo.InstanceID(group + "-1")}
		if group == "modern" {
			opts = append(opts, kgo.ServerSideBalancer())
		}
		member := b.client(opts...)
		testkit.Check(b.t, member.CommitRecords(b.ctx, member.PollRecords(b.ctx, 1).Records()...))
	}
	b.workOnQueue()
	for range 2 { // The second heartbeat gets the task.
		testkit.Check(b.t, b.joinStreams())
	}
	payer := b.client(kgo.TransactionalID("payer"), kgo.TransactionTimeout(15*time.Minute))
	for _, text := range []string{"committed", "aborted", "open"} {
		testkit.Check(b.t, payer.BeginTransaction())
		if b.send(payer, "payments", text); text != "open" {
			testkit.Check(b.t, payer.EndTransaction(b.ctx, text == "committed"))
		}
	}
	b.stop()
	return disk
}
