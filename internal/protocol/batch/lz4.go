package batch

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/pierrec/lz4/v4"
)

// An LZ4 frame, little-endian:
//
//	magic uint32 | flags | block size | [content size uint64] | header checksum |
//	(length uint32 | block | [checksum uint32])... | 0 uint32 | [checksum uint32]
const (
	lz4Magic           = 0x184d2204
	lz4MinHeader       = 7
	lz4Dictionary      = 0x01
	lz4ContentChecksum = 0x04
	lz4ContentSize     = 0x08
	lz4BlockChecksum   = 0x10
	lz4Independent     = 0x20
	lz4StoredBlock     = 1 << 31
)

func (s *scratch) readLZ4(src []byte, limit int) error {
	if err := checkLZ4Frame(src); err != nil {
		return err
	}
	if s.lz4Reader == nil {
		s.lz4Reader = lz4.NewReader(nil)
	}
	s.source.Reset(src)
	s.lz4Reader.Reset(&s.source)
	return s.drain(s.lz4Reader, limit)
}

// checkLZ4Frame admits only what Java's consumer can read, which is less than
// the library does: exactly one frame, of blocks that stand alone.
func checkLZ4Frame(src []byte) error {
	if len(src) < lz4MinHeader || binary.LittleEndian.Uint32(src) != lz4Magic {
		return errors.New("it does not start with a frame")
	}
	flags := src[4]
	if flags&(lz4Independent|lz4Dictionary) != lz4Independent {
		return errors.New("its blocks are not independent")
	}
	optional := func(flag byte, size int64) int64 {
		if flags&flag == 0 {
			return 0
		}
		return size
	}
	at, end := lz4MinHeader+optional(lz4ContentSize, 8), int64(len(src))
	for at+4 <= end {
		length := binary.LittleEndian.Uint32(src[at:])
		at += 4
		if length != 0 {
			at += int64(length&^lz4StoredBlock) + optional(lz4BlockChecksum, 4)
			continue
		}
		if at+optional(lz4ContentChecksum, 4) != end {
			return errors.New("it does not end with its frame")
		}
		return nil
	}
	return io.ErrUnexpectedEOF
}

func newLZ4Writer() *lz4.Writer {
	w := lz4.NewWriter(nil)
	must(w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)))
	return w
}
