package storage

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/filecache"
	"github.com/tidemark-log/tidemark/internal/storage/offsetsfile"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
	"github.com/tidemark-log/tidemark/internal/storage/wal"
)

// diskParallelism is how many logs of one directory are opened or closed at once.
// A file system merges fsyncs that overlap.
const diskParallelism = 16

// Open locks and identifies each directory, and recovers its logs. A directory
// that is somebody else's is an error. One that cannot be read is only offline,
// as long as another works.
func Open(opts Options) (*Store, error) {
	if len(opts.Dirs) == 0 {
		return nil, errors.New("log.dirs is empty: name at least one directory")
	}
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.ProducerExpiry == nil {
		opts.ProducerExpiry = func() time.Duration { return 24 * time.Hour }
	}
	if opts.OnSync == nil {
		opts.OnSync = func(time.Duration) {}
	}
	opts.MaxProducers, opts.walFileBytes = cmp.Or(opts.MaxProducers, 100_000), cmp.Or(opts.walFileBytes, maxWALFile)
	s := &Store{
		opts: opts, files: filecache.New(opts.FS, opts.MaxOpenFiles, segment.CheckBatches),
		seekBuffers: buffers{size: seekWindow}, scanBuffers: buffers{size: scanWindow},
		stop: make(chan struct{}), failures: make(chan *dir, len(opts.Dirs)),
		logs: map[string]*Log{},
	}
	s.fs = s.files.FS()
	s.guards.Store(uint64(Unverified))
	for _, path := range opts.Dirs {
		s.dirs = append(s.dirs, newDir(s, path))
	}
	if err := s.open(); err != nil {
		s.Abandon()
		return nil, err
	}
	return s, nil
}

func (s *Store) open() error {
	if err := s.identify(); err != nil {
		return err
	}
	s.cleanEpoch = s.takeCleanStop()
	found := make([]loadResult, len(s.dirs))
	// A replay can reach into another directory, so all end before any log is recovered.
	s.inEachDir(func(i int, d *dir) error {
		damaged, err := d.replayWAL()
		found[i] = loadResult{incomplete: damaged, anyLog: damaged}
		return err
	})
	s.inEachDir(func(i int, d *dir) (err error) {
		found[i], err = d.load(found[i])
		return err
	})
	var failures []error
	for i, d := range s.dirs {
		if d.err() == nil {
			s.adopt(found[i].logs)
		}
		if d.err() != nil {
			s.unreadable, failures = d, append(failures, d.err())
		}
		if d.err() != nil || found[i].incomplete {
			s.cleanEpoch = -1
		}
	}
	if len(failures) == len(s.dirs) {
		return fmt.Errorf("no log directory is usable: %w", errors.Join(failures...))
	}
	for i, d := range s.dirs {
		d.settleLastRun(found[i])
		s.workers.Go(d.runRounds)
		s.workers.Go(d.runTasks)
		s.workers.Go(d.runReclaim)
		s.workers.Go(d.runWriteBack)
	}
	return nil
}

// inEachDir runs a step of the start in all working directories at once. One in which it fails goes offline.
func (s *Store) inEachDir(step func(int, *dir) error) {
	var steps sync.WaitGroup
	for i, d := range s.dirs {
		if d.err() == nil {
			steps.Go(func() { _ = d.must(step(i, d)) })
		}
	}
	steps.Wait()
}

// adopt takes in recovered logs. A crash at the end of a move leaves two copies,
// of which the one that is behind is set aside.
// Logs of different topics of one name all stay: only metadata can tell which counts.
func (s *Store) adopt(logs []*Log) {
	for _, l := range logs {
		l.dir.count.Add(1)
		first := s.logs[l.name.folder()]
		if first == nil {
			s.logs[l.name.folder()] = l
			continue
		}
		known := append([]*Log{first}, s.shadowed...)
		s.shadowed = append(s.shadowed, l)
		i := slices.IndexFunc(known, func(other *Log) bool { return other.name == l.name })
		if i < 0 {
			continue
		}
		behind := known[i]
		l.markMaybeLost()
		behind.markMaybeLost()
		if cmp.Or(cmp.Compare(l.LastEpoch(), behind.LastEpoch()), cmp.Compare(l.End(), behind.End())) <= 0 {
			behind = l
		}
		if err := s.remove(behind, "duplicate"); err != nil {
			_ = behind.dir.fail(err)
		}
	}
}

// CleanEpoch returns the broker epoch given to the last Close, or -1 if data may have been lost since.
func (s *Store) CleanEpoch() int64 { return s.cleanEpoch }

// Close flushes every log and then marks the stop as clean. A negative epoch, of
// a broker that never registered, keeps the one from the stop before.
func (s *Store) Close(brokerEpoch int64) error {
	if !s.stopWorkers() {
		return nil
	}
	defer s.release()
	var closers errgroup.Group
	for _, d := range s.dirs {
		closers.Go(func() error { return d.close(s.logsIn(d)) })
	}
	if err := closers.Wait(); err != nil {
		return err
	}
	if brokerEpoch < 0 {
		brokerEpoch = s.cleanEpoch
	}
	return s.markCleanStop(brokerEpoch)
}

// Abandon lets go of the directories as a killed process would.
func (s *Store) Abandon() {
	if !s.stopWorkers() {
		return
	}
	for _, l := range s.Logs() {
		_ = l.withFileLocks(func(l lockedLog) error {
			l.close()
			return nil
		})
	}
	s.release()
}

