package storage

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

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
	var gapsEnd int64
	defer func() {
		if gapsEnd > 0 {
			l.checkpointGaps()
		}
	}()
	l.write.Lock()
	defer l.write.Unlock()
	if err := locked(l, l.writable); err != nil {
		return err
	}
	end, last := l.end(), l.LastEpoch()
	_, gapsEnd, err := checkCopy(data, segment.StepAt(end, last), epoch, math.MaxInt64)
	if err != nil {
		return errcode.New(kerr.InvalidRecord, "%v", err)
	}
	err = l.allowGaps(gapsEnd)
	// Followers learn where an epoch starts from its first batch, so a gap must not come first.
	if first := batch.Batch(data); gapsEnd > 0 && err == nil && first.BaseOffset() > end && last != epoch {
		_, err = l.appendBatches(batch.Placeholder(end, epoch, first.MaxTimestamp()), 0, time.Now())
	}
	if err == nil {
		_, err = l.appendBatches(data, 0, time.Now())
	}
	return err
}
