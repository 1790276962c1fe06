package storage

import (
	"bytes"
	"sort"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// SetUploaded says below which offset the bucket is known to have this log's records. Retain deletes
// nothing of a tiered log beyond that, except what Start has passed. If the bucket has none
// of them and uploads are disabled, retention goes on here. Only a leader sets this, and it is not stored.
func (l *logState) SetUploaded(offset int64, none bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.uploaded = uploaded{offset, none}
}

// Offloaded returns the offset below which the log has left records to the bucket. It is stored, so
// a leader can tell a bucket that has lost the partition from one that never had it.
func (l *logState) Offloaded() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.offsets.Offloaded
}

// noteOffloaded is told each new Start. While a tiered log uploads, that never passes the bucket's
// end. The caller holds mu.
func (l *logState) noteOffloaded(start int64) {
	if l.cfg != nil && l.cfg.Remote.Tiered && !l.cfg.Remote.CopyDisabled {
		l.offsets.Offloaded = start
	}
}

// Replacing reports whether the log was given up for the bucket's copy, and has only a part of that. A
// record from a later leader shows that it has followed another log since.
func (l *logState) Replacing() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.offsets.Replacing > max(l.lastEpoch(), 0)
}

// SetReplacing durably notes the leader epoch in which the log is given up for the bucket's copy, or 0
// once it has all of that. It syncs the log first, so that a power loss cannot leave a part without the note.
// The log's other offsets are stored with it.
func (l *Log) SetReplacing(epoch int32) error {
	return l.withFileLocks(func(l lockedLog) error {
		if err := l.Err(); err != nil {
			return err
		}
		if err := l.sync(); err != nil {
			return err
		}
		l.mu.Lock()
		l.offsets.Replacing = epoch
		l.mu.Unlock()
		return l.commitOffsets()
	})
}

// commitOffsets stores the offsets of a log that is synced, without waiting for the next round.
func (l lockedLog) commitOffsets() error {
	l.saveOffsets()
	return l.dir.check(l.dir.offsetsFile.Commit())
}

type uploaded struct {
	below int64
	none  bool
}

// SegmentAt describes the segment that covers an offset, or the nearest.
func (l *logState) SegmentAt(offset int64) (s segment.Summary, sealed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seg := l.segments[l.find(offset)]
	return seg.Summary, seg != l.active()
}

// BytesFrom returns the size of the batches from an offset on. It never counts one before it, and may
// leave out some of the segment that the offset is in.
func (l *logState) BytesFrom(offset int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := l.find(offset)
	seg, later := l.segments[i], totalSize(l.segments[i+1:])
	if offset <= seg.Base {
		return later + seg.Size
	}
	if j := sort.Search(len(seg.Entries), func(j int) bool { return seg.Entries[j].Offset >= offset }); j < len(seg.Entries) {
		return later + seg.Size - seg.Entries[j].Position
	}
	return later
}

// SpanOf returns batches in memory as a Slice's span.
func SpanOf(batches []byte, owner interface{ Release() }) vfs.Span {
	return vfs.Span{File: memoryFile{bytes.NewReader(batches), batches}, Length: int64(len(batches)), Owner: owner}
}
