package coordinator

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Decision is the outcome of an operation, before anybody may rely on it. That goes
// for a refusal too, which may rest on a change that gets lost.
type Decision[M Machine] struct {
	shard *Shard[M] // nil if it has been dropped
	err   error
	wrote bool
}

// Replicated returns the operation's error once all that it saw or changed is
// replicated. A coordinator that has been replaced, and has not heard of it, can
// still pass this with stale state.
func (d Decision[M]) Replicated(ctx context.Context) error {
	if d.shard != nil {
		if err := d.shard.Sync(ctx); err != nil {
			return err
		}
	}
	return d.err
}

// Confirmed is Replicated, and also makes sure that no later coordinator had taken
// over when the operation ran. The commit of its write shows that, or else a
// leadership check.
func (d Decision[M]) Confirmed(ctx context.Context) error {
	if s := d.shard; s != nil && !d.wrote {
		if err := s.await(ctx, func(deadline time.Time, done func(error)) { s.log.Confirm(s.Epoch, deadline, done) }); err != nil {
			return err
		}
	}
	return d.Replicated(ctx)
}

// Sync waits until all that has been appended is replicated. After an error it
// may or may not become so.
func (s *Shard[M]) Sync(ctx context.Context) error {
	tail, err := s.log.Tail(s.Epoch)
	if err != nil {
		return coordinatorError(err)
	}
	return s.await(ctx, func(deadline time.Time, done func(error)) { s.log.AwaitCommit(tail, deadline, done) })
}

// await starts one of the log's waits, and returns its outcome.
func (s *Shard[M]) await(ctx context.Context, start func(deadline time.Time, done func(error))) error {
	outcome := make(chan error, 1)
	start(time.Now().Add(s.runtime.env.Config().Groups.CommitTimeout), func(err error) { outcome <- err })
	select {
	case err := <-outcome:
		return coordinatorError(err)
	case <-s.Done():
		return kerr.NotCoordinator
	case <-ctx.Done():
		return kerr.CoordinatorNotAvailable
	}
}
