package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/producer"
)

// model is what a log must hold: every batch that it was ever given and has not
// cut, whatever retention and compaction have done since.
type model struct {
	history []batch.Batch
	origin  int64 // the end of the log before its first batch
	// A crash may take Start back as far as safeStart, and End as far as safeEnd.
	start, safeStart, safeEnd int64
	committed                 int64 // the highest that the high watermark has been
}

func (m model) end() int64 {
	if len(m.history) == 0 {
		return m.origin
	}
	return m.history[len(m.history)-1].NextOffset()
}

// cut returns the model without the batches that reach an offset.
func (m model) cut(offset int64) model {
	m.history = slices.DeleteFunc(slices.Clone(m.history), func(b batch.Batch) bool { return b.NextOffset() > offset })
	m.origin = min(m.origin, offset)
	for _, o := range []*int64{&m.start, &m.safeStart, &m.safeEnd, &m.committed} {
		*o = min(*o, m.end())
	}
	return m
}

// replay returns the producers' state, and the aborted transactions.
func (m model) replay() (table producer.Table, aborted []Aborted) {
	for _, b := range m.history {
		if a, ok := table.Apply(b, time.Now()); ok {
			aborted = append(aborted, a)
		}
	}
	return table, aborted
}

// survivor returns the model of a log that was interrupted on its way from one
// model to another, or why it is no possible outcome.
func survivor(l *Log, before, after model, compacted bool) (model, error) {
	var errs []error
	for _, m := range []model{after, before} {
		m.safeStart, m.safeEnd = min(before.safeStart, after.safeStart), min(before.safeEnd, after.safeEnd)
		m.start, m.committed = max(before.start, after.start), max(before.committed, after.committed)
		if l.Start() < m.safeStart || l.Start() > m.start || l.End() < m.safeEnd {
			return m, fmt.Errorf("the log holds %d..%d, but must start in %d..%d and reach %d", l.Start(), l.End(), m.safeStart, m.start, m.safeEnd)
		}
		if l.Start() == l.End() && len(l.Epochs()) == 0 {
			// It was reset, or power failed after records were deleted that had never been flushed.
			m = model{origin: l.End(), safeStart: m.safeStart, safeEnd: m.safeEnd, committed: l.End()}
		}
		m = m.cut(l.End())
		m.start = l.Start()
		err := m.check(l, compacted)
		if err == nil {
			return m, nil
		}
		errs = append(errs, err)
	}
	return after, errors.Join(errs...)
}

func differ(what string, got, want any) error {
	if reflect.DeepEqual(got, want) {
		return nil
	}
	if g, w := fmt.Sprint(got), fmt.Sprint(want); g != w {
		return fmt.Errorf("%s:\n got %s\nwant %s", what, g, w)
	}
	return nil
}

// check compares everything that a log can be asked with the model.
func (m model) check(l *Log, compacted bool) error {
	if d := l.Damage(); d != nil {
		return d
	}
	if err := differ("offsets", []int64{l.Start(), l.End()}, []int64{m.start, m.end()}); err != nil {
		return err
	}
	if hw := l.HighWatermark(); hw < m.start || hw > max(m.committed, m.start) {
		return fmt.Errorf("the high watermark is %d, outside %d..%d", hw, m.start, m.committed)
	}
	data, err := readAll(l, m.start, 1+int(m.end()*37%900))
	if err != nil {
		return err
	}
	var stored []batch.Batch
	for len(data) > 0 && err == nil {
		var b batch.Batch
		b, data, err = batch.Next(data)
		stored = append(stored, b)
	}
	if err != nil {
		return err
	}
	return errors.Join(m.checkBatches(stored, compacted), m.checkState(l, stored, compacted), checkTimes(l, stored),
		l.Verify(context.Background(), 0, math.MaxInt64, nil))
}

func (m model) visible() []batch.Batch {
	return slices.DeleteFunc(slices.Clone(m.history), func(b batch.Batch) bool { return b.NextOffset() <= m.start })
}

