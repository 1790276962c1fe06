package storage

import (
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

const (
	// maxIndexEntries bounds a segment's index, and so the memory of an active one.
	maxIndexEntries = 1 << 14
	// defaultSpacing suits a segment of 1 GiB, for a log that has no settings yet.
	defaultSpacing = 1 << 30 / maxIndexEntries
)

func indexSpacing(cfg *config.Topic) int64 {
	if cfg == nil {
		return defaultSpacing
	}
	return max(int64(cfg.IndexIntervalBytes), cfg.SegmentBytes/maxIndexEntries)
}

// bytesThatFit returns how many bytes of the batches belong in the active segment. As in Kafka, its
// age goes by the batches' timestamps, so that replicas roll at the same offsets. If retention goes
// by arrival, so does the age, or a segment that keeps growing would never expire.
func (a *appender) bytesThatFit(data []byte, now time.Time) (n int) {
	a.mu.Lock()
	cfg, summary := a.cfg, a.active().Summary
	a.mu.Unlock()
	if cfg == nil {
		return len(data)
	}
	maxAge, maxSize := a.segmentAge(cfg, summary.Base).Milliseconds(), a.dir.segmentBytes(cfg)
	if first := summary.Arrival.First; summary.Size > 0 && now.UnixMilli()-first > maxAge &&
		(cfg.Delete && cfg.RetentionByArrival || !plausibleTimestamp(summary.FirstTimestamp, first)) {
		return 0
	}
	for n < len(data) {
		b := batch.Batch(data[n:])
		aged := summary.FirstTimestamp >= 0 && b.MaxTimestamp()-summary.FirstTimestamp > maxAge
		if summary.Size > 0 && (aged || summary.Size+int64(b.Size()) > maxSize) {
			break
		}
		summary.Add(b)
		n += b.Size()
	}
	return n
}

// segmentAge returns the age at which the segment with that base offset rolls.
func (a *appender) segmentAge(cfg *config.Topic, base int64) time.Duration {
	age := cfg.SegmentAge
	if cfg.Compact {
		age = min(age, cfg.MaxCompactionLag)
	}
	if jitter := min(cfg.SegmentJitter, age); jitter > 0 {
		const scatter = 0x9e3779b97f4a7c15
		age -= time.Duration((uint64(base) + uint64(a.name.Partition)) * scatter % uint64(jitter))
	}
	return age
}

// roll starts a new segment, and leaves syncing the old one to the background. The active segment
// must not be empty.
func (a *appender) roll() error {
	if err := a.active().trimPreallocated(); err != nil {
		return a.dir.check(err)
	}
	seg := a.newSegment(a.end())
	if err := seg.file.Create(); err != nil {
		return a.dir.check(err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.active().pendingState = a.encode()
	a.segments = append(a.segments, seg)
	a.tail, a.snapshots, a.namesUnsynced, a.unsavedSince = a.tail[:0], nil, true, 0
	a.dir.schedule(a.dir.sealed, a.logState)
	a.markDirty()
	return nil
}

// ensureFolder creates the log's folder at its first write. The first flush makes it durable.
func (a *appender) ensureFolder() error {
	if a.onDisk {
		return nil
	}
	fsys, folder := a.dir.fs, a.folder()
	if err := a.makeFolder(folder); err != nil {
		return err
	}
	err := vfs.WriteFile(fsys, filepath.Join(folder, idFile{topicID: a.name.TopicID, logID: a.logID, start: a.segments[0].Base}.String()), nil, false)
	if err == nil {
		err = a.active().file.Create()
	}
	if err != nil {
		return a.dir.check(errors.Join(err, fsys.RemoveAll(folder)))
	}
	a.dir.namesUnsynced.Store(true)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.onDisk, a.namesUnsynced = true, true
	return nil
}

func (a *appender) makeFolder(folder string) error {
	// A directory that has vanished must not be used again, on whatever disk is underneath.
	if _, err := a.dir.fs.Stat(filepath.Join(a.dir.path, identityFile)); err != nil {
		return a.dir.check(err)
	}
	switch err := a.dir.fs.Mkdir(folder); {
	case errors.Is(err, fs.ErrExist):
		return errcode.New(kerr.KafkaStorageError, "%s exists but is not this partition's. Move it away; "+
			"or, if the file system ignores case, use topic names that differ by more than that.", folder)
	case errors.Is(err, syscall.ENAMETOOLONG): // The client chose the name, so the disk is not to blame.
		return errcode.New(kerr.InvalidTopicException, "The file system does not allow a name as long as %s. Use a shorter topic name.", a.name.folder())
	default:
		return a.dir.check(err)
	}
}

const (
	// minReservation is the least for which reserving the room first saves processor time.
	minReservation = 256 << 10
	// A reservation reaches beyond its write, or logs that take turns would be scattered
	// over the disk: by one of aheadParts of the segment so far, and at most maxAhead.
	aheadParts = 8
	maxAhead   = 8 << 20
)

// preallocate reserves space in the active segment's file for so many more bytes.
func (a *appender) preallocate(file vfs.File, bytes int64) {
	seg := a.active()
	end := seg.Size + bytes
	from, to := max(seg.Size, seg.preallocated), end+min(end/aheadParts, maxAhead)
	if end <= seg.preallocated || to-seg.Size < minReservation {
		return
	}
	// What is taken ahead counts as written, so that it cannot eat into the headroom.
	if a.dir.takeSpace(to - end) {
		vfs.Preallocate(file, from, to-from)
		seg.preallocated = to
	}
}

// trimPreallocated frees the space beyond the end of a segment, which an earlier process may have
// reserved. The caller holds the append lock.
func (seg *logSegment) trimPreallocated() error {
	if seg.preallocated <= seg.Size && seg.Size+seg.Size/aheadParts < minReservation {
		return nil
	}
	h, err := seg.file.Acquire()
	if err != nil {
		return err
	}
	defer h.Release()
	seg.preallocated = 0
	return vfs.TrimPreallocated(h)
}

// rollIf takes the append lock, and rolls an active segment that has records and meets a condition.
func (a *appender) rollIf(due func(active *logSegment) bool) error {
	a.appendLock.Lock()
	defer a.appendLock.Unlock()
	if err := locked(&a.mu, a.writable); err != nil {
		return err
	}
	if seg := a.active(); seg.Size == 0 || !due(seg) {
		return nil
	}
	return a.roll()
}
