package replica

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// Read asks for committed records.
type Read struct {
	Offset   int64
	MaxBytes int
	// Before, unless it is 0, leaves out the batches that do not end before that offset.
	Before int64
	// AtLeastOne lets the first batch exceed MaxBytes.
	AtLeastOne bool
	// CurrentLeaderEpoch is the epoch that the reader believes in, or AnyEpoch.
	CurrentLeaderEpoch int32
	// LastFetchedEpoch is the epoch of the record before Offset, or AnyEpoch.
	LastFetchedEpoch int32
	// Committed stops at the last stable offset, and lists aborted transactions.
	Committed bool
	// AllowFollower lets an in-sync follower serve the read.
	AllowFollower bool
	// Rack is the reader's, if it has named one.
	Rack string
	// NoWait returns no records rather than wait for the bucket. Watchers are woken when they are there.
	NoWait bool
	// Debug is for tools that compare replicas: any replica serves it.
	Debug bool
}

// Fetched is the answer to a Read. Its offsets are also set with
// OFFSET_OUT_OF_RANGE, and are -1 with any other error. LogStart is also -1 if only
// the bucket or the leader can tell.
type Fetched struct {
	// Span holds whole batches. Release it exactly once.
	Span vfs.Span
	// Next is the offset after Span. More is set if records from there on could
	// be read at once.
	Next int64
	More bool
	// Loading is set if NoWait has left out records that are on their way from the bucket.
	Loading bool

	HighWatermark, LastStable, LogStart int64
	Aborted                             []storage.Aborted
	// PreferredReplica, unless it is -1, is where to read instead.
	PreferredReplica int32
	// Diverging, if set, says where the reader's log diverges from this one.
	Diverging *EpochEnd
	// Ahead is set if the reader claims records that the leader has yet to write. It
	// may have them from a successor, so pass the answer on only after ConfirmAhead.
	Ahead bool

	epoch int32 // of the leader that found it ahead
}

// EpochEnd is a leader epoch and the offset after its last record.
type EpochEnd struct {
	Epoch int32
	End   int64
}

// Read returns records from below the high watermark. An offset between there
// and the log's end is not an error: it gets no records yet.
func (p *Partition) Read(r Read) (Fetched, error) {
	f, limit, err := p.locate(r)
	if err != nil || r.Offset >= limit || f.Diverging != nil || f.PreferredReplica != metadata.NoBroker {
		return f, err
	}
	if r.Offset >= p.log.Start() {
		// Local retention may pass the offset meanwhile.
		if f, err = p.readLocal(r, f, limit); !errors.Is(err, kerr.OffsetOutOfRange) {
			return f, err
		}
	}
	return p.readRemote(r, f, limit)
}

func (p *Partition) readLocal(r Read, f Fetched, limit int64) (Fetched, error) {
	slice, err := p.log.Read(r.Offset, min(limit, cmp.Or(r.Before, limit)), r.MaxBytes, r.AtLeastOne)
	if err == nil && r.Committed && slice.Length > 0 {
		if f.Aborted, err = p.log.Aborted(r.Offset, slice.Next); err != nil {
			slice.Release()
		}
	}
	if err != nil {
		return f, p.readFailed(err)
	}
	// An unclean election can cut even committed records, and put others there.
	if p.log.HighWatermark() < f.HighWatermark {
		slice.Release()
		return f, kerr.NotLeaderForPartition
	}
	f.Span, f.Next, f.More = slice.Span, slice.Next, slice.Next < limit
	return f, nil
}

// locate does the part of Read that needs no disk, and returns where to stop.
func (p *Partition) locate(r Read) (f Fetched, limit int64, err error) {
	f = Fetched{Next: r.Offset, HighWatermark: -1, LastStable: -1, LogStart: -1, PreferredReplica: metadata.NoBroker}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkEpoch(r.CurrentLeaderEpoch); err != nil {
		return f, 0, err
	}
	// A follower that is out of sync would strand its readers.
	servesAsFollower := r.AllowFollower && p.follower != nil && slices.Contains(p.state.ISR, p.m.id)
	if p.leader == nil && !servesAsFollower && !r.Debug {
		return f, 0, kerr.NotLeaderForPartition
	}
	f.HighWatermark, f.LastStable = p.log.HighWatermark(), p.log.LastStable()
	if f.LogStart, _ = p.logStart(); r.Debug && p.leader == nil {
		f.LogStart = p.log.Start()
	}
	if r.Offset < max(f.LogStart, 0) {
		return f, 0, kerr.OffsetOutOfRange
	}
	if beyond := r.Offset > p.log.End(); p.leader != nil {
		f.Ahead, f.epoch = beyond || r.LastFetchedEpoch > p.epoch, p.epoch
	} else if beyond && !r.Debug {
		// Only the leader can tell a wrong offset from one that is yet to be copied.
		f.HighWatermark, f.LastStable, f.LogStart = -1, -1, -1
		return f, 0, kerr.NotLeaderForPartition
	}
	if p.leader != nil && r.LastFetchedEpoch >= 0 {
		if at, diverges := p.divergingEpoch(r.LastFetchedEpoch, r.Offset); diverges {
			f.Diverging = new(at)
			return f, 0, nil
		}
	}
	if r.Offset > p.log.End() {
		return f, 0, kerr.OffsetOutOfRange
	}
	if p.leader != nil && r.AllowFollower && r.Rack != "" {
		f.PreferredReplica = p.leader.preferredReadReplica(r.Rack, r.Offset)
	}
	if r.Committed {
		return f, f.LastStable, nil
	}
	return f, f.HighWatermark, nil
}

// divergingEpoch tells whether a log that ends at offset, with a record of that epoch,
// holds records that the leader's does not. Two logs with the same epoch at the
// same offset are the same up to there, because an epoch has only one leader.
func (r *localReplica) divergingEpoch(epoch int32, offset int64) (at EpochEnd, diverges bool) {
	at.Epoch, at.End = r.log.EndOfEpoch(epoch)
	return at, at.Epoch < epoch || at.End < offset
}

// preferredReadReplica returns the in-sync follower in the reader's rack that holds the
// offset and is furthest ahead, unless the leader is in that rack itself (KIP-392).
func (l *leader) preferredReadReplica(rack string, offset int64) int32 {
	v := l.m.view.Load()
	best, bestEnd := metadata.NoBroker, int64(-1)
	if !v.config.Replication.RackAwareReads || v.config.Rack == rack {
		return best
	}
	for _, f := range l.isr.Followers() {
		b := v.image.Broker(f.ID)
		if f.InSync && f.Connected && b.Active() && b.Rack == rack && f.Start <= offset && offset <= f.End && f.End > bestEnd {
			best, bestEnd = f.ID, f.End
		}
	}
	return best
}

// readFailed looks into a failed read, and returns the error for the reader.
func (p *Partition) readFailed(err error) error {
	if !errors.Is(err, kerr.KafkaStorageError) {
		return err
	}
	p.mu.Lock()
	defer p.unlock()
	if p.closed {
		return kerr.NotLeaderForPartition
	}
	if p.checkLog() {
		p.updateRole(time.Now())
	}
	return err
}
