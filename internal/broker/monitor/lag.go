package monitor

import (
	"context"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Lags implements status.Inspector.
func (n *Node) Lags(ctx context.Context, offsets []status.PartitionOffset) ([]status.ConsumerLag, error) {
	lags := make([]status.ConsumerLag, len(offsets))
	for i, at := range offsets {
		lags[i] = status.UnknownLag()
		if p, err := n.Replicas.Partition(at.TopicID, at.Index); err == nil && ctx.Err() == nil {
			lags[i] = n.lagAt(ctx, p, at.Offset)
		}
	}
	return lags, nil
}

func (n *Node) lagAt(ctx context.Context, p *replica.Partition, offset int64) status.ConsumerLag {
	state := p.Status()
	if state.Role != status.Leader {
		return status.UnknownLag()
	}
	if state.StartUnknown {
		if offset == status.NoCommit {
			return status.ConsumerLag{End: state.HighWatermark, Lag: -1, Seconds: -1}
		}
		state.Start = 0 // What has left the disks is not missed.
	}
	lag := status.LagOf(offset, state.Start, state.HighWatermark)
	if offset = max(offset, state.Start); offset >= state.HighWatermark {
		return lag
	}
	at := logPosition{p.ID(), state.LeaderEpoch, offset}
	timestamp, found := n.timestamps.get(at)
	if !found {
		var none bool
		if timestamp, none = nextTimestamp(ctx, p, offset); none {
			return lag
		}
		if timestamp >= 0 && state.LastStable == state.HighWatermark { // Otherwise the record may yet be aborted.
			n.timestamps.put(at, timestamp)
		}
	}
	if lag.Seconds = -1; timestamp >= 0 {
		lag.Seconds = max(0, time.Since(time.UnixMilli(timestamp)).Seconds())
	}
	return lag
}

// The bounds of a look for the next record. The first read, of one batch, nearly always has it.
const (
	maxTimestampReads  = 8
	timestampReadBytes = 256 << 10
)

// nextTimestamp returns that of the first record from an offset on, or -1 if it is not known.
// Markers and aborted records do not count: none is set if the log has nothing else.
// It never waits for the bucket, which would hold up a page or a scrape.
func nextTimestamp(ctx context.Context, p *replica.Partition, offset int64) (timestamp int64, none bool) {
	for reads := range maxTimestampReads {
		_, stable := p.Stable()
		found, span, err := read(ctx, p, replica.Read{Offset: offset, MaxBytes: min(reads, 1) * timestampReadBytes, Committed: offset < stable})
		if err != nil || found.Next <= offset {
			return -1, err == nil
		}
		timestamp, ok := firstTimestamp(found, span, offset)
		if span.Release(); ok {
			return timestamp, false
		}
		offset = found.Next
	}
	return -1, false
}

// firstTimestamp returns -1 and true for batches that cannot be read.
func firstTimestamp(found status.Batches, span vfs.Span, offset int64) (timestamp int64, ok bool) {
	data, err := span.AppendTo(nil)
	for err == nil && len(data) > 0 {
		var b batch.Batch
		if b, data, err = batch.Next(data); err != nil || b.Control() || found.IsAborted(b) {
			continue
		}
		for r, err := range b.Records() {
			if err != nil {
				return -1, true
			}
			if r.Offset >= offset {
				return r.Timestamp, true
			}
		}
	}
	return -1, err != nil
}

// logPosition names an offset as one leader has it, since a later one may have put another record there.
type logPosition struct {
	partition metadata.PartitionID
	epoch     int32
	offset    int64
}

// timestampCache spares a group that stands still a read and a decompression at each look.
type timestampCache struct {
	mu    sync.Mutex
	known map[logPosition]int64
}

func (c *timestampCache) get(at logPosition) (int64, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	timestamp, found := c.known[at]
	return timestamp, found
}

func (c *timestampCache) put(at logPosition, timestamp int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known == nil || len(c.known) == maxCommits {
		c.known = map[logPosition]int64{}
	}
	c.known[at] = timestamp
}
