package storage

import (
	"cmp"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage/filecache"
)

// Options configures a Store.
type Options struct {
	FS     vfs.FS
	Dirs   []string
	NodeID int32
	Logger *slog.Logger
	// MaxOpenFiles bounds the segment files kept open. Zero takes a share of the process's limit.
	MaxOpenFiles int
	// ProducerExpiry returns how long an idle producer is remembered. Nil means a day.
	ProducerExpiry func() time.Duration
	// MaxProducers bounds the producer ids that one partition remembers. Zero means 100,000.
	MaxProducers int
	// RecallIdentity, if set, returns the ids of the cluster and of this node's directory at a path
	// that has lost its identity.json, or nothing if they are not known.
	RecallIdentity func(dir string) (clusterID, directoryID string)
	// Cordoned, if set, reports whether a directory is to get new logs only if no other works. It must not block.
	Cordoned func(dir string) bool
	// OnSync, if set, is told how long each fsync of a segment or of the write-ahead log took.
	OnSync func(time.Duration)

	// walFileBytes replaces maxWALFile in tests.
	walFileBytes int64
}

// Store is a node's log directories and the logs in them. It is safe for concurrent use.
type Store struct {
	opts       Options
	fs         vfs.FS
	files      *filecache.Cache
	dirs       []*dir
	cleanEpoch int64
	// unreadable is a directory whose logs are unknown because it failed at start-up, or nil.
	unreadable *dir

	seekBuffers, scanBuffers buffers
	// wantedFormat is to be in every identity.json, and markedFormat is.
	wantedFormat, markedFormat atomic.Int32
	guards                     atomic.Uint64
	reads                      reads

	stop     chan struct{}
	failures chan *dir // has room for all
	workers  sync.WaitGroup

	mu        sync.Mutex
	clusterID string
	logs      map[string]*Log // by folder
	// shadowed holds logs with the same folder name as one in logs, as when a topic was created
	// again while their directory was offline. One is promoted when that log is removed.
	shadowed []*Log
	closed   bool
}

// Logs returns every log in order of name, and then the shadowed ones. A log that was never written
// does not outlive the process.
func (s *Store) Logs() []*Log {
	s.mu.Lock()
	byFolder, shadowed := maps.Clone(s.logs), slices.Clone(s.shadowed) // New replicas must not wait for the sorting.
	s.mu.Unlock()
	logs := make([]*Log, 0, len(byFolder))
	for _, folder := range slices.Sorted(maps.Keys(byFolder)) {
		logs = append(logs, byFolder[folder])
	}
	return append(logs, shadowed...)
}

// Create returns the named log with these settings, making an empty one if there
// is none. That touches no disk. A log of an earlier topic of the same name is set aside.
func (s *Store) Create(name Name, cfg *config.Topic) (*Log, error) { return s.create(name, cfg, true) }

// Resume is Create for a partition that this node may have held before it started. It makes no
// empty log while a directory that could hold the real one is unreadable.
func (s *Store) Resume(name Name, cfg *config.Topic) (*Log, error) {
	return s.create(name, cfg, s.unreadable == nil)
}

func (s *Store) create(name Name, cfg *config.Topic, mayCreate bool) (*Log, error) {
	if name.Topic == "" || name.Partition < 0 || strings.ContainsAny(name.Topic, "/\\\x00") {
		return nil, errcode.New(kerr.InvalidTopicException, "%q cannot be the name of a partition.", name.folder())
	}
	for {
		l, err := s.findOrAdd(name, mayCreate)
		if err != nil {
			return nil, err
		}
		if l.name == name {
			if err := l.Err(); err != nil {
				return nil, err
			}
			l.SetConfig(cfg)
			return l, nil
		}
		if err := s.remove(l, "superseded"); err != nil {
			return nil, err
		}
	}
}

func (s *Store) findOrAdd(name Name, mayCreate bool) (*Log, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	folder := name.folder()
	switch l := s.logs[folder]; {
	case s.closed:
		return nil, ErrClosed
	case l != nil:
		return l, nil
	case !mayCreate:
		return nil, s.unreadable.err()
	}
	d := s.place()
	if err := d.err(); err != nil {
		return nil, err
	}
	l := newLog(s, d, name, idFile{logID: newLogID()})
	l.segments = []*logSegment{l.newSegment(0)}
	s.logs[folder] = l
	d.count.Add(1)
	return l, nil
}

