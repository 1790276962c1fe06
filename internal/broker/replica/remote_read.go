package replica

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
	"github.com/tidemark-log/tidemark/internal/storage/remote"
)

const (
	// remoteReadTimeout bounds a Read that waits for the bucket.
	remoteReadTimeout = 30 * time.Second
	// manifestTimeout is how long ListOffset waits for a new leader's manifest. It is short, as tools ask
	// for the start of every partition at once, and clients retry.
	manifestTimeout = 2 * time.Second
)

// tieredManifest returns the leader's manifest, if it is loaded and says where the log starts.
func (r *localReplica) tieredManifest() *remote.Manifest {
	if r.remote != nil && r.config.Remote.Tiered {
		if m := r.remote.Manifest(); m != nil && m.Tiered {
			return m
		}
	}
	return nil
}

// logStart returns the log start offset across both tiers, or -1 if only the bucket or the leader can tell.
func (r *localReplica) logStart() (start int64, known bool) {
	if m := r.tieredManifest(); m != nil {
		return m.Start, true
	}
	start = r.log.Start()
	if !r.config.Remote.Tiered || start == 0 || r.remote != nil && r.remote.Manifest() != nil {
		return start, true
	}
	return -1, false
}

// Wake implements remote.Waker.
func (p *Partition) Wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wakeWatchers()
}

// tieredLog returns the leader's remote log, or nil if the topic is not tiered.
func (p *Partition) tieredLog() (*remoteLog, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.config.Remote.Tiered:
		return nil, nil
	case p.leader == nil:
		return nil, kerr.NotLeaderForPartition
	case p.remote == nil:
		return nil, errcode.New(kerr.KafkaStorageError, "The old records of %s cannot be reached, as %v.", p, p.noBucket())
	}
	return p.remote, nil
}

// readRemote serves a read from below the local log's start.
func (p *Partition) readRemote(r Read, f Fetched, limit int64) (Fetched, error) {
	l, err := p.tieredLog()
	if l == nil {
		return f, cmp.Or[error](err, kerr.OffsetOutOfRange)
	}
	ctx, q := p.m.tasks.ctx, remote.Query{Offset: r.Offset, Limit: min(limit, cmp.Or(r.Before, limit)), MaxBytes: r.MaxBytes, AtLeastOne: r.AtLeastOne, Waker: p}
	if !r.NoWait {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, remoteReadTimeout)
		defer cancel()
		q.Waker = nil
	}
	m, err := l.Load(ctx, q.Waker)
	if f.More = true; m == nil {
		f.Loading = err == nil
		return f, err
	}
	if f.LogStart = m.Start; r.Offset < m.Start {
		return f, kerr.OffsetOutOfRange
	}
	result, err := l.Read(ctx, m, q)
	switch start := p.log.Start(); {
	case err != nil:
		return f, err
	case len(result.Batches) > 0:
		f.Span, f.Next, f.More = storage.SpanOf(result.Batches, result.Chunk), result.Next, result.Next < limit
		if r.Committed {
			f.Aborted = result.Aborted
		}
	case result.Next >= start:
		r.Offset = result.Next // An unclean election lost the records before it.
		return p.readLocal(r, f, limit)
	}
	f.Loading = result.Loading
	return f, nil
}

// listRemote completes ListOffset's answer from the local log with what is in the bucket.
func (p *Partition) listRemote(timestamp int64, local *storage.Found, asked, deadline time.Time) (*storage.Found, error) {
	start := p.log.Start()
	if start == 0 && timestamp > LatestTiered {
		return local, nil
	}
	l, err := p.tieredLog()
	switch empty := p.log.End() == 0; {
	case l != nil && empty && timestamp == EarliestPendingUpload:
		return p.listLocal(Earliest)
	case l == nil || empty:
		return local, err
	}
	ctx, cancel := context.WithDeadline(p.m.tasks.ctx, deadline)
	defer cancel()
	brief, cancel := context.WithDeadline(ctx, asked.Add(manifestTimeout))
	defer cancel()
	m, err := l.Load(brief, nil)
	if m == nil {
		return nil, errcode.New(kerr.OffsetNotAvailable, "%v", err)
	}
	if !m.Tiered {
		return local, nil // Tiering has only just been turned on.
	}
	at := func(offset int64) *storage.Found {
		found := &storage.Found{Offset: offset, Timestamp: -1, Epoch: p.log.EpochAt(offset)}
		if offset < m.Next || found.Epoch == epoch.None {
			found.Epoch = m.Epochs.At(offset)
		}
		return found
	}
	switch {
	case timestamp == Earliest:
		return at(m.Start), nil
	case timestamp == EarliestPendingUpload:
		return at(m.Next), nil
	case timestamp == LatestTiered && m.Next > m.Start:
		return at(m.Next - 1), nil
	case timestamp == MaxTimestamp:
		return l.MaxTimestamp(ctx, m, local, start)
	case timestamp >= 0:
		found, err := l.OffsetForTime(ctx, m, timestamp, start)
		return cmp.Or(found, local), err
	}
	return nil, nil
}

// advanceStart durably raises the log start offset. For a tiered topic that is in the bucket.
func (p *Partition) advanceStart(ctx context.Context, offset int64) error {
	l, err := p.tieredLog()
	if l != nil && offset > 0 {
		if err = l.AdvanceStart(ctx, offset); err != nil {
			err = l.ClientError(err)
		}
	}
	if err != nil {
		return err
	}
	if err := p.log.AdvanceStart(offset); err != nil {
		return p.readFailed(err)
	}
	p.refresh()
	return nil
}
