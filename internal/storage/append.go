package storage

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
	"github.com/tidemark-log/tidemark/internal/storage/producer"
)

// appender writes batches at the end of a log, and rolls its segments. It never syncs a segment,
// except to undo a write that failed. Its unexported methods expect the append lock to be held.
type appender struct {
	*logState
	// appendLock orders appends, and every change to the list of segments.
	appendLock vfs.Mutex
	// epochFile is the content of the leader epoch file, or nil.
	epochFile epoch.History
}

// Origin says who wrote a batch that the leader appends.
type Origin int8

// The origins of a batch.
const (
	FromClient      Origin = iota // sequences are checked
	FromCoordinator               // no sequences; also transaction markers
)

// Guard ties a coordinator's confirmation of a transaction to the append that follows it.
type Guard = producer.Guard

const (
	// NoGuard is enough for all but the first batch of a transaction.
	NoGuard = producer.NoGuard
	// Unverified lets a transaction begin without confirmation.
	Unverified = producer.Unverified
)

// Write is how the leader appends a batch.
type Write struct {
	Epoch  int32
	Origin Origin
	Guard  Guard
	// TxnVersion is, for a marker, the transaction version that ended the transaction.
	TxnVersion int8
}

// Appended says where a batch is.
type Appended struct {
	Base, Last   int64
	MaxTimestamp int64
	Duplicate    bool // a retry: nothing was written, and the rest describes the original
}

// AppendLeader checks a validated batch against its producer's state, stamps offset and epoch in
// place, and writes it.
func (a *appender) AppendLeader(data []byte, w Write) (Appended, error) {
	b, rest, err := batch.Next(data)
	if err != nil || len(rest) > 0 || b.LastOffsetDelta() < 0 {
		return Appended{}, errcode.New(kerr.CorruptMessage, "The records are not exactly one batch.")
	}
	now := time.Now()
	a.appendLock.Lock()
	defer a.appendLock.Unlock()
	original, retry, err := a.checkAppend(b, w, now)
	if err != nil || retry {
		return Appended{original.Base, original.Last, original.MaxTimestamp, retry}, err
	}
	b.SetBaseOffset(a.end())
	b.SetLeaderEpoch(w.Epoch)
	if _, err := a.appendBatches(b, w.TxnVersion, now); err != nil {
		return Appended{}, err
	}
	return Appended{Base: b.BaseOffset(), Last: b.LastOffset(), MaxTimestamp: b.MaxTimestamp()}, nil
}

func (a *appender) checkAppend(b batch.Batch, w Write, now time.Time) (original producer.Written, retry bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.writable(); err != nil {
		return original, false, err
	}
	if last := a.lastEpoch(); w.Epoch < last {
		return original, false, errcode.New(kerr.NotLeaderForPartition, "Leader epoch %d is over: the log has records of epoch %d.", w.Epoch, last)
	}
	return a.producers.Check(b, producer.Append{
		Sequenced: w.Origin == FromClient, Guard: w.Guard, TxnVersion: w.TxnVersion,
		NeverWritten: a.end() == 0, Limit: a.store.opts.MaxProducers, Now: now,
	})
}

// appendBatches writes checked batches, with one write for each segment that they go to.
func (a *appender) appendBatches(data []byte, txnVersion int8, now time.Time) (written int, err error) {
	for written < len(data) {
		if err := a.dir.requireSpace(len(data) - written); err != nil {
			return written, err
		}
		if err := a.ensureFolder(); err != nil {
			return written, err
		}
		n := a.bytesThatFit(data[written:], now)
		if n == 0 {
			err = a.roll()
		} else if err = a.writeAtEnd(data[written : written+n]); err == nil {
			a.publish(data[written:written+n], txnVersion, now)
			written += n
		}
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (a *appender) writeAtEnd(data []byte) error {
	if err := a.updateEpochFile(data); err != nil {
		return err
	}
	seg := a.active()
	h, err := seg.file.Acquire()
	if err != nil {
		return a.dir.check(err)
	}
	defer h.Release()
	a.preallocate(h, int64(len(data)))
	if _, err = h.WriteAt(data, seg.Size); err != nil {
		// Some of it may be there, and would pass for records at the next start, even after a power loss.
		if err := a.dir.must(errors.Join(h.Truncate(seg.Size), h.Sync())); err != nil {
			return err
		}
	}
	return a.dir.check(err)
}

// publish makes written batches visible.
func (a *appender) publish(data []byte, txnVersion int8, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	seg, spacing := a.active(), indexSpacing(a.cfg)
	seg.Arrival.Add(now.UnixMilli())
	for len(data) > 0 {
		b := batch.Batch(data[:batch.Batch(data).Size()])
		data = data[len(b):]
		if b.Control() {
			a.producers.ClearGuard(b, txnVersion)
		}
		before := seg.End()
		a.apply(&seg.Index, b, spacing, now)
		a.tail.add(before, seg.End(), now.UnixMilli())
	}
	a.producers.MakeRoom(a.store.opts.MaxProducers, now) // On a follower, nothing else does.
	a.reserveSpaceToCompact(seg)
	a.snapshotIfDue()
	a.markDirty()
}

// BeginVerification returns NoGuard if the producer's transaction is open here. Otherwise confirm
// it with the coordinator and then append with the guard, which any marker in between voids.
func (l *logState) BeginVerification(producerID int64, epoch int16, sequence int32) (Guard, error) {
	a := producer.Append{Guard: Guard(l.store.guards.Add(1)), Limit: l.store.opts.MaxProducers, Now: time.Now()}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.BeginVerification(producerID, epoch, sequence, a)
}
