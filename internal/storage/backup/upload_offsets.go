package backup

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

const (
	shardsAtOnce = 8
	// shardTimeout bounds the wait for a shard to load, or to replicate what was read.
	shardTimeout = 10 * time.Second
)

// storedOffsets is the latest Offsets of a shard in the bucket, as far as its leader knows.
type storedOffsets struct {
	folder      string
	leaderEpoch int32
	loaded      bool
	key         string
	commits     []Commit
	// serial is that of the last attempt, and unsure is set if that may or may not be in the bucket.
	serial int64
	unsure bool
}

func (u *Uploader) uploadOffsets(ctx context.Context, image *metadata.Image, now time.Time) error {
	topic, shards := image.Topic(offsetsTopic), u.Shards()
	if topic == nil || len(shards) == 0 {
		u.offsets = nil
		return nil
	}
	folder, led := offsetsFolder(image.ClusterID, topic.ID), map[int32]*storedOffsets{}
	var group errgroup.Group
	group.SetLimit(shardsAtOnce)
	current := make([]string, len(shards))
	for i, shard := range shards {
		stored, own := u.offsets[shard.Partition], fmt.Sprint(folder, shard.Partition, "/")
		if stored == nil || stored.leaderEpoch != shard.LeaderEpoch || stored.folder != own {
			stored = &storedOffsets{folder: own, leaderEpoch: shard.LeaderEpoch}
		}
		led[shard.Partition] = stored
		group.Go(func() error {
			err := u.uploadShard(ctx, shard, stored, now)
			if err == nil {
				current[i] = stored.key
			}
			return err
		})
	}
	u.offsets = led
	if err := group.Wait(); err != nil {
		return err
	}
	return u.noteChecked(ctx, folder, now, slices.DeleteFunc(current, func(key string) bool { return key == "" })...)
}

// ErrMoved is what Shard.Read returns if the broker no longer leads the shard.
var ErrMoved = errors.New("another broker leads it")

// loadShard reads what the bucket has of a shard, or else makes sure that it is still there.
func (u *Uploader) loadShard(ctx context.Context, stored *storedOffsets) (err error) {
	if !stored.loaded {
		var latest Offsets
		if stored.key, err = readLatest(ctx, u.Store, stored.folder, &latest); err != nil {
			return err
		}
		// An earlier leader's last request may yet arrive, so what exists is replaced.
		stored.commits, stored.loaded, stored.unsure = latest.Commits, true, stored.key != ""
	} else if stored.key != "" {
		if _, err = u.Store.Stat(ctx, stored.key); errors.Is(err, bucket.ErrNotFound) {
			stored.unsure, err = true, nil
		}
	}
	return err
}

func (u *Uploader) uploadShard(ctx context.Context, shard Shard, stored *storedOffsets, now time.Time) error {
	if err := u.loadShard(ctx, stored); err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, shardTimeout)
	defer cancel()
	commits, image, err := shard.Read(brief)
	if errors.Is(err, ErrMoved) {
		*stored = storedOffsets{}
		return nil
	} else if err != nil {
		return fmt.Errorf("the offsets in %s-%d cannot be read: %w", offsetsTopic, shard.Partition, err)
	}
	for i, c := range commits {
		if !utf8.ValidString(c.Group) {
			commits[i].RawGroup = []byte(c.Group)
		}
	}
	commits = append(commits, deletedCommits(stored.commits, image, now, u.Config().Remote.DeletedRetention)...)
	if !stored.unsure && reflect.DeepEqual(commits, stored.commits) {
		return nil
	}
	stored.serial, stored.unsure = max(stored.serial+1, now.UnixMilli()), true
	key := fmt.Sprintf("%s%010d-%015d%s", stored.folder, shard.LeaderEpoch, stored.serial, suffix)
	if err := write(ctx, u.Store, key, Offsets{Header{Format, now}, commits}); err != nil {
		return err
	}
	stored.key, stored.commits, stored.unsure = key, commits, false
	return prune(ctx, u.Store, stored.folder, key)
}
