package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

const (
	// objectBytes bounds the batches of one object, unless one alone is larger. An object is
	// built and checked in memory, and sent in one request.
	objectBytes = 16<<20 - 64<<10
	// parallelUploads is how many objects a broker sends at once.
	parallelUploads = 4
	// objectsPerCommit bounds one partition's turn.
	objectsPerCommit = 16
	// rewriteSlack keeps a small compacted log from being uploaded anew for a few bytes.
	rewriteSlack = 1 << 20
)

// uploaded is an object that is in the bucket, and in no manifest yet.
type uploaded struct {
	Entry
	epochs epoch.History
}

// upload adds the records that are due to the manifest, and reports whether more are.
func (l *Log) upload() (more bool, err error) {
	s, m, now, stable := l.leader.RemoteState(), l.Manifest(), time.Now(), l.local.LastStable()
	if !s.Config.Remote.Uploaded() || s.Config.Remote.CopyDisabled {
		return false, nil
	}
	// A copy that lacks a tombstone that is now gone would bring a deleted key back.
	anew := s.Purged > max(m.Next, m.Purged) || s.Config.Compact && m.Bytes() > 2*l.local.Size()+rewriteSlack
	limit := l.dueUpTo(s.Config, m.Next, stable, now)
	if anew || limit > m.Next {
		// Objects without their manifest would keep the partition from starting over.
		if err := l.lookForManifest(); err != nil {
			return false, err
		}
	}
	if anew {
		if stable < m.Next {
			return false, nil
		}
		if err = l.rewrite(stable); err == nil {
			l.setCaughtUp(now)
		}
		return false, err
	}
	l.copied.Store(m.Next)
	objects, err := l.putObjects(m.Next, limit)
	if len(objects) > 0 {
		err = errors.Join(err, l.change(l.ctx, func(m *Manifest) (bool, error) { return true, l.addObjects(m, objects) }))
	}
	next := l.Manifest().Next
	if l.copied.Store(next); next >= stable {
		l.setCaughtUp(now)
	}
	return len(objects) == objectsPerCommit && next < limit, err
}

// dueUpTo returns the offset below which records are to be uploaded now. It is never beyond the
// last stable offset, so the bucket holds only committed records of transactions that have ended.
func (l *Log) dueUpTo(cfg *config.Topic, from, stable int64, now time.Time) int64 {
	lag, lagBytes := cfg.CopyLag()
	timed := cfg.Remote.Backup || lag == 0 || lagBytes == 0
	if wait := l.tier.Config().UploadInterval - l.tier.Interval()*3/2; timed && now.Sub(l.lastCaughtUp()) >= wait {
		return stable
	}
	for from < stable {
		seg, sealed := l.local.SegmentAt(from)
		age := now.UnixMilli() - min(storage.RetainedSince(cfg, seg.MaxTimestamp, seg.Arrival.Last), seg.Arrival.Last)
		if !sealed || !timed && age < lag.Milliseconds() && l.local.BytesFrom(seg.Next) < lagBytes {
			break
		}
		from = seg.Next
	}
	return min(from, stable)
}

// rewrite replaces the copy of a compacted log by a new one, which holds only what compaction has left.
func (l *Log) rewrite(limit int64) error {
	l.copied.Store(0)
	fresh := &Manifest{Purged: l.leader.RemoteState().Purged}
	fresh.restart(l.local.Start())
	for fresh.Next < limit {
		objects, err := l.putObjects(fresh.Next, limit)
		if err == nil {
			err = l.addObjects(fresh, objects)
		}
		if err != nil || len(objects) == 0 {
			return err
		}
		l.copied.Store(fresh.Next)
		// Compaction may have dropped a record for a later one in any sealed segment. Without that, its key would be lost.
		if _, sealed := l.local.SegmentAt(fresh.Next); sealed {
			limit = l.local.LastStable()
		}
	}
	l.sweepAt = time.Now()
	return l.change(l.ctx, func(m *Manifest) (bool, error) {
		fresh.Tiered, fresh.KeepUntil = m.Tiered, m.KeepUntil
		if m.Tiered && m.Start < fresh.Start {
			m.Purged = fresh.Purged // It is no longer compacted, and the bucket has the only copy of its start.
			return true, nil
		}
		start := m.Start
		*m = *fresh
		return true, l.reader(l.ctx, m).trim(start)
	})
}

// addObjects appends objects to a manifest, whose start may have passed some of them meanwhile.
func (l *Log) addObjects(m *Manifest, objects []*uploaded) error {
	for _, o := range objects {
		if o.Next <= m.Next {
			continue
		}
		for _, e := range o.epochs {
			m.Epochs.Assign(e.Epoch, e.Start)
		}
		if err := l.add(l.ctx, m, o.Entry); err != nil {
			return err
		}
	}
	return nil
}

