package storage

import (
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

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

// fitting returns how many bytes of the batches belong in the active segment. As in Kafka, its
// age goes by the batches' timestamps, so that replicas roll at the same offsets. It goes by
// the clock too if retention does, or else a segment that keeps growing would never expire.
// The caller holds write.
func (l *Log) fitting(data []byte, now time.Time) (n int) {
	l.mu.Lock()
	cfg, summary := l.cfg, l.active().Summary
	l.mu.Unlock()
	if cfg == nil {
		return len(data)
	}
	maxAge, maxSize := l.segmentAge(cfg, summary.Base).Milliseconds(), l.dir.segmentBytes(cfg)
	if first := summary.Arrival.First; summary.Size > 0 && now.UnixMilli()-first > maxAge &&
		(cfg.Delete && cfg.RetentionByArrival || !credible(summary.FirstTimestamp, first)) {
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
func (l *Log) segmentAge(cfg *config.Topic, base int64) time.Duration {
	age := cfg.SegmentAge
	if cfg.Compact {
		age = min(age, cfg.MaxCompactionLag)
	}
	if jitter := min(cfg.SegmentJitter, age); jitter > 0 {
		const scatter = 0x9e3779b97f4a7c15
		age -= time.Duration((uint64(base) + uint64(l.name.Partition)) * scatter % uint64(jitter))
	}
	return age
}

// roll starts a new segment, and leaves syncing the old one to the background.
// The caller holds write, and the active segment is not empty.
func (l *Log) roll() error {
	if err := l.active().unreserve(); err != nil {
		return l.dir.check(err)
	}
	seg := l.newSegment(l.end())
	if err := seg.create(); err != nil {
		return l.dir.check(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.active().closing = l.encode()
	l.segments = append(l.segments, seg)
	l.tail, l.marks, l.newNames, l.unsavedSince = l.tail[:0], nil, true, 0
	l.dir.schedule(l.dir.sealed, l)
	l.touch()
	return nil
}

func (seg *segmentFile) create() error {
	h, err := seg.file.Create()
	if err == nil {
		h.Release()
	}
	return err
}

// materialize makes the log's folder, if this is its first write. The first flush
// makes it durable. The caller holds write.
func (l *Log) materialize() error {
	if l.onDisk {
		return nil
	}
	fsys, folder := l.dir.fs, l.folder()
	if err := l.makeFolder(folder); err != nil {
		return err
	}
	err := writeFile(fsys, filepath.Join(folder, l.label.String()), nil, false)
	if err == nil {
		err = l.active().create()
	}
	if err != nil {
		return l.dir.check(errors.Join(err, fsys.RemoveAll(folder)))
	}
	l.dir.newNames.Store(true)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.onDisk, l.newNames = true, true
	return nil
}

func (l *Log) makeFolder(folder string) error {
	// A directory that has vanished must not be used again, on whatever disk is underneath.
	if _, err := l.dir.fs.Stat(filepath.Join(l.dir.path, identityFile)); err != nil {
		return l.dir.check(err)
	}
	switch err := l.dir.fs.Mkdir(folder); {
	case errors.Is(err, fs.ErrExist):
		return errcode.New(kerr.KafkaStorageError, "%s exists but is not this partition's. Move it away; "+
			"or, if the file system ignores case, use topic names that differ by more than that.", folder)
	case errors.Is(err, syscall.ENAMETOOLONG): // The client chose the name, so the disk is not to blame.
		return errcode.New(kerr.InvalidTopicException, "The file system does not allow a name as long as %s. Use a shorter topic name.", l.name.folder())
	default:
		return l.dir.check(err)
	}
}
