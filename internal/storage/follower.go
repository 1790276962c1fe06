package storage

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage/frame"
	"github.com/tidemark-log/tidemark/internal/storage/producer"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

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
	var written int
	err := l.appendAtOffsets(func() (reached int64, err error) {
		good, reached, refusal := checkReplicated(data, segment.StepAt(l.end(), l.LastEpoch()), maxEpoch, gapsEnd)
		if err = l.raiseGapsEnd(reached); err == nil {
			written, err = l.appendBatches(data[:good], 0, time.Now())
		}
		return reached, cmp.Or(err, refusal)
	})
	return written, err
}

// AppendImported writes another cluster's batches at the offsets they carry, gaps
// included, and stamps them in place with this leader's epoch. It writes none
// unless all are whole and follow End.
func (l *Log) AppendImported(data []byte, epoch int32) error {
	for rest := data; len(rest) > 0; {
		b, after, err := batch.Next(rest)
		if err != nil {
			return err
		}
		b.SetLeaderEpoch(epoch)
		rest = after
	}
	return l.appendAtOffsets(func() (gapsEnd int64, err error) {
		end, last := l.end(), l.LastEpoch()
		if _, gapsEnd, err = checkReplicated(data, segment.StepAt(end, last), epoch, math.MaxInt64); err != nil {
			return gapsEnd, errcode.New(kerr.InvalidRecord, "%v", err)
		}
		err = l.raiseGapsEnd(gapsEnd)
		// Followers learn where an epoch starts from its first batch, so a gap must not come first.
		if first := batch.Batch(data); gapsEnd > 0 && err == nil && first.BaseOffset() > end && last != epoch {
			_, err = l.appendBatches(batch.Placeholder(end, epoch, first.MaxTimestamp()), 0, time.Now())
		}
		if err == nil {
			_, err = l.appendBatches(data, 0, time.Now())
		}
		return gapsEnd, err
	})
}

// appendAtOffsets runs write under the append lock. If write reports gaps, a checkpoint then
// saves the batches' digests, so that recovery need not trust their offsets.
func (l *Log) appendAtOffsets(write func() (gapsEnd int64, err error)) error {
	var gapsEnd int64
	l.appendLock.Lock()
	err := locked(&l.mu, l.writable)
	if err == nil {
		gapsEnd, err = write()
	}
	l.appendLock.Unlock()
	if gapsEnd > 0 {
		_ = l.checkpointNow(true) // A failure takes the directory offline, or is retried in the background.
	}
	return err
}

func (l *logState) startsInside(b batch.Batch) bool {
	inside := locked(&l.mu, func() bool {
		end := l.end()
		return l.offsets.Start == end && b.BaseOffset() >= 0 && b.BaseOffset() < end && end < b.NextOffset() && !l.blocked()
	})
	return inside && b.CheckCRC() == nil
}

// checkReplicated returns how many bytes of a leader's batches may be appended, how far
// their gaps reach, and why no more may.
func checkReplicated(data []byte, last segment.Step, maxEpoch int32, gapsEnd int64) (good int, reached int64, err error) {
	for goodBefore, reachedBefore := 0, int64(0); good < len(data); {
		b, _, err := batch.Next(data[good:])
		if errors.Is(err, batch.ErrShort) || err == nil && b.LeaderEpoch() > maxEpoch {
			break
		}
		// A damaged, too high offset can make the leader start at a batch that this log already
		// has. So a batch after a gap is refused if the next one lies anywhere before its end.
		if err == nil && (last.ContradictedBy(b) || last.From < last.Base && b.BaseOffset() < last.To) {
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

const producersKind = "TMpr"

// ProducersBelow returns a snapshot of the producer state that comes from batches
// below an offset, or nil if there is none.
func (l *logState) ProducersBelow(offset int64) []byte {
	table := locked(&l.mu, func() producer.Table { return l.producers.Below(offset) })
	if table.Len() == 0 {
		return nil
	}
	var body frame.Body
	table.Encode(&body)
	return body.AppendFrame(nil, producersKind)
}

func decodeProducers(snapshot []byte) (producer.Table, error) {
	r, _, err := frame.Decode(snapshot, producersKind)
	if err != nil {
		return producer.Table{}, err
	}
	return producer.Decode(r), r.Close()
}

// FollowPurged raises Purged to the leader's, at most to the log's end, and makes
// that durable within seconds. A copy lacks the same tombstones as its original.
func (l *logState) FollowPurged(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset = min(offset, l.end()); offset > l.offsets.Purged {
		l.offsets.Purged = offset
		l.markDirty()
	}
}