// putObjects uploads a turn's worth of the records in from..limit. It returns the objects before the first that failed.
func (l *Log) putObjects(from, limit int64) (objects []*uploaded, err error) {
	var puts errgroup.Group
	var verified [objectsPerCommit]bool
	for from < limit && len(objects) < objectsPerCommit && err == nil {
		if err = l.tier.uploads.Acquire(l.ctx, 1); err != nil {
			break
		}
		buffer, _ := l.tier.buffers.Get().(*[]byte)
		if buffer == nil {
			buffer = new([]byte)
		}
		release := func() { l.tier.buffers.Put(buffer); l.tier.uploads.Release(1) }
		var o *uploaded
		if o, err = l.build(from, limit, buffer); o == nil {
			release()
			break
		}
		i := len(objects)
		objects, from = append(objects, o), o.Next
		puts.Go(func() error {
			defer release()
			err := l.put(l.ctx, o.Name, *buffer)
			verified[i] = err == nil
			return err
		})
	}
	if failed := puts.Wait(); failed != nil {
		return objects[:slices.Index(verified[:], false)], failed
	}
	return objects, err
}

// put stores an object. The store checks its checksum, and then must report it with its whole size.
func (l *Log) put(ctx context.Context, name string, data []byte) error {
	key := l.prefix + objectsFolder + name
	if err := pace(ctx, l.tier.ThrottleCopy, int64(len(data))); err != nil {
		return err
	}
	if err := bucket.Write(ctx, l.tier.Store, key, data); err != nil {
		return err
	}
	o, err := l.tier.Store.Stat(ctx, key)
	if err == nil && o.Size != int64(len(data)) {
		err = damaged(key, fmt.Errorf("it has %d bytes of the %d that were sent", o.Size, len(data)))
	}
	return err
}

// build fills a buffer with the next object, or returns nil if there is nothing to upload. An
// object lists every aborted transaction that overlaps it, wherever the marker is.
func (l *Log) build(from, limit int64, buffer *[]byte) (*uploaded, error) {
	seg, _ := l.local.SegmentAt(from)
	limit = min(limit, seg.Next)
	// These come first, as compaction forgets a transaction once it has removed its records.
	aborted, err := l.local.Aborted(from, limit)
	if err != nil {
		return nil, err
	}
	slice, err := l.local.Read(from, limit, objectBytes, true)
	defer slice.Release()
	if err != nil || slice.Length == 0 {
		if errors.Is(err, kerr.OffsetOutOfRange) {
			err = nil // The local start has moved, and the next round follows it.
		}
		return nil, err
	}
	if *buffer, err = slice.AppendTo((*buffer)[:0]); err != nil {
		return nil, err
	}
	o, index := new(uploaded), segment.Checkpoint{Index: segment.NewIndex(from)}
	err = eachBatch(*buffer, func(b batch.Batch) error {
		index.Add(b, chunkBytes)
		o.epochs.Assign(b.LeaderEpoch(), max(b.BaseOffset(), from))
		return b.CheckCRC()
	})
	if err == nil && index.Next != slice.Next {
		err = segment.ErrOrder
	}
	if err != nil {
		return nil, fmt.Errorf("reading offset %d from the disk: %w", from, err)
	}
	for _, a := range aborted {
		if a.First < index.Next {
			index.Abort(a)
		}
	}
	*buffer = append(*buffer, index.Encode()...)
	o.Entry = Entry{
		Name: objectName(from, index.Next, l.epoch, segmentSuffix), Base: from, Next: index.Next, Bytes: index.Size,
		MaxTimestamp: index.MaxTimestamp, Arrival: seg.Arrival.Last, IndexAt: index.Size, Size: int64(len(*buffer)),
	}
	return o, nil
}

func eachBatch(data []byte, visit func(batch.Batch) error) error {
	for len(data) > 0 {
		b, rest, err := batch.Next(data)
		if err == nil {
			err = visit(b)
		}
		if err != nil {
			return err
		}
		data = rest
	}
	return nil
}

func (l *Log) setCaughtUp(at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.caughtUp = at
}

func (l *Log) lastCaughtUp() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.caughtUp
}

// Pending returns about how many bytes await their upload, and a time before which none of them
// had arrived. That is zero if there are none.
func (l *Log) Pending() (bytes int64, since time.Time) {
	from := l.local.Start()
	if m := l.Manifest(); m != nil {
		from = max(from, m.Next)
	}
	if from >= l.local.HighWatermark() {
		return 0, since
	}
	seg, _ := l.local.SegmentAt(from)
	if since = time.UnixMilli(seg.Arrival.First); l.lastCaughtUp().After(since) {
		since = l.lastCaughtUp()
	}
	return l.local.BytesFrom(from), since
}
