package raft

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Kafka's `kafka-metadata-quorum add-controller` reads the new controller's
// directory id from a file in its metadata directory. A controller keeps that
// file only while it waits to be added.
const (
	metaPropertiesName    = "meta.properties"
	metaPropertiesHeading = "# Tidemark keeps this file for kafka-metadata-quorum until the controller is added.\n"
)

// refuseKafka keeps a new log out of Kafka's directory. Only brokers open
// log.dirs, so no other check covers a node that is just a controller.
func (s *Store) refuseKafka() error {
	_, err := s.fs.Stat(s.path(""))
	isNew := errors.Is(err, fs.ErrNotExist)
	// A directory that is only formatted has none of these.
	for _, name := range []string{"__cluster_metadata-0/leader-epoch-checkpoint", "__cluster_metadata-0/quorum-state", "recovery-point-offset-checkpoint"} {
		if _, err := s.fs.Stat(filepath.Join(s.config.MetadataDir, name)); isNew && err == nil {
			return fmt.Errorf("%s holds Apache Kafka's data (%s), which Tidemark does not open, and has left untouched: "+
				"point log.dirs and metadata.log.dir at empty directories, and copy the topics from the running Kafka cluster with `tidemark mirror`",
				s.config.MetadataDir, name)
		}
	}
	return nil
}

// updateMetaProperties writes the file if the node waits to be added, and removes it once the
// node has a log or stops. It leaves alone a file that Tidemark did not write.
func (s *Store) updateMetaProperties(waiting bool) {
	path := filepath.Join(s.config.MetadataDir, metaPropertiesName)
	old, err := vfs.ReadFile(s.fs, path)
	if bytes.HasPrefix(old, []byte(metaPropertiesHeading)) {
		_ = s.fs.Remove(path) // Left by a crash.
	} else if !errors.Is(err, fs.ErrNotExist) {
		return
	}
	if !waiting {
		return
	}
	// The tool wants a cluster id, but does not use it.
	properties := fmt.Sprintf("%sversion=1\ncluster.id=unknown\nnode.id=%d\ndirectory.id=%s\n", metaPropertiesHeading, s.id.Node, metadata.FormatID(s.id.Directory))
	if err := vfs.WriteAtomic(s.fs, path, []byte(properties)); err != nil {
		s.logger.Warn("Kafka's tool will not find this controller's id. Add it with `tidemark controllers add`.", "error", err)
		return
	}
	s.wg.Go(func() {
		_, _ = receive(s.ctx, s, s.hasLog)
		_ = s.fs.Remove(path) // The next start tries again.
	})
}