func (m model) checkBatches(stored []batch.Batch, compacted bool) error {
	if !compacted {
		if !slices.EqualFunc(stored, m.visible(), func(a, b batch.Batch) bool { return bytes.Equal(a, b) }) {
			return errors.New("the batches are not those that were written")
		}
		return nil
	}
	for _, b := range stored {
		i := slices.IndexFunc(m.history, func(h batch.Batch) bool { return h.BaseOffset() == b.BaseOffset() })
		if i < 0 || !remainsOf(b, m.history[i]) {
			return fmt.Errorf("offset %d holds another batch than was written", b.BaseOffset())
		}
	}
	return nil
}

// remainsOf reports whether a batch is the original, less some records.
func remainsOf(b, original batch.Batch) bool {
	left := b.Count()
	for kept := range b.Records() {
		for r := range original.Records() {
			if r.Offset == kept.Offset && r.Timestamp == kept.Timestamp && bytes.Equal(r.Key, kept.Key) && bytes.Equal(r.Value, kept.Value) {
				left--
			}
		}
	}
	return left == 0 && b.LastOffset() == original.LastOffset() && b.LeaderEpoch() == original.LeaderEpoch() && b.ProducerID() == original.ProducerID()
}

func (m model) checkState(l *Log, stored []batch.Batch, compacted bool) error {
	table, wantAborted := m.replay()
	table.Commit(math.MaxInt64)
	decided := table.Stable(m.end())
	table, _ = m.replay()
	table.Commit(l.HighWatermark())
	aborted, err := l.Aborted(m.start, m.end())
	errs := []error{err, differ("committed values", latest(stored, aborted, m.start, decided), latest(m.visible(), wantAborted, m.start, decided))}
	for _, b := range m.visible() {
		if got := l.EpochAt(b.LastOffset()); got != b.LeaderEpoch() {
			errs = append(errs, differ("epoch", got, b.LeaderEpoch()))
		}
	}
	got, want := l.Producers(), table.List()
	if compacted {
		// A state that is rebuilt from compacted batches knows less of the past.
		for _, list := range [][]Producer{got, want} {
			for i := range list {
				list[i].LastTimestamp, list[i].CoordinatorEpoch = 0, 0
			}
		}
	} else {
		wantAborted = slices.DeleteFunc(wantAborted, func(a Aborted) bool { return a.Last < m.start })
		errs = append(errs, differ("aborted", aborted, wantAborted))
	}
	// A stale high watermark need not hold back a transaction that is known to be committed.
	low := table.Stable(l.HighWatermark())
	table.Commit(m.committed)
	high := table.Stable(l.HighWatermark())
	if stable := l.LastStable(); stable < max(low, m.start) || stable > max(high, m.start) {
		errs = append(errs, fmt.Errorf("the last stable offset is %d, outside %d..%d", stable, low, high))
	}
	return errors.Join(append(errs, differ("producers", got, want))...)
}

// latest returns each key's value, as a read_committed consumer of from..to works it out.
func latest(batches []batch.Batch, aborted []Aborted, from, to int64) map[string]string {
	values := map[string]string{}
	for _, b := range batches {
		if b.Control() || b.Transactional() && slices.ContainsFunc(aborted, func(a Aborted) bool {
			return a.ProducerID == b.ProducerID() && a.First <= b.BaseOffset() && b.BaseOffset() < a.Last
		}) {
			continue
		}
		for r := range b.Records() {
			if r.Offset >= from && r.Offset < to {
				values[string(r.Key)] = string(r.Value)
			}
		}
	}
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	return values
}

// checkTimes compares the searches by time with a look at every record.
func checkTimes(l *Log, stored []batch.Batch) error {
	var all []Found
	for _, b := range stored {
		for r := range b.Records() {
			if r.Offset >= l.Start() {
				all = append(all, Found{r.Offset, r.Timestamp, b.LeaderEpoch()})
			}
		}
	}
	if len(all) == 0 {
		return nil
	}
	wanted := all[len(all)*2/3].Timestamp
	first, _, err1 := l.OffsetForTime(wanted)
	greatest, _, err2 := l.MaxTimestamp()
	want := []Found{
		all[slices.IndexFunc(all, func(f Found) bool { return f.Timestamp >= wanted })],
		slices.MaxFunc(all, func(a, b Found) int { return int(a.Timestamp - b.Timestamp) }),
	}
	return errors.Join(err1, err2, differ("found by time", []Found{first, greatest}, want))
}
