package node

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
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
	n.api.Bucket = func() *status.Bucket { return n.withPartitions(uploader.Health()) }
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
func (n *Node) withPartitions(health *status.Bucket) *status.Bucket {
	health.Restoring = n.api.Replicas.Restoring()
	for _, r := range n.api.Replicas.Status() {
		if r.Remote == nil {
			continue
		}
		health.Error = cmp.Or(health.Error, r.Remote.Problem)
		if since := r.Remote.PendingSince; !since.IsZero() && time.Since(since) > health.Trailing && !n.delaysUploads(r.Topic) {
			health.Trailing = time.Since(since)
		}
	}
	return health
}

// delaysUploads reports whether a topic's own copy lag applies in place of the upload interval.
func (n *Node) delaysUploads(topic string) bool {
	cfg := n.config.Load().Topic(n.Image().Config(metadata.TopicResource(topic)))
	age, bytes := cfg.CopyLag()
	return !cfg.Remote.Backup && age != 0 && bytes != 0
}
