package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/registry"
)

// fetchTimeout bounds one call to the leader or the controller.
const fetchTimeout = 5 * time.Second

// localCopy is the state that the topic's records give, up to a position.
type localCopy struct {
	state *registry.State
	position
}

func newCopy(topicID [16]byte) *localCopy {
	return &localCopy{registry.NewState(), position{TopicID: topicID, Epoch: -1}}
}

// round is one catching up with the leader, which all its waiters share.
type round struct {
	done chan struct{}
	err  error
}

// sync waits for a round that begins after the call. The round does not end with
// ctx, so a load that takes longer than a request is not begun again and again.
func (s *Service) sync(ctx context.Context) error {
	s.mu.Lock()
	if s.ctx.Err() != nil {
		s.mu.Unlock()
		return errors.New("the node is stopping")
	}
	if s.next == nil {
		s.next = &round{done: make(chan struct{})}
	}
	r := s.next
	if !s.fetching {
		s.fetching = true
		s.tasks.Go(s.runRounds)
	}
	s.mu.Unlock()
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return errors.New("its records have not been read yet")
	}
}

func (s *Service) runRounds() {
	for {
		s.mu.Lock()
		r := s.next
		s.next, s.fetching = nil, r != nil
		s.mu.Unlock()
		if r == nil {
			return
		}
		r.err = s.catchUp()
		close(r.done)
	}
}

func (s *Service) catchUp() error {
	image := s.opts.Image()
	if image.ClusterID == "" {
		return errors.New("this node has not joined its cluster yet")
	}
	if image.Level() < metadata.Level2 {
		return registry.Errorf(registry.StoreFailed, "The schema registry needs cluster level 2. Upgrade every node, and run: tidemark cluster-level raise")
	}
	topic := image.Topic(metadata.SchemasTopic)
	if topic == nil {
		err := s.confirmNoTopic()
		if err == nil && s.copy.Offset > 0 {
			s.replace(newCopy([16]byte{}))
		}
		return err
	}
	if s.copy.TopicID == topic.ID {
		if err := s.fetchInto(s.copy, false); !errors.Is(err, errReload) {
			return err
		}
	}
	// Until it is whole, a new copy is not shown.
	fresh := newCopy(topic.ID)
	err := s.fetchInto(fresh, true)
	if err == nil || errors.Is(err, errUnconfirmed) {
		s.replace(fresh)
	}
	return err
}

func (s *Service) replace(c *localCopy) {
	defer s.lockCopy()()
	s.copy = c
}

var (
	// errReload says that the log no longer follows on from a copy. Either it was cut,
	// or compaction has removed records since, and perhaps a tombstone among them.
	errReload      = errors.New("the topic has changed while it was read")
	errUnconfirmed = errors.New("its leader cannot confirm that it still leads")
)

// fetchInto brings a copy up to the log's end. Only a load from the start may meet gaps.
func (s *Service) fetchInto(c *localCopy, fromStart bool) error {
	for {
		f, err := s.fetch(c.position)
		if err != nil {
			return err
		}
		if f.Diverged || !fromStart && !f.follows(c.Offset) {
			return errReload
		}
		if err := s.apply(c, f); err != nil {
			return err
		}
		switch {
		case f.Next < f.End:
		case f.Unconfirmed != "":
			return fmt.Errorf("%w: %s", errUnconfirmed, f.Unconfirmed)
		default:
			return nil
		}
	}
}

func (s *Service) fetch(from position) (f fetched, err error) {
	ctx, cancel := context.WithTimeout(s.ctx, fetchTimeout)
	defer cancel()
	leader, err := s.leader()
	switch {
	case err != nil:
		return f, err
	case leader == nil:
		return s.serveFetch(ctx, from)
	default:
		err = wire.CallJSON(ctx, leader.fetches, apikey.FetchSchemas, from, &f)
		return f, err
	}
}

// follows reports whether the batches have a record for every offset from one on.
func (f fetched) follows(offset int64) bool {
	for b, rest, err := batch.Next(f.Batches); err == nil; b, rest, err = batch.Next(rest) {
		if b.BaseOffset() != offset {
			return false
		}
		offset += int64(b.Count())
	}
	return offset == f.Next
}

// apply takes in whole batches, so that no query sees half of a change.
func (s *Service) apply(c *localCopy, f fetched) error {
	if f.Next == c.Offset {
		return nil
	}
	if c == s.copy {
		defer s.lockCopy()()
	}
	skipped, why := 0, error(nil)
	for data := f.Batches; len(data) > 0; {
		b, rest, err := batch.Next(data)
		if err != nil {
			return err
		}
		for r, err := range b.Records() {
			if err != nil {
				return fmt.Errorf("the batch at offset %d: %w", b.BaseOffset(), err)
			}
			if b.Control() {
				continue
			}
			if err := c.state.Apply(registry.Record{Key: r.Key, Value: r.Value}); err != nil {
				skipped, why = skipped+1, fmt.Errorf("offset %d: %w", r.Offset, err)
			}
		}
		data, c.Offset, c.Epoch = rest, b.NextOffset(), b.LeaderEpoch()
	}
	if c.Offset < f.Next {
		c.Offset, c.Epoch = f.Next, -1 // Compaction has removed the last records.
	}
	if skipped > 0 {
		s.opts.Logger.Warn("The schema registry skipped records that it cannot read.", "topic", metadata.SchemasTopic, "records", skipped, "error", why)
	}
	return nil
}
