package wal

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// A file is a series of writes, with consecutive numbers. Each is a whole number of blocks, so
// that none touches the sectors of an earlier one. What follows the last is blank, or has lower
// numbers. Every sector stands alone, which tells a torn write from a damaged one:
//
//	crc      uint32, CRC-32C of the rest of the sector
//	number   uint64, of its write
//	sectors  uint32, in its write
//	payload  496 bytes
//
// The payloads of a write, joined, are its records and then zeros. A record is:
//
//	folder   int16 length, which is not 0, and the name
//	int64    log id, revision, the segment's base offset, position
//	data     int32 length, and the bytes
//
// Integers are big-endian.
const (
	sectorSize  = 512
	headerSize  = 16
	payloadSize = sectorSize - headerSize
	blockSize   = vfs.DirectAlignment
)

// Record says that a segment has certain bytes at a position. That stays true for as long as the
// log keeps its id and revision, so records can be replayed in any order, and more than once.
type Record struct {
	Folder          string
	LogID, Revision int64
	Segment         int64 // its base offset
	Position        int64
	Data            []byte
}

func (r *Record) appendHeader(dst []byte) []byte {
	dst = kbin.AppendString(dst, r.Folder)
	for _, v := range [...]int64{r.LogID, r.Revision, r.Segment, r.Position} {
		dst = kbin.AppendInt64(dst, v)
	}
	return kbin.AppendInt32(dst, int32(len(r.Data)))
}

// decodeRecords returns the records of a write, which share the payload's memory, and reports
// whether they are all that it holds.
func decodeRecords(payload []byte) (records []Record, ok bool) {
	for in := (kbin.Reader{Src: payload}); len(in.Src) >= 2; {
		r := Record{Folder: in.String()}
		if r.Folder == "" {
			return records, in.Ok()
		}
		r.LogID, r.Revision, r.Segment, r.Position = in.Int64(), in.Int64(), in.Int64(), in.Int64()
		if r.Data = in.Span(int(in.Int32())); !in.Ok() || r.Position < 0 {
			return records, false
		}
		records = append(records, r)
	}
	return records, true
}

// sectors is a write being put together, in memory that suits direct I/O.
type sectors []byte

// add appends to the payload, and leaves room for the headers.
func (s *sectors) add(data []byte) {
	s.reserve(len(*s) + (len(data)/payloadSize+2)*sectorSize)
	for len(data) > 0 {
		at := len(*s)
		if at%sectorSize == 0 {
			at += headerSize
		}
		n := copy((*s)[at:roundUp(at, sectorSize)], data)
		*s, data = (*s)[:at+n], data[n:]
	}
}

func (s *sectors) reserve(size int) {
	if size > cap(*s) {
		*s = append(vfs.Aligned(size + size/2)[:0], *s...)
	}
}

// padTo appends zeros up to a size.
func (s *sectors) padTo(size int) {
	s.reserve(size)
	clear((*s)[len(*s):size])
	*s = (*s)[:size]
}

// finishedSize returns the size that finish will give it.
func (s *sectors) finishedSize() int { return roundUp(max(len(*s), 1), blockSize) }

// finish fills the last block, and the headers.
func (s *sectors) finish(number uint64) {
	s.padTo(s.finishedSize())
	table := crc32.MakeTable(crc32.Castagnoli)
	for rest := *s; len(rest) > 0; rest = rest[sectorSize:] {
		binary.BigEndian.PutUint64(rest[4:], number)
		binary.BigEndian.PutUint32(rest[12:], uint32(len(*s)/sectorSize))
		binary.BigEndian.PutUint32(rest, crc32.Checksum(rest[4:sectorSize], table))
	}
}

// decodeSector returns the number of a sector's write, and how many sectors that has.
func decodeSector(sector []byte) (number uint64, count int, ok bool) {
	ok = binary.BigEndian.Uint32(sector) == crc32.Checksum(sector[4:], crc32.MakeTable(crc32.Castagnoli))
	return binary.BigEndian.Uint64(sector[4:]), int(binary.BigEndian.Uint32(sector[12:])), ok
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
