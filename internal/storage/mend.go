package storage

import (
	"bytes"
	"errors"
	"io"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
	"github.com/tidemark-log/tidemark/internal/storage/filecache"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// Mended tells what Mend or Restamp did.
type Mended struct {
	// Batches counts those that were put right. It is 0 if the log is as it was.
	Batches int
	// Aside is the directory that holds their damaged bytes, or "" if the disk had no room.
	Aside string
}

// Mend overwrites damaged batches with another replica's, which were read from Damage's offset
// on. It takes only those that are provably the batches that were written here, so it changes
// no byte that was right, and a crash at any point leaves the log no worse. Damage that lay
// hidden behind the first may be known afterwards, and End may have risen.
func (l *Log) Mend(batches []byte) (Mended, error) {
	return exclusively(l, func(l lockedLog) (Mended, error) {
		return l.mend(func(*mending) ([]byte, error) { return batches, nil })
	})
}

// mending is one attempt to put a log's first damage right.
type mending struct {
	lockedLog
	*Damage
	view view
	file *filecache.Handle
	size int64 // of the file
}

// patch is a whole batch, and the damaged bytes that are in its place.
type patch struct {
	position   int64
	whole, own batch.Batch
}

func (l lockedLog) mend(source func(*mending) ([]byte, error)) (Mended, error) {
	d := l.Damage()
	if d == nil {
		return Mended{}, nil
	}
	m := mending{lockedLog: l, Damage: d, view: locked(&l.mu, func() view { return l.view(l.find(d.base)) })}
	if m.view.Base != d.base {
		return Mended{}, nil
	}
	var err error
	if m.file, err = l.open(&m.view, false, true); err != nil {
		return Mended{}, unlessDamage(err)
	}
	defer m.file.Release()
	patches, err := m.plan(source)
	if err != nil || len(patches) == 0 {
		return Mended{}, l.dir.check(unlessDamage(err))
	}
	return m.apply(patches)
}

// unlessDamage drops an error that only says that the log is damaged.
func unlessDamage(err error) error {
	if _, damage := errors.AsType[*Damage](err); damage || segment.IsCorrupt(err) {
		return nil
	}
	return err
}

// plan lays the source's batches over the file, and returns those that differ from it.
func (m *mending) plan(source func(*mending) ([]byte, error)) (patches []patch, err error) {
	if m.size, err = m.file.Size(); err != nil {
		return nil, err
	}
	data, err := source(m)
	if err != nil {
		return nil, err
	}
	at, proven := segment.Boundary{Offset: m.Offset, Position: m.Position}, 0
	for b, rest, err := batch.Next(data); err == nil && b.CheckCRC() == nil; b, rest, err = batch.Next(rest) {
		own := make(batch.Batch, len(b))
		n, err := m.file.ReadAt(own, at.Position)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		// One damaged byte leaves either the checksum or what it covers as it was.
		same := own.CRC() == b.CRC() || bytes.Equal(own[segment.CRCFrom:], b[segment.CRCFrom:])
		if n < len(b) || !m.belongs(b, own, at) || !same && !m.original(b, at) {
			continue // Compaction may have dropped it here.
		}
		if !bytes.Equal(own, b) {
			patches = append(patches, patch{at.Position, b, own})
		}
		if at = (segment.Boundary{Offset: b.NextOffset(), Position: at.Position + int64(len(b))}); same || m.endsBatch(at) {
			proven = len(patches)
		}
	}
	return patches[:proven], nil
}

// belongs reports whether a batch has the offset and epoch of the one after a boundary. An epoch
// has one leader, so two batches that agree in both began as the same.
func (m *mending) belongs(b, own batch.Batch, at segment.Boundary) bool {
	want := m.epochAt(b.BaseOffset())
	if want == epoch.None {
		want = own.LeaderEpoch()
	}
	return b.LeaderEpoch() == want && segment.Follows(b, at.Offset, want, m.view.gapsEnd) == nil
}

// epochAt returns the epoch that is recorded for an offset, also beyond damage that hides the log's end.
func (m *mending) epochAt(offset int64) int32 {
	if offset < m.end() {
		return m.view.epochs.At(offset)
	}
	return m.recorded.At(offset)
}

// original reports whether a batch is untouched by compaction, which replicas do at different
// times, and lies where the recorded epoch is certain.
func (m *mending) original(b batch.Batch, at segment.Boundary) bool {
	_, cleaned := b.DeleteHorizon()
	return !cleaned && at.Offset >= m.view.gapsEnd && b.Count() == b.LastOffsetDelta()+1 &&
		b.NextOffset() <= max(m.end(), m.dir.journal.Get(m.logID).Flushed)
}

// endsBatch reports whether the segment ends at a boundary, or has the next header there.
func (m *mending) endsBatch(at segment.Boundary) bool {
	if at.Position == m.size {
		return at == m.view.End() || m.Blocking && at.Position > m.view.Size
	}
	next, err := segment.NewScanner(m.file, at.Position, m.size, make([]byte, batch.HeaderSize)).Next()
	return err == nil && next.BaseOffset() == at.Offset
}

func (m *mending) apply(patches []patch) (Mended, error) {
	aside, err := m.keepDamaged(patches)
	if vfs.IsFull(err) {
		aside, err = "", nil // They are only evidence.
	}
	for _, p := range patches {
		if err == nil {
			_, err = m.file.WriteAt(p.whole, p.position)
		}
	}
	if err == nil {
		err = m.dir.must(m.file.Sync())
	}
	if err == nil && m.Blocking {
		err = m.dir.must(m.reload())
	} else if err == nil {
		// A move or a scrub under way may have read the damaged bytes, and must start over.
		m.mu.Lock()
		i := m.find(m.base)
		m.replace(i, i+1, new(*m.segments[i]))
		m.damage = nil
		m.mu.Unlock()
	}
	if err != nil {
		return Mended{}, m.dir.check(err)
	}
	return Mended{Batches: len(patches), Aside: aside}, nil
}

func (m *mending) keepDamaged(patches []patch) (aside string, err error) {
	aside, err = m.dir.newAside(m.name, "mended")
	for _, p := range patches {
		if err == nil {
			err = writeFile(m.dir.fs, segmentPath(aside, p.whole.BaseOffset()), p.own, false)
		}
	}
	return aside, err
}
