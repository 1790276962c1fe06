// Package frame wraps everything that storage writes beside the records, so
// that a torn, damaged or newer file is recognised. It holds no state.
//
//	kind     4 bytes, such as "TMix"
//	version  1 byte
//	length   uint32, of the body
//	body     zigzag varints, in an order that each kind defines
//	crc      uint32, CRC-32C of all the above
//
// Fixed-size integers are big-endian.
package frame

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
)

const (
	version  = 1
	headSize = 9
	crcSize  = 4
)

// ErrInvalid means that bytes are not a whole, intact frame of the expected kind and version.
var ErrInvalid = errors.New("torn, damaged or of an unknown version")

// Body is the content of a frame being written.
type Body []byte

// Put appends integers to the body.
func (b *Body) Put(values ...int64) {
	for _, v := range values {
		*b = binary.AppendVarint(*b, v)
	}
}

// AppendFrame appends to dst a frame that holds the body.
func (b Body) AppendFrame(dst []byte, kind string) []byte {
	start := len(dst)
	dst = append(append(dst, kind...), version)
	dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(b))), b...)
	return binary.BigEndian.AppendUint32(dst, checksum(dst[start:]))
}

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

// Reader takes a body apart. After a failure it yields zeros, and Close reports it.
type Reader struct {
	body   []byte
	failed bool
}

// Decode checks the frame at the start of data, and returns what follows it.
func Decode(data []byte, kind string) (r *Reader, rest []byte, err error) {
	if len(data) < headSize+crcSize || string(data[:4]) != kind || data[4] != version {
		return nil, nil, ErrInvalid
	}
	end := headSize + int64(binary.BigEndian.Uint32(data[5:]))
	if end+crcSize > int64(len(data)) || checksum(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return nil, nil, ErrInvalid
	}
	return &Reader{body: data[headSize:end]}, data[end+crcSize:], nil
}

// Int returns the next integer.
func (r *Reader) Int() int64 {
	v, n := binary.Varint(r.body)
	if n <= 0 {
		r.fail()
		return 0
	}
	r.body = r.body[n:]
	return v
}

// Count returns the next integer as the length of a list, which the rest of the body must be able to hold.
func (r *Reader) Count() int {
	n := r.Int()
	if n < 0 || n > int64(len(r.body)) {
		r.fail()
		return 0
	}
	return int(n)
}

// Require fails the reader unless a condition on the values read holds.
func (r *Reader) Require(ok bool) {
	if !ok {
		r.fail()
	}
}

func (r *Reader) fail() { r.body, r.failed = nil, true }

// Close reports whether all that was asked for could be read. Further values are
// ignored, so that a later release can add some without a new version.
func (r *Reader) Close() error {
	if r.failed {
		return ErrInvalid
	}
	return nil
}

// Rest returns the part of the body that has not been read.
func (r *Reader) Rest() Body { return r.body }

// Reader returns a reader of the body.
func (b Body) Reader() *Reader { return &Reader{body: b} }
