package storage

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// workload does seeded operations to a log and its model. The seed also picks the
// settings, none of which may change what a reader sees. It runs in a synctest bubble.
type workload struct {
	*rig
	rng   *rand.Rand
	model model
	epoch int32
	story []string
}

func newWorkload(t *testing.T, seed uint64) *workload {
	w := &workload{rig: newRig(t, "/a", "/b"), rng: rand.New(rand.NewPCG(seed, 0)), story: []string{fmt.Sprint("seed ", seed)}}
	if seed%8 != 7 {
		w.store.SetLevel(epochsFormat)
	}
	w.opts.MaxOpenFiles, w.opts.walFileBytes = 1+w.rng.IntN(4), 3*vfs.DirectAlignment
	w.configure(func(c *config.Topic) {
		c.SegmentBytes, c.IndexIntervalBytes, c.RetentionBytes = 100+w.rng.Int64N(900), w.rng.IntN(300), 500+w.rng.Int64N(3000)
		c.Compact, c.Delete = seed%2 == 1, seed%4 != 1
		c.DeleteRetention, c.MinCleanableRatio = time.Second, 0.1
	})
	return w
}

func (w *workload) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v\nafter: %s", err, strings.Join(w.story[max(len(w.story)-25, 0):], ", "))
	}
}

func (w *workload) tell(format string, args ...any) {
	w.story = append(w.story, fmt.Sprintf(format, args...))
}

func (w *workload) between(low, high int64) int64 { return low + w.rng.Int64N(max(high-low, 0)+1) }

// step does one operation, and lets the background finish. Whatever the outcome,
// the model is then that of a success.
func (w *workload) step() error {
	defer synctest.Wait()
	operations := []struct {
		weight int
		do     func() error
	}{
		{28, w.append}, {8, w.appendAndFlush}, {12, w.commitSome}, {5, w.flush}, {3, w.elect}, {4, w.truncate}, {2, w.deleteRecords},
		{5, w.retain}, {10, w.compact}, {6, w.wait}, {2, w.moveOver}, {1, w.startOver}, {2, w.stop},
	}
	total := 0
	for _, o := range operations {
		total += o.weight
	}
	pick := w.rng.IntN(total)
	for _, o := range operations {
		if pick -= o.weight; pick < 0 {
			return o.do()
		}
	}
	return nil
}

// nextBatch returns one that its producer, if it has one, may write now.
func (w *workload) nextBatch() batch.Batch {
	texts := make([]string, 1+w.rng.IntN(3))
	for i := range texts {
		if texts[i] = fmt.Sprintf("k%d=", w.rng.IntN(6)); w.rng.IntN(4) > 0 {
			texts[i] += fmt.Sprint(w.rng.Uint32())
		}
	}
	timestamp, id := now()-w.rng.Int64N(5000), w.rng.Int64N(4)
	if id == 0 {
		return records(nil, timestamp, texts...)
	}
	table, _ := w.model.replay()
	p := Producer{ID: id, LastSequence: -1, TxnStart: -1}
	if i := slices.IndexFunc(table.List(), func(p Producer) bool { return p.ID == id }); i >= 0 {
		p = table.List()[i]
	}
	if p.TxnStart >= 0 && w.rng.IntN(3) > 0 {
		return batch.Marker{ProducerID: id, ProducerEpoch: p.Epoch + int16(w.rng.IntN(2)), Commit: w.rng.IntN(2) == 0}.Batch(timestamp)
	}
	return records(&batch.Producer{ID: id, Epoch: p.Epoch, Sequence: p.LastSequence + 1, Transactional: p.TxnStart >= 0 || w.rng.IntN(3) == 0}, timestamp, texts...)
}

func (w *workload) append() (err error) {
	b := w.nextBatch()
	b.SetBaseOffset(w.model.end())
	b.SetLeaderEpoch(w.epoch)
	w.model.history = append(slices.Clip(w.model.history), b)
	w.tell("append %d", b.BaseOffset())
	if w.rng.IntN(2) == 0 {
		_, err = w.AppendFollower(b, w.epoch, 0)
	} else {
		_, err = w.AppendLeader(slices.Clone(b), Write{Epoch: w.epoch, Guard: Unverified})
	}
	return err
}

