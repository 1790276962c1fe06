package remote

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// ErrSourceChanged says that an import can never be finished.
var ErrSourceChanged = errors.New("its source has dropped tombstones or lost records since the restore began, so going on could bring deleted keys back. " +
	"Delete the unfinished topic, and restore it again")

// Revision holds the fields of a manifest that rise when it loses records that a partial copy of it may need:
// Purged with tombstones, and KeepUntil with an unclean election.
type Revision struct {
	Purged    int64     `json:"purged,omitempty"`
	KeepUntil time.Time `json:"keepUntil,omitzero"`
}

// Import hands the source's records from the local log's end on to write, for a restored topic that
// is not tiered. It leaves out aborted records, markers and the producers' ids, which mean nothing in
// this cluster. found is told the source's offsets first.
func (l *Log) Import(from config.Restore, found func(start, next int64), write func(batches []byte) error) error {
	m, err := l.source(l.ctx, from)
	if err == nil && len(m.Entries) > 0 {
		err = l.checkSource(m)
	}
	if err != nil {
		return err
	}
	found(m.Start, m.Next)
	err = l.Download(m, l.local.End(), config.Forever, func(r Result) error {
		if kept := committedOnly(r); len(kept) > 0 {
			return write(kept)
		}
		return nil
	})
	if err != nil || l.local.End() >= m.Next {
		return err
	}
	return write(batch.Placeholder(m.Next-1, l.epoch, time.Now().UnixMilli()))
}

// checkSource makes sure that the source's records can follow those that are imported already. Any
// leader may have to go on, so the source's revision is stored before the first of them.
func (l *Log) checkSource(source *Manifest) error {
	if err := l.changing.Acquire(l.ctx, 1); err != nil {
		return err
	}
	defer l.changing.Release(1)
	if err := l.fence(l.ctx); err != nil {
		return err
	}
	end, was, now := l.local.End(), l.stored.Imported, source.Imported
	if end > source.Start {
		if now.Purged > max(end, was.Purged) || now.KeepUntil.After(was.KeepUntil) {
			return ErrSourceChanged
		}
		return nil
	}
	if now.Purged == was.Purged && now.KeepUntil.Equal(was.KeepUntil) {
		return nil
	}
	own := l.stored.clone()
	own.Imported = now
	return l.commit(l.ctx, own)
}

func committedOnly(r Result) (kept []byte) {
	aborted := map[int64][]storage.Aborted{}
	for _, a := range r.Aborted {
		aborted[a.ProducerID] = append(aborted[a.ProducerID], a)
	}
	_ = eachBatch(r.Batches, func(b batch.Batch) error { // They have been verified.
		// One producer's transactions are in order, and do not overlap.
		own := aborted[b.ProducerID()]
		i, _ := slices.BinarySearchFunc(own, b.BaseOffset(), func(a storage.Aborted, offset int64) int { return cmp.Compare(a.Last, offset) })
		if !b.Control() && b.Count() > 0 && (!b.Transactional() || i == len(own) || own[i].First > b.BaseOffset()) {
			kept = append(kept, b...)
			batch.Batch(kept[len(kept)-len(b):]).ClearProducer()
		}
		return nil
	})
	return kept
}
