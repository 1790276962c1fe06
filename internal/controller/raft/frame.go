package raft

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// The metadata log is one file. Integers are big-endian.
//
//	file:   header, frame..., zeros
//	header: "TMRAFT" version:u16 node:i32 directory:[16] crc:u32
//	frame:  "TMFR" durable:u64 length:u32 payloadCRC:u32 crc:u32 payload:[length]
//
// A payload is a raftpb.Message that holds any of a snapshot, entries, and the
// term, vote and commit index. Only the first frame holds a snapshot. Checksums
// are CRC-32C; each crc covers the fields before it, and a frame's also covers
// its own offset, so that no copy of a frame inside a payload passes for one.
//
// durable is how much of the file had been synced when the frame was written,
// and an empty frame follows every sync. A bad frame is therefore damage if a
// later frame says that it had been synced, and otherwise a torn tail.
const (
	fileMagic       = "TMRAFT"
	formatVersion   = 1
	fileHeaderSize  = 32
	frameMagic      = "TMFR"
	frameHeaderSize = 24
)

var errDamaged = errors.New("the metadata log is damaged")

// identity names one metadata log of one node, like a directory id in KRaft. A node
// that loses its log gets a new one, so Raft sees a new member that has never voted.
type identity struct {
	Node      int32    `json:"node"`
	Directory [16]byte `json:"directory"`
}

// raftID is never zero, nor one of the ids at the top that Raft reserves.
func (id identity) raftID() uint64 {
	return uint64(id.Node)<<32 | uint64(binary.BigEndian.Uint32(id.Directory[:])|1)
}

func nodeOf(raftID uint64) int32 { return int32(raftID >> 32) }

func checksum(seed uint32, data []byte) uint32 {
	return crc32.Update(seed, crc32.MakeTable(crc32.Castagnoli), data)
}

func fileHeader(id identity) []byte {
	b := binary.BigEndian.AppendUint16([]byte(fileMagic), formatVersion)
	b = binary.BigEndian.AppendUint32(b, uint32(id.Node))
	b = append(b, id.Directory[:]...)
	return binary.BigEndian.AppendUint32(b, checksum(0, b))
}

func parseFileHeader(data []byte) (identity, error) {
	if len(data) < fileHeaderSize || !bytes.HasPrefix(data, []byte(fileMagic)) ||
		checksum(0, data[:28]) != binary.BigEndian.Uint32(data[28:]) {
		return identity{}, fmt.Errorf("%w in its header", errDamaged)
	}
	if v := binary.BigEndian.Uint16(data[6:]); v != formatVersion {
		return identity{}, fmt.Errorf("it has format version %d and this release reads version %d: run a newer release", v, formatVersion)
	}
	return identity{Node: int32(binary.BigEndian.Uint32(data[8:])), Directory: [16]byte(data[12:])}, nil
}

// appendFrame adds a frame that will lie at the given offset of the file.
func appendFrame(dst []byte, offset, durable int64, payload []byte) []byte {
	start := len(dst)
	dst = append(dst, frameMagic...)
	dst = binary.BigEndian.AppendUint64(dst, uint64(durable))
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(payload)))
	dst = binary.BigEndian.AppendUint32(dst, checksum(0, payload))
	dst = binary.BigEndian.AppendUint32(dst, checksum(uint32(offset), dst[start:]))
	return append(dst, payload...)
}

// frameAt returns the frame at an offset, if a whole and valid one is there.
func frameAt(data []byte, offset int) (payload []byte, durable int64, ok bool) {
	h := data[offset:]
	if len(h) < frameHeaderSize || !bytes.HasPrefix(h, []byte(frameMagic)) ||
		checksum(uint32(offset), h[:20]) != binary.BigEndian.Uint32(h[20:]) {
		return nil, 0, false
	}
	length := int64(binary.BigEndian.Uint32(h[12:]))
	if length > int64(len(h)-frameHeaderSize) {
		return nil, 0, false
	}
	payload = h[frameHeaderSize:][:length]
	return payload, int64(binary.BigEndian.Uint64(h[4:])), checksum(0, payload) == binary.BigEndian.Uint32(h[16:])
}

// parseFrames returns what a file's frames hold, and the offset where they end.
func parseFrames(data []byte) (writes []*pb.Message, end int, err error) {
	for end = fileHeaderSize; ; {
		payload, _, ok := frameAt(data, end)
		if !ok {
			break
		}
		write := new(pb.Message)
		if err := proto.Unmarshal(payload, write); err != nil {
			return nil, 0, fmt.Errorf("%w at byte %d: %w", errDamaged, end, err)
		}
		writes = append(writes, write)
		end += frameHeaderSize + len(payload)
	}
	// The first frame is synced before the file gets its name.
	if len(writes) == 0 || wasSynced(data, end) {
		return nil, 0, fmt.Errorf("%w at byte %d", errDamaged, end)
	}
	return writes, end, nil
}

// wasSynced reports whether a later frame vouches for the bytes at an offset.
func wasSynced(data []byte, offset int) bool {
	for at := offset; ; at++ {
		skip := bytes.Index(data[at:], []byte(frameMagic))
		if skip < 0 {
			return false
		}
		at += skip
		if _, durable, ok := frameAt(data, at); ok && durable > int64(offset) {
			return true
		}
	}
}
