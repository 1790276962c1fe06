package storage

import (
	"math"
	"slices"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// Restamp is Mend without another replica, for a batch that matches its checksum and has one
// wrong byte in its offset or leader epoch. The log knows what both must be.
func (l *Log) Restamp() (Mended, error) {
	return exclusively(l, func(l lockedLog) (Mended, error) { return l.mend((*mending).restamp) })
}

// restamp returns the damaged batch with the offset that lies between its neighbours', and the recorded epoch.
func (m *mending) restamp() ([]byte, error) {
	if m.Offset < min(m.view.gapsEnd, m.view.Next) {
		return m.restampByDigest()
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
	if !oneByteApart(b, own) || b.BaseOffset() != own.BaseOffset() && !m.endsBatch(after) {
		return nil, nil
	}
	return b, nil
}

// restampByDigest returns the batches from the damage to the next index entry, with the one
// change that makes them add up to that entry's digest.
func (m *mending) restampByDigest() ([]byte, error) {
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
			if change(); oneByteApart(b, own) && segment.DigestBefore(want, b) == digests[i] && inOrder(batches, before.Offset, after.Offset) {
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

// oneByteApart reports whether two headers differ in exactly one byte.
func oneByteApart(a, b batch.Batch) bool {
	n := 0
	for i := range batch.HeaderSize {
		if a[i] != b[i] {
			n++
		}
	}
	return n == 1
}
