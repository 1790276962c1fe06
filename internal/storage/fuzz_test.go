package storage

import (
	"errors"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/frame"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// stoppedLog returns a stopped store whose log has two segments, with transactions and two epochs.
func stoppedLog(t testing.TB) *rig {
	r := newRig(t)
	r.store.SetLevel(epochsFormat)
	for i := range int32(9) {
		r.inTxn(1, i, "key=value")
		r.BeginEpoch(i / 5)
		r.endTxn(1, i%2 == 0)
	}
	r.ok(r.store.Close(7))
	return r
}

// fuzzFile replaces one of the store's files by whatever the fuzzer has made. The store must
// start, and once any damage is salvaged, be readable from start to end and take a write.
func fuzzFile(f *testing.F, choose func(*rig) string) {
	stopped := stoppedLog(f)
	path := choose(stopped)
	f.Add(stopped.content(path))
	f.Add(stopped.content(path, path))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, content []byte) {
		r := &rig{t: t, mem: stopped.mem, opts: stopped.opts, cfg: stopped.cfg}
		r.onCopy(func(c *rig) { c.ok(vfs.WriteAtomic(c.mem, path, content)) }, func(c *rig) {
			_, _ = readAll(c.Log, c.Start(), 200)
			_, _, _ = c.MaxTimestamp()
			_ = c.verify()
			_, err := c.Salvage()
			c.ok(errors.Join(err, c.verify()))
			if last := c.add("more").Last; last < 18 {
				t.Fatalf("offset %d is used again", last)
			}
			split(t, c.bytes())
		})
	})
}

func FuzzSealedSegment(f *testing.F) {
	fuzzFile(f, func(r *rig) string { return r.files(segment.LogSuffix)[0] })
}

func FuzzActiveSegment(f *testing.F) {
	fuzzFile(f, func(r *rig) string { return r.files(segment.LogSuffix)[1] })
}

func FuzzCheckpointFile(f *testing.F) {
	fuzzFile(f, func(r *rig) string { return r.files(segment.CheckpointSuffix)[0] })
}

func FuzzOffsetsFile(f *testing.F) {
	fuzzFile(f, func(*rig) string { return "/data/" + offsetsFileName })
}

// FuzzIndex gets past the checksums, to the decoders of the index and the state.
func FuzzIndex(f *testing.F) {
	r := stoppedLog(f)
	file := r.content(r.files(segment.CheckpointSuffix)[0])
	summary, rest, err := frame.Decode(file, "TMsu")
	r.ok(err)
	index, _, err := frame.Decode(rest, "TMix")
	r.ok(err)
	f.Add([]byte(summary.Rest()), []byte(index.Rest()))
	f.Fuzz(func(t *testing.T, summary, index []byte) {
		c, err := segment.DecodeCheckpoint(frame.Body(index).AppendFrame(frame.Body(summary).AppendFrame(nil, "TMsu"), "TMix"))
		if err != nil {
			return
		}
		again, err := segment.DecodeCheckpoint(c.Encode())
		expect(t, "decoded again", []any{again, err}, []any{c, nil})
		if at := c.Before(c.Next); at.Position < 0 || at.Position > c.Size {
			t.Fatalf("the index leads to byte %d of %d", at.Position, c.Size)
		}
		if state, err := restore(c); err == nil {
			state.apply(&state.Index, records(nil, 0, "x"), 1, time.Now())
			state.encode()
		}
	})
}
