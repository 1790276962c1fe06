package node

import (
	"fmt"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// openBuckets does not contact them: a broker starts while they are out of reach.
func (n *Node) openBuckets() (err error) {
	cfg := n.opts.Config
	switch {
	case !cfg.Broker || cfg.Remote.URL == "" && cfg.Remote.RestoreURL == "":
		return nil
	case cfg.Remote.URL == "":
		return fmt.Errorf("`%s` needs `%s` too, for the bucket that restored topics are copied to", config.RestoreURLKey, config.RemoteURLKey)
	}
	n.buckets = bucket.NewPool(n.opts.Buckets)
	n.onStop(n.buckets.Close)
	if n.bucket, err = n.buckets.Open(cfg.Remote.URL); err != nil {
		return fmt.Errorf("`%s` cannot be used: %w", config.RemoteURLKey, err)
	}
	if cfg.Remote.RestoreURL == "" {
		return nil
	}
	if n.restoreBucket, err = n.buckets.Open(cfg.Remote.RestoreURL); err != nil {
		return fmt.Errorf("`%s` cannot be used: %w", config.RestoreURLKey, err)
	}
	return nil
}
