package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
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
		folders, err := d.fs.ReadDir(filepath.Join(d.path, asideFolder))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, folder := range folders {
			if name, ok := parseFolder(folder.Name()); ok && folder.IsDir() {
				found, err := d.orphans(name)
				if err != nil {
					return nil, err
				}
				orphans = append(orphans, found...)
			}
		}
	}
	return orphans, nil
}

// orphans lists those with one topic name and partition, the oldest first.
func (d *dir) orphans(name Name) (orphans []Orphan, err error) {
	parent := filepath.Join(d.path, asideFolder, name.folder())
	entries, err := d.fs.ReadDir(parent)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		o := Orphan{Name: name, dir: d, path: filepath.Join(parent, e.Name())}
		_, reason, _ := strings.Cut(e.Name(), "-")
		if _, err := fmt.Sscanf(reason, orphanReason, &o.LastEpoch); err != nil || !e.IsDir() {
			continue
		}
		ls, err := listFolder(d.fs, o.path)
		if err != nil {
			return nil, err
		}
		if ls.label != nil {
			o.TopicID = ls.label.topicID
			orphans = append(orphans, o)
		}
	}
	return orphans, err
}

// TakeBack puts the partition's latest orphan into use again, if it has one and no log.
func (s *Store) TakeBack(name Name) error {
	s.mu.Lock()
	taken := s.logs[name.folder()] != nil
	s.mu.Unlock()
	var latest *Orphan
	for _, d := range s.dirs {
		if taken || d.err() != nil {
			continue
		}
		found, err := d.orphans(name)
		if err != nil {
			return d.check(err)
		}
		for _, o := range found {
			if o.Name == name && (latest == nil || o.LastEpoch >= latest.LastEpoch) {
				latest = &o
			}
		}
	}
	if latest == nil {
		return nil
	}
	return latest.dir.check(s.takeBack(latest))
}

func (s *Store) takeBack(o *Orphan) error {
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
