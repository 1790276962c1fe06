package storage

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage/producer"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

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

// BeginVerification returns NoGuard if the producer's transaction is open here. Otherwise confirm
// it with the coordinator and then append with the guard, which any marker in between voids.
func (l *Log) BeginVerification(producerID int64, epoch int16, sequence int32) (Guard, error) {
	a := producer.Append{Guard: Guard(l.store.guards.Add(1)), Limit: l.store.opts.MaxProducers, Now: time.Now()}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.BeginVerification(producerID, epoch, sequence, a)
}

// AppendLeader checks a validated batch against its producer's state, stamps offset and epoch in
// place, and writes it.
func (l *Log) AppendLeader(data []byte, w Write) (Appended, error) {
	b, rest, err := batch.Next(data)
	if err != nil || len(rest) > 0 || b.LastOffsetDelta() < 0 {
		return Appended{}, errcode.New(kerr.CorruptMessage, "The records are not exactly one batch.")
	}
	now := time.Now()
	l.write.Lock()
	defer l.write.Unlock()
	original, retry, err := l.admit(b, w, now)
	if err != nil || retry {
		return Appended{original.Base, original.Last, original.MaxTimestamp, retry}, err
	}
	b.SetBaseOffset(l.end())
	b.SetLeaderEpoch(w.Epoch)
	if _, err := l.appendBatches(b, w.TxnVersion, now); err != nil {
		return Appended{}, err
	}
	return Appended{Base: b.BaseOffset(), Last: b.LastOffset(), MaxTimestamp: b.MaxTimestamp()}, nil
}

func (l *Log) admit(b batch.Batch, w Write, now time.Time) (original producer.Written, retry bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.writable(); err != nil {
		return original, false, err
	}
	if last := l.lastEpoch(); w.Epoch < last {
		return original, false, errcode.New(kerr.NotLeaderForPartition, "Leader epoch %d is over: the log has records of epoch %d.", w.Epoch, last)
	}
	return l.producers.Check(b, producer.Append{
		Sequenced: w.Origin == FromClient, Guard: w.Guard, TxnVersion: w.TxnVersion,
		Virgin: l.end() == 0, Limit: l.store.opts.MaxProducers, Now: now,
	})
}

func (l *Log) writable() error {
	if err := l.err(); err != nil || !l.blocked() {
		return err
	}
	return l.damage
}

// AppendFollower writes whole batches at the offsets they carry, and returns the bytes taken. It
// stops without error at a partial batch or one whose epoch exceeds maxEpoch. A bad checksum or
// offset gets kerr.CorruptMessage, after the batches before it were written. A batch that follows
// a gap must end by gapsEnd, which the leader names.
func (l *Log) AppendFollower(data []byte, maxEpoch int32, gapsEnd int64) (int, error) {
	// The leader's log can start inside a batch, which an empty log must take whole.
	if b, _, err := batch.Next(data); err == nil && b.LeaderEpoch() <= maxEpoch && l.startsInside(b) {
		start := l.Start()
		if err := l.ResetWithProducers(b.BaseOffset(), l.ProducersBelow(b.BaseOffset())); err != nil {
			return 0, err
		}
		defer func() {
			l.SetHighWatermark(start)
			l.FollowStart(start)
		}()
	}
	var reached int64
	defer func() {
		if reached > 0 {
			l.checkpointGaps()
		}
	}()
	l.write.Lock()
	defer l.write.Unlock()
	if err := locked(l, l.writable); err != nil {
		return 0, err
	}
	good, reached, refusal := checkCopy(data, segment.StepAt(l.end(), l.LastEpoch()), maxEpoch, gapsEnd)
	if err := l.allowGaps(reached); err != nil {
		return 0, err
	}
	n, err := l.appendBatches(data[:good], 0, time.Now())
	if err != nil {
		return n, err
	}
	return n, refusal
}

func (l *Log) startsInside(b batch.Batch) bool {
	inside := locked(l, func() bool {
		end := l.end()
		return l.offsets.Start == end && b.BaseOffset() >= 0 && b.BaseOffset() < end && end < b.NextOffset() && !l.blocked()
	})
	return inside && b.CheckCRC() == nil
}

// checkCopy returns how many bytes of a leader's batches may be appended, how far
// their gaps reach, and why no more may.
func checkCopy(data []byte, last segment.Step, maxEpoch int32, gapsEnd int64) (good int, reached int64, err error) {
	for goodBefore, reachedBefore := 0, int64(0); good < len(data); {
		b, _, err := batch.Next(data[good:])
		if errors.Is(err, batch.ErrShort) || err == nil && b.LeaderEpoch() > maxEpoch {
			break
		}
		// A raised offset can stop the leader's search early, at a batch that this log
		// has. So a jump is doubted however far back the next batch lies.
		if err == nil && (last.DoubtedBy(b) || last.From < last.Base && b.BaseOffset() < last.To) {
			good, reached, last.To, err = goodBefore, reachedBefore, last.From, segment.ErrOrder
		}
		if err == nil {
			err = segment.Follows(b, last.To, last.ToEpoch, gapsEnd)
		}
		if err == nil {
			err = b.CheckCRC()
		}
		if err != nil {
			return good, reached, errcode.New(kerr.CorruptMessage, "The batch for offset %d was refused. %v", last.To, err)
		}
		goodBefore, reachedBefore, good = good, reached, good+len(b)
		if last = last.Then(b); last.From < last.Base {
			reached = last.To
		}
	}
	return good, reached, nil
}

// appendBatches writes checked batches, with one write for each segment that they go to.
func (l *Log) appendBatches(data []byte, txnVersion int8, now time.Time) (written int, err error) {
	for written < len(data) {
		if err := l.dir.admit(len(data) - written); err != nil {
			return written, err
		}
		if err := l.materialize(); err != nil {
			return written, err
		}
		n := l.fitting(data[written:], now)
		if n == 0 {
			err = l.roll()
		} else if err = l.writeAtEnd(data[written : written+n]); err == nil {
			l.publish(data[written:written+n], txnVersion, now)
			written += n
		}
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (l *Log) writeAtEnd(data []byte) error {
	if err := l.recordEpochs(data); err != nil {
		return err
	}
	seg := l.active()
	h, err := seg.file.Acquire()
	if err != nil {
		return l.dir.check(err)
	}
	defer h.Release()
	l.reserve(h, int64(len(data)))
	if _, err = h.WriteAt(data, seg.Size); err != nil {
		// Some of it may be there, and would pass for records at the next start, even after a power loss.
		if err := l.dir.must(errors.Join(h.Truncate(seg.Size), h.Sync())); err != nil {
			return err
		}
	}
	return l.dir.check(err)
}

// publish makes written batches visible.
func (l *Log) publish(data []byte, txnVersion int8, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seg, spacing := l.active(), indexSpacing(l.cfg)
	seg.Arrival.Note(now.UnixMilli())
	for len(data) > 0 {
		b := batch.Batch(data[:batch.Batch(data).Size()])
		data = data[len(b):]
		if b.Control() {
			l.producers.VoidGuard(b, txnVersion)
		}
		before := seg.End()
		l.apply(&seg.Index, b, spacing, now)
		l.tail.add(before, seg.End(), now.UnixMilli())
	}
	l.producers.MakeRoom(l.store.opts.MaxProducers, now) // On a follower, nothing else does.
	l.keepRoomFor(seg)
	l.mark()
	l.touch()
}
