package group

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/broker/share"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage/backup"
)

// shareReadsAtOnce bounds a shard's requests to the share coordinators during a backup.
const shareReadsAtOnce = 16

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
	var shareGroups []string
	err = shard.Decide(func(m *machine) error { commits, shareGroups = m.allCommits(), m.shareGroupIDs(); return nil }).Replicated(ctx)
	if err != nil {
		return nil, err
	}
	starts, err := s.shareStarts(ctx, shareGroups)
	return append(commits, starts...), err
}

// shareStarts returns share groups' start offsets. Restored without them, a group would begin at the end and skip its backlog.
func (s *Service) shareStarts(ctx context.Context, ids []string) ([]backup.Commit, error) {
	starts := make([][]backup.Commit, len(ids))
	var reads errgroup.Group
	reads.SetLimit(shareReadsAtOnce)
	for i, id := range ids {
		reads.Go(func() error {
			summaries, err := s.shares.Stored(ctx, id)
			for _, at := range summaries {
				if at.Start != share.Unset {
					starts[i] = append(starts[i], backup.Commit{Group: id, Share: true, TopicID: at.Topic, Partition: at.Partition, Offset: at.Start})
				}
			}
			return err
		})
	}
	err := reads.Wait()
	return slices.Concat(starts...), err
}

func (m *machine) shareGroupIDs() (ids []string) {
	for id, g := range m.groups {
		if g.is(typeShare) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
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
