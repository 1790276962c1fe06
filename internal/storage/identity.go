package storage

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// The formats of a log directory. A new one has the first, until SetLevel.
const firstFormat, maxFormat = 1, 2

// identity is the content of identity.json, which says whose data a directory holds.
type identity struct {
	Format      int    `json:"format"`
	ClusterID   string `json:"cluster_id"` // empty until the node first reaches its cluster
	NodeID      int32  `json:"node_id"`
	DirectoryID string `json:"directory_id"`
	Checksum    uint32 `json:"checksum"`
}

func (id identity) checksum() uint32 {
	return crc32.ChecksumIEEE(fmt.Appendf(nil, "%d %s %d %s", id.Format, id.ClusterID, id.NodeID, id.DirectoryID))
}

// refusal is a reason not to start, as opposed to a directory's failure.
type refusal struct{ error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// identify locks every directory and checks that all are this node's, of one
// cluster, before it writes to any.
func (s *Store) identify() error {
	for _, step := range []func(*dir) error{(*dir).refuseKafka, (*dir).refuseSecondName, (*dir).lockDir, (*dir).readIdentity, (*dir).writeIdentity} {
		for _, d := range s.dirs {
			if d.err() != nil {
				continue
			}
			err := step(d)
			if r, ok := errors.AsType[refusal](err); ok {
				return r.error
			} else if err != nil {
				_ = d.fail(err)
			}
		}
	}
	s.markedFormat.Store(s.wantedFormat.Load())
	return nil
}

func (d *dir) refuseKafka() error {
	entries, err := d.fs.ReadDir(d.path)
	ours := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == identityFile })
	for _, e := range entries {
		kafka := slices.Contains([]string{".kafka_cleanshutdown", "recovery-point-offset-checkpoint"}, e.Name())
		if _, ok := parseFolder(e.Name()); ok && !ours {
			_, err := d.fs.Stat(filepath.Join(d.path, e.Name(), "leader-epoch-checkpoint"))
			kafka = err == nil
		}
		if kafka {
			return refuse("%s holds Apache Kafka's data (%s), which Tidemark does not open, and has left untouched: "+
				"point log.dirs at an empty directory, and copy the topics from the running Kafka cluster with `tidemark mirror`", d.path, e.Name())
		}
	}
	return vfs.IgnoreMissing(err)
}

func (d *dir) lockDir() (err error) {
	for _, other := range d.store.dirs[:slices.Index(d.store.dirs, d)] {
		if filepath.Clean(other.path) == filepath.Clean(d.path) {
			return refuse("log.dirs names %s twice: name each directory once", d.path)
		}
	}
	if err := d.fs.MkdirAll(d.path); err != nil {
		return err
	}
	d.lock, err = d.fs.Lock(filepath.Join(d.path, lockFile))
	if errors.Is(err, vfs.ErrLocked) {
		return refuse("%s is %w: stop the node that uses it, or give this one log.dirs of its own", d.path, vfs.ErrLocked)
	}
	return err
}

func (d *dir) readIdentity() error {
	path := filepath.Join(d.path, identityFile)
	data, err := vfs.ReadFile(d.fs, path)
	if errors.Is(err, fs.ErrNotExist) {
		return d.identifyByLogs()
	} else if err != nil {
		return err
	}
	var id identity
	err = json.Unmarshal(data, &id)
	switch {
	case id.Format > maxFormat:
		return refuse("%s has format %d, but this release reads only up to format %d: run the newer Tidemark that wrote it", d.path, id.Format, maxFormat)
	case err != nil || id.Checksum != id.checksum():
		return fmt.Errorf("%s is damaged or was edited; restore it, or remove that one file to have it written again", path)
	}
	return d.acceptIdentity(id)
}