// appendAndFlush is what a topic that syncs does. Two in a row reach the write-ahead log.
func (w *workload) appendAndFlush() error {
	for range 2 {
		if err := w.append(); err != nil {
			return err
		}
		if err := w.flush(); err != nil {
			return err
		}
	}
	return nil
}

func (w *workload) commitSome() error {
	if n := len(w.model.history); n > 0 {
		offset := w.model.history[max(n-1-w.rng.IntN(3), 0)].NextOffset()
		w.tell("commit %d", offset)
		w.model.committed = max(w.model.committed, offset)
		w.SetHighWatermark(offset)
	}
	return nil
}

func (w *workload) flush() error {
	w.tell("flush")
	w.model.safeEnd = w.model.end()
	if len(w.model.history) == 0 {
		w.model.safeEnd = 0
	}
	if pending, ok := w.BeginFlush(); ok && pending.End() {
		return nil
	}
	return w.Flush()
}

func (w *workload) elect() error {
	w.tell("elect")
	w.epoch++
	w.BeginEpoch(w.epoch)
	return nil
}

func (w *workload) truncate() error {
	low := w.model.committed
	if !w.cfg.Compact && w.rng.IntN(3) == 0 {
		low = w.model.start // As after an unclean election.
	}
	offset, keep := w.between(max(low, w.model.start), w.model.end()), w.rng.IntN(3) == 0
	w.tell("truncate %d %v", offset, keep)
	w.model = w.model.cut(offset)
	w.epoch++
	_, err := w.TruncateTo(offset, keep)
	return err
}

func (w *workload) deleteRecords() error {
	offset := w.between(w.model.start, w.HighWatermark())
	w.model.start = offset
	if w.rng.IntN(2) == 0 {
		w.tell("follow start %d", offset)
		w.FollowStart(offset)
		return nil
	}
	w.tell("advance start %d", offset)
	if len(w.model.history) > 0 {
		w.model.safeStart = offset
	}
	return w.AdvanceStart(offset)
}

func (w *workload) retain() error {
	w.tell("retain")
	size, start := w.Size(), w.Start()
	err := w.Retain(time.Now())
	if w.model.start = w.Start(); err != nil {
		w.model.start = w.HighWatermark()
	} else if w.Start() > start && (!w.cfg.Delete || w.Size() < min(size, w.cfg.RetentionBytes)-w.cfg.SegmentBytes) {
		return fmt.Errorf("retention left %d of %d bytes", w.Size(), size)
	}
	return err
}

func (w *workload) compact() error {
	w.tell("compact")
	_, err := w.Compact(w.t.Context(), Compaction{PurgeBelow: w.Compacted(), BufferBytes: 60 + w.rng.Int64N(300)})
	return err
}

func (w *workload) wait() error {
	d := []time.Duration{2 * time.Second, 6 * time.Second, 11 * time.Minute}[w.rng.IntN(3)]
	w.tell("wait %v", d)
	time.Sleep(d)
	return nil
}

func (w *workload) moveOver() error {
	w.tell("move")
	return w.store.Move(w.t.Context(), w.Log, map[string]string{"/a": "/b", "/b": "/a"}[w.Dir()], nil)
}

func (w *workload) startOver() (err error) {
	if start := w.between(0, w.model.end()+5); w.rng.IntN(2) == 0 {
		w.tell("reset %d", start)
		w.model = model{origin: start, start: start, committed: start}
		err = w.Reset(start)
	} else {
		w.tell("delete")
		w.model = model{}
		if err = w.store.Delete(w.Log); err == nil {
			err = w.create()
		}
	}
	return err
}

func (w *workload) stop() error {
	w.tell("restart")
	if len(w.model.history) > 0 {
		w.model.safeStart, w.model.safeEnd = w.model.start, w.model.end()
	}
	return errors.Join(w.store.Close(7), w.tryOpen())
}

// reopen starts a store on what a crash has left, and returns the model of what it holds.
func (w *workload) reopen(disk *vfs.Mem, before model) (*rig, model, error) {
	r := &rig{t: w.t, mem: disk, opts: w.opts, cfg: w.cfg}
	if err := r.tryOpen(); err != nil {
		return nil, before, err
	}
	m, err := survivor(r.Log, before, w.model, w.cfg.Compact)
	for _, d := range r.store.Dirs() {
		err = errors.Join(err, d.Err)
	}
	if err != nil {
		r.store.Abandon()
	}
	return r, m, err
}
