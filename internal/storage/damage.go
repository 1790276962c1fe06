package storage

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// Damage returns the first damage known from recovery, reading, compaction or Verify, or nil.
func (l *logState) Damage() *Damage { return locked(&l.mu, func() *Damage { return l.damage }) }

// recordDamage notes that a segment is good only up to a boundary. The caller holds the append
// lock, and not mu.
func (l *logState) recordDamage(seg *logSegment, good segment.Boundary, cause error, blocking bool) *Damage {
	l.mu.Lock()
	d := &Damage{
		File: seg.file.Path(), Position: good.Position, Offset: good.Offset, Reason: cause.Error(),
		Blocking: blocking || l.blocked(), base: seg.Base, next: seg.Next, anywhere: errors.Is(cause, errMismatch),
	}
	news := l.damage == nil || d.Offset < l.damage.Offset
	if news {
		l.damage = d
	} else if blocking {
		first := *l.damage
		first.Blocking, l.damage = true, &first
	}
	l.mu.Unlock()
	if news {
		l.dir.logger.Error(fmt.Sprintf("The log of %s cannot be trusted from offset %d on: %v", l.name.folder(), d.Offset, d), l.attrs(event.Damage)...)
	}
	return d
}

// blocksRead reports whether the damage, if any, forbids reading an offset whose batch was found at
// a boundary. Batches after a damaged one stay readable, so that a follower that already has that
// batch can catch up, join the ISR and take over.
func (d *Damage) blocksRead(v *view, offset int64, found segment.Boundary) bool {
	if d == nil || offset < d.Offset || offset >= d.next {
		return false
	}
	if d.Offset < v.gapsEnd {
		// Where gaps are allowed, a damaged header could make the search skip batches unnoticed.
		found = v.Before(offset)
	}
	return d.anywhere || found.Position <= d.Position
}

func (l *logState) attrs(kind event.Kind) []any {
	return []any{kind.Attr(), "topic", l.name.Topic, "partition", l.name.Partition}
}

// Verify checks the batches in from..to (exclusive). Damage is returned as a *Damage, and remembered.
func (rd *reader) Verify(ctx context.Context, from, to int64, throttle Throttle) error {
	p := &throttler{ctx: ctx, throttle: throttle, log: rd.logState}
	for to = min(to, rd.End()); ; {
		rd.mu.Lock()
		from = max(from, rd.offsets.Start)
		v, done, err := rd.view(rd.find(from)), from >= min(to, rd.end()), rd.err()
		rd.mu.Unlock()
		if done || err != nil {
			return errors.Join(err, rd.lockAndClassify(&v, segment.Boundary{}, p.report()))
		}
		if err := rd.scanThrottled(&v, from, p, func(b batch.Batch) (bool, error) { return b.NextOffset() < to, nil }); err == nil {
			from = v.Next
		} else if !errors.Is(err, errStale) {
			return err
		}
	}
}

// SetAside moves the damaged segment and all after it into the directory returned, so that the log
// can be copied again from its new End. It does nothing to a log with no known damage.
func (l *Log) SetAside() (string, error) {
	return exclusively(l, func(l lockedLog) (string, error) {
		if d := l.Damage(); d != nil {
			return l.truncate(d.base, true, "damaged")
		}
		return "", nil
	})
}

// Damage is a place where a log's bytes are not what was written. It matches kerr.KafkaStorageError.
type Damage struct {
	File     string
	Position int64
	Offset   int64 // the first offset that cannot be trusted
	Reason   string
	// Blocking is set when the damage hides the log's true end, so that appends are refused.
	Blocking bool

	// base and next bound the damaged segment, as it was when the damage was found.
	base, next int64
	// anywhere is set if it is known only that some batch of the segment is wrong.
	anywhere bool
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%s is damaged at byte %d, offset %d. %s", d.File, d.Position, d.Offset, d.Reason)
}

func (d *Damage) Unwrap() error { return kerr.KafkaStorageError }
