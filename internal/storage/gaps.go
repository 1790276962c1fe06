package storage

import (
	"path/filepath"

	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// No checksum covers a batch's offset, so a bit that flips there looks like a gap
// that compaction left. A log therefore keeps, in the name of an empty file, how far
// its real gaps reach. Any gap beyond that is damage. Below it, the digests in the
// segments' checkpoints tell where each batch belongs.

const gapsSuffix = ".gaps"

func gapsPath(folder string, end int64) string {
	return filepath.Join(folder, segment.FileName(end, gapsSuffix))
}

// GapsEnd returns an offset by which every batch that follows a gap has ended, or 0
// if the log never had one. Followers need to be told.
func (l *logState) GapsEnd() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.gapsEnd
}

// allowGaps durably raises GapsEnd, before the gaps are written. The caller holds
// write or, if the log is on disk, disk.
func (l *Log) allowGaps(end int64) error {
	if end <= l.GapsEnd() {
		return nil
	}
	err := l.materialize()
	if err == nil {
		err = l.dir.check(writeFile(l.dir.fs, gapsPath(l.folder(), end), nil, false))
	}
	if err == nil {
		err = l.dir.syncFolder(l.folder())
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	lower, higher := min(l.gapsEnd, end), max(l.gapsEnd, end)
	l.gapsEnd = higher
	l.mu.Unlock()
	if 0 < lower && lower < higher {
		_ = l.dir.fs.Remove(gapsPath(l.folder(), lower)) // If it stays, the highest counts.
	}
	return nil
}

// narrowGaps brings GapsEnd down to the end of a log that has become shorter, or a
// raised offset in its last batch would be believed. The caller holds lockFiles.
func (l lockedLog) narrowGaps() error {
	end, old := l.end(), l.GapsEnd()
	if old <= end {
		return nil
	}
	// Batches may lie beyond damage. And a bound that stays too high harms no good batch.
	if !locked(&l.mu, l.blocked) && l.dir.fs.Rename(gapsPath(l.folder(), old), gapsPath(l.folder(), end)) == nil {
		l.mu.Lock()
		l.gapsEnd = end
		l.mu.Unlock()
	}
	// A crash may have kept allowGaps from syncing the name, and it will not try again.
	return l.dir.syncFolder(l.folder())
}
