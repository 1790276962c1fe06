package storage

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/cleaner"
	"github.com/tidemark-log/tidemark/internal/storage/offsetsfile"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// Compaction bounds one call of Compact.
type Compaction struct {
	// PurgeBelow is the lowest Compacted of all the partition's replicas. Only below it may
	// tombstones and transaction markers go.
	PurgeBelow int64
	// CatchUp is the highest Compacted of any replica. A log that is behind it makes a pass
	// whatever its dirty ratio, or it could hold back the others' PurgeBelow for good.
	CatchUp int64
	// BufferBytes bounds the memory for keys.
	BufferBytes int64
	Throttle    Throttle
}

// Compacted returns the offset below which this replica has durably compacted: Kafka's first dirty offset.
func (l *logState) Compacted() int64 { return firstDirty(l.currentOffsets()) }

func firstDirty(o offsetsfile.Entry) int64 { return max(o.Compacted, o.Start) }

// Purged returns the offset below which tombstones and markers may be gone.
func (l *logState) Purged() int64 { return l.currentOffsets().Purged }

// compaction is one pass of the log cleaner over one log.
type compaction struct {
	*Log
	cfg        *config.Topic
	startDir   *dir // where the log was when the pass began
	urgent     bool // the disk is full, so anything that can be freed is worth a pass
	generation int
	views      []view // the sealed segments that may be compacted
	throttler  *throttler
	pass       *cleaner.Pass
}

// Compact makes one pass if the log's settings call for one, and reports whether it did. If not
// all new keys fit in the buffer, the pass ends early, and leaves the rest for the next.
func (l *Log) Compact(ctx context.Context, limits Compaction) (bool, error) {
	if !l.cleanerLock.TryLock() {
		return false, nil
	}
	defer l.cleanerLock.Unlock()
	l.mu.Lock()
	c := compaction{Log: l, cfg: l.cfg, startDir: l.dir, throttler: &throttler{ctx: ctx, throttle: limits.Throttle, log: &l.logState}}
	err, unfit := l.err(), l.damage != nil || l.move != nil
	l.mu.Unlock()
	if err != nil || unfit || c.cfg == nil || !c.cfg.Compact {
		return false, err
	}
	now := time.Now().UnixMilli()
	if c.urgent = c.startDir.stillFull(); c.urgent || c.cfg.MaxCompactionLag != config.Forever {
		if err := l.rollIf(func(active *logSegment) bool { return c.overdue(&active.Summary, now) }); err != nil {
			return false, err
		}
	}
	rules, due := c.plan(limits, now)
	if !due {
		return false, nil
	}
	if err = c.run(rules); errors.Is(err, errStale) {
		return false, nil
	}
	return err == nil, err
}

// overdue reports whether a segment's records must be compacted, whatever the dirty ratio.
func (c *compaction) overdue(s *segment.Summary, now int64) bool {
	return c.urgent || s.FirstTimestamp >= 0 && now-s.FirstTimestamp > c.cfg.MaxCompactionLag.Milliseconds()
}

// plan chooses the segments, and reports whether a pass is due.
func (c *compaction) plan(limits Compaction, now int64) (rules cleaner.Rules, due bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	from, stable, minLag := firstDirty(c.offsets), c.lastStable(), c.cfg.MinCompactionLag.Milliseconds()
	var total, dirty int64
	for i, seg := range c.segments[:len(c.segments)-1] {
		isDirty := seg.Next > from
		if isDirty && (seg.Next > stable || minLag > 0 && now-seg.MaxTimestamp < minLag) {
			break
		}
		c.views, total = append(c.views, c.view(i)), total+seg.Size
		if isDirty {
			dirty += seg.Size
			due = due || from < limits.CatchUp || c.overdue(&seg.Summary, now)
		}
	}
	o := c.offsets
	due = due || dirty > 0 && float64(dirty) >= c.cfg.MinCleanableRatio*float64(total) ||
		total > 0 && o.PurgeTime != 0 && o.PurgeTime <= now && o.PurgeOffset < limits.PurgeBelow
	if !due {
		return rules, false
	}
	c.generation = c.logState.generation
	return cleaner.Rules{
		From: from, To: max(from, c.views[len(c.views)-1].Next), BufferBytes: limits.BufferBytes, PurgeBelow: limits.PurgeBelow,
		Now: now, Horizon: now + c.cfg.DeleteRetention.Milliseconds(), LastBatches: c.producers.LastBatches(),
	}, true
}

