package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/internal/storage/remote"
)

// smallSegmentValue is that of the only record in each segment that fillBucket makes.
const smallSegmentValue = "alone in its segment"

// fillBucket gives a tiered topic at least so many segments in the bucket. Brokers would take many minutes
// to roll and sync them. So they upload as many records in a few objects, and those are then replaced.
func (s *side) fillBucket(ctx context.Context, b unsyncedFolder, t topic, segments int) error {
	client, err := s.producer(t)
	if err != nil {
		return err
	}
	defer client.Close()
	err = produce(ctx, client, segments, func(i int) *kgo.Record { return &kgo.Record{Partition: int32(i % t.partitions)} })
	if err = errors.Join(err, s.awaitOnlyRemote(ctx, t)); err != nil {
		return err
	}
	m, metadataErr := s.admin.Metadata(ctx, t.name)
	ends, err := s.admin.ListEndOffsets(ctx, t.name)
	if err = errors.Join(err, metadataErr, ends.Error()); err != nil {
		return err
	}
	return s.whileStopped(ctx, func() error {
		id := [16]byte(m.Topics[t.name].ID)
		if err := os.RemoveAll(filepath.Join(b.path, segmentsPrefix(m, t))); err != nil {
			return err
		}
		var uploads errgroup.Group
		ends.Each(func(end kadm.ListedOffset) {
			uploads.Go(func() error { return uploadSmallSegments(ctx, b, m.Cluster, id, end) })
		})
		defer syncMachine() // Or the writing back would slow what is measured.
		return uploads.Wait()
	})
}

// uploadSmallSegments uploads a log that has one segment for each offset, as a partition's leader would.
func uploadSmallSegments(ctx context.Context, b bucket.Store, cluster string, topicID [16]byte, end kadm.ListedOffset) error {
	logs, err := storage.Open(storage.Options{FS: vfs.NewMem().Mount(), Dirs: []string{"/data"}, NodeID: 1})
	if err != nil {
		return err
	}
	defer logs.Abandon()
	settings := new(config.Node).Topic(map[string]string{config.TieredKey: "true", "internal.segment.bytes": "100", "local.retention.bytes": "0"})
	local, err := logs.Create(storage.Name{Topic: end.Topic, TopicID: topicID, Partition: end.Partition}, settings)
	if err != nil {
		return err
	}
	local.BeginEpoch(end.LeaderEpoch)
	node := &config.Remote{TaskInterval: time.Hour} // With no upload interval, every record is due at once.
	tier := remote.New(remote.Options{Store: b, Config: func() *config.Remote { return node }, Logger: slog.Default()})
	uploader := tier.Lead(ctx, cluster, end.LeaderEpoch, local, steadyLeader{settings})
	defer uploader.Close()
	for local.End() < end.Offset {
		const segmentsAtOnce = 256
		if err := appendRecords(local, end.LeaderEpoch, min(segmentsAtOnce, end.Offset-local.End())); err != nil {
			return err
		}
		for more := true; more; {
			if more, err = uploader.Maintain(); err != nil {
				return err
			}
		}
		local.SetUploaded(uploader.Uploaded())
		if err := local.Retain(time.Now()); err != nil {
			return err
		}
	}
	if next := uploader.Manifest().Next; next != end.Offset {
		return fmt.Errorf("partition %d was uploaded up to offset %d, not %d", end.Partition, next, end.Offset)
	}
	return nil
}

// appendRecords commits batches of one record.
func appendRecords(local *storage.Log, epoch int32, count int64) error {
	for range count {
		var w batch.Builder
		w.Add(batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(smallSegmentValue)})
		if _, err := local.AppendLeader(w.Build(), storage.Write{Epoch: epoch, Guard: storage.Unverified, Origin: storage.FromCoordinator}); err != nil {
			return err
		}
	}
	local.SetHighWatermark(local.End())
	return nil
}

// steadyLeader is a remote.Leader to which nothing happens.
type steadyLeader struct{ settings *config.Topic }

func (l steadyLeader) RemoteState() remote.State { return remote.State{Config: l.settings} }

// unsyncedFolder is a folder's store that does not wait for the disk.
type unsyncedFolder struct {
	bucket.Store
	path string
}

func newUnsyncedFolder(path string) (f unsyncedFolder, err error) {
	if f.path, err = filepath.Abs(path); err == nil {
		f.Store, err = bucket.Open("file://" + filepath.ToSlash(f.path))
	}
	return f, err
}

func (f unsyncedFolder) Put(_ context.Context, key string, body io.ReaderAt, size int64) error {
	name := filepath.Join(f.path, key)
	data, err := io.ReadAll(io.NewSectionReader(body, 0, size))
	return errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, data, 0o600))
}

func (f unsyncedFolder) Delete(_ context.Context, key string) error {
	return os.Remove(filepath.Join(f.path, key))
}
