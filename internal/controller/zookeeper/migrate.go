package zookeeper

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Export hands the metadata of a stopped cluster to keep. Unless that fails, the
// znodes are marked as moved, and no broker runs on them again. It may be repeated.
func (e Ensemble) Export(ctx context.Context, keep func(*metadata.Image) error) error {
	return e.withSession(ctx, func(s *session) error {
		c, err := s.inspect(s.ctx)
		if err != nil {
			return err
		}
		if c.id == "" {
			return fmt.Errorf("ZooKeeper at %s holds no cluster: check the chroot", e)
		}
		if c.mark.Finalized {
			return fmt.Errorf("the move of cluster %s is finalized already: start the controllers that it was prepared with", c.id)
		}
		if err := s.markMigrated(c); err != nil {
			return err
		}
		image, err := s.read(c)
		if err == nil {
			err = keep(image)
		}
		if err != nil && !c.mark.MovedToRaft {
			err = errors.Join(err, s.multi(s.ctx, op{set, ownPath, encode(c.mark), c.markVersion + 1}))
		}
		return err
	})
}

// markMigrated marks a stopped cluster as moved, so that nobody can become its
// controller.
func (s *session) markMigrated(c cluster) error {
	epoch, version, err := s.epoch(s.ctx)
	if err != nil {
		return err
	}
	brokers, err := s.brokers(s.ctx)
	if err != nil {
		return err
	}
	if len(brokers) > 0 {
		return fmt.Errorf("broker %d is still registered at %s: stop every broker, and if one was killed, wait for its session to end", brokers[0].ID, s.Ensemble)
	}
	// Writing the epoch fails if a broker has just taken over, and fences all before.
	err = s.multi(s.ctx, op{set, epochPath, fmt.Append(nil, epoch+1), version},
		op{set, ownPath, encode(markDocument{Version: c.mark.Version, MovedToRaft: true}), c.markVersion})
	if isConflict(err) {
		err = fmt.Errorf("the cluster changed meanwhile; make sure that it is stopped, and try again: %w", err)
	}
	return err
}
