package storage

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tidemark-log/tidemark/internal/base/event"
)

// orphanReason is why an orphan was set aside. It holds the log's last leader epoch.
const orphanReason = "unexplained-at-epoch-%d"

// Orphan is a whole log that was set aside because the metadata did not explain it.
type Orphan struct {
	Name
	LastEpoch int32
	dir       *dir
	path      string
}

// SetOrphanAside closes a log that the metadata does not explain, and keeps it for TakeBack.
func (s *Store) SetOrphanAside(l *Log) error {
	return s.SetAside(l, fmt.Sprintf(orphanReason, max(l.LastEpoch(), 0)))
}

// Orphans lists the orphans in the directories that work.
func (s *Store) Orphans() (orphans []Orphan, err error) {
	for _, d := range s.dirs {
		if d.err() != nil {
			continue
		}
		partitions, err := d.subfolders(filepath.Join(d.path, asideFolder))
		for _, partition := range partitions {
			if name, ok := parseFolder(filepath.Base(partition)); ok && err == nil {
				orphans, err = d.appendOrphans(orphans, name)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return orphans, nil
}

// appendOrphans appends the orphans with one topic name and partition, the oldest first.
func (d *dir) appendOrphans(orphans []Orphan, name Name) ([]Orphan, error) {
	paths, err := d.subfolders(filepath.Join(d.path, asideFolder, name.folder()))
	for _, path := range paths {
		o := Orphan{Name: name, dir: d, path: path}
		_, reason, _ := strings.Cut(filepath.Base(path), "-")
		if _, err := fmt.Sscanf(reason, orphanReason, &o.LastEpoch); err != nil {
			continue
		}
		ls, err := listFolder(d.fs, path)
		if err != nil {
			return nil, err
		}
		if ls.idFile != nil {
			o.TopicID = ls.idFile.topicID
			orphans = append(orphans, o)
		}
	}
	return orphans, err
}

// TakeBack puts the partition's latest orphan into use again, if it has one and no log. It fails
// while any directory is offline, as that one may hold the orphan.
func (s *Store) TakeBack(name Name) error {
	if locked(&s.mu, func() bool { return s.logs[name.folder()] != nil }) {
		return nil
	}
	var latest *Orphan
	for _, d := range s.dirs {
		if err := d.err(); err != nil {
			return err
		}
		found, err := d.appendOrphans(nil, name)
		if err != nil {
			return d.check(err)
		}
		for _, o := range found {
			if o.Name == name && (latest == nil || o.LastEpoch >= latest.LastEpoch) {
				latest = &o
			}
		}
	}
	for _, d := range s.dirs {
		if latest == nil {
			var err error
			if latest, err = d.label(name); err != nil {
				return d.check(err)
			}
		}
	}
	if latest == nil {
		return nil
	}
	return latest.dir.check(s.restoreOrphan(latest))
}

func (s *Store) restoreOrphan(o *Orphan) error {
	d := o.dir
	if err := d.fs.Rename(o.path, filepath.Join(d.path, o.folder())); err != nil {
		return err
	}
	var l *Log
	err := errors.Join(d.syncFolder(d.path), d.syncFolder(filepath.Dir(o.path)))
	if err == nil {
		l, err = d.loadLog(o.Name)
	}
	if err != nil {
		// The next attempt must find the orphan, or an empty log would take its place.
		return cmp.Or(d.must(d.fs.Rename(filepath.Join(d.path, o.folder()), o.path)), err)
	} else if l == nil {
		return nil
	}
	d.logger.Info(fmt.Sprintf("The log of %s was taken back from %s.", o.folder(), o.path), event.Disk.Attr(), "topic", o.Topic, "partition", o.Partition)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs[o.folder()] = l
	d.count.Add(1)
	return nil
}
