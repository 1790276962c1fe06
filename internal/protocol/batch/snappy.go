package batch

import (
	"bytes"
	"io"
	"slices"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
)

// Snappy data is one bare block, or snappy-java's framing:
//
//	magic | version int32 | oldest version int32 | (length int32 | block)...
const (
	xerialMagic      = "\x82SNAPPY\x00"
	xerialHeaderSize = len(xerialMagic) + 8

	// No snappy element yields more than 64 bytes from 3.
	maxSnappyRatio = 22
)

func (s *scratch) readSnappy(src []byte, limit int) error {
	if len(src) < xerialHeaderSize || !bytes.HasPrefix(src, []byte(xerialMagic)) {
		return s.readSnappyBlock(src, limit)
	}
	for src = src[xerialHeaderSize:]; len(src) > 0; {
		if len(src) < 4 || int64(be.Uint32(src)) > int64(len(src)-4) {
			return io.ErrUnexpectedEOF
		}
		end := 4 + int(be.Uint32(src))
		if err := s.readSnappyBlock(src[4:end], limit); err != nil {
			return err
		}
		src = src[end:]
	}
	return nil
}

func (s *scratch) readSnappyBlock(block []byte, limit int) error {
	size, err := snappy.DecodedLen(block)
	switch {
	case err != nil || size/maxSnappyRatio > len(block):
		return snappy.ErrCorrupt
	case size > limit-len(s.plain):
		return errTooLarge
	}
	start := len(s.plain)
	s.plain = slices.Grow(s.plain, size)[:start+size]
	// The lenient decoder takes S2's extensions too, which consumers cannot read.
	_, err = snappy.DecodeStrict(s.plain[start:], block)
	return err
}

func appendSnappy(dst, src []byte) []byte {
	return append(dst, xerial.Encode(nil, src)...)
}
