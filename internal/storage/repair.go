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
	r := repair{lockedLog: l, Damage: d, view: locked(&l.mu, func() view { return l.view(l.find(d.base)) })}
	if r.view.Base != d.base {
		return Repaired{}, nil
	}
	var err error
	if r.file, err = l.open(&r.view, false, true); err != nil {
		return Repaired{}, unlessDamage(err)
	}
	defer r.file.Release()
	patches, err := r.plan(source)
	if err != nil || len(patches) == 0 {
		return Repaired{}, l.dir.check(unlessDamage(err))
	}
	return r.apply(patches)
}

// unlessDamage drops an error that only says that the log is damaged.
func unlessDamage(err error) error {
	if _, damage := errors.AsType[*Damage](err); damage || segment.IsCorrupt(err) {
		return nil
	}
	return err
}

// plan compares the source's batches with the file, and returns those that differ from it.
func (r *repair) plan(source func(*repair) ([]byte, error)) (patches []patch, err error) {
	if r.size, err = r.file.Size(); err != nil {
		return nil, err
	}
	data, err := source(r)
	if err != nil {
		return nil, err
	}
	at, proven := segment.Boundary{Offset: r.Offset, Position: r.Position}, 0
	for b, rest, err := batch.Next(data); err == nil && b.CheckCRC() == nil; b, rest, err = batch.Next(rest) {
		own := make(batch.Batch, len(b))
		n, err := r.file.ReadAt(own, at.Position)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		// One damaged byte leaves either the checksum or what it covers as it was.
		same := own.CRC() == b.CRC() || bytes.Equal(own[segment.CRCFrom:], b[segment.CRCFrom:])
		if n < len(b) || !r.belongs(b, own, at) || !same && !r.original(b, at) {
			continue // Compaction may have dropped it here.
		}
		if !bytes.Equal(own, b) {
			patches = append(patches, patch{at.Position, b, own})
		}
		if at = (segment.Boundary{Offset: b.NextOffset(), Position: at.Position + int64(len(b))}); same || r.endsBatch(at) {
			proven = len(patches)
		}
	}
	return patches[:proven], nil
}

// belongs reports whether a batch has the offset and epoch expected after a boundary. An epoch has
// one leader, so two batches that agree in both are copies of one write.
func (r *repair) belongs(b, own batch.Batch, at segment.Boundary) bool {
	want := r.epochAt(b.BaseOffset())
	if want == epoch.None {
		want = own.LeaderEpoch()
	}
	return b.LeaderEpoch() == want && segment.Follows(b, at.Offset, want, r.view.gapsEnd) == nil
}

// epochAt returns the epoch that is recorded for an offset, also beyond damage that hides the log's end.
func (r *repair) epochAt(offset int64) int32 {
	if offset < r.end() {
		return r.view.epochs.At(offset)
	}
	return r.epochFile.At(offset)
}

// original reports whether a batch is untouched by compaction, which replicas run at different
// times, and lies where the recorded epoch is certain.
func (r *repair) original(b batch.Batch, at segment.Boundary) bool {
	_, cleaned := b.DeleteHorizon()
	return !cleaned && at.Offset >= r.view.gapsEnd && b.Count() == b.LastOffsetDelta()+1 &&
		b.NextOffset() <= max(r.end(), r.dir.offsetsFile.Get(r.logID).Flushed)
}

// endsBatch reports whether the segment ends at a boundary, or has the next header there.
func (r *repair) endsBatch(at segment.Boundary) bool {
	if at.Position == r.size {
		return at == r.view.End() || r.Blocking && at.Position > r.view.Size
	}
	next, err := segment.NewScanner(r.file, at.Position, r.size, make([]byte, batch.HeaderSize)).Next()
	return err == nil && next.BaseOffset() == at.Offset
}

func (r *repair) apply(patches []patch) (Repaired, error) {
	if err := r.leaveWAL(); err != nil { // It may have copied the damaged bytes.
		return Repaired{}, err
	}
	aside, err := r.setDamagedAside(patches)
	if vfs.IsFull(err) {
		aside, err = "", nil // The repair matters more than a copy of the bad bytes.
	}
	for _, p := range patches {
		if err == nil {
			_, err = r.file.WriteAt(p.whole, p.position)
		}
	}
	if err == nil {
		err = r.dir.must(r.file.Sync())
	}
	if err == nil && r.Blocking {
		err = r.dir.must(r.reload())
	} else if err == nil {
		// A move or a scrub under way may have read the damaged bytes, and must start over.
		r.mu.Lock()
		i := r.find(r.base)
		r.replace(i, i+1, new(*r.segments[i]))
		r.damage = nil
		r.mu.Unlock()
	}
	if err != nil {
		return Repaired{}, r.dir.check(err)
	}
	return Repaired{Batches: len(patches), Aside: aside}, nil
}

func (r *repair) setDamagedAside(patches []patch) (aside string, err error) {
	aside, err = r.dir.newAside(r.name, "mended")
	for _, p := range patches {
		if err == nil {
			err = vfs.WriteFile(r.dir.fs, segmentPath(aside, p.whole.BaseOffset()), p.own, false)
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
func (r *repair) fixHeader() ([]byte, error) {
	if r.Offset < min(r.view.gapsEnd, r.view.Next) {
		return r.fixHeaderByDigest()
	}
	s := segment.NewScanner(r.file, r.Position, r.size, make([]byte, seekWindow))
	own, err := s.Next()
	if own != nil {
		own, err = s.Whole()
	}
	if own == nil || err != nil {
		return nil, err
	}
	b := slices.Clone(own)
	if r.Offset >= r.view.gapsEnd {
		b.SetBaseOffset(r.Offset)
	}
	if e := r.epochAt(b.BaseOffset()); e != epoch.None {
		b.SetLeaderEpoch(e)
	}
	// If its offset is to change, the next batch must show that no gap was real.
	after := segment.Boundary{Offset: b.NextOffset(), Position: r.Position + int64(len(b))}
	if !differInOneByte(b, own) || b.BaseOffset() != own.BaseOffset() && !r.endsBatch(after) {
		return nil, nil
	}
	return b, nil
}

// fixHeaderByDigest returns the batches from the damage to the next index entry, with the one
// change that makes them add up to that entry's digest.
func (r *repair) fixHeaderByDigest() ([]byte, error) {
	if err := r.loadIndex(&r.view, true); err != nil || r.view.NoDigests {
		return nil, err
	}
	before, after := r.view.Around(r.Position)
	if after.Position > r.size {
		return nil, nil
	}
	data := make([]byte, after.Position-before.Position)
	if n, err := r.file.ReadAt(data, before.Position); n < len(data) {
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
			func() { b.SetLeaderEpoch(r.epochAt(b.BaseOffset())) },
			func() { b.SetBaseOffset(b.BaseOffset() ^ segment.DigestBefore(want, b) ^ digests[i]) },
		} {
			if change(); differInOneByte(b, own) && segment.DigestBefore(want, b) == digests[i] && inOrder(batches, before.Offset, after.Offset) {
				return data[r.Position-before.Position:], nil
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
