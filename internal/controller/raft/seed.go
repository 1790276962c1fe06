package raft

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Seed makes the next start of the first voters found their cluster from image,
// keeping its id. It needs to be done in one voter's metadata directory only.
func Seed(fsys vfs.FS, metadataDir string, image *metadata.Image) error {
	folder := filepath.Join(metadataDir, Folder)
	if image.ClusterID == "" {
		return errors.New("the metadata holds no cluster")
	}
	if _, err := fsys.Stat(filepath.Join(folder, logName)); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(fmt.Errorf("%s already holds a metadata log: only an empty controller can be seeded", folder), err)
	}
	if err := vfs.MkdirDurable(fsys, folder); err != nil {
		return err
	}
	file := &logFile{fs: fsys, path: filepath.Join(folder, seedName)}
	defer file.close()
	return file.rewrite(&pb.Message{Snapshot: seedState(image).snapshot()})
}

// seedState places image in a log whose positions and broker epochs go on from above all that were used.
func seedState(image *metadata.Image) *state {
	seed := &state{index: 1, term: uint64(image.Position.ControllerEpoch) + 1, conf: &pb.ConfState{}, image: image}
	for b := range image.Brokers() {
		seed.index = max(seed.index, uint64(b.Epoch)+1)
	}
	return seed
}

// readSeed returns what Seed left, or nil.
func (s *Store) readSeed() (*state, error) {
	file := &logFile{fs: s.fs, path: s.path(seedName)}
	defer file.close()
	writes, err := file.load()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.path, err)
	}
	return restore(writes[0].GetSnapshot())
}
