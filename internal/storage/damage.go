package storage

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// Damage returns the first damage known from recovery, reading, compaction or Verify, or nil.
func (l *logState) Damage() *Damage { return locked(&l.mu, func() *Damage { return l.damage }) }

// noteDamage records that a segment is good only up to a boundary. The caller holds write.
func (l *logState) noteDamage(seg *segmentFile, good segment.Boundary, cause error, blocking bool) *Damage {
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

// bars reports whether the damage, if any, keeps an offset from being read, whose batch
// was found at a boundary. What lies beyond a damaged batch can be: a follower that
// has that batch then gets the rest, joins the ISR, and so lets this log be repaired.
func (d *Damage) bars(v *view, offset int64, found segment.Boundary) bool {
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
func (rd *reader) Verify(ctx context.Context, from, to int64, pace Pace) error {
	p := &pacer{ctx: ctx, pace: pace, log: rd.logState}
	for to = min(to, rd.End()); ; {
		rd.mu.Lock()
		from = max(from, rd.offsets.Start)
		v, done, err := rd.view(rd.find(from)), from >= min(to, rd.end()), rd.err()
		rd.mu.Unlock()
		if done || err != nil {
			return errors.Join(err, rd.blame(&v, segment.Boundary{}, p.settle()))
		}
		if err := rd.verifySegment(&v, from, to, p); err == nil {
			from = v.Next
		} else if !errors.Is(err, errStale) {
			return err
		}
	}
}

func (rd *reader) verifySegment(v *view, from, to int64, p *pacer) error {
	return rd.scanSlowly(v, from, p, func(b batch.Batch) (bool, error) {
		return b.NextOffset() < to, nil
	})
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
