package remote

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
)

func TestAHundredThousandObjectsMakeASmallManifest(t *testing.T) {
	run(t, func(b *broker) {
		const objects = 100_000
		b.ok(b.apply(b.t.Context(), func(m *Manifest) (_ bool, err error) {
			m.Tiered, m.Epochs = true, epoch.History{{}}
			for i := int64(0); i < objects && err == nil; i++ {
				err = b.add(b.t.Context(), m, Entry{Name: "0-0-0-.segment", Base: i, Next: i + 1, Bytes: 1, IndexAt: 1, Size: 2, Arrival: time.Now().UnixMilli()})
			}
			return true, err
		}))
		b.ok(b.local.Reset(objects))
		b.lead(1)
		b.countRequests()
		b.ok(b.tryMaintain())
		b.ok(b.tryMaintain())
		m := b.Manifest()
		b.want(b.requests.Load() == 3 && m.Bytes() == objects && len(m.Entries) <= 4*pageEntries,
			"a new leader made %d requests, and holds %d entries of %d bytes", b.requests.Load(), len(m.Entries), m.Bytes())
		e, err := b.reader(b.t.Context(), m).entryAt(54_321)
		b.want(err == nil && e.Base == 54_321 && b.requests.Load() == 6, "after %d requests, the search gave %+v and %v", b.requests.Load(), e, err)
	})
}

func TestTreeKeepsItsEntriesThroughAddsTrimsAndCuts(t *testing.T) {
	run(t, func(b *broker) {
		rng, m := rand.New(rand.NewPCG(1, 2)), new(Manifest)
		r, start, next := b.reader(b.t.Context(), m), int64(0), int64(0)
		for range 60 {
			for range rng.IntN(300) {
				b.ok(b.add(b.t.Context(), m, Entry{Name: "0-0-0-.segment", Base: next, Next: next/3*3 + 3, IndexAt: 1, Size: 2}))
				next = next/3*3 + 3
			}
			if at := rng.Int64N((next-start)/8 + 1); rng.IntN(2) == 0 {
				start += at
				b.ok(r.trim(start))
			} else {
				next -= at
				b.ok(r.cut(next))
			}
			_, err := decodeManifest(encode(m))
			b.want(err == nil && m.Start == start && m.Next == next && len(m.Entries) < 6*pageEntries, "%d..%d became %+v: %v", start, next, m, err)
			for offset := start; offset < next; offset += 1 + rng.Int64N(200) {
				e, err := r.entryAt(offset)
				b.want(err == nil && e.Level == 0 && e.Base <= offset && offset < e.Next, "offset %d is in %+v: %v", offset, e, err)
			}
		}
	})
}

func TestRecordsThatAnUncleanLeaderLacksAreCutAndKept(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(50)
		next := b.successor(1, 25)
		next.state.Unclean = true
		b.maintain()
		next.fill(10)
		next.maintain()
		next.wantRange(0, 35)
		b.want(next.values()[24] == valueOf("cluster", 0, 24) && next.values()[25] == valueOf("cluster", 1, 25), "the histories are mixed: %v", next.values())
		b.want(len(b.objects("superseded/")) == 1 && len(b.objects(segmentSuffix)) == 7, "the bucket has %q", b.objects(""))
		time.Sleep(b.node.DeletedRetention)
		next.maintain()
		b.want(len(b.objects(segmentSuffix)) == 5, "the bucket has %q", b.objects(""))
	})
}

func TestOldStartHidesNothingThatAnUncleanLeaderWrote(t *testing.T) {
	for _, start := range []int64{30, 50} {
		for _, written := range []int{20, 70} {
			run(t, func(b *broker) {
				b.fill(50)
				b.ok(b.AdvanceStart(b.t.Context(), start))
				b.maintain()
				empty := newBroker(b.t, b.bucket, b.cluster, 1)
				empty.state.Unclean = true
				empty.fill(written)
				empty.maintain()
				empty.wantRange(0, int64(written))
			})
		}
	}
}

// The old leader's manifest arrives after the new one has read the one before.
func TestManifestThatArrivesAfterTheFenceIsNotActedOn(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(10)
		b.maintain()
		b.fill(10)
		next := b.successor(1, 20)
		b.fail(bucket.OpPut, manifestsFolder+"0000000000", bucket.Fault{Delay: time.Minute})
		time.Sleep(time.Minute)
		time.AfterFunc(time.Second, func() { _, _ = next.Load(b.t.Context(), nil) })
		b.want(errors.Is(b.tryMaintain(), ErrFenced) && b.local.Start() == 10, "the old leader's local log starts at %d", b.local.Start())
		next.maintain()
		next.wantRange(0, 20)
	})
}

func TestLostOrDamagedManifestIsAnError(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(10)
		b.maintain()
		key := b.objects(manifestsFolder)[0]
		data, err := bucket.Read(b.t.Context(), b.bucket, key)
		b.ok(err)
		for i, c := range []struct{ from, to, want string }{
			{`"start":0`, `"start":1`, "checksum"}, {`"format":1`, `"format":2`, "has format 2"}, {"", "", "manifest is missing"},
		} {
			b.ok(bucket.Write(b.t.Context(), b.bucket, key, []byte(strings.Replace(string(data), c.from, c.to, 1))))
			if c.from == "" {
				b.ok(b.bucket.Delete(b.t.Context(), key))
			}
			b.lead(int32(1 + i))
			_, err := b.Load(b.t.Context(), nil)
			b.want(err != nil && strings.Contains(err.Error(), c.want) && strings.Contains(err.Error(), b.prefix), "got %v, want %q", err, c.want)
			b.want(b.tryMaintain() != nil && len(b.objects(segmentSuffix)) == 1, "it went on, and left %q", b.objects(""))
		}
	})
}

// FuzzManifest gives its input the right checksum, so that the checks behind that are reached.
func FuzzManifest(f *testing.F) {
	f.Add([]byte(`{"start":1,"next":9,"epochs":[{"Epoch":2,"Start":0}],"entries":[{"base":0,"next":4},{"name":"4-9-0-.page","level":1,"base":4,"next":9}]}`))
	f.Add([]byte(`[{"name":"4-9-0-.segment","base":4,"next":9,"indexAt":1,"size":2}]`))
	f.Fuzz(func(t *testing.T, content []byte) {
		data := fmt.Appendf(nil, `{"format":1,"crc32c":%d,"content":%s}`, checksum(content), content)
		_, _ = decodePage(data, Entry{Level: 1, Base: 4, Next: 9})
		_, _ = parseVersion(string(content))
		m, err := decodeManifest(data)
		if err != nil || m.Start == m.Next {
			return
		}
		if i := covering(m.Entries, m.Next-1); i == len(m.Entries) || m.Entries[0].Base > m.Start {
			t.Errorf("%+v does not cover its offsets", m)
		}
	})
}
