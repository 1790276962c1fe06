// Package batch is Kafka's record batch (magic 2, KIP-98), the unit that clients send,
// logs store and replicas copy. All numbers are big-endian.
//
//	 0  base offset       int64  ┐ outside the checksum, so that a leader
//	 8  length            int32  │ can stamp a batch in place; length
//	12  leader epoch      int32  │ counts the bytes after itself
//	16  magic             int8   ┘
//	17  CRC-32C           uint32   of everything after it
//	21  attributes        int16    bits 0-2 codec, 3 log append time,
//	23  last offset delta int32    4 transactional, 5 control, 6 delete horizon
//	27  base timestamp    int64    or the delete horizon
//	35  max timestamp     int64
//	43  producer id       int64
//	51  producer epoch    int16
//	53  base sequence     int32
//	57  record count      int32
//	61  records, compressed as a whole
//
// Functions here are safe for concurrent use on different batches. The package's
// only state is pools of scratch memory and the slots that bound it.
package batch

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// HeaderSize is the size of a batch that has no records.
const HeaderSize = 61

const (
	atLength        = 8
	atLeaderEpoch   = 12
	atMagic         = 16
	atCRC           = 17
	atAttributes    = 21
	atLastDelta     = 23
	atBaseTimestamp = 27
	atMaxTimestamp  = 35
	atProducerID    = 43
	atProducerEpoch = 51
	atBaseSequence  = 53
	atCount         = 57

	magic = 2

	codecMask         = 0x07
	flagLogAppendTime = 0x08
	flagTransactional = 0x10
	flagControl       = 0x20
	flagDeleteHorizon = 0x40
)

// NoTimestamp is the timestamp of a record that has none.
const NoTimestamp = -1

// These errors match CORRUPT_MESSAGE.
var (
	// ErrShort means that the data ends before the batch does.
	ErrShort = errcode.New(kerr.CorruptMessage, "The record batch is cut short.")
	// ErrHeader means that the data does not start with a batch.
	ErrHeader = errcode.New(kerr.CorruptMessage, "The record batch has an impossible length or magic number.")
	// ErrChecksum means that a batch's bytes have changed since it was written.
	ErrChecksum = errcode.New(kerr.CorruptMessage, "The record batch does not match its checksum.")
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Batch is one encoded batch. Methods that read or stamp the header need only
// its first HeaderSize bytes.
type Batch []byte

// Peek returns the header of the batch that starts data, whose records need not
// be there. It fails with ErrShort or ErrHeader.
func Peek(data []byte) (Batch, error) {
	if len(data) < HeaderSize {
		return nil, ErrShort
	}
	b := Batch(data[:HeaderSize])
	if length := b.int32(atLength); b[atMagic] != magic || length < HeaderSize-atLeaderEpoch || length > math.MaxInt32-atLeaderEpoch {
		return nil, ErrHeader
	}
	return b, nil
}

// Next splits the first batch off data, without checking its checksum. It fails
// with ErrShort or ErrHeader, and then returns all of data as the rest.
func Next(data []byte) (b Batch, rest []byte, err error) {
	if b, err = Peek(data); err != nil {
		return nil, data, err
	}
	size := b.Size()
	if size > len(data) {
		return nil, data, ErrShort
	}
	return data[:size:size], data[size:], nil
}

func (b Batch) int32(at int) int32       { return int32(be.Uint32(b[at:])) }
func (b Batch) int64(at int) int64       { return int64(be.Uint64(b[at:])) }
func (b Batch) setInt32(at int, v int32) { be.PutUint32(b[at:], uint32(v)) }
func (b Batch) setInt64(at int, v int64) { be.PutUint64(b[at:], uint64(v)) }

// flags is the low byte of the attributes; the high one is unused.
func (b Batch) flags() byte     { return b[atAttributes+1] }
func (b Batch) setFlags(f byte) { b[atAttributes+1] = f }

// Size returns the size of the whole batch, header included.
func (b Batch) Size() int { return atLeaderEpoch + int(b.int32(atLength)) }

// BaseOffset returns the first offset, which compaction may have emptied.
func (b Batch) BaseOffset() int64 { return b.int64(0) }

// LastOffsetDelta returns LastOffset minus BaseOffset.
func (b Batch) LastOffsetDelta() int32 { return b.int32(atLastDelta) }

// LastOffset returns the last offset, which compaction may have emptied.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.LastOffsetDelta()) }

// NextOffset returns the offset that follows the batch.
func (b Batch) NextOffset() int64 { return b.LastOffset() + 1 }

// LeaderEpoch returns the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32(atLeaderEpoch) }

// MaxTimestamp returns the greatest timestamp of any record, in milliseconds.
func (b Batch) MaxTimestamp() int64 { return b.int64(atMaxTimestamp) }

// BaseTimestamp returns the time that the records' own are relative to: the
// first record's, unless the batch has a DeleteHorizon.
func (b Batch) BaseTimestamp() int64 { return b.int64(atBaseTimestamp) }

// ProducerID returns the id of the idempotent producer, or a negative number.
func (b Batch) ProducerID() int64 { return b.int64(atProducerID) }

// ProducerEpoch returns the producer's epoch.
func (b Batch) ProducerEpoch() int16 { return int16(be.Uint16(b[atProducerEpoch:])) }

// BaseSequence returns the sequence number at BaseOffset, or -1.
func (b Batch) BaseSequence() int32 { return b.int32(atBaseSequence) }

// LastSequence returns the sequence number at LastOffset, or -1. Sequence
// numbers wrap from the greatest int32 to 0.
func (b Batch) LastSequence() int32 {
	if b.BaseSequence() < 0 {
		return -1
	}
	return (b.BaseSequence() + b.LastOffsetDelta()) & math.MaxInt32
}

// Count returns the number of records.
func (b Batch) Count() int32 { return b.int32(atCount) }

// Codec returns how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.flags() & codecMask) }

// LogAppendTime reports whether MaxTimestamp stands for every record's time.
func (b Batch) LogAppendTime() bool { return b.flags()&flagLogAppendTime != 0 }

// Transactional reports whether the batch belongs to, or ends, a transaction.
func (b Batch) Transactional() bool { return b.flags()&flagTransactional != 0 }

// Control reports whether the batch holds a marker instead of data.
func (b Batch) Control() bool { return b.flags()&flagControl != 0 }

// DeleteHorizon returns the time from which compaction may drop the batch's
// tombstones or its marker, if compaction has set one.
func (b Batch) DeleteHorizon() (int64, bool) {
	if b.flags()&flagDeleteHorizon == 0 {
		return 0, false
	}
	return b.BaseTimestamp(), true
}

// SetBaseOffset stamps the batch in place. The checksum stays valid.
func (b Batch) SetBaseOffset(offset int64) { b.setInt64(0, offset) }

// SetLeaderEpoch stamps the batch in place. The checksum stays valid.
func (b Batch) SetLeaderEpoch(epoch int32) { b.setInt32(atLeaderEpoch, epoch) }

// CRC returns the stored checksum.
func (b Batch) CRC() uint32 { return be.Uint32(b[atCRC:]) }

// CheckCRC returns ErrChecksum unless the whole batch matches its checksum.
func (b Batch) CheckCRC() error {
	if b.CRC() != crc32.Checksum(b[atAttributes:], castagnoli) {
		return ErrChecksum
	}
	return nil
}

// seal makes the length and the checksum match the batch's bytes.
func (b Batch) seal() Batch {
	b.setInt32(atLength, int32(len(b)-atLeaderEpoch))
	be.PutUint32(b[atCRC:], crc32.Checksum(b[atAttributes:], castagnoli))
	return b
}
