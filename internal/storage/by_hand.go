package storage

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// This file makes up for what operators do to the directories of a stopped node.

// isFolder follows a link, which is how a large partition is moved to another disk by hand.
func (d *dir) isFolder(e fs.DirEntry) bool {
	if e.Type()&fs.ModeSymlink == 0 {
		return e.IsDir()
	}
	// A partition's link that leads nowhere is a disk that is not mounted, and fails the directory.
	info, err := d.fs.Stat(filepath.Join(d.path, e.Name()))
	return err != nil || info.IsDir()
}

// refuseSecondName refuses a link to a log that another of log.dirs has too. It would pass
// for a second copy, and setting either aside could take the only one away.
func (d *dir) refuseSecondName() error {
	entries, err := d.fs.ReadDir(d.path)
	for _, e := range entries {
		if _, ok := parseFolder(e.Name()); !ok || e.Type()&fs.ModeSymlink == 0 {
			continue
		}
		link := filepath.Join(d.path, e.Name())
		linked, _ := d.fs.Stat(link) // One that leads nowhere is the same as no other, and fails the directory later.
		for _, other := range d.store.dirs {
			path := filepath.Join(other.path, e.Name())
			if info, err := d.fs.Stat(path); err == nil && path != link && os.SameFile(info, linked) {
				return refuse("%s is a link to the same folder as %s: remove the link, and keep the folder", link, path)
			}
		}
	}
	return vfs.IgnoreMissing(err)
}

// oldestRemoved reports whether the segments that are missing before the first were removed by
// hand. The other cause is a power loss, which takes only files that were never synced.
func (r *recovery) oldestRemoved() bool {
	return len(r.bases) > 0 && (r.priorCheckpoint >= 0 || r.flushed >= r.bases[0] || r.dir.sameBoot)
}

// unlabelled is why a log without an id file is set aside.
const unlabelled = "unlabelled"

// holdUnlabelled sets aside a log whose id file was removed, or skipped by a backup for being
// empty. Nothing proves which topic of that name it belongs to, so it is used again only if an
// election waits for this broker's log.
func (d *dir) holdUnlabelled(name Name) error {
	path, err := d.setFolderAside(name, unlabelled)
	if err == nil {
		d.unlabelled.Store(name.folder(), path)
	}
	return err
}

// label gives the log that holdUnlabelled has set aside, if any, to a topic.
func (d *dir) label(name Name) (*Orphan, error) {
	held, ok := d.unlabelled.Load(name.folder())
	if !ok {
		return nil, nil
	}
	path, _ := held.(string)
	ls, err := listFolder(d.fs, path)
	if err != nil || len(ls.segments) == 0 {
		return nil, vfs.IgnoreMissing(err)
	}
	if ls.gapsEnd == 0 { // Its file is empty too, and may have gone the same way.
		last := ls.segments[len(ls.segments)-1]
		summary, _ := segment.ReadSummary(d.fs, checkpointPath(path, last)) // Without one, the segment has no gaps.
		err = vfs.WriteFile(d.fs, gapsPath(path, max(last, summary.Next)), nil, false)
	}
	if err == nil && ls.idFile == nil {
		id := idFile{topicID: name.TopicID, logID: newLogID(), start: ls.segments[0]}
		err = vfs.WriteFile(d.fs, filepath.Join(path, id.String()), nil, false)
	}
	if err == nil {
		err = d.syncFolder(path)
	}
	return &Orphan{Name: name, dir: d, path: path}, err
}

// recoverIdentity gives a directory that holds logs but no identity.json the identity that
// its copy of the metadata remembers.
func (d *dir) recoverIdentity() error {
	var id identity
	if recall := d.store.opts.RecallIdentity; recall != nil {
		id.ClusterID, id.DirectoryID = recall(d.path)
	}
	if id.DirectoryID == "" {
		return refuse("%s holds logs but no %s, and no copy of the metadata there says that they are this node's: "+
			"restore that file, or correct node.id or log.dirs. Keep the logs, which may be the only copy", d.path, identityFile)
	}
	d.logger.Warn(fmt.Sprintf("%s has lost its %s, which is written again from the copy of the metadata.", d.path, identityFile), event.Disk.Attr())
	// It has no checksum, so writeIdentity saves it. SetLevel restores the format.
	id.Format, id.NodeID = firstFormat, d.store.opts.NodeID
	return d.acceptIdentity(id)
}
