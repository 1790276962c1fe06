package remote

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// unmount empties the bucket, and returns what puts its objects back in the place of any others.
func (b *broker) unmount() (mount func()) {
	empty := func() map[string][]byte {
		objects := map[string][]byte{}
		for _, key := range b.objects("") {
			data, err := bucket.Read(b.t.Context(), b.bucket, key)
			b.ok(err)
			objects[key] = data
			b.ok(b.bucket.Delete(b.t.Context(), key))
		}
		return objects
	}
	objects := empty()
	return func() {
		empty()
		for key, data := range objects {
			b.ok(bucket.Write(b.t.Context(), b.bucket, key, data))
		}
	}
}

func (b *broker) wantNamed(err error) {
	b.t.Helper()
	b.want(err != nil && strings.Contains(err.Error(), b.prefix), "got %v, want an error that names %s", err, b.prefix)
}

func TestMissingFolderIsAnErrorUntilItIsBack(t *testing.T) {
	for name, leader := range map[string]func(*broker) *broker{
		"the same leader":  func(b *broker) *broker { return b },
		"in a later epoch": func(b *broker) *broker { b.lead(1); return b },
		"a new replica":    func(b *broker) *broker { return b.successor(1, 40) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(b *broker) {
				b.fill(20)
				b.maintain()
				b.fill(20)
				mount := b.unmount()
				b = leader(b)
				for range 3 {
					time.Sleep(time.Minute)
					b.wantNamed(b.tryMaintain())
					m, err := b.Load(b.t.Context(), nil)
					b.want(err != nil || m.Start == 0, "readers are shown %+v", m)
				}
				b.wantNamed(b.AdvanceStart(b.t.Context(), 19))
				b.want(b.local.Start() == 20 && len(b.objects(objectsFolder)) == 0, "the local log starts at %d, and the bucket has %q", b.local.Start(), b.objects(""))
				mount()
				b.maintain()
				b.wantRange(0, 40)
			})
		})
	}
}

func TestDeletingTheMissingRecordsLetsUploadsGoOn(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(20)
		b.maintain()
		b.fill(20)
		b.unmount()
		b.lead(1)
		b.ok(b.AdvanceStart(b.t.Context(), 20))
		b.maintain()
		b.wantRange(20, 40)
	})
}

func TestTieringBeginsAtTheLocalStart(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(40)
		b.ok(b.local.AdvanceStart(20))
		b.configure(config.TieredKey, "true")
		b.lead(1)
		b.maintain()
		b.wantRange(20, 40)
	}, config.TieredKey, "false")
}

func TestBackupStartsOverInAnEmptiedBucket(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(20)
		b.maintain()
		b.unmount()
		b.fill(20)
		b.wantNamed(b.tryMaintain())
		b.maintain()
		b.wantRange(0, 40)
	}, config.TieredKey, "false", config.BackupKey, "true")
}

func TestNothingLeavesTheDiskOnceTheManifestHasVanished(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(20)
		b.maintain()
		b.unmount()
		b.fill(20)
		b.wantNamed(b.tryMaintain())
		b.want(b.local.Start() == 0, "the local log starts at %d", b.local.Start())
		b.maintain()
		b.wantRange(0, 40)
	}, "local.retention.bytes", "2000")
}

// One leader had another bucket, and left the first records to that. An old unclean election is no excuse.
func TestRangeThatWentToAnotherBucketIsNeverSkipped(t *testing.T) {
	run(t, func(b *broker) {
		b.state.Unclean, b.state.LossEpoch = true, 1
		b.lead(1)
		b.fill(20)
		_, err := b.Load(b.t.Context(), nil)
		b.ok(err)
		mount := b.unmount()
		b.lead(2)
		b.maintain()
		mount()
		for epoch := int32(3); epoch < 6; epoch++ {
			b.lead(epoch)
			b.maintain()
			b.want(b.Manifest().Start == 0, "in epoch %d the log starts at %d", epoch, b.Manifest().Start)
			_, err := b.Read(b.t.Context(), b.Manifest(), Query{Limit: math.MaxInt64, AtLeastOne: true})
			b.wantNamed(err)
		}
		time.Sleep(7 * 24 * time.Hour)
		b.maintain()
		b.wantRange(20, 20)
	})
}

// A cluster that is founded again, or a second one made from the same files, has the same cluster id.
func TestDeletedTopicIsCleanedUpOnlyByItsOwnCluster(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(20)
		b.maintain()
		clean := func(term byte, remembered bool) int {
			b.ok(b.tier.CleanDeleted(b.t.Context(), Topics{
				Cluster: b.cluster, Terms: [][16]byte{{term}}, Exists: func([16]byte) bool { return false },
				WasDeleted:   func([16]byte) bool { return remembered },
				RestoredFrom: func([16]byte) ([]Location, bool) { return nil, false },
			}))
			time.Sleep(b.node.DeletedRetention)
			return len(b.objects(""))
		}
		marked := clean(1, true)
		b.want(clean(2, false) == marked, "the other cluster left %q", b.objects(""))
		b.want(clean(1, false) == 0, "its own cluster left %q", b.objects(""))
	})
}

func TestIdleBackupsStartOverInAnEmptiedBucket(t *testing.T) {
	settings := []string{config.TieredKey, "false", config.BackupKey, "true"}
	run(t, func(b *broker) {
		all := []*broker{b}
		for i := range 20 {
			other := newBroker(b.t, b.bucket, fmt.Sprint("other", i), 0, settings...)
			other.Log = b.tier.Lead(b.t.Context(), other.cluster, 0, other.local, other)
			all = append(all, other)
		}
		pass := func(period time.Duration) {
			for start := time.Now(); time.Since(start) < period; time.Sleep(b.tier.Interval()) {
				for _, each := range all {
					_ = each.tryMaintain() // Each reports its vanished manifest once.
				}
			}
		}
		for _, each := range all {
			each.fill(5)
		}
		pass(time.Minute)
		b.countRequests()
		pass(time.Minute)
		b.want(b.requests.Load() <= 2, "idle partitions made %d requests", b.requests.Load())

		b.unmount()
		b.Log = b.tier.Lead(b.t.Context(), b.cluster, 1, b.local, b) // Its new manifest must not pass for all.
		pass(2 * time.Minute)
		b.want(len(b.objects(segmentSuffix)) == len(all), "the bucket has %q", b.objects(segmentSuffix))
	}, settings...)
}

// Any record may have been in the missing range, so no later one is the answer.
func TestSearchByTimeNeverSkipsAMissingRange(t *testing.T) {
	run(t, func(b *broker) {
		gap := Entry{Base: 1, Next: 2, MaxTimestamp: -1}
		for _, after := range []int64{1, pageEntries} { // With the second, the range is inside a page.
			m := new(Manifest)
			b.ok(errors.Join(b.add(b.t.Context(), m, Entry{Next: 1, MaxTimestamp: -1, Lost: true}), b.add(b.t.Context(), m, gap)))
			for range after {
				b.ok(b.add(b.t.Context(), m, Entry{Base: m.Next, Next: m.Next + 1, MaxTimestamp: -1, Lost: true}))
			}
			_, err := b.OffsetForTime(b.t.Context(), m, 1, m.Next)
			b.wantNamed(err)
			_, err = b.MaxTimestamp(b.t.Context(), m, &storage.Found{Offset: m.Next, Timestamp: 1}, m.Next)
			b.wantNamed(err)
		}
	})
}
