package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// asidePath returns an unused name under set-aside/<partition>, whose parents it creates. Only
// TakeBack reads what is there, and only PruneUncommitted deletes any of it.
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

// setFolderAside moves a whole log out of use, and returns where to.
func (d *dir) setFolderAside(name Name, reason string) (string, error) {
	path, err := d.asidePath(name, reason)
	if err == nil {
		err = d.moveFolder(filepath.Join(d.path, name.folder()), path)
	}
	if err != nil {
		return "", err
	}
	d.namesUnsynced.Store(true)
	d.logger.Warn(fmt.Sprintf("A log of %s is %s, so it was moved to %s.", name.folder(), strings.ReplaceAll(reason, "-", " "), path),
		event.Disk.Attr(), "topic", name.Topic, "partition", name.Partition)
	return path, d.must(d.fs.SyncDir(filepath.Dir(path)))
}

// moveFolder renames a log's folder. Windows refuses that while any file in it is open, as one
// is for as long as a slow client reads it, but lets the files themselves move. The newest go
// first and the id file last, so what a crash leaves is a log that is seen to lack its end.
func (d *dir) moveFolder(from, to string) error {
	refusal := d.fs.Rename(from, to)
	if !errors.Is(refusal, fs.ErrPermission) {
		return refusal
	}
	entries, err := d.fs.ReadDir(from)
	if err == nil {
		err = d.fs.Mkdir(to)
	}
	for _, idFiles := range []bool{false, true} {
		for _, e := range slices.Backward(entries) {
			if _, is := parseIDFile(e.Name()); is == idFiles && err == nil {
				err = d.fs.Rename(filepath.Join(from, e.Name()), filepath.Join(to, e.Name()))
			}
		}
	}
	if err != nil {
		return err
	}
	return d.fs.Remove(from)
}

// setTailAside makes a folder for the records about to be cut, and copies those after
// a boundary inside a segment to it. Whole segments can be moved there instead.
func (l lockedLog) setTailAside(seg *logSegment, at segment.Boundary, reason string) (aside string, err error) {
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
	if _, err := io.CopyBuffer(io.NewOffsetWriter(dst, 0), io.NewSectionReader(src, from, size-from), *buffer); err != nil {
		return err
	}
	if err := dst.Sync(); err != nil {
		return err
	}
	return d.fs.SyncDir(filepath.Dir(target))
}

const (
	// uncommitted marks the only folders in set-aside that are ever deleted.
	uncommitted = "uncommitted"
	// asideOverhead is what such a folder counts for beyond its bytes, which bounds their number.
	asideOverhead = 64 << 10
)

// PruneUncommitted deletes the oldest of what TruncateUncommitted has kept, until each
// log directory holds at most limit bytes of it, or only the newest cut. It returns
// the folders that it deleted.
func (s *Store) PruneUncommitted(limit int64) (deleted []string, err error) {
	for _, d := range s.dirs {
		if d.err() != nil {
			continue
		}
		cuts, failure := d.uncommittedFolders()
		var total int64
		for i, c := range cuts {
			if total += c.size; total > limit && i > 0 && failure == nil {
				if failure = d.deleteUncommitted(c.path); failure == nil {
					deleted = append(deleted, c.path)
				}
			}
		}
		err = errors.Join(err, failure)
	}
	return deleted, err
}

// deleteUncommitted waits for any truncation of the partition, which may still be filling the folder.
func (d *dir) deleteUncommitted(path string) error {
	if l := locked(&d.store.mu, func() *Log { return d.store.logs[filepath.Base(filepath.Dir(path))] }); l != nil {
		l.flushLock.Lock()
		defer l.flushLock.Unlock()
	}
	return d.fs.RemoveAll(path)
}

type uncommittedFolder struct {
	path string
	size int64
}

// uncommittedFolders lists what TruncateUncommitted has kept, newest first.
func (d *dir) uncommittedFolders() (cuts []uncommittedFolder, err error) {
	partitions, err := d.subfolders(filepath.Join(d.path, asideFolder))
	for _, partition := range partitions {
		folders, failure := d.subfolders(partition)
		for _, folder := range folders {
			if strings.Contains(filepath.Base(folder), "Z-"+uncommitted) {
				cuts = append(cuts, uncommittedFolder{folder, asideOverhead + d.bytesIn(folder)})
			}
		}
		err = errors.Join(err, failure)
	}
	// Names start with the time.
	slices.SortFunc(cuts, func(a, b uncommittedFolder) int { return cmp.Compare(filepath.Base(b.path), filepath.Base(a.path)) })
	return cuts, err
}

// subfolders lists a folder's folders. A missing parent has none: the operator may delete them at
// any time.
func (d *dir) subfolders(parent string) (paths []string, err error) {
	entries, err := d.fs.ReadDir(parent)
	for _, e := range entries {
		if e.IsDir() {
			paths = append(paths, filepath.Join(parent, e.Name()))
		}
	}
	return paths, vfs.IgnoreMissing(err)
}

// bytesIn adds up the files of a folder that can be looked at.
func (d *dir) bytesIn(folder string) (total int64) {
	entries, _ := d.fs.ReadDir(folder)
	for _, e := range entries {
		if info, err := d.fs.Stat(filepath.Join(folder, e.Name())); err == nil {
			total += info.Size()
		}
	}
	return total
}
