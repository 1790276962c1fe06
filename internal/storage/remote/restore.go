package remote

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
)

// source returns the manifest of the partition that this one is restored from, made to be read as
// this one's. A partition of which nothing was uploaded is empty.
func (l *Log) source(ctx context.Context, from config.Restore) (*Manifest, error) {
	prefix := Location{from.Cluster, from.TopicID, l.at.Partition}.prefix()
	for _, store := range l.tier.restoreStores() {
		m, _, err := loadManifest(ctx, store, prefix)
		if err != nil {
			return nil, err
		}
		if m != nil {
			m.Sources, m.Adopted, m.Epochs = append([]string{prefix}, m.Sources...), m.Next, epoch.History{{Start: m.Start}}
			m.Imported = Revision{m.Purged, m.KeepUntil}
			m.Purged, m.KeepUntil, m.AdoptedAt = 0, time.Time{}, time.Now().UTC()
			return m, nil
		}
	}
	return new(Manifest), nil
}

// Stored returns the manifest as the bucket has it, for a leader that has yet to take up its role. If a
// tiered topic is being restored and has none, it first adopts the source's.
func (l *Log) Stored(ctx context.Context) (*Manifest, error) {
	ctx, done := l.bind(ctx)
	defer done()
	if err := l.changing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.changing.Release(1)
	err := l.fence(ctx)
	if cfg := l.leader.RemoteState().Config.Remote; err == nil && l.stored.Written.IsZero() && cfg.Tiered && cfg.Restore.Adopting() {
		var m *Manifest
		if m, err = l.source(ctx, cfg.Restore); err == nil {
			m.Tiered = true
			err = l.commit(ctx, m)
		}
	}
	return l.stored, err
}

// Ahead reports whether the manifest is a better log than the local one, by the rule of an election,
// and up to which offset the two agree.
func (l *Log) Ahead(m *Manifest) (agreed int64, ahead bool) {
	history, end := l.localHistory()
	// A manifest with no records says only that those before its start are deleted.
	return m.agreesUpTo(history, end), m.Next > end && (len(m.Entries) == 0 || m.Epochs.At(m.Next-1) >= l.local.LastEpoch())
}

// Download hands a manifest's batches from an offset on to write. Each request must be answered within the timeout.
func (l *Log) Download(m *Manifest, offset int64, timeout time.Duration, write func(Result) error) error {
	for offset = max(offset, m.Start); offset < m.Next; {
		ctx, cancel := context.WithTimeout(l.ctx, timeout)
		result, err := l.reader(ctx, m).read(Query{Offset: offset, Limit: m.Next, MaxBytes: math.MaxInt32, AtLeastOne: true})
		cancel()
		if err == nil && len(result.Batches) > 0 {
			err = write(result)
		}
		if err != nil || len(result.Batches) == 0 {
			return err
		}
		offset = result.Next
	}
	return nil
}

// CopyAdopted copies the objects that the partition has adopted to its own prefix, after which it
// no longer depends on their source. It may run beside Maintain.
func (l *Log) CopyAdopted() error {
	m := l.Manifest()
	if m == nil || len(m.Sources) == 0 {
		return nil
	}
	r := l.reader(l.ctx, m)
	var missing error
	// Pages go first, as a source that is still in use deletes a page before the objects that it lists.
	for _, pages := range []bool{true, false} {
		err := r.walk(m.Entries, func(e Entry) (bool, error) {
			wanted := e.Base < m.Adopted && e.Next > l.Manifest().Start
			if !wanted || e.Name == "" || pages != (e.Level > 0) {
				return wanted, nil
			}
			err := l.copyObject(r.object(e))
			if errors.Is(err, bucket.ErrNotFound) {
				missing, err = cmp.Or(missing, err), nil // The others are still worth saving.
			}
			return true, err
		})
		if err != nil {
			return err
		}
	}
	if missing != nil {
		return missing
	}
	return l.change(l.ctx, func(m *Manifest) (bool, error) {
		m.Sources = nil
		return true, nil
	})
}

func (l *Log) copyObject(o object) error {
	if _, err := l.tier.Store.Stat(l.ctx, o.key()); !errors.Is(err, bucket.ErrNotFound) {
		return err
	}
	if err := l.tier.uploads.Acquire(l.ctx, 1); err != nil {
		return err
	}
	defer l.tier.uploads.Release(1)
	return o.find(func(store bucket.Store, key string) error {
		data, err := bucket.Read(l.ctx, store, key)
		if err != nil {
			return err
		}
		if err := o.check(data); err != nil {
			return damaged(key, err)
		}
		return l.put(l.ctx, o.Name, data)
	})
}
