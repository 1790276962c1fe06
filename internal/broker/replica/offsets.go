package replica

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// Timestamps with a meaning of their own to ListOffset, as in Kafka's protocol.
const (
	Latest        int64 = -1
	Earliest      int64 = -2
	MaxTimestamp  int64 = -3
	EarliestLocal int64 = -4
	// These two find nothing in a topic that is not tiered.
	LatestTiered          int64 = -5
	EarliestPendingUpload int64 = -6
)

// ListOffset finds the first readable record at or after a timestamp. If there
// is none, every field of the result is -1.
//
// A new leader's high watermark may trail one that clients have seen. Until it reaches
// the epoch's start, an answer that depends on it fails with OFFSET_NOT_AVAILABLE (KIP-207).
func (p *Partition) ListOffset(timestamp int64, currentEpoch int32, committed bool) (storage.Found, error) {
	return p.ListOffsetWithin(timestamp, currentEpoch, committed, time.Now(), remoteReadTimeout)
}

// ListOffsetWithin is ListOffset for a request that came at some time, and may wait so long for the bucket.
func (p *Partition) ListOffsetWithin(timestamp int64, currentEpoch int32, committed bool, asked time.Time, timeout time.Duration) (storage.Found, error) {
	none := storage.Found{Offset: -1, Timestamp: -1, Epoch: -1}
	p.mu.Lock()
	if err := p.checkLeader(currentEpoch); err != nil {
		p.mu.Unlock()
		return none, err
	}
	epoch, established, limit := p.epoch, p.leader.isr.Established(), p.log.HighWatermark()
	if p.damage != nil && p.damage.Blocking {
		established = false // The damage hides the log's true end.
	}
	if committed {
		limit = p.log.LastStable()
	}
	p.mu.Unlock()

	switch {
	case timestamp == Latest && established:
		return storage.Found{Offset: limit, Timestamp: -1, Epoch: epoch}, nil
	case timestamp == Latest:
		return none, kerr.OffsetNotAvailable
	}
	// The local log goes first, so that what leaves it meanwhile is found in the bucket.
	found, err := p.listLocal(timestamp)
	if err == nil && timestamp != EarliestLocal {
		found, err = p.listRemote(timestamp, found, asked, asked.Add(timeout))
	}
	searched := timestamp >= 0 || timestamp == MaxTimestamp
	switch {
	case err != nil || found == nil:
		return none, err
	case !searched || found.Offset < limit:
		return *found, nil
	case !established:
		return none, kerr.OffsetNotAvailable
	default:
		return none, nil
	}
}

// listLocal is ListOffset for the local log alone. It returns nil if it finds nothing.
func (p *Partition) listLocal(timestamp int64) (*storage.Found, error) {
	var (
		found storage.Found
		ok    bool
		err   error
	)
	switch {
	case timestamp == Earliest || timestamp == EarliestLocal:
		start := p.log.Start()
		return &storage.Found{Offset: start, Timestamp: -1, Epoch: p.log.EpochAt(start)}, nil
	case timestamp == MaxTimestamp:
		found, ok, err = p.log.MaxTimestamp()
	case timestamp >= 0:
		found, ok, err = p.log.OffsetForTime(timestamp)
	}
	if !ok {
		return nil, p.readFailed(err)
	}
	return &found, nil
}

// EndOfEpoch returns the leader's greatest epoch that is at most the given one,
// and where it ends. Both are -1 for an epoch that the leader does not know yet.
func (p *Partition) EndOfEpoch(currentEpoch, epoch int32) (EpochEnd, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := EpochEnd{Epoch: -1, End: -1}
	err := p.checkLeader(currentEpoch)
	if err == nil && epoch >= 0 && epoch <= p.epoch {
		at.Epoch, at.End = p.log.EndOfEpoch(epoch)
	}
	return at, err
}

// DeleteRecords deletes the records below an offset, or for Latest below the
// high watermark. It returns the lowest log start once every live replica has
// done so.
func (p *Partition) DeleteRecords(ctx context.Context, offset int64) (lowWatermark int64, err error) {
	if offset, err = p.checkDeletion(offset); err != nil {
		return -1, err
	}
	if err := p.advanceStart(ctx, offset); err != nil {
		return -1, err
	}
	backoff := wait.Backoff{Min: time.Millisecond, Max: tickInterval}
	for pause := backoff.Min; ; pause = backoff.Next(pause) {
		if lowWatermark, err = p.lowWatermark(); err != nil || lowWatermark >= offset {
			return lowWatermark, err
		}
		if wait.Sleep(ctx, pause) != nil {
			return -1, kerr.RequestTimedOut
		}
	}
}

func (p *Partition) checkDeletion(offset int64) (int64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(AnyEpoch); err != nil {
		return 0, err
	}
	hw := p.leader.isr.HighWatermark()
	switch {
	case !p.config.Delete:
		return 0, errcode.New(kerr.PolicyViolation, "Records of %s cannot be deleted, because its cleanup.policy lacks 'delete'.", p)
	case offset == Latest:
		return hw, nil
	case offset < 0 || offset > hw:
		return 0, errcode.New(kerr.OffsetOutOfRange, "Offset %d is not between 0 and the high watermark of %s, %d.", offset, p, hw)
	default:
		return offset, nil
	}
}

func (p *Partition) lowWatermark() (int64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(AnyEpoch); err != nil {
		return -1, err
	}
	start, _ := p.logStart()
	return p.leader.isr.LowWatermark(max(start, 0), p.m.view.Load()), nil
}
