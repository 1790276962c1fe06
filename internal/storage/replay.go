package storage

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
	"github.com/tidemark-log/tidemark/internal/storage/frame"
	"github.com/tidemark-log/tidemark/internal/storage/producer"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

const (
	// A snapshot is taken after snapshotBytes, and snapshotBytesPerProducer more for each
	// producer, so that copying their state stays a small part of the work.
	snapshotBytes            = 4 << 20
	snapshotBytesPerProducer = 4 << 10
	maxSnapshots             = 3
)

// derivedState is the leader epochs and producer state that a log's batches imply, up to some
// offset.
type derivedState struct {
	epochs    epoch.History
	producers producer.Table
}

// apply is the one way in which a batch changes an index and the state, whether
// it was just written or is being replayed. Of a data batch it needs only the header.
func (s *derivedState) apply(x *segment.Index, b batch.Batch, spacing int64, now time.Time) {
	x.Add(b, spacing)
	s.epochs.Assign(b.LeaderEpoch(), b.BaseOffset())
	if aborted, ok := s.producers.Apply(b, now); ok {
		x.Abort(aborted)
	}
}

// encode returns the state as a checkpoint holds it: the epochs, then the producers.
func (s *derivedState) encode() (body frame.Body) {
	s.epochs.Encode(&body)
	s.producers.Encode(&body)
	return body
}

// replayed is a segment's index and the log's state, at one of the segment's boundaries.
type replayed struct {
	segment.Index
	derivedState
	last segment.Step // of the last batch, if it was read
}

func restore(c segment.Checkpoint) (replayed, error) {
	r := c.State.Reader()
	state := derivedState{epoch.Decode(r), producer.Decode(r)}
	state.epochs.TruncateFromEnd(c.Next)
	// Readers may still use what follows in these arrays.
	c.Entries, c.Aborted = slices.Clip(c.Entries), slices.Clip(c.Aborted)
	return replayed{Index: c.Index, derivedState: state}, r.Close()
}

// snapshotIfDue keeps a checkpoint in memory every few megabytes. A truncation after a failover
// then replays that much instead of the whole segment. The caller holds mu.
func (l *logState) snapshotIfDue() {
	seg := l.active()
	last := seg.checkpointed
	if n := len(l.snapshots); n > 0 {
		last = l.snapshots[n-1].Size
	}
	if seg.Size-last < snapshotBytes+snapshotBytesPerProducer*int64(l.producers.Len()) {
		return
	}
	if len(l.snapshots) == maxSnapshots {
		l.snapshots = slices.Delete(l.snapshots, 0, 1)
	}
	l.snapshots = append(l.snapshots, segment.Checkpoint{Index: seg.Index, State: l.encode()})
}

// replay reads the i-th segment from its best checkpoint, and stops before the first batch that
// reaches beyond limit. After an error for which segment.IsCorrupt holds, the result is good as far
// as it goes. The caller holds the append lock.
func (rd *reader) replay(i int, limit int64) (replayed, error) {
	seg := rd.segments[i]
	r, err := rd.resume(i, limit)
	if r.Arrival = seg.Arrival; err != nil || r.Size >= seg.Size || r.Next >= limit {
		return r, err
	}
	h, err := seg.file.Acquire()
	if err != nil {
		return r, err
	}
	defer h.Release()
	buffer := rd.store.scanBuffers.get()
	defer rd.store.scanBuffers.put(buffer)
	s := segment.NewScanner(h, r.Size, seg.Size, *buffer)
	spacing, now := locked(&rd.mu, func() int64 { return indexSpacing(rd.cfg) }), time.Now()
	v := locked(&rd.mu, func() view { return rd.view(i) })
	for r.last = segment.StepAt(r.Next, r.epochs.At(r.Next-1)); r.Next < limit; {
		b, err := s.Next()
		if err != nil || b == nil {
			return r, err
		}
		if segment.Follows(b, r.last.To, math.MinInt32, v.gapsEnd) == nil && v.epochs.Contradicts(b.BaseOffset(), b.LeaderEpoch()) {
			return r, cmp.Or(s.Check(), errEpoch)
		}
		if r.last.ContradictedBy(b) {
			r, err = rd.replay(i, r.last.From)
			return r, cmp.Or(err, segment.ErrOrder)
		}
		if err := segment.Follows(b, r.last.To, r.last.ToEpoch, v.gapsEnd); err != nil {
			return r, err
		}
		if b, err = s.Whole(); err != nil || b.NextOffset() > limit {
			return r, err
		}
		r.last = r.last.Then(b)
		r.apply(&r.Index, b, spacing, now)
	}
	return r, nil
}

// resume returns the latest known point of the i-th segment that is not beyond limit.
func (rd *reader) resume(i int, limit int64) (replayed, error) {
	seg := rd.segments[i]
	var known []segment.Checkpoint
	rd.mu.Lock()
	if seg.pendingState != nil {
		known = append(known, segment.Checkpoint{Index: seg.Index, State: seg.pendingState})
	} else if seg == rd.active() {
		known = slices.Clone(rd.snapshots)
	}
	saved := seg.checkpointed
	rd.mu.Unlock()
	for _, c := range slices.Backward(known) {
		if c.Next <= limit {
			return restore(c)
		}
	}
	if saved > 0 {
		r, err := rd.restoreFile(seg.Base)
		if err == nil && r.Base == seg.Base && r.Next <= limit && r.Size <= seg.Size || err != nil && !segment.IsAbsent(err) {
			return r, err
		}
	}
	state, err := rd.stateBefore(i)
	return replayed{Index: segment.NewIndex(seg.Base), derivedState: state}, err
}

func (rd *reader) restoreFile(base int64) (replayed, error) {
	c, err := rd.readCheckpoint(base)
	if err != nil {
		return replayed{}, err
	}
	return restore(c)
}

// stateBefore returns the state at the start of the i-th segment, as far as it can still be known.
func (rd *reader) stateBefore(i int) (derivedState, error) {
	if i > 0 {
		r, err := rd.replay(i-1, rd.segments[i].Base)
		if segment.IsCorrupt(err) {
			_ = rd.recordDamage(rd.segments[i-1], r.End(), err, false)
			err = nil
		}
		return r.derivedState, err
	}
	if rd.priorCheckpoint < 0 {
		return derivedState{}, nil
	}
	r, err := rd.restoreFile(rd.priorCheckpoint)
	if segment.IsAbsent(err) || err == nil && r.Next != rd.segments[0].Base {
		return derivedState{}, nil
	}
	return r.derivedState, err
}
