package wal

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// Replay calls apply with each record that an earlier process left in a directory. A record's data
// is valid only during the call. damaged means that a write which had finished may be unreadable.
// A torn last write is not damage, since nothing was acknowledged on the strength of it.
func Replay(fsys vfs.FS, dir string, apply func(Record) error) (damaged bool, err error) {
	for _, path := range paths(dir) {
		f, err := fsys.OpenFile(path, os.O_RDONLY)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return false, err
		}
		r := replay{apply: apply, first: 1}
		if err := errors.Join(r.read(f), f.Close()); err != nil {
			return false, err
		}
		damaged = damaged || r.damaged()
	}
	return damaged, nil
}

// Remove durably deletes a directory's files, once the segments hold all that they do.
func Remove(fsys vfs.FS, dir string) error {
	found := false
	for _, path := range paths(dir) {
		err := fsys.Remove(path)
		if vfs.IgnoreMissing(err) != nil {
			return err
		}
		found = found || err == nil
	}
	if !found {
		return nil
	}
	return fsys.SyncDir(dir)
}

// replay reads one file.
type replay struct {
	apply func(Record) error
	// first is the number of the file's first write. Lower ones are left from its last use.
	first uint64
	// highest is the highest number seen, and lastWhole that of the last write with all its sectors.
	highest, lastWhole uint64
	whole              uint64 // how many such writes there are
	garbled            bool   // a sector is neither intact nor blank

	// The write being put together.
	number  uint64
	payload []byte
}

func (r *replay) read(f vfs.File) error {
	size, err := f.Size()
	if err != nil {
		return err
	}
	in := bufio.NewReaderSize(io.NewSectionReader(f, 0, size), int(min(max(size, blockSize), maxAhead)))
	// The first block may itself be torn, so its newest sector counts.
	head, err := in.Peek(int(min(size, blockSize)))
	for ; len(head) >= sectorSize; head = head[sectorSize:] {
		if number, _, ok := decodeSector(head[:sectorSize]); ok {
			r.first = max(r.first, number)
		}
	}
	sector := make([]byte, sectorSize)
	for left := size / sectorSize; left > 0 && err == nil; left-- {
		if _, err = io.ReadFull(in, sector); err == nil {
			err = r.add(sector)
		}
	}
	return err
}

// add takes in the next sector, and applies the write that it completes.
func (r *replay) add(sector []byte) error {
	number, count, ok := decodeSector(sector)
	if !ok || number != r.number {
		r.number, r.payload = number, r.payload[:0]
	}
	if !ok || number < r.first {
		r.garbled = r.garbled || !ok && bytes.Count(sector, []byte{0}) < sectorSize
		return nil
	}
	r.highest = max(r.highest, number)
	if r.payload = append(r.payload, sector[headerSize:]...); len(r.payload) != count*payloadSize {
		return nil
	}
	records, ok := decodeRecords(r.payload)
	if ok {
		r.whole, r.lastWhole = r.whole+1, number
	} else {
		r.garbled = true
	}
	for _, record := range records {
		if err := r.apply(record); err != nil {
			return err
		}
	}
	return nil
}

// damaged reports whether a write may be missing that was not simply torn. Only the last can be
// torn, and each of its sectors is then either new or as it was before.
func (r *replay) damaged() bool {
	return r.garbled || r.highest >= r.first && r.earlierWhole() < r.highest-r.first
}

// earlierWhole counts the whole writes before the last.
func (r *replay) earlierWhole() uint64 {
	if r.lastWhole == r.highest {
		return r.whole - 1
	}
	return r.whole
}
