package storage

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// eachSize runs a benchmark on a real log of at most about 256 MiB, with small batches and large.
func eachSize(b *testing.B, run func(b *testing.B, r *rig, data batch.Batch)) {
	for _, size := range []int{100, 16 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			r := &rig{t: b, cfg: new(*config.DefaultTopic())}
			r.cfg.SegmentBytes, r.cfg.RetentionBytes = 128<<20, 128<<20
			var err error
			r.store, err = Open(Options{FS: vfs.OS(), Dirs: []string{b.TempDir()}})
			r.ok(err)
			defer r.store.Abandon()
			r.ok(r.create())
			b.ReportAllocs()
			run(b, r, records(nil, now(), strings.Repeat("x", size)))
		})
	}
}

func BenchmarkAppend(b *testing.B) {
	eachSize(b, func(b *testing.B, r *rig, data batch.Batch) {
		b.SetBytes(int64(len(data)))
		for b.Loop() {
			at, err := r.AppendLeader(data, Write{})
			if err == nil && at.Base%8192 == 0 {
				r.commit()
				err = r.Retain(time.Now())
			}
			if err != nil {
				b.Fatal(err)
			}
		}
	})
}

// benchmarkRead measures finding a read's bytes. Sending them is the kernel's work.
func benchmarkRead(b *testing.B, offset func(end int64) int64) {
	eachSize(b, func(b *testing.B, r *rig, data batch.Batch) {
		for r.Size() < 32<<20 {
			r.put(data)
		}
		for end := r.End(); b.Loop(); {
			s, err := r.Read(offset(end), end, 1<<20, true)
			if err != nil {
				b.Fatal(err)
			}
			s.Release()
		}
	})
}

func BenchmarkReadAtTheEnd(b *testing.B) { benchmarkRead(b, func(end int64) int64 { return end - 1 }) }

func BenchmarkReadAnywhere(b *testing.B) { benchmarkRead(b, rand.Int64N) }
