// Package journal keeps the few offsets of each log that its segments cannot
// tell, in one file for a whole log directory, so that one fsync serves
// thousands of logs.
//
// The file is a series of frames of kind "TMjn", each for one log; the last
// for a log counts. Bytes that are no frame are skipped, so a torn write or a
// flipped bit costs only the entries it touched. The file is rewritten once it
// is mostly outdated. A body is:
//
//	log id, 1 if the log exists or else 0 and no more,
//	start, high watermark, flushed, compacted, purged, purge offset, purge time
//
// One mutex guards the entries and is never held across I/O. Another lets one
// Commit run at a time.
package journal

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

// Entry is what the journal knows of one log.
type Entry struct {
	Start, HighWatermark, Flushed int64
	Compaction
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

// Journal is the entries of one log directory, by log id.
type Journal struct {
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

// Open reads a journal, which need not exist. It also reports whether any of it was unreadable.
func Open(fsys vfs.FS, path string) (j *Journal, damaged bool, err error) {
	j = &Journal{fs: fsys, path: path, entries: map[int64]Entry{}, changed: map[int64]struct{}{}}
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		j.rewrite = true
		return j, false, nil
	} else if err != nil {
		return nil, false, err
	}
	j.size = int64(len(data))
	for len(data) > 0 {
		if rest, err := j.replay(data); err == nil {
			data = rest
			continue
		}
		j.rewrite = true
		skip := bytes.Index(data[1:], []byte(kind))
		if skip < 0 {
			break
		}
		data = data[1+skip:]
	}
	// A killed process may have left entries that a power loss could still take.
	return j, j.rewrite, j.append(nil)
}

func (j *Journal) replay(data []byte) (rest []byte, err error) {
	r, rest, err := frame.Decode(data, kind)
	if err != nil {
		return nil, err
	}
	j.written++
	id := r.Int()
	if r.Int() == 0 {
		delete(j.entries, id)
		return rest, r.Close()
	}
	e := Entry{Start: r.Int(), HighWatermark: r.Int(), Flushed: r.Int()}
	e.Compaction = Compaction{Compacted: r.Int(), Purged: r.Int(), PurgeOffset: r.Int(), PurgeTime: r.Int()}
	if err = r.Close(); err == nil {
		j.entries[id] = e
	}
	return rest, err
}

func (j *Journal) encode(ids []int64) (data []byte) {
	var body frame.Body
	for _, id := range ids {
		body = body[:0]
		if e, ok := j.entries[id]; ok {
			body.Put(id, 1, e.Start, e.HighWatermark, e.Flushed, e.Compacted, e.Purged, e.PurgeOffset, e.PurgeTime)
		} else {
			body.Put(id, 0)
		}
		data = body.AppendFrame(data, kind)
	}
	return data
}

// Get returns a log's latest entry, committed or not, or the zero Entry.
func (j *Journal) Get(id int64) Entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.entries[id]
}

// IDs lists the logs that have an entry.
func (j *Journal) IDs() []int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Sorted(maps.Keys(j.entries))
}

// Put sets a log's entry, for the next Commit to write.
func (j *Journal) Put(id int64, e Entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if e != j.entries[id] {
		j.entries[id], j.changed[id] = e, struct{}{}
	}
}

// Lower brings every offset of an entry down to at most end.
func (e *Entry) Lower(end int64) {
	for _, offset := range []*int64{&e.Start, &e.HighWatermark, &e.Flushed, &e.Compacted, &e.Purged} {
		*offset = min(*offset, end)
	}
}

// Lower brings a log's offsets down to at most end, and reports whether the file
// may hold higher ones until the next Commit.
func (j *Journal) Lower(id, end int64) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	was := j.entries[id]
	e := was
	if e.Lower(end); e != was {
		j.entries[id], j.changed[id] = e, struct{}{}
	}
	return e != was || j.failed
}

// Drop forgets a log, for the next Commit to write.
func (j *Journal) Drop(id int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if _, ok := j.entries[id]; ok {
		delete(j.entries, id)
		j.changed[id] = struct{}{}
	}
}

// Commit returns once every earlier Put and Drop is durable. Callers that overlap share an fsync.
func (j *Journal) Commit() error {
	j.commit.Lock()
	defer j.commit.Unlock()
	j.mu.Lock()
	ids := slices.Sorted(maps.Keys(j.changed))
	clear(j.changed)
	data, live := j.encode(ids), len(j.entries)
	j.mu.Unlock()
	if len(ids) == 0 {
		return nil
	}
	err := j.write(data, len(ids), live)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.failed = err != nil; j.failed {
		for _, id := range ids {
			j.changed[id] = struct{}{}
		}
	}
	return err
}

func (j *Journal) write(changes []byte, count, live int) error {
	if j.rewrite || j.written+count > 2*live+slack {
		// On a full disk, a few more bytes may fit where a second copy does not.
		if err := j.replace(); !vfs.IsFull(err) || j.size == 0 {
			return err
		}
	}
	j.written += count
	return j.append(changes)
}

func (j *Journal) replace() error {
	j.mu.Lock()
	data, count := j.encode(slices.Sorted(maps.Keys(j.entries))), len(j.entries)
	j.mu.Unlock()
	if err := vfs.WriteAtomic(j.fs, j.path, data); err != nil {
		return err
	}
	j.size, j.written, j.rewrite = int64(len(data)), count, false
	return nil
}

func (j *Journal) append(data []byte) error {
	f, err := j.fs.OpenFile(j.path, os.O_WRONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.WriteAt(data, j.size); err != nil {
		return errors.Join(err, f.Truncate(j.size))
	}
	j.size += int64(len(data))
	return f.Sync()
}
