package storage

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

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
		cuts, failure := d.uncommittedCuts()
		var total int64
		for i, c := range cuts {
			if total += c.size; total > limit && i > 0 && failure == nil {
				if failure = d.deleteCut(c.path); failure == nil {
					deleted = append(deleted, c.path)
				}
			}
		}
		err = errors.Join(err, failure)
	}
	return deleted, err
}

// deleteCut waits for any truncation of the partition, which may still be filling the folder.
func (d *dir) deleteCut(path string) error {
	d.store.mu.Lock()
	l := d.store.logs[filepath.Base(filepath.Dir(path))]
	d.store.mu.Unlock()
	if l != nil {
		l.flushLock.Lock()
		defer l.flushLock.Unlock()
	}
	return d.fs.RemoveAll(path)
}

type keptCut struct {
	path string
	size int64
}

// uncommittedCuts lists what TruncateUncommitted has kept, newest first.
func (d *dir) uncommittedCuts() (cuts []keptCut, err error) {
	partitions, err := d.subfolders(filepath.Join(d.path, asideFolder))
	for _, partition := range partitions {
		folders, failure := d.subfolders(partition)
		for _, folder := range folders {
			if strings.Contains(filepath.Base(folder), "Z-"+uncommitted) {
				cuts = append(cuts, keptCut{folder, asideOverhead + d.bytesIn(folder)})
			}
		}
		err = errors.Join(err, failure)
	}
	// Names start with the time.
	slices.SortFunc(cuts, func(a, b keptCut) int { return cmp.Compare(filepath.Base(b.path), filepath.Base(a.path)) })
	return cuts, err
}

// subfolders allows for an operator who is deleting them.
func (d *dir) subfolders(parent string) (paths []string, err error) {
	entries, err := d.fs.ReadDir(parent)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if e.IsDir() {
			paths = append(paths, filepath.Join(parent, e.Name()))
		}
	}
	return paths, err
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
