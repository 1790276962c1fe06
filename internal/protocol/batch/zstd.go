package batch

import (
	"errors"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow is the most that the reference decoder, and so any consumer,
// accepts by default.
const maxZstdWindow = 1 << 27

// zstdReader is shared, and made at start-up, because it holds a channel that
// must belong to no synctest bubble. It has no buffers until it is first used.
var zstdReader = newZstdReader()

func newZstdReader() *zstd.Decoder {
	d, err := zstd.NewReader(nil,
		zstd.WithDecoderConcurrency(0), // One per processor.
		zstd.WithDecoderMaxWindow(maxZstdWindow),
		zstd.WithDecodeAllCapLimit(true))
	must(err)
	return d
}

// readZstd decodes straight into s.plain, which saves a copy and a window. A
// frame need not state its size, so a buffer that proves too small is replaced.
func (s *scratch) readZstd(src []byte, limit int) error {
	for room := max(cap(s.plain), 4*len(src), minGrowth); ; room *= 4 {
		room = min(room, limit)
		s.plain = slices.Grow(s.plain, room)
		out, err := zstdReader.DecodeAll(src, s.plain[:0:room])
		switch {
		case err == nil:
			if cap(out) > room { // The decoder wanted slack after the last block.
				s.plain = out
			}
			s.plain = s.plain[:len(out)]
			return nil
		case !errors.Is(err, zstd.ErrDecoderSizeExceeded):
			return err
		case room == limit:
			return errTooLarge
		}
	}
}

func newZstdWriter() *zstd.Encoder {
	w, err := zstd.NewWriter(nil,
		zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(1<<20),
		zstd.WithLowerEncoderMem(true),
		zstd.WithEncoderCRC(false))
	must(err)
	return w
}