func (c *compaction) run(rules cleaner.Rules) (err error) {
	if rules.Aborted, err = c.Aborted(c.views[0].Base, rules.To); err != nil {
		return err
	}
	c.pass = cleaner.NewPass(rules)
	defer c.pass.Close()
	if err := c.buildOffsetMap(rules); err != nil {
		return err
	}
	// Purged must be durable before any tombstone below it goes.
	purged := min(rules.PurgeBelow, c.pass.Reached)
	if err := c.save(func(o *offsetsfile.Entry) { o.Purged = max(o.Purged, purged) }); err != nil {
		return err
	}
	// Oldest first, so that no crash can leave a value without the tombstone that deletes it.
	for views := c.views; len(views) > 0 && views[0].Base < c.pass.Reached; {
		n := c.mergeable(views)
		if err := c.rewrite(views[:n]); err != nil {
			return err
		}
		views = views[n:]
	}
	return c.save(func(o *offsetsfile.Entry) {
		o.Compacted, o.PurgeOffset, o.PurgeTime = c.pass.Reached, c.pass.PurgeOffset, c.pass.PurgeTime
	})
}

// mergeable returns how many of the first segments to rewrite as one.
func (c *compaction) mergeable(views []view) int {
	n, size, limit := 1, views[0].Size, min(c.startDir.segmentBytes(c.cfg), c.startDir.rewritable())
	for n < len(views) && views[n].Base < c.pass.Reached && size+views[n].Size <= limit {
		n, size = n+1, size+views[n].Size
	}
	return n
}

func (c *compaction) buildOffsetMap(rules cleaner.Rules) error {
	for i := range c.views {
		if v := &c.views[i]; v.Next > rules.From {
			if err := c.scanThrottled(v, rules.From, c.throttler, c.pass.AddKeys); err != nil || c.pass.Reached < v.Next {
				return err
			}
		}
	}
	return nil
}

// current returns errStale if the log was truncated or moved during the pass. The caller holds the
// flush lock or the append lock.
func (c *compaction) current() error {
	if err := c.Err(); err != nil || c.generation == c.logState.generation {
		return err
	}
	return errStale
}

// save changes the log's offsets, in the offsets file first. It also syncs the log: a
// record may be dropped only once the one that supersedes it is on disk, and the
// marker that commits that one too.
func (c *compaction) save(change func(*offsetsfile.Entry)) error {
	c.flushLock.Lock()
	defer c.flushLock.Unlock()
	if err := c.current(); err != nil {
		return err
	}
	if err := c.sync(); err != nil {
		return err
	}
	if err := c.checkpoint(false); err != nil {
		return err
	}
	c.mu.Lock()
	next := c.offsets
	change(&next)
	c.offsets.Purged = next.Purged // Too high is safe, and a round must not put the old value back.
	c.dir.offsetsFile.Put(c.logID, next)
	c.mu.Unlock()
	if err := c.dir.check(c.dir.offsetsFile.Commit()); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.offsets)
	c.markDirty()
	return nil
}

// rewrite replaces neighbouring segments by one that holds what remains of them.
func (c *compaction) rewrite(group []view) error {
	next := group[len(group)-1].Next
	c.flushLock.Lock() // The folder must not go meanwhile.
	out, err := c.beginRewrite(group[0].Base)
	c.flushLock.Unlock()
	if err != nil {
		return err
	}
	defer out.discard()
	changed := len(group) > 1
	for i := range group {
		out.Arrival.Add(group[i].Arrival.First)
		out.Arrival.Add(group[i].Arrival.Last)
		if err := c.scanThrottled(&group[i], 0, c.throttler, func(b batch.Batch) (bool, error) {
			kept, aborts, err := c.pass.Filter(b, b.NextOffset() == next)
			changed = changed || !bytes.Equal(kept, b)
			if aborts != nil {
				out.Abort(*aborts)
			}
			if err == nil && kept != nil {
				err = out.add(kept)
			}
			return true, err
		}); err != nil {
			return err
		}
	}
	after, err := c.stateAfter(&group[len(group)-1])
	if err != nil {
		return err
	}
	// A transaction with no batch left is about to lose its marker, so no checkpoint may hold it open.
	if dropped := after.producers.DropOpen(c.pass.TxnEmpty); !dropped && !changed {
		return nil
	}
	if err := out.finish(); err != nil {
		return err
	}
	c.flushLock.Lock()
	defer c.flushLock.Unlock()
	if err := c.current(); err != nil {
		return err
	}
	return c.swapIn(out, len(group), after)
}

// stateAfter returns the log's state at the end of a sealed segment.
func (c *compaction) stateAfter(v *view) (derivedState, error) {
	c.appendLock.Lock()
	defer c.appendLock.Unlock()
	if err := c.current(); err != nil {
		return derivedState{}, err
	}
	state, err := c.stateBefore(c.find(v.Base) + 1)
	return state, c.dir.check(err)
}
