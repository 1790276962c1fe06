package storage

import (
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage/frame"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
	year = 365 * day
)

// keepAWeek sets the default retention or, if stated, the same time with Kafka's meaning.
func (r *rig) keepAWeek(stated bool) {
	r.configure(func(c *config.Topic) { c.Retention, c.SegmentAge, c.RetentionByArrival = week, week, !stated })
}

// stamp commits n batches whose timestamps are so far ahead of the clock.
func (r *rig) stamp(n int, ahead time.Duration) {
	for range n {
		r.put(records(nil, now()+ahead.Milliseconds(), "key=a value of some thirty bytes"))
	}
	r.commit()
}

// startAfter returns where the log starts after a pause and retention.
func (r *rig) startAfter(pause time.Duration) int64 {
	time.Sleep(pause)
	r.commit()
	r.retain()
	return r.Start()
}

// asFormatOne strips the checkpoints of a stopped log of what the first format lacks.
func (r *rig) asFormatOne() {
	for _, path := range r.files(segment.CheckpointSuffix) {
		full, rest, err := frame.Decode(r.content(path), "TMsu")
		r.ok(err)
		_, digests, err := frame.Decode(rest, "TMix")
		r.ok(err)
		var summary frame.Body
		for range 7 {
			summary.Put(full.Int())
		}
		r.ok(vfs.WriteAtomic(r.mem, path, append(summary.AppendFrame(nil, "TMsu"), rest[:len(rest)-len(digests)]...)))
	}
}

func TestABackfillIsKeptForAWeekAfterItArrives(t *testing.T) {
	for name, midweek := range map[string]func(*rig){
		"nothing":      func(*rig) {},
		"a restart":    (*rig).restart,
		"a power loss": func(r *rig) { r.losePower(1) },
		"a truncation": func(r *rig) {
			_, err := r.TruncateTo(r.End()-1, false)
			r.ok(err)
		},
		"a move": func(r *rig) {
			r.ok(r.store.Move(r.t.Context(), r.Log, "/b", nil))
			r.restart()
		},
		"a compaction": func(r *rig) {
			r.configure(func(c *config.Topic) { c.Compact = true })
			done, err := r.Compact(r.t.Context(), Compaction{BufferBytes: 1 << 20})
			expect(r.t, "compacted", []any{done, err}, []any{true, nil})
			r.restart()
		},
		"a copy that resets the files' times": func(r *rig) {
			r.ok(r.store.Close(7))
			for _, path := range r.files(segment.LogSuffix) {
				r.ok(vfs.WriteAtomic(r.mem, path, r.content(path)))
			}
			r.open()
		},
		"an upgrade": func(r *rig) {
			r.ok(r.store.Close(7))
			r.asFormatOne()
			r.open()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				r.opts.Dirs = append(r.opts.Dirs, "/b")
				r.restart()
				r.keepAWeek(false)
				r.stamp(25, -10*year)
				expect(t, "start at midweek", r.startAfter(3*day), 0)
				midweek(r)
				expect(t, "start just before the week is over", r.startAfter(4*day-time.Second), 0)
				expect(t, "start just after", r.startAfter(2*time.Second), r.End())
			})
		})
	}
}

func TestBatchesThatNoCheckpointCoversArrivedWhenTheFileLastChanged(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.keepAWeek(false)
		r.stamp(1, -year)
		time.Sleep(3 * day)
		r.stamp(1, -year)
		r.crash()
		expect(t, "start just before the second is a week old", r.startAfter(week-time.Second), 0)
		expect(t, "start just after", r.startAfter(2*time.Second), 2)
	})
}

func TestAStatedRetentionGoesByTimestampsUnlessTheyAreFarAhead(t *testing.T) {
	for ahead, kept := range map[time.Duration]time.Duration{-5 * day: 2 * day, time.Hour: week + time.Hour, 10 * year: week} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.keepAWeek(true)
			r.stamp(3, ahead)
			expect(t, "start just before it expires", r.startAfter(kept-time.Second), 0)
			expect(t, "start just after", r.startAfter(2*time.Second), 3)
		})
	}
}

// The timestamps stand still, so they never roll the segment.
func TestASegmentThatKeepsGrowingExpiresWhateverItsTimestamps(t *testing.T) {
	for stated, ahead := range map[bool]time.Duration{false: -10 * year, true: 10 * year} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.keepAWeek(stated)
			for i := range time.Duration(8) {
				r.stamp(1, ahead-2*day*i)
				r.restart()
				time.Sleep(2 * day)
			}
			expect(t, "start", r.startAfter(0), 4)
		})
	}
}
