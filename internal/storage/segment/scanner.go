package segment

import (
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// CRCFrom is where in a batch the bytes under its checksum begin.
const CRCFrom = 21

// ErrOrder means that a batch's offset or leader epoch does not follow from the batch before.
var ErrOrder = errcode.New(kerr.CorruptMessage, "The record batch has an offset or a leader epoch that is out of order.")

// IsCorrupt reports whether an error is about a file's content, rather than the reading of it.
func IsCorrupt(err error) bool { return errors.Is(err, kerr.CorruptMessage) }

// Follows returns ErrOrder unless a batch can come next in a log with that end and
// last epoch. After a gap it must end by gapsEnd.
func Follows(b batch.Batch, end int64, epoch int32, gapsEnd int64) error {
	base, next := b.BaseOffset(), b.NextOffset()
	if base < end || base > end && next > gapsEnd || next <= base || b.LeaderEpoch() < epoch {
		return ErrOrder
	}
	return nil
}

// Step is how one batch changed a log's end offset and last epoch.
type Step struct {
	From, Base, To     int64 // the log's end before it, its first offset, and the end after it
	FromEpoch, ToEpoch int32
}

// Then returns the step that a batch takes next.
func (s Step) Then(b batch.Batch) Step {
	return Step{From: s.To, Base: b.BaseOffset(), To: b.NextOffset(), FromEpoch: s.ToEpoch, ToEpoch: b.LeaderEpoch()}
}

// StepAt stands for no batch, in a log with that end and last epoch.
func StepAt(end int64, epoch int32) Step { return Step{end, end, end, epoch, epoch} }

// ContradictedBy reports whether the next batch would be in order but for this step's
// jump. No checksum covers an offset or an epoch, so either batch may be the damaged
// one, and a log that kept a value too high would be elected over better ones.
func (s Step) ContradictedBy(b batch.Batch) bool {
	base, epoch := b.BaseOffset(), b.LeaderEpoch()
	return s.From < s.Base && s.From < base && base < s.To || s.FromEpoch <= epoch && epoch < s.ToEpoch
}

// Scanner walks over a file's batches through a window of fixed size. It never
// allocates for a length that a checksum has not confirmed.
type Scanner struct {
	file     io.ReaderAt
	end      int64
	buffer   []byte
	window   []byte // the part of buffer that is filled
	windowAt int64
	position int64 // of the current batch
	next     int64
	header   [batch.HeaderSize]byte
	large    []byte // for a batch that the window cannot hold
}

// NewScanner scans the bytes from..end, with a buffer of at least a header's size as its window.
func NewScanner(file io.ReaderAt, from, end int64, buffer []byte) *Scanner {
	return &Scanner{file: file, end: end, buffer: buffer, position: from, next: from}
}

// Position returns where the current batch starts, also after an error.
func (s *Scanner) Position() int64 { return s.position }

// Next moves on to the next batch and returns its header, unchecked. At the end it returns nil.
func (s *Scanner) Next() (batch.Batch, error) {
	if s.position = s.next; s.position >= s.end {
		return nil, nil
	}
	data, err := s.read(s.position, batch.HeaderSize)
	if err != nil {
		return nil, err
	}
	copy(s.header[:], data)
	b, err := batch.Peek(s.header[:])
	if err != nil {
		return nil, err
	}
	if s.next += int64(b.Size()); s.next > s.end {
		return nil, batch.ErrShort
	}
	return b, nil
}

// Check verifies the current batch's checksum.
func (s *Scanner) Check() error { return s.checkUpTo(s.next) }

func (s *Scanner) checkUpTo(end int64) error {
	var crc uint32
	table := crc32.MakeTable(crc32.Castagnoli)
	for at := s.position + CRCFrom; at < end; {
		data, err := s.read(at, 1)
		if err != nil {
			return err
		}
		data = data[:min(int64(len(data)), end-at)]
		crc, at = crc32.Update(crc, table, data), at+int64(len(data))
	}
	if crc != batch.Batch(s.header[:]).CRC() {
		return batch.ErrChecksum
	}
	return nil
}

// Whole returns the current batch, checked. It is valid until the next call.
func (s *Scanner) Whole() (batch.Batch, error) {
	size := int(s.next - s.position)
	if size <= len(s.buffer) {
		data, err := s.read(s.position, size)
		if err != nil {
			return nil, err
		}
		return data[:size], batch.Batch(data[:size]).CheckCRC()
	}
	if err := s.Check(); err != nil {
		return nil, err
	}
	s.large = slices.Grow(s.large[:0], size)[:size]
	if err := readFull(s.file, s.large, s.position); err != nil {
		return nil, err
	}
	return s.large, nil
}

// read returns the window from a position on, having moved it if fewer than n bytes were there.
func (s *Scanner) read(at int64, n int) ([]byte, error) {
	if at+int64(n) > s.end {
		return nil, batch.ErrShort
	}
	if at < s.windowAt || at+int64(n) > s.windowAt+int64(len(s.window)) {
		got, err := s.file.ReadAt(s.buffer[:min(int64(len(s.buffer)), s.end-at)], at)
		s.window, s.windowAt = s.buffer[:got], at
		if got < n {
			return nil, shortIfEOF(err)
		}
	}
	return s.window[at-s.windowAt:], nil
}

func readFull(file io.ReaderAt, p []byte, at int64) error {
	if n, err := file.ReadAt(p, at); n < len(p) {
		return shortIfEOF(err)
	}
	return nil
}

func shortIfEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return batch.ErrShort
	}
	return err
}