// acceptIdentity refuses an identity that does not fit this node and its other directories.
func (d *dir) acceptIdentity(id identity) error {
	s := d.store
	rawID, _ := base64.RawURLEncoding.DecodeString(id.DirectoryID)
	switch {
	case len(rawID) != len(d.id):
		return fmt.Errorf("the directory id in %s is not valid", filepath.Join(d.path, identityFile))
	case id.NodeID != s.opts.NodeID:
		return refuse("%s holds the data of node %d, but this is node %d: correct node.id or log.dirs", d.path, id.NodeID, s.opts.NodeID)
	case id.ClusterID != "" && s.clusterID != "" && id.ClusterID != s.clusterID:
		return refuse("%s belongs to cluster %s, but another of log.dirs to cluster %s: remove the wrong one from log.dirs", d.path, id.ClusterID, s.clusterID)
	}
	for _, other := range s.dirs {
		if other.id == [16]byte(rawID) {
			return refuse("%s is a copy of %s: remove one of them from log.dirs", d.path, other.path)
		}
	}
	if d.id, d.identity = [16]byte(rawID), id; id.ClusterID != "" {
		s.clusterID = id.ClusterID
	}
	s.wantedFormat.Store(max(s.wantedFormat.Load(), int32(id.Format)))
	return nil
}

// identifyByLogs keeps logs of unknown origin from passing for this node's.
func (d *dir) identifyByLogs() error {
	entries, err := d.fs.ReadDir(d.path)
	for _, e := range entries {
		if _, ok := parseFolder(e.Name()); ok && d.isFolder(e) {
			if ls, _ := listFolder(d.fs, filepath.Join(d.path, e.Name())); ls.idFile != nil {
				return d.recoverIdentity()
			}
		}
	}
	return err
}

// writeIdentity brings identity.json up to date.
func (d *dir) writeIdentity() error {
	id := d.identity
	if id.Format == 0 {
		if err := vfs.MkdirDurable(d.fs, d.path); err != nil {
			return err
		}
		d.id = randomID()
		id = identity{NodeID: d.store.opts.NodeID, DirectoryID: base64.RawURLEncoding.EncodeToString(d.id[:])}
	}
	id.Format, id.ClusterID = max(id.Format, int(d.store.wantedFormat.Load()), firstFormat), d.store.ClusterID()
	if id.Checksum = id.checksum(); id == d.identity {
		return nil
	}
	data, err := json.MarshalIndent(id, "", "  ")
	if err == nil {
		err = vfs.WriteAtomic(d.fs, filepath.Join(d.path, identityFile), append(data, '\n'))
	}
	if err == nil {
		d.identity = id
	}
	return err
}

// ClusterID returns the cluster that the directories belong to, or "" before the first BindCluster.
func (s *Store) ClusterID() string { return locked(&s.mu, func() string { return s.clusterID }) }

// BindCluster records the cluster's id, or refuses one that differs from the recorded id.
func (s *Store) BindCluster(id string) error {
	s.mu.Lock()
	if s.clusterID == "" {
		s.clusterID = id
	}
	bound := s.clusterID
	s.mu.Unlock()
	if bound != id {
		return fmt.Errorf("the data in %s belongs to cluster %s, but the controller's cluster is %s: "+
			"correct the controller's address, or point log.dirs elsewhere and keep this data, which may be the only copy", s.dirs[0].path, bound, id)
	}
	errs := s.writeIdentities()
	if len(errs) < len(s.dirs) {
		return nil // The next start completes the others.
	}
	return errors.Join(errs...)
}

// writeIdentities returns an error for each directory whose identity is out of date.
func (s *Store) writeIdentities() (errs []error) {
	for _, d := range s.dirs {
		d.names.Lock()
		err := d.err()
		if err == nil {
			err = d.check(d.writeIdentity())
		}
		d.names.Unlock()
		if err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}

// SetLevel gives the directories the format of a cluster level, so that a release
// that lacks the level refuses them before it reads or repairs anything. It costs
// nothing once that is done. After a full disk, the next call tries again.
func (s *Store) SetLevel(level int16) {
	format := min(int32(level), maxFormat)
	if int(format) <= s.format() {
		return
	}
	s.wantedFormat.Store(format)
	s.writeIdentities()
	for _, d := range s.dirs {
		d.renewLastRun()
	}
	// A directory that has failed takes no writes, and is marked at the next start.
	if !slices.ContainsFunc(s.dirs, func(d *dir) bool {
		d.names.Lock()
		defer d.names.Unlock()
		return d.err() == nil && d.identity.Format < int(format)
	}) {
		s.markedFormat.Store(format)
	}
}

// format returns the newest format that may be written in every directory.
func (s *Store) format() int { return max(int(s.markedFormat.Load()), firstFormat) }
