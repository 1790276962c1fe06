package zookeeper

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// visit runs work, which is no broker's, in a session of its own.
func (e Ensemble) visit(ctx context.Context, work func(*session) error) error {
	s, err := e.open(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.greetWithin(s.ctx); err != nil {
		return err
	}
	// Requests are sent until they are answered, so a lost ensemble must end them.
	s.calls.Go(func() {
		for s.ctx.Err() == nil {
			if connected, lasted := s.state(); !connected && lasted > s.ConnectionTimeout {
				s.end(s.problem())
			}
			quorum.Sleep(s.ctx, silencePoll)
		}
	})
	return work(s)
}

// Endpoints returns the listeners of the brokers that are registered, which may
// be Apache Kafka's.
func (e Ensemble) Endpoints(ctx context.Context) (endpoints []metadata.Endpoint, err error) {
	err = e.visit(ctx, func(s *session) error {
		brokers, err := s.brokers(s.ctx)
		for _, b := range brokers {
			endpoints = append(endpoints, b.Endpoints...)
		}
		return err
	})
	return endpoints, err
}

// Export hands the metadata of a stopped cluster to keep. Unless that fails, the
// znodes are marked as moved, and no broker runs on them again. It may be repeated.
func (e Ensemble) Export(ctx context.Context, keep func(*metadata.Image) error) error {
	return e.visit(ctx, func(s *session) error {
		c, err := s.inspect(s.ctx)
		if err != nil {
			return err
		}
		if c.id == "" {
			return fmt.Errorf("ZooKeeper at %s holds no cluster: check the chroot", e)
		}
		if err := s.seal(c); err != nil {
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

// seal marks a stopped cluster as moved, so that nobody can become its
// controller.
func (s *session) seal(c cluster) error {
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
