package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// asidePath returns an unused name under set-aside/<partition>, whose parents it makes.
// Nothing there is ever deleted, and only TakeBack reads it.
func (d *dir) asidePath(name Name, reason string) (string, error) {
	parent := filepath.Join(d.path, asideFolder, name.folder())
	if err := vfs.MkdirDurable(d.fs, parent); err != nil {
		return "", err
	}
	stem := filepath.Join(parent, time.Now().UTC().Format("20060102T150405Z-")+reason)
	for path, n := stem, 2; ; path, n = fmt.Sprintf("%s-%d", stem, n), n+1 {
		if _, err := d.fs.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return path, nil
		} else if err != nil {
			return "", err
		}
	}
}

// newAside makes a folder for some of a log's files.
func (d *dir) newAside(name Name, reason string) (string, error) {
	path, err := d.asidePath(name, reason)
	if err == nil {
		err = d.fs.MkdirAll(path)
	}
	if err == nil {
		err = d.fs.SyncDir(filepath.Dir(path))
	}
	return path, err
}

// SetAside closes a log, and moves its files out of use. The reason becomes part of a name.
func (s *Store) SetAside(l *Log, reason string) error { return s.remove(l, reason) }

// setFolderAside moves a whole log out of use.
func (d *dir) setFolderAside(name Name, reason string) error {
	path, err := d.asidePath(name, reason)
	if err == nil {
		err = d.fs.Rename(filepath.Join(d.path, name.folder()), path)
	}
	if err != nil {
		return err
	}
	d.newNames.Store(true)
	d.logger.Warn(fmt.Sprintf("A log of %s is %s, so it was moved to %s.", name.folder(), strings.ReplaceAll(reason, "-", " "), path),
		event.Disk.Attr(), "topic", name.Topic, "partition", name.Partition)
	return d.must(d.fs.SyncDir(filepath.Dir(path)))
}

// keepTail makes a folder for the records about to be cut, and copies those after
// a boundary inside a segment to it. Whole segments can be moved there instead.
func (l lockedLog) keepTail(seg *segmentFile, at segment.Boundary, reason string) (aside string, err error) {
	if aside, err = l.dir.newAside(l.name, reason); err != nil || at.Position == 0 {
		return aside, err
	}
	if err = l.dir.copyAside(seg.file.Path(), at.Position, segmentPath(aside, at.Offset)); err != nil {
		return "", errors.Join(err, l.dir.fs.RemoveAll(aside))
	}
	return aside, nil
}

// copyAside durably copies a file from a position on.
func (d *dir) copyAside(source string, from int64, target string) error {
	src, err := d.fs.OpenFile(source, readFlags)
	if err != nil {
		return err
	}
	defer src.Close()
	size, err := src.Size()
	if err != nil || size <= from {
		return err
	}
	dst, err := d.fs.OpenFile(target, createFlags)
	if err != nil {
		return err
	}
	defer dst.Close()
	buffer := d.store.scanBuffers.get()
	defer d.store.scanBuffers.put(buffer)
	if err := copyRange(dst, src, from, size, from, *buffer, func(int) error { return nil }); err != nil {
		return err
	}
	if err := dst.Sync(); err != nil {
		return err
	}
	return d.fs.SyncDir(filepath.Dir(target))
}
