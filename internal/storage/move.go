package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// finalBytes is how little a round of copying must have found for the next to be
// the last, during which appends wait. It grows with each round, so that a busy log moves too.
const finalBytes = 4 << 20

// mover copies a log to another directory (KIP-113), in rounds, while the log stays in use.
type mover struct {
	log       *Log
	to        *dir
	idFile    idFile
	folder    string // of the copy
	throttler *throttler
	// copied holds how much of each segment is in the copy. A segment that was cut or
	// compacted is a new one, and so is copied again.
	copied map[*logSegment]int64
	saved  map[*logSegment]bool // whose checkpoint was copied

	// size and next are the copy's progress, guarded by the log's mu.
	size, next int64
}

// Moving returns the directory that the log is being moved to, or "", and the
// bytes copied and the offsets left to copy.
func (l *logState) Moving() (dir string, size, lag int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.move == nil {
		return "", 0, 0
	}
	return l.move.to.path, l.move.size, max(l.end()-max(l.move.next, l.offsets.Start), 0)
}

// Move moves a log to another directory while it stays in use, and returns when it is there. If it
// fails or ctx ends, the log stays where it was.
func (s *Store) Move(ctx context.Context, l *Log, dir string, throttle Throttle) error {
	to, err := s.findDir(dir)
	if err != nil || to.path == l.Dir() {
		return err
	}
	m := &mover{
		log: l, to: to, idFile: idFile{topicID: l.name.TopicID, logID: newLogID()}, throttler: &throttler{ctx: ctx, throttle: throttle, log: &l.logState},
		copied: map[*logSegment]int64{}, saved: map[*logSegment]bool{},
	}
	m.folder = filepath.Join(to.path, fmt.Sprintf("%016x%s", m.idFile.logID, movingSuffix))
	if err := m.begin(); err != nil {
		return err
	}
	defer m.end()
	if err := to.check(to.fs.MkdirAll(m.folder)); err != nil {
		return err
	}
	for round := int64(1); ; round++ {
		n, err := m.copyRound(false)
		if err == nil {
			err = l.syncBehindWAL() // Otherwise appends would wait for all of that.
		}
		if err == nil {
			err = to.check(m.throttler.report())
		}
		if err == nil && n <= round*finalBytes {
			return l.withFileLocks(m.switchOver)
		} else if err != nil && !errors.Is(err, errStale) {
			return err
		}
	}
}

func (m *mover) begin() error {
	l := m.log
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.err() != nil:
		return l.err()
	case l.damage != nil:
		return l.damage
	case l.move != nil:
		return errcode.New(kerr.ReassignmentInProgress, "%s is already being moved to %s.", l.name.folder(), l.move.to.path)
	}
	l.move = m
	return nil
}

func (m *mover) end() {
	m.log.mu.Lock()
	m.log.move = nil
	m.log.mu.Unlock()
	m.to.scheduleRemoval(m.folder) // After a success there is nothing of that name.
}

// copyRound brings the copy up to the log's present state, and returns the bytes that took.
func (m *mover) copyRound(exclusive bool) (total int64, err error) {
	l := m.log
	var views []view
	var stale []*logSegment
	sealed := map[*logSegment]bool{}
	l.mu.Lock()
	for i, seg := range l.segments {
		views, sealed[seg] = append(views, l.view(i)), seg != l.active() && seg.pendingState == nil
	}
	for seg := range m.copied {
		if seg.removed {
			stale = append(stale, seg)
		}
	}
	folder := l.folder()
	l.mu.Unlock()

	for _, seg := range stale {
		delete(m.copied, seg)
		err = errors.Join(err, removeIfPresent(m.to.fs, segmentPath(m.folder, seg.Base)), removeIfPresent(m.to.fs, checkpointPath(m.folder, seg.Base)))
	}
	var size int64
	for _, v := range views {
		if from, known := m.copied[v.seg]; err == nil && (!known || from < v.Size) {
			total, err = total+v.Size-from, m.copySegment(&v, from, size, exclusive)
		}
		if err == nil && sealed[v.seg] && !m.saved[v.seg] {
			m.saved[v.seg], err = true, m.copyCheckpoint(folder, v.Base)
		}
		size += v.Size
	}
	return total, m.to.check(err)
}

// sourceError marks an error as the old directory's.
type sourceError struct{ error }

