package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Codec is a compression format.
type Codec uint8

// The codecs, by their numbers in a batch's attributes.
const (
	Uncompressed Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// String returns the codec's name in compression.type.
func (c Codec) String() string {
	if c > Zstd {
		return fmt.Sprintf("codec %d", uint8(c))
	}
	return [...]string{"uncompressed", "gzip", "snappy", "lz4", "zstd"}[c]
}

// ParseCodec is the inverse of Codec.String.
func ParseCodec(name string) (Codec, bool) {
	for c := range Zstd + 1 {
		if c.String() == name {
			return c, true
		}
	}
	return 0, false
}

const (
	// maxStored bounds the decompressed size of a batch that is already in a log.
	maxStored = 1 << 30
	// maxPooled bounds the scratch memory kept for reuse, and what Validate may
	// use without waiting its turn.
	maxPooled = 8 << 20
	minGrowth = 64 << 10
)

var errTooLarge = errcode.New(kerr.MessageTooLarge, "The record batch is too large once decompressed; send smaller batches.")

// scratch is the memory and the codec state for one batch at a time. Each codec's
// is made on first use. None of it holds a channel, so it may pass between
// synctest bubbles.
type scratch struct {
	plain  []byte
	source bytes.Reader

	gzipReader *gzip.Reader
	gzipWriter *gzip.Writer
	lz4Reader  *lz4.Reader
	lz4Writer  *lz4.Writer
	zstdWriter *zstd.Encoder
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func getScratch() *scratch { return scratches.Get().(*scratch) }

func (s *scratch) release() {
	if cap(s.plain) > 2*maxPooled {
		s.plain = nil
	}
	s.source.Reset(nil)
	scratches.Put(s)
}

// decompress returns src's content, valid until the next call. It fails with
// errTooLarge if a compressed src holds more than limit bytes.
func (s *scratch) decompress(codec Codec, src []byte, limit int) ([]byte, error) {
	if codec == Uncompressed {
		return src, nil
	}
	s.plain = s.plain[:0]
	var err error
	switch codec {
	case Gzip:
		err = s.readGzip(src, limit)
	case Snappy:
		err = s.readSnappy(src, limit)
	case LZ4:
		err = s.readLZ4(src, limit)
	case Zstd:
		err = s.readZstd(src, limit)
	default:
		return nil, errcode.New(kerr.UnsupportedCompressionType, "The record batch uses unknown %v.", codec)
	}
	switch {
	case errors.Is(err, errTooLarge) || len(s.plain) > limit:
		return nil, errTooLarge
	case err != nil:
		return nil, errcode.New(kerr.InvalidRecord, "The record batch is not valid %v: %v.", codec, err)
	}
	return s.plain, nil
}

// drain reads r to its end into s.plain, which grows only as bytes arrive.
func (s *scratch) drain(r io.Reader, limit int) error {
	for len(s.plain) <= limit {
		if len(s.plain) == cap(s.plain) {
			s.plain = slices.Grow(s.plain, min(max(len(s.plain), minGrowth), limit+1-len(s.plain)))
		}
		n, err := r.Read(s.plain[len(s.plain):cap(s.plain)])
		s.plain = s.plain[:len(s.plain)+n]
		if err == io.EOF { // A wrapped EOF means that the input was cut short.
			return nil
		}
		if err != nil {
			return err
		}
	}
	return errTooLarge
}

func (s *scratch) readGzip(src []byte, limit int) error {
	if s.gzipReader == nil {
		s.gzipReader = new(gzip.Reader)
	}
	s.source.Reset(src)
	if err := s.gzipReader.Reset(&s.source); err != nil {
		return err
	}
	return s.drain(s.gzipReader, limit)
}

// compress appends src, compressed, to dst.
func (s *scratch) compress(codec Codec, dst, src []byte) []byte {
	var w interface {
		io.WriteCloser
		Reset(io.Writer)
	}
	switch codec {
	case Gzip:
		if s.gzipWriter == nil {
			s.gzipWriter = gzip.NewWriter(nil)
		}
		w = s.gzipWriter
	case LZ4:
		if s.lz4Writer == nil {
			s.lz4Writer = newLZ4Writer()
		}
		w = s.lz4Writer
	case Zstd:
		if s.zstdWriter == nil {
			s.zstdWriter = newZstdWriter()
		}
		w = s.zstdWriter
	case Snappy:
		return appendSnappy(dst, src)
	default:
		return append(dst, src...)
	}
	out := bytes.NewBuffer(dst)
	w.Reset(out)
	_, err := w.Write(src)
	must(errors.Join(err, w.Close()))
	w.Reset(nil)
	return out.Bytes()
}

// must guards calls that no input can fail: setting constant options, and
// compressing into memory.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
