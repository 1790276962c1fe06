// Package offsetsfile keeps the few offsets of each log that its segments cannot
// tell, in one file for a whole log directory, so that one fsync serves
// thousands of logs. It does the job of Kafka's offset checkpoint files.
//
// The file is a series of frames of kind "TMjn", each for one log; the last
// for a log counts. Bytes that are no frame are skipped, so a torn write or a
// flipped bit costs only the entries it touched. The file is rewritten once it
// is mostly outdated. A body is:
//
//	log id, 1 if the log exists or else 0 and no more,
//	start, high watermark, flushed, compacted, purged, purge offset, purge time,
//	and then offloaded and replacing, without any zeros at the end
//
// One mutex guards the entries and is never held across I/O. Another lets one
// Commit run at a time.
package offsetsfile

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/frame"
)

const (
	kind = "TMjn"
	// slack is how many outdated entries are tolerated beyond one for each live entry.
	slack = 1024
)

// Entry is what the file knows of one log.
type Entry struct {
	Start, HighWatermark, Flushed int64
	Compaction
	// Offloaded is the offset below which a tiered log has left its records to the bucket.
	Offloaded int64
	// Replacing is the leader epoch in which the log was given up for the bucket's copy, until it has all of that.
	Replacing int32
}

// Compaction is how far compaction has come.
type Compaction struct {
	// Compacted is the offset below which each key has only its latest record.
	Compacted int64
	// Purged is the offset below which tombstones and markers may go.
	Purged int64
	// PurgeOffset is the tombstone or marker that may go soonest, and PurgeTime
	// is when, in Unix milliseconds. PurgeTime is 0 if there is none.
	PurgeOffset, PurgeTime int64
}

// File is the entries of one log directory, by log id.
type File struct {
	fs   vfs.FS
	path string

	mu      sync.Mutex
	entries map[int64]Entry
	changed map[int64]struct{}
	failed  bool // the last Commit did

	commit  vfs.Mutex
	size    int64 // of the file
	written int   // entries in the file
	rewrite bool  // the file is missing or holds damage
}

// Open reads a file, which need not exist. It also reports whether any of it was unreadable.
func Open(fsys vfs.FS, path string) (o *File, damaged bool, err error) {
	o = &File{fs: fsys, path: path, entries: map[int64]Entry{}, changed: map[int64]struct{}{}}
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		o.rewrite = true
		return o, false, nil
	} else if err != nil {
		return nil, false, err
	}
	o.size = int64(len(data))
	for len(data) > 0 {
		if rest, err := o.replay(data); err == nil {
			data = rest
			continue
		}
		o.rewrite = true
		skip := bytes.Index(data[1:], []byte(kind))
		if skip < 0 {
			break
		}
		data = data[1+skip:]
	}
	// A killed process may have left entries that a power loss could still take.
	return o, o.rewrite, o.append(nil)
}

func (o *File) replay(data []byte) (rest []byte, err error) {
	r, rest, err := frame.Decode(data, kind)
	if err != nil {
		return nil, err
	}
	o.written++
	id := r.Int()
	if r.Int() == 0 {
		delete(o.entries, id)
		return rest, r.Close()
	}
	e := Entry{Start: r.Int(), HighWatermark: r.Int(), Flushed: r.Int()}
	e.Compaction = Compaction{Compacted: r.Int(), Purged: r.Int(), PurgeOffset: r.Int(), PurgeTime: r.Int()}
	if len(r.Rest()) > 0 {
		e.Offloaded = r.Int()
	}
	if len(r.Rest()) > 0 {
		e.Replacing = int32(r.Int())
	}
	if err = r.Close(); err == nil {
		o.entries[id] = e
	}
	return rest, err
}

func (o *File) encode(ids []int64) (data []byte) {
	var body frame.Body
	for _, id := range ids {
		body = body[:0]
		if e, ok := o.entries[id]; ok {
			body.Put(id, 1, e.Start, e.HighWatermark, e.Flushed, e.Compacted, e.Purged, e.PurgeOffset, e.PurgeTime)
			if e.Replacing > 0 {
				body.Put(e.Offloaded, int64(e.Replacing))
			} else if e.Offloaded > 0 {
				body.Put(e.Offloaded)
			}
		} else {
			body.Put(id, 0)
		}
		data = body.AppendFrame(data, kind)
	}
	return data
}

// Get returns a log's latest entry, committed or not, or the zero Entry.
func (o *File) Get(id int64) Entry {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.entries[id]
}

// IDs lists the logs that have an entry.
func (o *File) IDs() []int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Sorted(maps.Keys(o.entries))
}

// Put sets a log's entry, for the next Commit to write.
func (o *File) Put(id int64, e Entry) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if e != o.entries[id] {
		o.entries[id], o.changed[id] = e, struct{}{}
	}
}

// Lower brings every offset of an entry down to at most end.
func (e *Entry) Lower(end int64) {
	for _, offset := range []*int64{&e.Start, &e.HighWatermark, &e.Flushed, &e.Compacted, &e.Purged, &e.Offloaded} {
		*offset = min(*offset, end)
	}
}

// Lower brings a log's offsets down to at most end, and reports whether the file
// may hold higher ones until the next Commit.
func (o *File) Lower(id, end int64) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	was := o.entries[id]
	e := was
	if e.Lower(end); e != was {
		o.entries[id], o.changed[id] = e, struct{}{}
	}
	return e != was || o.failed
}

// Drop forgets a log, for the next Commit to write.
func (o *File) Drop(id int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, ok := o.entries[id]; ok {
		delete(o.entries, id)
		o.changed[id] = struct{}{}
	}
}

// Commit returns once every earlier Put and Drop is durable. Callers that overlap share an fsync.
func (o *File) Commit() error {
	o.commit.Lock()
	defer o.commit.Unlock()
	o.mu.Lock()
	ids := slices.Sorted(maps.Keys(o.changed))
	clear(o.changed)
	data, live := o.encode(ids), len(o.entries)
	o.mu.Unlock()
	if len(ids) == 0 {
		return nil
	}
	err := o.write(data, len(ids), live)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.failed = err != nil; o.failed {
		for _, id := range ids {
			o.changed[id] = struct{}{}
		}
	}
	return err
}

func (o *File) write(changes []byte, count, live int) error {
	if o.rewrite || o.written+count > 2*live+slack {
		// On a full disk, a few more bytes may fit where a second copy does not.
		if err := o.replace(); !vfs.IsFull(err) || o.size == 0 {
			return err
		}
	}
	o.written += count
	return o.append(changes)
}

func (o *File) replace() error {
	o.mu.Lock()
	data, count := o.encode(slices.Sorted(maps.Keys(o.entries))), len(o.entries)
	o.mu.Unlock()
	if err := vfs.WriteAtomic(o.fs, o.path, data); err != nil {
		return err
	}
	o.size, o.written, o.rewrite = int64(len(data)), count, false
	return nil
}

func (o *File) append(data []byte) error {
	f, err := o.fs.OpenFile(o.path, os.O_WRONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.WriteAt(data, o.size); err != nil {
		return errors.Join(err, f.Truncate(o.size))
	}
	o.size += int64(len(data))
	return f.Sync()
}
