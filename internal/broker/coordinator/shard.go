package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// splitBytes is the size past which a batch ends at the next boundary.
const splitBytes = 512 << 10

// Shard is one partition's machine during one leader epoch. Once it has been
// dropped, its methods fail with NOT_COORDINATOR.
type Shard[M Machine] struct {
	Partition, Epoch int32

	runtime *Runtime[M]
	ctx     context.Context
	stop    context.CancelFunc
	ready   chan struct{} // closed once loaded
	log     Log           // set before ready

	mu      vfs.Mutex
	machine M
	appends int // batches so far
	timer   *time.Timer
	wakeAt  time.Time // when the timer fires, if it is set
}

// Done is closed when the shard has been dropped.
func (s *Shard[M]) Done() <-chan struct{} { return s.ctx.Done() }

// Go runs a task once the shard has loaded. Its context ends with the shard.
func (s *Shard[M]) Go(task func(context.Context)) {
	r := s.runtime
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	r.tasks.Go(func() {
		select {
		case <-s.ready:
			task(s.ctx)
		case <-s.Done():
		}
	})
}

// Run runs op on the machine and appends what it changed, but does not wait
// for replication. What op saw may yet be lost, so clients must not rely on it.
func (s *Shard[M]) Run(op func(M) error) error {
	return s.Decide(op).err
}

// Decide is Run for an op whose outcome a client is to be told.
func (s *Shard[M]) Decide(op func(M) error) Decision[M] {
	s.mu.Lock()
	defer s.mu.Unlock()
	dropped, before := Decision[M]{err: kerr.NotCoordinator}, s.appends
	if s.ctx.Err() != nil {
		return dropped
	}
	s.machine.Tick(time.Now())
	if !s.flush() {
		return dropped
	}
	err := op(s.machine)
	if !s.flush() {
		return dropped
	}
	s.setTimer()
	if after := s.runtime.kind.AfterRun; after != nil {
		after(s, s.machine)
	}
	return Decision[M]{shard: s, err: err, wrote: s.appends > before}
}

// Do runs op, and returns once its Decision is confirmed.
func (s *Shard[M]) Do(ctx context.Context, op func(M) error) error {
	return s.Decide(op).Confirmed(ctx)
}

// Transaction names the transaction that records belong to.
type Transaction struct {
	ProducerID    int64
	ProducerEpoch int16
	Guard         storage.Guard
}

// BeginVerification is storage.Log.BeginVerification on the shard's partition.
func (s *Shard[M]) BeginVerification(producerID int64, producerEpoch int16) (storage.Guard, error) {
	guard, err := s.log.BeginVerification(producerID, producerEpoch, -1)
	return guard, coordinatorError(err)
}

// Propose is Do for changes that the log may refuse. Decide returns records
// without acting on them, and the machine applies them only once they are in.
// Unless txn is nil, they belong to that transaction.
func (s *Shard[M]) Propose(ctx context.Context, txn *Transaction, decide func(M) ([]Record, error)) error {
	return s.Do(ctx, func(m M) error {
		records, err := decide(m)
		if err != nil || len(records) == 0 {
			return err
		}
		var builder batch.Builder
		write, producerID := replica.Write{Acks: replica.AcksAll}, int64(NoProducer)
		if txn != nil {
			builder.Producer = &batch.Producer{ID: txn.ProducerID, Epoch: txn.ProducerEpoch, Transactional: true}
			write.Guard, producerID = txn.Guard, txn.ProducerID
		}
		now := time.Now().UnixMilli()
		for _, r := range records {
			builder.Add(batch.Record{Timestamp: now, Key: r.Key, Value: r.Value})
		}
		if err := s.append(builder.Build(), write); err != nil {
			return coordinatorError(err)
		}
		for _, r := range records {
			if err := m.Apply(producerID, r); err != nil {
				s.runtime.reload(s)
				return err
			}
		}
		return nil
	})
}

// WriteMarker ends a transaction in the shard's partition, and waits for replication.
func (s *Shard[M]) WriteMarker(ctx context.Context, marker batch.Marker, txnVersion int8) error {
	return s.Do(ctx, func(m M) error {
		err := s.append(marker.Batch(time.Now().UnixMilli()), replica.Write{Acks: replica.AcksAll, TxnVersion: txnVersion})
		if err == nil {
			m.EndTransaction(marker.ProducerID, marker.Commit)
		}
		return coordinatorError(err)
	})
}

func (s *Shard[M]) append(b batch.Batch, w replica.Write) error {
	w.Records, w.Origin, w.LeaderEpoch = b, storage.FromCoordinator, s.Epoch
	_, err := s.log.Append(w)
	if err == nil {
		s.appends++
	}
	return err
}

// flush appends the machine's changes. They have already been made, so they go
// in even while too few replicas are in sync; Sync still waits for those. If
// the log refuses them all the same, only reading it again can undo them.
func (s *Shard[M]) flush() bool {
	changes := s.machine.Changes()
	if len(changes) == 0 {
		return true
	}
	var builder batch.Builder
	now := time.Now().UnixMilli()
	for i, r := range changes {
		builder.Add(batch.Record{Timestamp: now, Key: r.Key, Value: r.Value})
		if i < len(changes)-1 && (!r.Boundary || builder.Size() < splitBytes) {
			continue
		}
		if err := s.append(builder.Build(), replica.Write{Acks: 1}); err != nil {
			if !errors.Is(err, kerr.NotLeaderForPartition) {
				s.warn("A coordinator could not write to its partition, and will load it again.", err)
			}
			s.runtime.reload(s)
			return false
		}
	}
	return true
}

func (s *Shard[M]) warn(sentence string, err error) {
	s.runtime.env.Logger.Warn(sentence, "topic", s.runtime.kind.Topic, "partition", s.Partition, "error", err)
}

// setTimer only ever brings the timer forward: waking early does no harm.
func (s *Shard[M]) setTimer() {
	at := s.machine.Deadline()
	if at.IsZero() || !s.wakeAt.IsZero() && !at.Before(s.wakeAt) {
		return
	}
	s.wakeAt = at
	if s.timer == nil {
		s.timer = time.AfterFunc(time.Until(at), s.wake)
	} else {
		s.timer.Reset(time.Until(at))
	}
}

func (s *Shard[M]) wake() {
	// It fails only when the shard is gone, and then nobody is left to tell.
	_ = s.Run(func(M) error { s.wakeAt = time.Time{}; return nil })
}

// unload waits for an operation in progress, after which none can begin.
func (s *Shard[M]) unload() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Stop()
	}
}

// coordinatorError turns an error of the log into one on which clients of a
// coordinator do the right thing.
func coordinatorError(err error) error {
	switch code, _ := errors.AsType[*kerr.Error](err); code {
	case kerr.NotLeaderForPartition, kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch, kerr.KafkaStorageError:
		return kerr.NotCoordinator
	case kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend, kerr.RequestTimedOut:
		return kerr.CoordinatorNotAvailable
	default:
		return err
	}
}
