package storage

import (
	"bytes"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
	"github.com/tidemark-log/tidemark/internal/storage/filecache"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// Repaired tells what Repair or RepairHeader did.
type Repaired struct {
	// Batches counts those that were put right. It is 0 if the log is as it was.
	Batches int
	// Aside is the directory that holds their damaged bytes, or "" if the disk had no room.
	Aside string
}

// Repair overwrites damaged batches with another replica's, which were read from Damage's offset
// on. It takes only those that are provably the batches that were written here, so it changes
// no byte that was right, and a crash at any point leaves the log no worse. Further damage
// may be found afterwards, and End may have risen.
func (l *Log) Repair(batches []byte) (Repaired, error) {
	return exclusively(l, func(l lockedLog) (Repaired, error) {
		return l.runRepair(func(*repair) ([]byte, error) { return batches, nil })
	})
}

// repair is one attempt to overwrite a log's first damaged batches with good ones.
type repair struct {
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

func (l lockedLog) runRepair(source func(*repair) ([]byte, error)) (Repaired, error) {
	d := l.Damage()
	if d == nil {
		return Repaired{}, nil
	}
	m := repair{lockedLog: l, Damage: d, view: locked(&l.mu, func() view { return l.view(l.find(d.base)) })}
	if m.view.Base != d.base {
		return Repaired{}, nil
	}
	var err error
	if m.file, err = l.open(&m.view, false, true); err != nil {
		return Repaired{}, unlessDamage(err)
	}
	defer m.file.Release()
	patches, err := m.plan(source)
	if err != nil || len(patches) == 0 {
		return Repaired{}, l.dir.check(unlessDamage(err))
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

// plan compares the source's batches with the file, and returns those that differ from it.
func (m *repair) plan(source func(*repair) ([]byte, error)) (patches []patch, err error) {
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

// belongs reports whether a batch has the offset and epoch expected after a boundary. An epoch has
// one leader, so two batches that agree in both are copies of one write.
func (m *repair) belongs(b, own batch.Batch, at segment.Boundary) bool {
	want := m.epochAt(b.BaseOffset())
	if want == epoch.None {
		want = own.LeaderEpoch()
	}
	return b.LeaderEpoch() == want && segment.Follows(b, at.Offset, want, m.view.gapsEnd) == nil
}

// epochAt returns the epoch that is recorded for an offset, also beyond damage that hides the log's end.
func (m *repair) epochAt(offset int64) int32 {
	if offset < m.end() {
		return m.view.epochs.At(offset)
	}
	return m.epochFile.At(offset)
}

// original reports whether a batch is untouched by compaction, which replicas run at different
// times, and lies where the recorded epoch is certain.
func (m *repair) original(b batch.Batch, at segment.Boundary) bool {
	_, cleaned := b.DeleteHorizon()
	return !cleaned && at.Offset >= m.view.gapsEnd && b.Count() == b.LastOffsetDelta()+1 &&
		b.NextOffset() <= max(m.end(), m.dir.offsetsFile.Get(m.logID).Flushed)
}

// endsBatch reports whether the segment ends at a boundary, or has the next header there.
func (m *repair) endsBatch(at segment.Boundary) bool {
	if at.Position == m.size {
		return at == m.view.End() || m.Blocking && at.Position > m.view.Size
	}
	next, err := segment.NewScanner(m.file, at.Position, m.size, make([]byte, batch.HeaderSize)).Next()
	return err == nil && next.BaseOffset() == at.Offset
}

func (m *repair) apply(patches []patch) (Repaired, error) {
	if err := m.leaveWAL(); err != nil { // It may have copied the damaged bytes.
		return Repaired{}, err
	}
	aside, err := m.setDamagedAside(patches)
	if vfs.IsFull(err) {
		aside, err = "", nil // The repair matters more than a copy of the bad bytes.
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
		return Repaired{}, m.dir.check(err)
	}
	return Repaired{Batches: len(patches), Aside: aside}, nil
}

func (m *repair) setDamagedAside(patches []patch) (aside string, err error) {
	aside, err = m.dir.newAside(m.name, "mended")
	for _, p := range patches {
		if err == nil {
			err = vfs.WriteFile(m.dir.fs, segmentPath(aside, p.whole.BaseOffset()), p.own, false)
		}
	}
	return aside, err
}

// RepairHeader is Repair without another replica, for a batch that matches its checksum and has one
// wrong byte in its offset or leader epoch. The log knows what both must be.
func (l *Log) RepairHeader() (Repaired, error) {
	return exclusively(l, func(l lockedLog) (Repaired, error) { return l.runRepair((*repair).fixHeader) })
}

// fixHeader returns the damaged batch with the offset that its neighbours imply, and the recorded
// epoch.
func (m *repair) fixHeader() ([]byte, error) {
	if m.Offset < min(m.view.gapsEnd, m.view.Next) {
		return m.fixHeaderByDigest()
	}
	s := segment.NewScanner(m.file, m.Position, m.size, make([]byte, seekWindow))
	own, err := s.Next()
	if own != nil {
		own, err = s.Whole()
	}
	if own == nil || err != nil {
		return nil, err
	}
	b := slices.Clone(own)
	if m.Offset >= m.view.gapsEnd {
		b.SetBaseOffset(m.Offset)
	}
	if e := m.epochAt(b.BaseOffset()); e != epoch.None {
		b.SetLeaderEpoch(e)
	}
	// If its offset is to change, the next batch must show that no gap was real.
	after := segment.Boundary{Offset: b.NextOffset(), Position: m.Position + int64(len(b))}
	if !differInOneByte(b, own) || b.BaseOffset() != own.BaseOffset() && !m.endsBatch(after) {
		return nil, nil
	}
	return b, nil
}

// fixHeaderByDigest returns the batches from the damage to the next index entry, with the one
// change that makes them add up to that entry's digest.
func (m *repair) fixHeaderByDigest() ([]byte, error) {
	if err := m.loadIndex(&m.view, true); err != nil || m.view.NoDigests {
		return nil, err
	}
	before, after := m.view.Around(m.Position)
	if after.Position > m.size {
		return nil, nil
	}
	data := make([]byte, after.Position-before.Position)
	if n, err := m.file.ReadAt(data, before.Position); n < len(data) {
		return nil, err
	}
	var batches []batch.Batch
	var digests []int64 // before each
	seen := segment.Summary{Digest: before.Digest}
	for rest := data; len(rest) > 0; {
		b, more, err := batch.Next(rest)
		if err != nil {
			return nil, err
		}
		batches, digests, rest = append(batches, b), append(digests, seen.Digest), more
		seen.Add(b)
	}
	want := after.Digest
	for i, b := range slices.Backward(batches) {
		own := slices.Clone(b[:batch.HeaderSize])
		for _, change := range []func(){
			func() { b.SetLeaderEpoch(m.epochAt(b.BaseOffset())) },
			func() { b.SetBaseOffset(b.BaseOffset() ^ segment.DigestBefore(want, b) ^ digests[i]) },
		} {
			if change(); differInOneByte(b, own) && segment.DigestBefore(want, b) == digests[i] && inOrder(batches, before.Offset, after.Offset) {
				return data[m.Position-before.Position:], nil
			}
			copy(b, own)
		}
		want = segment.DigestBefore(want, b)
	}
	return nil, nil
}

// inOrder reports whether batches follow each other from one offset to another.
func inOrder(batches []batch.Batch, from, to int64) bool {
	for _, b := range batches {
		if segment.Follows(b, from, math.MinInt32, to) != nil {
			return false
		}
		from = b.NextOffset()
	}
	return from == to
}

// differInOneByte reports whether two headers differ in exactly one byte.
func differInOneByte(a, b batch.Batch) bool {
	n := 0
	for i := range batch.HeaderSize {
		if a[i] != b[i] {
			n++
		}
	}
	return n == 1
}
