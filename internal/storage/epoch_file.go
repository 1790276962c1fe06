package storage

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
	"github.com/tidemark-log/tidemark/internal/storage/frame"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// The leader epoch file lets recovery check the epochs of batches that no checkpoint
// covers. It is written before the first batch of an epoch, and synced by the next flush, so
// that a failover waits for no fsync. Only a power loss can leave it behind the batches, and
// only behind batches that were never flushed. It is one frame:
//
//	"TMep"  count, then each epoch and its first offset
const (
	epochsFile = "leader-epochs"
	epochsKind = "TMep"
	// epochsFormat is the first format to have the file. A release that does not know it would let it go stale.
	epochsFormat = 2
)

var (
	errEpoch = errcode.New(kerr.CorruptMessage, "The record batch does not have the leader epoch that it was written with.")
	// errLastEpoch is errEpoch where nothing shows whether the batch or the file is wrong.
	errLastEpoch = errcode.New(kerr.CorruptMessage, "The last record batch does not have the leader epoch that is recorded for it.")
)

func (l *logState) epochsPath() string { return filepath.Join(l.folder(), epochsFile) }

func encodeEpochs(h epoch.History) []byte {
	var body frame.Body
	h.Encode(&body)
	return body.AppendFrame(nil, epochsKind)
}

// updateEpochFile makes the file agree with batches that are about to be appended.
func (a *appender) updateEpochFile(data []byte) error {
	agrees := true
	for rest := data; len(rest) > 0 && agrees; rest = rest[batch.Batch(rest).Size():] {
		agrees = a.epochFile.At(batch.Batch(rest).BaseOffset()) == batch.Batch(rest).LeaderEpoch()
	}
	if agrees || a.epochFile == nil && a.store.format() < epochsFormat {
		return nil
	}
	h := locked(&a.mu, func() epoch.History { return a.epochs })
	h.TruncateFromEnd(a.end())
	for rest := data; len(rest) > 0; rest = rest[batch.Batch(rest).Size():] {
		h.Assign(batch.Batch(rest).LeaderEpoch(), batch.Batch(rest).BaseOffset())
	}
	// Truncating it first would let a crash leave it empty. What follows the frame is ignored.
	f, err := a.dir.fs.OpenFile(a.epochsPath(), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return a.dir.check(err)
	}
	_, err = f.WriteAt(encodeEpochs(h), 0)
	a.mu.Lock()
	a.epochsUnsynced, a.namesUnsynced = true, a.namesUnsynced || a.epochFile == nil
	a.mu.Unlock()
	if err = errors.Join(err, f.Close()); err != nil {
		h = epoch.History{} // The next append tries again.
	}
	a.epochFile = h
	return a.dir.check(err)
}

// syncEpochs makes the file durable, if there is one.
func (fl *flusher) syncEpochs() error {
	f, err := fl.dir.fs.OpenFile(fl.epochsPath(), os.O_WRONLY)
	if err != nil {
		return fl.dir.check(vfs.IgnoreMissing(err))
	}
	defer f.Close()
	return fl.dir.must(f.Sync())
}

// dropEpochFile durably removes the file, which the next append writes anew.
func (a *appender) dropEpochFile() error {
	if err := removeIfPresent(a.dir.fs, a.epochsPath()); err != nil {
		return err
	}
	a.epochFile = nil
	return a.dir.syncFolder(a.folder())
}

// readEpochs gives replay the history to check batches against. A torn or damaged file has none.
func (r *recovery) readEpochs() error {
	data, err := vfs.ReadFile(r.dir.fs, r.epochsPath())
	if err != nil {
		return err
	}
	if body, _, err := frame.Decode(data, epochsKind); err == nil {
		if h := epoch.Decode(body); body.Close() == nil {
			r.epochFile, r.epochs = h, h
		}
	}
	r.epochsUnsynced = !r.dir.stoppedCleanly
	return nil
}

// replayWithEpochs is replay, but uses the next batch to settle a disagreement between a batch and
// the leader epoch file. If the file disagrees with that batch too, the file is stale.
func (r *recovery) replayWithEpochs(i int, limit int64) (replayed, error) {
	got, cause := r.replay(i, limit)
	if !errors.Is(cause, errEpoch) {
		return got, cause
	}
	next, err := r.batchAfter(i, got.Size)
	switch {
	case err != nil:
		return got, err
	case next == nil:
		return got, errLastEpoch
	case !r.epochFile.Contradicts(next.BaseOffset(), next.LeaderEpoch()):
		return got, cause
	}
	if err := r.dropEpochFile(); err != nil {
		return got, err
	}
	r.epochs = nil
	return r.replay(i, limit)
}

// batchAfter returns the header of the batch that follows the one at a position of the i-th
// segment, or nil unless both are intact.
func (r *recovery) batchAfter(i int, position int64) (batch.Batch, error) {
	b, err := r.intactAt(r.bases[i], position)
	if b == nil {
		return nil, err
	}
	if position += int64(b.Size()); position < r.segments[i].Size || i+1 == len(r.bases) {
		return r.intactAt(r.bases[i], position)
	}
	return r.intactAt(r.bases[i+1], 0)
}

// intactAt returns the header of the batch at a position of a segment's file, or nil unless it matches its checksum.
func (r *recovery) intactAt(base, position int64) (batch.Batch, error) {
	f, err := r.dir.fs.OpenFile(segmentPath(r.folder(), base), readFlags)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	buffer := r.store.seekBuffers.get()
	defer r.store.seekBuffers.put(buffer)
	s := segment.NewScanner(f, position, size, *buffer)
	b, err := s.Next()
	if b != nil {
		err = s.Check()
	}
	if err != nil {
		return nil, unlessDamage(err)
	}
	return b, nil
}
