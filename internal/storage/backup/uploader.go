package backup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// maxPause bounds how long changed metadata waits, and the time between attempts after a failure.
const maxPause = 5 * time.Second

var errLevel = errors.New("nothing is uploaded below cluster level 2; see `tidemark cluster-level`")

// Options are what an Uploader needs of its broker.
type Options struct {
	Store  *bucket.Watched
	Config func() *config.Node
	Image  func() *metadata.Image
	// Shards returns the partitions of __consumer_offsets that the broker leads.
	Shards func() []Shard
	Logger *slog.Logger
}

// Shard is a partition of __consumer_offsets.
type Shard struct {
	Partition, LeaderEpoch int32
	// Read returns its commits in a fixed order, and the image that decided which topics exist.
	Read func(context.Context) ([]Commit, *metadata.Image, error)
}

// Uploader keeps one broker's part of the backup current: the offsets of the groups that
// it coordinates and, on the live broker with the lowest id, the metadata.
type Uploader struct {
	Options
	metadata *storedMetadata // nil unless this broker writes it
	offsets  map[int32]*storedOffsets

	mu      sync.Mutex
	through time.Time // all that was committed before this is in the bucket
	err     error     // of the last attempt
}

// NewUploader returns an Uploader that does nothing until Run.
func NewUploader(opts Options) *Uploader { return &Uploader{Options: opts, through: time.Now()} }

// Run uploads until ctx ends. The broker must have joined its cluster.
func (u *Uploader) Run(ctx context.Context) {
	var last time.Time // of the last round, or zero if anything has failed since
	for {
		// Rounds are less than half an interval apart, which leaves the other half for the upload.
		half := u.Config().Remote.UploadInterval / 2
		pause, start := min(half/2, maxPause), time.Now()
		whole := last.IsZero() || start.Add(pause).Sub(last) > half || u.Store.Health().Error != ""
		err := u.upload(ctx, start, whole)
		if ctx.Err() != nil {
			return
		}
		if u.report(start, whole, err); err != nil {
			last = time.Time{}
		} else if whole {
			last = start
		}
		if wait.Sleep(ctx, pause) != nil {
			return
		}
	}
}

func (u *Uploader) report(start time.Time, whole bool, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if err != nil && u.err == nil {
		u.Logger.Warn("The backup of metadata and offsets has stopped, and is tried again.", "error", err)
	} else if err == nil && u.err != nil {
		u.Logger.Info("The backup of metadata and offsets works again.")
	}
	if u.err = err; err == nil && whole {
		u.through = start
	}
}

// upload writes changed metadata. A whole round also writes changed offsets, and notes what is current.
func (u *Uploader) upload(ctx context.Context, start time.Time, whole bool) error {
	image, now := u.Image(), start.UTC().Truncate(time.Millisecond)
	if len(image.TermIDs()) == 0 {
		return errLevel
	}
	err := u.uploadMetadata(ctx, image, now, whole)
	if !whole {
		return err
	}
	if err == nil && u.metadata != nil {
		err = u.noteChecked(ctx, u.metadata.folder, now, u.metadata.key)
	}
	err = errors.Join(err, u.uploadOffsets(ctx, image, now))
	if err == nil && (u.metadata == nil && len(u.offsets) == 0 || u.Store.Health().Error != "") {
		err = u.probe(ctx, image.ClusterID)
	}
	return err
}

func (u *Uploader) noteChecked(ctx context.Context, folder string, now time.Time, keys ...string) error {
	return write(ctx, u.Store, fmt.Sprint(folder, checkedFolder, u.Config().ID, suffix), checked{Header{Format, now}, keys})
}

// probe makes a request of each kind, so that a broker with nothing to upload still
// learns that the bucket fails, and that it works again.
func (u *Uploader) probe(ctx context.Context, cluster string) error {
	key := fmt.Sprint(cluster, "/probes/", u.Config().ID)
	if err := bucket.Write(ctx, u.Store, key, nil); err != nil {
		return err
	}
	_, readErr := bucket.Read(ctx, u.Store, key)
	_, statErr := u.Store.Stat(ctx, key)
	_, listErr := u.Store.Folders(ctx, cluster+"/probes/")
	err := errors.Join(readErr, statErr, listErr, u.Store.Delete(ctx, key))
	if errors.Is(err, bucket.ErrNotFound) {
		return nil // A late request, or an earlier cluster's broker, has deleted it.
	}
	return err
}

// Health says how the bucket answers, and how far the metadata and offsets in it trail.
func (u *Uploader) Health() *status.Bucket {
	health, remote := u.Store.Health(), u.Config().Remote
	health.RestoreURL, health.Interval = remote.RestoreURL, remote.UploadInterval
	health.LacksCredentials = remote.EncryptionKey == "" && u.Image().HasCredentials()
	u.mu.Lock()
	defer u.mu.Unlock()
	if health.Trailing = time.Since(u.through); health.Error == "" && u.err != nil {
		health.Error = u.err.Error()
	}
	return &health
}
