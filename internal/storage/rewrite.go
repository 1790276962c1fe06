package storage

import (
	"fmt"
	"path/filepath"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// rewrite is a replacement for some segments, being written.
type rewrite struct {
	segment.Index
	dir     *dir
	path    string
	file    vfs.File // nil once the log has taken it over
	spacing int64
	pending []byte
}

// beginRewrite creates the file for a rewrite. The caller holds the flush lock.
func (l *Log) beginRewrite(base int64) (w *rewrite, err error) {
	l.mu.Lock()
	w = &rewrite{
		Index: segment.NewIndex(base), dir: l.dir, spacing: indexSpacing(l.cfg),
		path: filepath.Join(l.folder(), fmt.Sprintf("%016x%s", newLogID(), rewriteSuffix)),
	}
	if err = l.err(); err == nil && !l.onDisk {
		err = errStale
	}
	l.mu.Unlock()
	if err == nil {
		w.file, err = w.dir.fs.OpenFile(w.path, createFlags)
	}
	return w, w.dir.check(err)
}

func (w *rewrite) add(b batch.Batch) error {
	w.Add(b, w.spacing)
	if w.pending = append(w.pending, b...); len(w.pending) < scanWindow {
		return nil
	}
	if err := w.drain(); err != nil {
		return interrupted{err} // It is no fault of the segment being read.
	}
	return nil
}

func (w *rewrite) drain() error {
	err := ErrFull
	if int64(len(w.pending)) <= w.dir.rewritable() {
		_, err = w.file.WriteAt(w.pending, w.Size-int64(len(w.pending)))
	}
	w.pending = w.pending[:0]
	return w.dir.check(err)
}

// finish makes the content durable.
func (w *rewrite) finish() error {
	if err := w.drain(); err != nil {
		return err
	}
	return w.dir.must(w.file.Sync())
}

// discard removes a rewrite that was not swapped in. Should that fail, the next start does it.
func (w *rewrite) discard() {
	if w.file != nil {
		_ = w.file.Close()
		_ = w.dir.fs.Remove(w.path)
	}
}

// commit durably declares that the rewrite replaces the segments in its range. The caller holds the
// flush lock.
func (w *rewrite) commit() (swap, error) {
	s, folder := swap{w.Base, w.Next}, filepath.Dir(w.path)
	if err := w.dir.fs.Rename(w.path, filepath.Join(folder, s.String())); err != nil {
		return s, w.dir.check(err)
	}
	return s, w.dir.must(w.dir.fs.SyncDir(folder))
}

// swapIn puts a finished rewrite, with the state after it, in the place of n sealed segments.
// Appends wait only for the change in memory. The caller holds the flush lock.
func (c *compaction) swapIn(w *rewrite, n int, after derivedState) error {
	if err := c.leaveWAL(); err != nil {
		return err
	}
	if err := c.raiseGapsEnd(w.Next); err != nil {
		return err
	}
	i := locked(&c.mu, func() int { return c.find(w.Base) })
	s, err := w.commit()
	if err != nil {
		return err
	}
	// Readers use the open file until it has its name.
	seg := c.newSegment(w.Base)
	seg.Index, seg.pendingState = w.Index, after.encode()
	h, err := seg.file.Adopt(w.file)
	if w.file = nil; err != nil {
		return c.dir.must(err)
	}
	defer h.Release()
	c.appendLock.Lock()
	c.mu.Lock()
	old := c.replace(i, i+n, seg)
	c.reserveSpaceToCompact(seg)
	c.mu.Unlock()
	c.appendLock.Unlock()
	retireFiles(old)
	if err := c.dir.must(finishSwap(c.dir.fs, c.folder(), s)); err != nil {
		return err
	}
	return c.checkpoint(false)
}

// finishSwap removes the files that a committed swap replaces, and gives it their
// name. It can be repeated after a crash at any point.
func finishSwap(fsys vfs.FS, folder string, s swap) error {
	ls, err := listFolder(fsys, folder)
	for _, base := range ls.checkpoints {
		if err == nil && s.base <= base && base < s.next {
			err = fsys.Remove(checkpointPath(folder, base))
		}
	}
	for _, base := range ls.segments {
		if err == nil && s.base <= base && base < s.next {
			err = fsys.Remove(segmentPath(folder, base))
		}
	}
	if err == nil {
		err = fsys.SyncDir(folder)
	}
	if err == nil {
		err = fsys.Rename(filepath.Join(folder, s.String()), segmentPath(folder, s.base))
	}
	if err == nil {
		err = fsys.SyncDir(folder)
	}
	return err
}
