package coordinator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

const (
	loadChunkBytes = 1 << 20
	// loadTimeout is how long a request waits for a load. That beats telling
	// the client to back off and retry, as most loads take a few milliseconds.
	loadTimeout = 2 * time.Second
	// unreadableRetryInterval spaces out attempts to load a log that cannot be read.
	unreadableRetryInterval = 30 * time.Second
)

func (s *Shard[M]) awaitLoad(ctx context.Context) error {
	select {
	case <-s.ready:
		return nil
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	select {
	case <-s.ready:
		return nil
	case <-s.Done():
		return kerr.NotCoordinator
	case <-ctx.Done():
		return kerr.CoordinatorLoadInProgress
	}
}

func (s *Shard[M]) loadUntilDone(pause time.Duration) {
	for wait.Sleep(s.ctx, pause) == nil {
		err := s.load()
		switch {
		case err == nil || s.ctx.Err() != nil:
			return
		case errors.Is(err, kerr.NotCoordinator), errors.Is(err, kerr.CoordinatorNotAvailable):
			pause = Backoff().Next(pause)
		default:
			s.warn("A coordinator cannot load its partition, so its clients must wait.", err)
			pause = unreadableRetryInterval
		}
	}
}

// load first waits for the whole log to be replicated: the last leader may have
// acknowledged records above this one's high watermark.
func (s *Shard[M]) load() (err error) {
	r := s.runtime
	topic := r.Image().Topic(r.kind.Topic)
	if topic == nil {
		return kerr.NotCoordinator
	}
	if s.log, err = r.env.Partition(topic.ID, s.Partition); err != nil {
		return coordinatorError(err)
	}
	if err := s.Sync(s.ctx); err != nil {
		return err
	}
	tail, err := s.log.Tail(s.Epoch)
	if err != nil {
		return coordinatorError(err)
	}
	machine := r.kind.New()
	if err := s.replay(machine, tail.LogStart, tail.Last+1); err != nil {
		return coordinatorError(err)
	}
	machine.Resume(time.Now())
	s.machine = machine
	close(s.ready)
	s.wake()
	return nil
}

func (s *Shard[M]) replay(machine M, offset, end int64) error {
	select {
	case s.runtime.loads <- struct{}{}:
		defer func() { <-s.runtime.loads }()
	case <-s.Done():
		return kerr.NotCoordinator
	}
	var chunk []byte
	for offset < end {
		fetched, err := s.log.Read(replica.Read{
			Offset: offset, MaxBytes: loadChunkBytes, AtLeastOne: true,
			CurrentLeaderEpoch: s.Epoch, LastFetchedEpoch: replica.AnyEpoch,
		})
		if err != nil {
			return err
		}
		chunk, err = fetched.Span.AppendTo(chunk[:0])
		fetched.Span.Release()
		switch {
		case err != nil:
			return err
		case fetched.HighWatermark < end || s.ctx.Err() != nil:
			return kerr.NotCoordinator
		case len(chunk) == 0:
			return nil // compaction has emptied the rest
		}
		if err := applyBatches(machine, chunk); err != nil {
			s.log.Verify(s.ctx, offset, fetched.Next) // Another replica may have a sound copy.
			return fmt.Errorf("after offset %d: %w", offset, err)
		}
		offset = fetched.Next
	}
	return nil
}

func applyBatches(machine Machine, data []byte) error {
	for len(data) > 0 {
		b, rest, err := batch.Next(data)
		if err == nil {
			err = applyBatch(machine, b)
		}
		if err != nil {
			return err
		}
		data = rest
	}
	return nil
}

func applyBatch(machine Machine, b batch.Batch) error {
	if err := b.CheckCRC(); err != nil {
		return err
	}
	if b.Control() {
		if marker, err := b.Marker(); err == nil {
			machine.EndTransaction(marker.ProducerID, marker.Commit)
		}
		return nil
	}
	producerID := int64(NoProducer)
	if b.Transactional() {
		producerID = b.ProducerID()
	}
	for r, err := range b.Records() {
		if err == nil {
			err = machine.Apply(producerID, Record{Key: r.Key, Value: r.Value})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