func (m *mover) copySegment(v *view, from, sizeBefore int64, exclusive bool) error {
	l := m.log
	m.copied[v.seg] = from
	dst, err := m.to.fs.OpenFile(segmentPath(m.folder, v.Base), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	defer dst.Close()
	if from < v.Size {
		err = m.copyBytes(dst, v, from, sizeBefore)
	}
	if bad, ok := errors.AsType[sourceError](err); ok && exclusive {
		return l.classifyError(v.seg, segment.Boundary{Offset: v.Base}, bad.error)
	} else if ok {
		return l.lockAndClassify(v, segment.Boundary{Offset: v.Base}, bad.error)
	} else if err != nil {
		return err
	}
	m.copied[v.seg] = v.Size
	return m.to.must(dst.Sync())
}

func (m *mover) copyBytes(dst vfs.File, v *view, from, sizeBefore int64) error {
	l := m.log
	h, err := v.seg.file.Acquire()
	if err != nil {
		return sourceError{err}
	}
	defer h.Release()
	buffer := l.store.scanBuffers.get()
	defer l.store.scanBuffers.put(buffer)
	for err == nil && from < v.Size {
		piece := (*buffer)[:min(scanWindow, v.Size-from)]
		if n, err := h.ReadAt(piece, from); n < len(piece) {
			return sourceError{err}
		}
		if _, err := dst.WriteAt(piece, from); err != nil {
			return err
		}
		from += int64(len(piece))
		l.mu.Lock()
		m.size, m.next = sizeBefore+from, v.Base+int64(float64(v.Next-v.Base)*float64(from)/float64(v.Size))
		l.mu.Unlock()
		if err = m.to.requireSpace(len(piece)); err == nil {
			err = m.throttler.step(len(piece))
		}
	}
	return err
}

// copyCheckpoint skips one that cannot be read, as the log can do without.
func (m *mover) copyCheckpoint(folder string, base int64) error {
	data, err := vfs.ReadFile(m.to.fs, checkpointPath(folder, base))
	if err != nil {
		return nil
	}
	return vfs.WriteFile(m.to.fs, checkpointPath(m.folder, base), data, true)
}

// switchOver copies the last bytes while appends wait, and makes the copy the log.
// A crash between its two renames leaves two equal logs, of which the next start keeps one.
func (m *mover) switchOver(l lockedLog) error {
	to := m.to
	if err := locked(&l.mu, l.writable); err != nil {
		return err
	}
	if err := l.leaveWAL(); err != nil {
		return err
	}
	from, oldFolder, oldID := l.dir, l.folder(), l.logID
	m.idFile.start = l.Start()
	if l.onDisk {
		if err := m.install(); err != nil {
			to.offsetsFile.Drop(m.idFile.logID)
			return err
		}
	}
	m.adopt()
	from.count.Add(-1)
	to.count.Add(1)
	to.logger.Info(fmt.Sprintf("The log of %s was moved from %s to %s.", l.name.folder(), from.path, to.path), l.attrs(event.Move)...)
	if l.onDisk {
		// The move stands even if the old directory fails now.
		from.offsetsFile.Drop(oldID)
		wake(from.wakeRounds)
		if from.must(from.discard(oldFolder)) == nil {
			_ = from.syncNames()
		}
		_ = l.checkpoint(true) // The active segment's was not copied. As in appendAtOffsets.
	}
	return nil
}

// install completes the copy, and durably gives it the log's name.
func (m *mover) install() error {
	l, to := m.log, m.to
	m.throttler.throttle = nil
	_, err := m.copyRound(true)
	if err == nil && l.priorCheckpoint >= 0 {
		err = m.copyCheckpoint(l.folder(), l.priorCheckpoint)
	}
	if end := l.GapsEnd(); err == nil && end > 0 {
		err = vfs.WriteFile(to.fs, gapsPath(m.folder, end), nil, false)
	}
	if err == nil && l.epochFile != nil {
		err = vfs.WriteFile(to.fs, filepath.Join(m.folder, epochsFile), encodeEpochs(l.epochFile), true)
	}
	if err == nil {
		err = vfs.WriteFile(to.fs, filepath.Join(m.folder, m.idFile.String()), nil, false)
	}
	if err == nil {
		err = to.syncFolder(m.folder)
	}
	if err == nil {
		l.mu.Lock()
		offsets := l.offsets
		offsets.Flushed = l.end()
		l.mu.Unlock()
		to.offsetsFile.Put(m.idFile.logID, offsets)
		err = to.offsetsFile.Commit()
	}
	target := filepath.Join(to.path, l.name.folder())
	if err == nil {
		err = to.fs.Rename(m.folder, target)
	}
	if errors.Is(err, fs.ErrExist) {
		return errcode.New(kerr.KafkaStorageError, "%s is in the way. Move it elsewhere, and try again.", target)
	} else if err != nil {
		return to.check(err)
	}
	return to.must(to.fs.SyncDir(to.path))
}

// adopt points the log at the copy.
func (m *mover) adopt() {
	l := m.log
	l.mu.Lock()
	l.dir, l.logID, l.savedStart, l.offsets.Flushed = m.to, m.idFile.logID, m.idFile.start, l.end()
	l.namesUnsynced, l.queued, l.idle = false, false, false // The new directory's rounds take it over.
	l.revision = 0
	l.generation++
	moved := make([]*logSegment, len(l.segments))
	for i, seg := range l.segments {
		moved[i] = new(*seg)
		moved[i].file, moved[i].preallocated = l.fileAt(seg.Base), 0
		if !m.saved[seg] {
			moved[i].checkpointed = 0
		}
	}
	old := l.replace(0, len(l.segments), moved...)
	l.reserveSpaceToCompact(moved...)
	l.markDirty()
	l.mu.Unlock()
	retireFiles(old)
}
