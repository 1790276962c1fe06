package raft

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// joinReply tells a controller that asked to join where else to ask.
type joinReply struct {
	Leader string `json:"leader,omitempty"`
}

func (s *Store) admit(ctx context.Context, m member) (joinReply, error) {
	status := s.Describe()
	if status.Leader == s.id.Node {
		return joinReply{}, s.AddVoter(ctx, m.Node, m.Address)
	}
	i := slices.IndexFunc(status.Controllers, func(c quorum.Member) bool { return c.ID == status.Leader })
	if i < 0 {
		return joinReply{}, kerr.NotController
	}
	return joinReply{Leader: status.Controllers[i].Address}, nil
}

// askToJoin asks the bootstrap servers to add this node, until it has a log. A
// controller that was removed keeps its log, and so stays out.
func (s *Store) askToJoin(ctx context.Context) {
	for start := time.Now(); s.applied.Load().index == 0; {
		for _, address := range s.config.Quorum.BootstrapServers {
			var reply joinReply
			err := s.call(ctx, address, keyJoin, member{s.id, s.address}, &reply)
			if err == nil && reply.Leader != "" {
				err = s.call(ctx, reply.Leader, keyJoin, member{s.id, s.address}, &reply)
			}
			if errors.Is(err, kerr.InconsistentClusterID) {
				s.stop(err)
			}
		}
		if !quorum.Sleep(ctx, quorum.Backoff(start)) {
			return
		}
	}
}

// Kafka's `kafka-metadata-quorum add-controller` reads the new controller's
// directory id from a file in its metadata directory. A controller keeps that
// file only while it waits to be added, since it otherwise marks data as Kafka's.
const (
	cardName    = "meta.properties"
	cardHeading = "# Tidemark keeps this file for kafka-metadata-quorum until the controller is added.\n"
)

// refuseKafka keeps a new log out of Kafka's directory. Only brokers open
// log.dirs, so no other check covers a node that is just a controller.
func (s *Store) refuseKafka() error {
	_, err := s.fs.Stat(s.path(""))
	isNew := errors.Is(err, fs.ErrNotExist)
	card, err := vfs.ReadFile(s.fs, filepath.Join(s.config.MetadataDir, cardName))
	if isNew && err == nil && !bytes.HasPrefix(card, []byte(cardHeading)) {
		return fmt.Errorf("%s holds Apache Kafka's data (%s), which Tidemark does not open, and has left untouched: "+
			"point log.dirs and metadata.log.dir at empty directories, and copy the topics from the running Kafka cluster with `tidemark mirror`",
			s.config.MetadataDir, cardName)
	}
	return nil
}

// showCard writes the file if the node waits to be added, and removes it once the
// node has a log or stops. It leaves alone a file that Tidemark did not write.
func (s *Store) showCard(waiting bool) {
	path := filepath.Join(s.config.MetadataDir, cardName)
	old, err := vfs.ReadFile(s.fs, path)
	if bytes.HasPrefix(old, []byte(cardHeading)) {
		_ = s.fs.Remove(path) // Left by a crash.
	} else if !errors.Is(err, fs.ErrNotExist) {
		return
	}
	if !waiting {
		return
	}
	// The tool wants a cluster id, but does not use it.
	card := fmt.Sprintf("%sversion=1\ncluster.id=unknown\nnode.id=%d\ndirectory.id=%s\n", cardHeading, s.id.Node, metadata.FormatID(s.id.Directory))
	if err := vfs.WriteAtomic(s.fs, path, []byte(card)); err != nil {
		s.logger.Warn("Kafka's tool will not find this controller's id. Add it with `tidemark controllers add`.", "error", err)
		return
	}
	s.wg.Go(func() {
		_, _ = receive(s.ctx, s, s.hasLog)
		_ = s.fs.Remove(path) // The next start tries again.
	})
}
