package raft

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// Folder is the directory, inside the metadata directory, that holds the log.
const Folder = "__cluster_metadata"

const (
	logName     = "metadata.log"
	damagedName = "metadata.log.damaged"
	seedName    = "seed"
	lockName    = ".lock"
	maxReserve  = 1 << 20
)

func (s *Store) path(name string) string { return filepath.Join(s.config.MetadataDir, Folder, name) }

// openDisk loads the log, or starts an empty one under a new identity.
func (s *Store) openDisk() (*disk, error) {
	compactAfter := s.config.Quorum.SnapshotBytes
	d := &disk{
		file:   &logFile{fs: s.fs, path: s.path(logName), reserve: min(compactAfter/4, maxReserve)},
		memory: raft.NewMemoryStorage(), compactAfter: compactAfter, logger: s.logger,
		base: emptyState(), hard: &pb.HardState{},
	}
	writes, err := d.file.load()
	if errors.Is(err, errDamaged) {
		if s.alone() {
			return nil, fmt.Errorf("%w, and the settings name no other controller that has a copy: "+
				"run `tidemark controllers recover` or, if the quorum has grown, name its controllers", err)
		}
		s.logger.Error("The metadata log is damaged. It is kept aside, and this controller will copy the metadata from the others.",
			event.Damage.Attr(), "path", s.path(damagedName), "error", err)
		if err = s.setLogAside(); err == nil {
			err = fs.ErrNotExist
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		d.file.id = identity{Node: s.config.ID}
		_, _ = rand.Read(d.file.id.Directory[:]) // Never fails.
		return d, d.rewrite(d.base)
	}
	if err != nil {
		return nil, err
	}
	if err = d.replay(writes); err == nil {
		err = s.checkOwner(d)
	}
	if err != nil {
		d.file.close()
	}
	return d, err
}

// checkOwner refuses a log that another node or another cluster wrote.
func (s *Store) checkOwner(d *disk) error {
	if node := d.file.id.Node; node != s.config.ID {
		return fmt.Errorf("it belongs to node %d, but node.id is %d: correct node.id or the directory", node, s.config.ID)
	}
	if have := d.base.image.ClusterID; conflict(have, s.expected) {
		return fmt.Errorf("it belongs to cluster %s, but this node's data or settings name cluster %s: correct the directories or tidemark.cluster.id", have, s.expected)
	}
	return nil
}

// conflict reports whether two cluster ids are both known and differ.
func conflict(a, b string) bool { return a != "" && b != "" && a != b }

func (s *Store) setLogAside() error {
	if err := s.fs.Rename(s.path(logName), s.path(damagedName)); err != nil {
		return err
	}
	return s.fs.SyncDir(s.path(""))
}

// alone reports whether the configuration makes this node the only voter.
func (s *Store) alone() bool {
	return len(s.firstVoters) == 1 && s.firstVoters[0].ID == s.config.ID
}

// lockFolder creates the folder and keeps other processes out of it.
func (s *Store) lockFolder() (err error) {
	if err := vfs.MkdirDurable(s.fs, s.path("")); err != nil {
		return err
	}
	s.lock, err = s.fs.Lock(s.path(lockName))
	return err
}
