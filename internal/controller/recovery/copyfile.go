package recovery

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// CopyFile is the name of a broker's copy of the metadata, in each log directory.
// It lies beside the logs that it explains, and outside the controller's folder,
// which is what a backup replaces. Integers are big-endian.
//
//	file:    "TMCOPY" version:u16 frame...
//	frame:   length:u32 crc:u32 payload:[length]
//	payload: node:i32 controllerEpoch:i64 sequence:i64 records
//
// The first frame is a snapshot, and each later one a change. The crc is the
// payload's CRC-32C. A reader stops at a bad frame, and so gets an older state.
const CopyFile = "metadata.copy"

const (
	copyHeader  = "TMCOPY\x00\x01"
	frameHeader = 8
	payloadHead = 20
)

var errUnreadable = errors.New("it is damaged, or not a broker's copy of the metadata from this release")

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

func appendFrame(dst []byte, node int32, at metadata.Position, records []byte) []byte {
	dst = binary.BigEndian.AppendUint32(dst, uint32(payloadHead+len(records)))
	crc := len(dst)
	dst = binary.BigEndian.AppendUint32(append(dst, 0, 0, 0, 0), uint32(node))
	dst = binary.BigEndian.AppendUint64(dst, uint64(at.ControllerEpoch))
	dst = append(binary.BigEndian.AppendUint64(dst, uint64(at.Sequence)), records...)
	binary.BigEndian.PutUint32(dst[crc:], checksum(dst[crc+4:]))
	return dst
}

// nextFrame returns the payload at the start of data, or nil if none is intact.
func nextFrame(data []byte) (payload, rest []byte) {
	if len(data) < frameHeader {
		return nil, nil
	}
	length, crc, body := int64(binary.BigEndian.Uint32(data)), binary.BigEndian.Uint32(data[4:]), data[frameHeader:]
	if length < payloadHead || length > int64(len(body)) || checksum(body[:length]) != crc {
		return nil, nil
	}
	return body[:length], body[length:]
}

func parseCopy(data []byte) (Source, error) {
	data, known := bytes.CutPrefix(data, []byte(copyHeader))
	var last, encoded []byte
	for payload, rest := nextFrame(data); known && payload != nil; payload, rest = nextFrame(rest) {
		last, encoded = payload, append(encoded, payload[payloadHead:]...)
	}
	if last == nil {
		return Source{}, errUnreadable
	}
	image, err := Dump{Records: encoded, Position: metadata.Position{
		ControllerEpoch: int64(binary.BigEndian.Uint64(last[4:])), Sequence: int64(binary.BigEndian.Uint64(last[12:])),
	}}.Image()
	return Source{Kind: Broker, Node: int32(binary.BigEndian.Uint32(last)), Image: image}, err
}

// ReadCopy reads one of a broker's copies.
func ReadCopy(fsys vfs.FS, path string) (Source, error) {
	data, err := vfs.ReadFile(fsys, path)
	if err != nil {
		return Source{}, err
	}
	source, err := parseCopy(data)
	if err != nil {
		return Source{}, fmt.Errorf("%s: %w", path, err)
	}
	return source, nil
}

// Dump is an image as it travels between nodes.
type Dump struct {
	Position metadata.Position `json:"position"`
	Records  []byte            `json:"records"`
}

// DumpOf encodes an image.
func DumpOf(image *metadata.Image) *Dump {
	return &Dump{Position: image.Position, Records: image.EncodeSnapshot()}
}

// Image is the inverse of DumpOf.
func (d Dump) Image() (*metadata.Image, error) {
	records, err := metadata.Decode(d.Records)
	if err != nil {
		return nil, err
	}
	image, _ := metadata.Empty().Apply(records)
	return image.At(d.Position, metadata.NoBroker), nil
}
