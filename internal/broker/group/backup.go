package group

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage/backup"
)

// BackupShards returns the shards that this broker leads, for the backup of their offsets.
func (s *Service) BackupShards() (shards []backup.Shard) {
	for _, led := range s.runtime.Shards() {
		shards = append(shards, backup.Shard{Partition: led.Partition, LeaderEpoch: led.Epoch,
			Read: func(ctx context.Context) ([]backup.Commit, *metadata.Image, error) {
				commits, err := s.readCommits(ctx, led.Partition)
				if errors.Is(err, kerr.NotCoordinator) {
					err = backup.ErrMoved
				}
				// Taken afterwards, it lacks every topic whose offsets were left out as deleted.
				image := s.topics.Load().image
				return slices.DeleteFunc(commits, func(c backup.Commit) bool { return image.TopicByID(c.TopicID) == nil }), image, err
			},
		})
	}
	return shards
}

func (s *Service) readCommits(ctx context.Context, partition int32) (commits []backup.Commit, err error) {
	shard, err := s.runtime.Shard(ctx, partition)
	if err != nil {
		return nil, err
	}
	err = shard.Decide(func(m *machine) error { commits = m.allCommits(); return nil }).Replicated(ctx)
	return commits, err
}

// allCommits leaves out the offsets of open transactions.
func (m *machine) allCommits() (commits []backup.Commit) {
	for _, id := range slices.Sorted(maps.Keys(m.groups)) {
		g := m.groups[id]
		for _, t := range m.committedPartitions(g) {
			for _, index := range t.Partitions {
				o := g.offsets[t.Topic][index]
				commits = append(commits, backup.Commit{Group: id, TopicID: t.TopicID, Partition: index, Offset: o.offset, Metadata: []byte(o.metadata)})
			}
		}
	}
	return commits
}
