package remote

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

func backedUpTable() []string {
	return []string{"cleanup.policy", "compact", "delete.retention.ms", "1000", "min.cleanable.dirty.ratio", "0", config.TieredKey, "false", config.BackupKey, "true"}
}

// addKeys appends records whose keys are new.
func (b *broker) addKeys(n int) {
	for range n {
		b.appendRecord(nil, batch.Record{Key: fmt.Append(nil, b.local.End()), Value: make([]byte, 30)})
	}
}

func (b *broker) compact() {
	_, err := b.local.Compact(b.t.Context(), storage.Compaction{BufferBytes: 1 << 20, PurgeBelow: b.state.Purged})
	b.ok(err)
}

// purge deletes a key and drops its tombstone, after which the log is uploaded anew.
func (b *broker) purge(key string) { b.purgeAfter(key, 20) }

// purgeAfter is purge with so many new keys behind the tombstone.
func (b *broker) purgeAfter(key string, keys int) {
	b.appendRecord(nil, batch.Record{Key: []byte(key)})
	b.addKeys(keys)
	b.compact()
	time.Sleep(time.Minute)
	b.state.Purged = b.local.Compacted()
	b.compact()
	b.maintain()
}

// keys returns those that have a value in the bucket.
func (b *broker) keys() map[string]bool {
	keys := map[string]bool{}
	b.ok(b.Download(b.Manifest(), 0, time.Minute, func(result Result) error {
		return eachBatch(result.Batches, func(data batch.Batch) error {
			for r, err := range data.Records() {
				b.ok(err)
				if keys[string(r.Key)] = true; r.Value == nil {
					delete(keys, string(r.Key))
				}
			}
			return nil
		})
	}))
	return keys
}

var errInterrupted = errors.New("interrupted")

// importFrom imports in a new leader epoch, and is interrupted once the log has reached an offset.
func (b *broker) importFrom(source *broker, until int64) error {
	b.lead(b.epoch + 1)
	return b.Import(config.Restore{Cluster: source.cluster, TopicID: source.at.TopicID}, func(int64, int64) {}, func(batches []byte) error {
		if b.local.End() >= until {
			return errInterrupted
		}
		defer func() { b.local.SetHighWatermark(b.local.End()) }()
		return b.local.AppendImported(batches, b.epoch)
	})
}

func TestResumedImportRevivesNoKey(t *testing.T) {
	for name, c := range map[string]struct {
		interruptedAt int64
		meanwhile     func(source *broker) *broker
		want          error
	}{
		"the source stands still":                    {10, func(b *broker) *broker { return b }, nil},
		"it goes on":                                 {10, func(b *broker) *broker { b.addKeys(20); b.maintain(); return b }, nil},
		"it drops a tombstone":                       {10, func(b *broker) *broker { b.purge("1"); return b }, ErrSourceChanged},
		"it drops one before any record is imported": {0, func(b *broker) *broker { b.purge("1"); return b }, nil},
		"it deletes all that was imported": {10, func(b *broker) *broker {
			b.ok(b.local.AdvanceStart(40))
			b.purge("45")
			return b
		}, nil},
		"an unclean leader writes another history": {60, func(b *broker) *broker {
			next := b.successor(1, 40, backedUpTable()...)
			next.state.Unclean = true
			next.appendRecord(nil, batch.Record{Key: []byte("1")})
			next.addKeys(50)
			next.maintain()
			return next
		}, ErrSourceChanged},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(source *broker) {
				source.addKeys(50)
				source.purge("0")
				restored := newBroker(source.t, source.bucket, "new", 0, backedUpTable()...)
				source.want(errors.Is(restored.importFrom(source, c.interruptedAt), errInterrupted), "the import was not interrupted")
				source = c.meanwhile(source)
				err := restored.importFrom(source, config.Unlimited)
				if err == nil {
					restored.ok(restored.local.AdvanceStart(source.Manifest().Start))
					restored.maintain()
					source.want(maps.Equal(restored.keys(), source.keys()), "the import has the keys %v, and its source %v", restored.keys(), source.keys())
				}
				source.want(errors.Is(err, c.want), "the import gave %v, want %v", err, c.want)
			}, backedUpTable()...)
		})
	}
}

func TestKeyThatIsCompactedDuringANewCopyStaysInTheBucket(t *testing.T) {
	run(t, func(b *broker) {
		b.addKeys(300)
		b.maintain()
		var once sync.Once
		b.bucket.SetFaults(func(op bucket.Op, _ string) bucket.Fault {
			if op == bucket.OpStat {
				once.Do(func() {
					b.appendRecord(nil, batch.Record{Key: []byte("290"), Value: []byte("new")})
					b.addKeys(20)
					b.compact()
				})
			}
			return bucket.Fault{}
		})
		b.purge("0")
		b.want(b.keys()["290"] && !b.keys()["0"], "the bucket has the keys %v", b.keys())
	}, backedUpTable()...)
}
