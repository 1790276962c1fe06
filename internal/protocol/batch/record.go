package batch

import (
	"encoding/binary"
	"iter"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

var (
	errRecord = errcode.New(kerr.InvalidRecord, "A record's fields do not add up to its length.")
	errCount  = errcode.New(kerr.InvalidRecord, "The record batch does not hold the number of records that it declares.")
)

// Record is one record of a batch. Its numbers are zigzag varints, and a length
// of -1 stands for nil:
//
//	length | attributes int8 | timestamp delta | offset delta |
//	key length, key | value length, value |
//	header count | (key length, key | value length, value)...
type Record struct {
	Offset     int64
	Timestamp  int64
	Key, Value []byte
	Headers    Headers
}

// Headers is a record's headers, left encoded. The zero value has none.
type Headers struct {
	count int64
	data  []byte
}

// Add appends a header.
func (h *Headers) Add(key string, value []byte) {
	data := binary.AppendVarint(h.data, int64(len(key)))
	h.data = appendBytes(append(data, key...), value)
	h.count++
}

// All yields each header's key and value.
func (h Headers) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for c := (cursor{data: h.data}); !c.done(); {
			if !yield(c.bytes(), c.bytes()) {
				return
			}
		}
	}
}

// Records yields the records of a whole batch, or ends with an error if they
// cannot be read. A record's bytes are valid only until the loop ends.
func (b Batch) Records() iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		s := getScratch()
		defer s.release()
		data, err := s.decompress(b.Codec(), b[HeaderSize:], maxStored)
		if err != nil {
			yield(Record{}, err)
			return
		}
		var r Record
		rd := b.reader(data)
		for rd.next(&r) {
			if !yield(r, nil) {
				return
			}
		}
		if rd.err != nil {
			yield(Record{}, rd.err)
		}
	}
}

// reader decodes a batch's uncompressed records.
type reader struct {
	rest          cursor
	left          int32
	baseOffset    int64
	baseTimestamp int64
	fixedTime     bool // Every record has baseTimestamp.
	err           error
}

func (b Batch) reader(data []byte) reader {
	rd := reader{rest: cursor{data: data}, left: b.Count(), baseOffset: b.BaseOffset(), baseTimestamp: b.BaseTimestamp()}
	if b.LogAppendTime() {
		rd.baseTimestamp, rd.fixedTime = b.MaxTimestamp(), true
	}
	return rd
}

// next decodes a record into r. At the end, or on setting err, it returns false.
func (rd *reader) next(r *Record) bool {
	if rd.left <= 0 || rd.rest.done() {
		if rd.left != 0 || !rd.rest.done() {
			rd.err = errCount
		}
		return false
	}
	rd.left--
	c := cursor{data: rd.rest.bytes(), at: 1} // Past the attributes, which are unused.
	r.Timestamp = rd.baseTimestamp
	if delta := c.varint(binary.MaxVarintLen64); !rd.fixedTime {
		r.Timestamp += delta
	}
	r.Offset = rd.baseOffset + c.varint32()
	r.Key, r.Value = c.bytes(), c.bytes()
	r.Headers = Headers{count: c.varint32()}
	if r.Headers.count != 0 {
		r.Headers.data = c.headers(r.Headers.count)
	}
	if c.at != len(c.data) {
		rd.err = errRecord
		return false
	}
	return true
}

// cursor reads fields. One that does not fit puts it past the end for good, so
// that a record needs only one check, after its last field.
type cursor struct {
	data []byte
	at   int
}

func (c *cursor) done() bool { return c.at >= len(c.data) }
func (c *cursor) fail()      { c.at = len(c.data) + 1 }

func (c *cursor) varint(maxBytes int) int64 {
	var u uint64
	data, at := c.data, c.at
	for shift := uint(0); at < len(data) && shift < uint(7*maxBytes); shift += 7 {
		b := data[at]
		at++
		u |= uint64(b&0x7f) << (shift & 63)
		if b < 0x80 {
			c.at = at
			return int64(u>>1) ^ -int64(u&1)
		}
	}
	c.fail()
	return 0
}

func (c *cursor) varint32() int64 {
	v := c.varint(binary.MaxVarintLen32)
	if v < math.MinInt32 || v > math.MaxInt32 {
		c.fail()
	}
	return v
}

// bytes reads a length and that many bytes, or nil.
func (c *cursor) bytes() []byte {
	n := c.varint(binary.MaxVarintLen32)
	if n < -1 || n > int64(len(c.data)-c.at) {
		c.fail()
		return nil
	}
	if n < 0 {
		return nil
	}
	start := c.at
	c.at += int(n)
	return c.data[start:c.at:c.at]
}

func (c *cursor) headers(count int64) []byte {
	start := c.at
	for ; count > 0; count-- {
		if key := c.bytes(); key == nil {
			break
		}
		c.bytes()
	}
	if count != 0 || c.at > len(c.data) {
		c.fail()
		return nil
	}
	return c.data[start:c.at:c.at]
}

func appendRecord(dst []byte, r *Record, baseOffset, baseTimestamp int64) []byte {
	timestamp, offset := r.Timestamp-baseTimestamp, r.Offset-baseOffset
	size := 1 + varintSize(timestamp) + varintSize(offset) + bytesSize(r.Key) + bytesSize(r.Value) +
		varintSize(r.Headers.count) + len(r.Headers.data)
	dst = append(binary.AppendVarint(dst, int64(size)), 0)
	dst = binary.AppendVarint(binary.AppendVarint(dst, timestamp), offset)
	dst = appendBytes(appendBytes(dst, r.Key), r.Value)
	return append(binary.AppendVarint(dst, r.Headers.count), r.Headers.data...)
}

func appendBytes(dst, b []byte) []byte {
	if b == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(b))), b...)
}

func bytesSize(b []byte) int { return varintSize(int64(len(b))) + len(b) }

func varintSize(v int64) int {
	var buf [binary.MaxVarintLen64]byte
	return binary.PutVarint(buf[:], v)
}
