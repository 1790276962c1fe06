package node

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/storage/backup"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// startBackup has a broker with a bucket upload metadata and offsets, once it has joined its cluster.
func (n *Node) startBackup() error {
	store, ok := n.bucket.(*bucket.Watched)
	if !ok {
		n.api.Bucket = func() *status.Bucket { return nil }
		return nil
	}
	uploader := backup.NewUploader(backup.Options{
		Store: store, Config: n.config.Load, Image: n.Image, Shards: n.api.Groups.BackupShards, Logger: n.opts.Logger,
	})
	n.api.Bucket = func() *status.Bucket { return withPartitions(uploader.Health(), n.api.Replicas.Status()) }
	ctx, cancel := context.WithCancel(n.life)
	var running sync.WaitGroup
	running.Go(func() {
		select {
		case <-n.ready:
			uploader.Run(ctx)
		case <-ctx.Done():
		}
	})
	n.onStop(func() { cancel(); running.Wait() })
	return nil
}

// withPartitions adds how the uploads and reads of the broker's partitions fare.
func withPartitions(health *status.Bucket, replicas []status.Replica) *status.Bucket {
	for _, r := range replicas {
		if r.Remote == nil {
			continue
		}
		if health.Error = cmp.Or(health.Error, r.Remote.Problem); !r.Remote.PendingSince.IsZero() {
			health.Trailing = max(health.Trailing, time.Since(r.Remote.PendingSince))
		}
	}
	return health
}
