package segment

import (
	"errors"
	"io"
	"slices"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

const (
	sectorSize = 512
	magicAt    = 16
)

// Resync moves past the current position to just before the next intact batch
// that starts at minOffset or above, and reports whether there is one.
func (s *Scanner) Resync(minOffset int64) (bool, error) {
	for at := s.position + 1; at+batch.HeaderSize <= s.end; at++ {
		data, err := s.read(at, batch.HeaderSize)
		if err != nil {
			return false, ignoreCorrupt(err)
		}
		if data[magicAt] != 2 {
			continue
		}
		s.next = at
		b, err := s.Next()
		if err == nil && b.BaseOffset() >= minOffset {
			if err = s.Check(); err == nil {
				s.next = at
				return true, nil
			}
		}
		if ignoreCorrupt(err) != nil {
			return false, err
		}
	}
	return false, nil
}

func ignoreCorrupt(err error) error {
	if IsCorrupt(err) {
		return nil
	}
	return err
}

// Diagnosis describes the bytes after the last good batch of a segment.
type Diagnosis struct {
	// Partial means that the file ends inside a batch, as after a killed write.
	Partial bool
	// Hole means that a sector is blank, as when power fails before all are written.
	Hole bool
	// IntactAfter means that intact batches follow.
	IntactAfter bool
}

// Diagnose examines a file of the given size, which is good only up to a boundary.
func Diagnose(file io.ReaderAt, good Boundary, size int64, buffer []byte) (d Diagnosis, err error) {
	s := NewScanner(file, good.Position, size, buffer)
	if d.IntactAfter, err = s.Resync(good.Offset); err != nil {
		return d, err
	}
	badEnd := size
	if d.IntactAfter {
		badEnd = s.Position()
	}
	s = NewScanner(file, good.Position, size, buffer)
	if _, err := s.Next(); errors.Is(err, batch.ErrShort) {
		// Either the write was cut short, and what looks like a later batch is inside one of its
		// records, or the length is damaged, and the checksum fits up to that batch or the end.
		if err := s.checkUpTo(badEnd); err != nil || badEnd-good.Position < batch.HeaderSize {
			return Diagnosis{Partial: true}, ignoreCorrupt(err)
		}
	}
	d.Hole, err = s.hasHole(good, badEnd)
	return d, ignoreCorrupt(err)
}

func (s *Scanner) hasHole(from Boundary, to int64) (bool, error) {
	for at := from.Position; at < to; {
		n := min(sectorSize-at%sectorSize, s.end-at)
		data, err := s.read(at, int(n))
		if err != nil {
			return false, err
		}
		// A batch starts with its offset, whose first bytes are rightly zero.
		expected := at == from.Position && n < 8 && from.Offset>>(64-8*n) == 0
		if !expected && !slices.ContainsFunc(data[:n], func(c byte) bool { return c != 0 }) {
			return true, nil
		}
		at += n
	}
	return false, nil
}