// place picks the directory for a new log: of those that are least troubled, the one that holds the fewest.
func (s *Store) place() *dir {
	trouble := func(d *dir) int {
		cordoned := s.opts.Cordoned != nil && s.opts.Cordoned(d.path)
		sum := 0
		for i, has := range [...]bool{d.nearlyFull.Load(), d.full.Load(), cordoned, d.err() != nil} {
			if has {
				sum += 1 << i // Each outweighs all before it.
			}
		}
		return sum
	}
	return slices.MinFunc(s.dirs, func(a, b *dir) int {
		return cmp.Or(trouble(a)-trouble(b), cmp.Compare(a.count.Load(), b.count.Load()))
	})
}

// Delete closes a log. Its files are removed in the background.
func (s *Store) Delete(l *Log) error { return s.remove(l, "") }

// remove closes a log, whose files are set aside if a reason is given, or else deleted.
func (s *Store) remove(l *Log, asideReason string) error {
	return l.withFileLocks(func(l lockedLog) error {
		if l.closed {
			return nil
		}
		// The files in a failed directory stay, and the log turns up again when the directory does.
		if l.dir.err() == nil {
			if err := l.discardFolder(asideReason); err != nil && l.dir.err() == nil {
				return err
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		l.close()
		s.forget(l.Log)
		l.dir.count.Add(-1)
		return nil
	})
}

// forget takes a log off the list, and puts any that it shadowed in its place. The caller holds mu.
func (s *Store) forget(l *Log) {
	folder := l.name.folder()
	s.shadowed = slices.DeleteFunc(s.shadowed, func(other *Log) bool { return other == l })
	if s.logs[folder] != l {
		return
	}
	delete(s.logs, folder)
	if i := slices.IndexFunc(s.shadowed, func(other *Log) bool { return other.name.folder() == folder }); i >= 0 {
		s.logs[folder] = s.shadowed[i]
		s.shadowed = slices.Delete(s.shadowed, i, i+1)
	}
}

// DirStatus describes one log directory.
type DirStatus struct {
	Path  string
	ID    [16]byte
	Usage vfs.Usage
	Full  bool
	Err   error // why the directory is offline, or nil
	Logs  []*Log
	// Intact is nil if any of its logs may have lost records since the last process.
	Intact *Intact
}

// Dirs describes the log directories, in the configured order.
func (s *Store) Dirs() []DirStatus {
	statuses := s.DirsWithoutLogs()
	for i, d := range s.dirs {
		statuses[i].Logs = s.logsIn(d)
	}
	return statuses
}

// DirsWithoutLogs is Dirs, but spares the look at every log.
func (s *Store) DirsWithoutLogs() []DirStatus {
	statuses := make([]DirStatus, len(s.dirs))
	for i, d := range s.dirs {
		status := DirStatus{Path: d.path, ID: d.id, Intact: d.intact}
		if d.err() == nil {
			status.Usage = d.measure()
		}
		status.Full, status.Err = d.full.Load(), d.err()
		statuses[i] = status
	}
	return statuses
}

func (s *Store) logsIn(d *dir) []*Log {
	return slices.DeleteFunc(s.Logs(), func(l *Log) bool { return l.Dir() != d.path })
}

// DirectoryID returns the id of the directory that holds the log's files, if it has any.
func (l *logState) DirectoryID() (id [16]byte, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dir.id, l.onDisk
}

// FindDir returns the path of a working directory as log.dirs spells it.
func (s *Store) FindDir(path string) (string, error) {
	d, err := s.findDir(path)
	if err != nil {
		return "", err
	}
	return d.path, nil
}

// findDir returns the working directory with that path.
func (s *Store) findDir(path string) (*dir, error) {
	want, _ := filepath.Abs(path)
	for _, d := range s.dirs {
		if have, err := filepath.Abs(d.path); d.path == path || err == nil && have == want {
			return d, d.err()
		}
	}
	return nil, errcode.New(kerr.LogDirNotFound, "%q is not one of this broker's log.dirs.", path)
}

// OnFailure sets the function that is told, on a goroutine of the store's, of each
// directory that has gone or goes offline, and of the logs known to be in it. Call
// it at most once, and not during Close. The function must not close the store.
func (s *Store) OnFailure(notify func(dir string, logs []*Log, cause error)) {
	s.workers.Go(func() {
		for {
			select {
			case <-s.stop:
				return
			case d := <-s.failures:
				s.workers.Go(d.dropLastRun)
				notify(d.path, s.logsIn(d), d.err())
			}
		}
	})
}
