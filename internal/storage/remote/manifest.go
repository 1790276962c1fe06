package remote

import (
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/tidemark-log/tidemark/internal/storage/epoch"
)

// pageEntries is how many entries of one level make a page of the next.
const pageEntries = 32

// Manifest is a partition's log in the bucket. Its entries are the top of a tree, so its size
// grows with the logarithm of the number of objects.
type Manifest struct {
	Topic   string    `json:"topic"`
	Written time.Time `json:"written"`
	// LeaderEpoch is that of the leader that wrote it.
	LeaderEpoch int32 `json:"leaderEpoch"`
	// Start and Next bound the offsets. The first entry may begin before Start.
	Start int64 `json:"start"`
	Next  int64 `json:"next"`
	// Tiered is set if Start is the log start offset. Otherwise the brokers have every record.
	Tiered bool `json:"tiered"`
	// Purged is how far compaction might have dropped tombstones when this copy was begun.
	Purged int64         `json:"purged,omitempty"`
	Epochs epoch.History `json:"epochs"`
	// Entries follow each other without a gap. The first is never a page, so retention reads nothing.
	Entries []Entry `json:"entries"`

	// Adopted is the offset below which the records were restored from another topic, at AdoptedAt.
	Adopted   int64     `json:"adopted,omitempty"`
	AdoptedAt time.Time `json:"adoptedAt,omitzero"`
	// Sources are the prefixes that hold the adopted objects, until those have been copied.
	Sources []string `json:"sources,omitempty"`
	// Imported is the revision of the source from which the first records were restored.
	Imported Revision `json:"imported,omitzero"`
	// KeepUntil suspends deletion, after committed records were cut from the log.
	KeepUntil time.Time `json:"keepUntil,omitzero"`

	// version names the object that it was read from or written to.
	version version
}

// Entry is a range of offsets: a segment object at level 0, or else a page of entries of the level below.
type Entry struct {
	// Name is empty for a range that is in no object.
	Name  string `json:"name,omitempty"`
	Level int    `json:"level,omitempty"`
	Base  int64  `json:"base"`
	// Next is where the range ends, even if the object goes on.
	Next int64 `json:"next"`
	// Bytes is what the range counts towards retention.
	Bytes        int64 `json:"bytes"`
	MaxTimestamp int64 `json:"maxTimestamp"`
	// Arrival is a time by which all of the records had arrived, in Unix milliseconds.
	Arrival int64 `json:"arrival"`
	// A segment object is batches up to IndexAt, and then their index up to Size.
	IndexAt int64 `json:"indexAt,omitempty"`
	Size    int64 `json:"size,omitempty"`
	// Lost is set on a range in no object if an unclean election explains that.
	Lost bool `json:"lost,omitempty"`
	// Incomplete is set on a page that has a range in no object which is not Lost.
	Incomplete bool `json:"incomplete,omitempty"`
}

// lacksRecords reports whether a part of the range is missing, with no election to explain that.
func (e Entry) lacksRecords() bool { return e.Incomplete || e.Name == "" && !e.Lost }

// Bytes returns the size of the records.
func (m *Manifest) Bytes() int64 { return summarize(m.Entries).Bytes }

func (m *Manifest) clone() *Manifest {
	c := *m
	c.Entries, c.Epochs = slices.Clone(m.Entries), slices.Clone(m.Epochs)
	return &c
}

// restart empties the log, which goes on at an offset.
func (m *Manifest) restart(offset int64) {
	m.Start, m.Next, m.Entries, m.Epochs, m.Sources = offset, offset, nil, nil, nil
	m.Adopted = min(m.Adopted, offset)
}

// agreesUpTo returns the offset below which the manifest has the same records as a log with that
// history and end. It is the comparison that a follower makes (KIP-279).
func (m *Manifest) agreesUpTo(history epoch.History, end int64) int64 {
	_, next := history.End(m.LeaderEpoch, end) // It says nothing of later records, even those before its start.
	next = min(next, m.Next)
	for next > m.Start {
		last := m.Epochs.At(next - 1)
		found, theirs := history.End(last, end)
		if found == last || last == epoch.None || found == epoch.None {
			return min(next, theirs)
		}
		_, ours := m.Epochs.End(found, next)
		next = min(next-1, theirs, ours)
	}
	return next
}

// covering returns the index of the first entry that ends after an offset.
func covering(entries []Entry, offset int64) int {
	return sort.Search(len(entries), func(i int) bool { return entries[i].Next > offset })
}

// summarize returns the entry of a page, without its name.
func summarize(entries []Entry) Entry {
	page := Entry{MaxTimestamp: -1}
	for i, e := range entries {
		if i == 0 {
			page.Base, page.Level = e.Base, e.Level+1
		}
		page.Next, page.Bytes = e.Next, page.Bytes+e.Bytes
		page.MaxTimestamp, page.Arrival = max(page.MaxTimestamp, e.MaxTimestamp), max(page.Arrival, e.Arrival)
		page.Incomplete = page.Incomplete || e.lacksRecords()
	}
	return page
}

// foldable returns the last entries if they make a page.
func foldable(entries []Entry) []Entry {
	if len(entries) <= pageEntries {
		return nil
	}
	run := entries[len(entries)-pageEntries:]
	if slices.ContainsFunc(run, func(e Entry) bool { return e.Level != run[0].Level }) {
		return nil
	}
	return run
}

var errEntries = errors.New("its entries are out of order or impossible")

const (
	maxLevel = 16
	// maxObjectBytes bounds what a damaged entry can make a reader allocate. A batch is smaller than 2 GiB.
	maxObjectBytes = 1<<31 + 1<<28
)

// checkEntries verifies entries that should end at an offset, and be below a level.
func checkEntries(entries []Entry, next int64, level int) error {
	for _, e := range slices.Backward(entries) {
		_, _, _, named := parseObjectName(e.Name)
		segment := e.Level == 0 && (e.Name == "" || named && 0 < e.IndexAt && e.IndexAt < e.Size && e.Size < maxObjectBytes)
		if e.Next != next || e.Base < 0 || e.Base >= e.Next || e.Level >= level || !segment && (e.Level <= 0 || !named) {
			return errEntries
		}
		next = e.Base
	}
	return nil
}

func decodeManifest(data []byte) (*Manifest, error) {
	m := new(Manifest)
	if err := decode(data, m); err != nil {
		return nil, err
	}
	return m, m.check()
}

func (m *Manifest) check() error {
	if m.Start < 0 || len(m.Entries) == 0 && m.Start != m.Next ||
		len(m.Entries) > 0 && (m.Entries[0].Level > 0 || m.Entries[0].Base > m.Start || m.Entries[0].Next <= m.Start) {
		return errEntries
	}
	return checkEntries(m.Entries, m.Next, maxLevel)
}

func decodePage(data []byte, page Entry) (entries []Entry, err error) {
	if err := decode(data, &entries); err != nil {
		return nil, err
	}
	if len(entries) == 0 || entries[0].Base != page.Base {
		return nil, errEntries
	}
	return entries, checkEntries(entries, page.Next, page.Level)
}