// stopWorkers stops the background work, and reports whether this call was the first.
func (s *Store) stopWorkers() bool {
	s.mu.Lock()
	first := !s.closed
	s.closed = true
	s.mu.Unlock()
	if first {
		close(s.stop)
		s.workers.Wait()
	}
	return first
}

func (s *Store) release() {
	s.files.Close()
	for _, d := range s.dirs {
		if d.wal != nil {
			d.wal.Close()
		}
		if d.lock != nil {
			_ = d.lock.Close() // The lock ends with the process in any case.
		}
	}
}

// close makes the directory's logs durable and closes them.
func (d *dir) close(logs []*Log) error {
	var closers errgroup.Group
	closers.SetLimit(diskParallelism)
	for _, l := range logs {
		closers.Go(func() error { return l.withFileLocks(lockedLog.flushAndClose) })
	}
	if err := cmp.Or(closers.Wait(), d.err()); err != nil {
		return err
	}
	if err := d.syncNames(); err != nil {
		return err
	}
	if err := d.check(wal.Remove(d.fs, d.path)); err != nil {
		return err
	}
	return d.check(d.offsetsFile.Commit())
}

// loadResult is what a directory held at start-up.
type loadResult struct {
	logs []*Log
	// incomplete is set if records that were once flushed here are missing.
	incomplete bool
	// anyLog is set if that cannot be pinned on the logs that are here.
	anyLog bool
}

// load recovers the directory's logs, and adds to what the replay of its write-ahead log found.
func (d *dir) load(found loadResult) (_ loadResult, err error) {
	var damaged bool
	if d.offsetsFile, damaged, err = offsetsfile.Open(d.fs, filepath.Join(d.path, offsetsFileName)); err != nil {
		return found, err
	}
	if damaged {
		d.logger.Warn("Part of the offsets file is unreadable, as after a crash while it was written. Older entries are used instead.")
	}
	d.measure()
	d.wal = d.newWAL()
	if found.logs, err = d.loadLogs(); err != nil {
		return found, err
	}
	present := make(map[int64]bool, len(found.logs))
	for _, l := range found.logs {
		present[l.logID] = true
		found.incomplete = found.incomplete || l.blocked()
	}
	for _, id := range d.offsetsFile.IDs() {
		if present[id] {
			continue
		}
		if d.stoppedCleanly && !found.incomplete {
			d.logger.Warn(fmt.Sprintf("A partition's folder was removed from %s while the node was stopped, so the stop does not count as clean.", d.path),
				event.Disk.Attr())
		}
		found.incomplete, found.anyLog = true, true
		d.offsetsFile.Drop(id)
	}
	// Recovery may have lowered offsets, and the old ones must not apply to new records.
	if err := d.offsetsFile.Commit(); vfs.IsFull(err) {
		wake(d.wakeRounds)
	} else if err != nil {
		return found, err
	}
	return found, nil
}

func (d *dir) loadLogs() ([]*Log, error) {
	entries, err := d.fs.ReadDir(d.path)
	if err != nil {
		return nil, err
	}
	logs := make([]*Log, len(entries))
	var loaders errgroup.Group
	loaders.SetLimit(diskParallelism)
	for i, e := range entries {
		if !d.isFolder(e) {
			continue
		}
		if name, ok := parseFolder(e.Name()); ok {
			loaders.Go(func() (err error) {
				logs[i], err = d.loadLog(name)
				return err
			})
		} else if strings.HasSuffix(e.Name(), trashSuffix) || strings.HasSuffix(e.Name(), movingSuffix) {
			d.scheduleRemoval(filepath.Join(d.path, e.Name()))
		}
	}
	err = loaders.Wait()
	return slices.DeleteFunc(logs, func(l *Log) bool { return l == nil }), err
}

func (d *dir) hasFormat(format int) bool {
	d.names.Lock()
	defer d.names.Unlock()
	return d.identity.Format >= format
}

// loadLog recovers one log, or returns nil if the folder holds none.
func (d *dir) loadLog(name Name) (*Log, error) {
	folder := filepath.Join(d.path, name.folder())
	ls, err := listFolder(d.fs, folder)
	switch {
	case err != nil:
		return nil, err
	case ls.idFile != nil:
		name.TopicID = ls.idFile.topicID
		l := newLog(d.store, d, name, *ls.idFile)
		if d.offsetsFile.Get(l.logID) == (offsetsfile.Entry{}) {
			if err := d.settleNewLog(l); err != nil {
				return nil, err
			}
		}
		return l, lockedLog{l}.recover(ls)
	case len(ls.segments) > 0 && (len(ls.checkpoints) > 0 || d.sameBoot && !ls.foreign):
		return nil, d.holdUnlabelled(name)
	case ls.foreign:
		return nil, nil
	case len(ls.segments) == 0:
		return nil, d.discard(folder)
	}
	// Power failed before the log's first flush, which would have covered the id file.
	_, err = d.setFolderAside(name, unlabelled)
	return nil, err
}

// settleNewLog prepares a log that the offsets file does not know for recovery.
func (d *dir) settleNewLog(l *Log) error {
	// It may have been moved by hand, from a directory whose write-ahead log is yet to be
	// replayed. Its records there must not overwrite what is appended from now on.
	if d.hasFormat(walFormat) {
		if err := l.renameIDFile(l.savedStart, l.revision+1); !errors.Is(err, ErrFull) {
			return err
		}
	}
	if l.savedStart == 0 {
		return nil
	}
	// A reset may have been killed before its sync, and recovery counts the start as flushed.
	return d.syncFolder(l.folder())
}
