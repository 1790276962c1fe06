package storage

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/journal"
)

// inventory is what a directory held at start-up.
type inventory struct {
	logs []*Log
	// incomplete is set if records that were once flushed here are missing.
	incomplete bool
	// lacksLog is set if a whole log is.
	lacksLog bool
}

// load recovers the directory's logs.
func (d *dir) load() (found inventory, err error) {
	var damaged bool
	if d.journal, damaged, err = journal.Open(d.fs, filepath.Join(d.path, journalFile)); err != nil {
		return found, err
	}
	if damaged {
		d.logger.Warn("Part of the journal of offsets is unreadable, as after a crash while it was written. Older entries are used instead.")
	}
	d.measure()
	if found.logs, err = d.loadLogs(); err != nil {
		return found, err
	}
	present := make(map[int64]bool, len(found.logs))
	for _, l := range found.logs {
		present[l.logID] = true
		found.incomplete = found.incomplete || l.blocked()
	}
	for _, id := range d.journal.IDs() {
		if present[id] {
			continue
		}
		if d.stoppedCleanly && !found.incomplete {
			d.logger.Warn(fmt.Sprintf("A partition's folder was removed from %s while the node was stopped, so the stop does not count as clean.", d.path),
				event.Disk.Attr())
		}
		found.incomplete, found.lacksLog = true, true
		d.journal.Drop(id)
	}
	// Recovery may have lowered offsets, and the old ones must not apply to new records.
	if err := d.journal.Commit(); vfs.IsFull(err) {
		wake(d.wakeJournal)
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
		if !e.IsDir() {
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

// loadLog recovers one log, or returns nil if the folder holds none.
func (d *dir) loadLog(name Name) (*Log, error) {
	folder := filepath.Join(d.path, name.folder())
	ls, err := listFolder(d.fs, folder)
	switch {
	case err != nil:
		return nil, err
	case ls.label != nil:
		name.TopicID = ls.label.topicID
		l := newLog(d.store, d, name, ls.label.logID, ls.label.start)
		return l, lockedLog{l}.recover(ls)
	case ls.foreign:
		return nil, nil
	case len(ls.segments) == 0:
		return nil, d.discard(folder)
	}
	// Power failed before the log's first flush, which would have covered the label.
	return nil, d.setFolderAside(name, "unlabelled")
}
