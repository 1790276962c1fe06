// Package inflight decides which records of one partition a share group's members
// get, and what becomes of them (KIP-932). It does no I/O and reads no clock.
//
//	            acquire                accept, gap
//	available ───────────▶ acquired ──────────────────────────────▶ finished
//	    ▲                     │  │  reject, or release at the limit    ▲
//	    └─────────────────────┘  └──────────────▶ archiving ───────────┘
//	     release, lock expiry                          its dead letter is written
//
// Kafka's states "acknowledged" and "archived" are both "finished" here, as nothing
// tells them apart afterwards.
package inflight

import (
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/invariants"
)

// Rules are the group's settings. They may change between any two calls.
type Rules struct {
	LockDuration  time.Duration
	DeliveryLimit int
	// MaxLocks bounds how far beyond the start offset a first delivery may be.
	MaxLocks int
	Renew    bool
	// DeadLetters says that a failed record is archived only after its letter is written.
	DeadLetters bool
}

// state's numbers are stored.
type state uint8

const (
	available state = iota
	finished
	rejected  // archiving
	exhausted // archiving, at the delivery limit
	acquired  // stored as available
)

// status is all that the records of a run have in common.
type status struct {
	state      state
	deliveries int16
	// cohort is how many records were first delivered together with these.
	cohort  int32
	member  string
	expires time.Time
}

func (s status) archiving() bool { return s.state == rejected || s.state == exhausted }

// run is the offsets from first up to, but without, end.
type run struct {
	first, end int64
	status
}

// Totals count what has happened since the group began on the partition.
type Totals struct{ Redeliveries, DeadLetters int64 }

// Window is the state of every record of a partition for one group. Records below
// its start are finished, and those beyond its runs have never been delivered. Its
// size and the cost of each method follow the number of runs, not of records.
type Window struct {
	Rules Rules

	start   int64
	runs    []run // without holes, from start on
	totals  Totals
	changes int64
}

// Start returns the offset of the first record that is not finished.
func (w *Window) Start() int64 { return w.start }

// End returns the offset from which nothing has been delivered.
func (w *Window) End() int64 {
	if len(w.runs) == 0 {
		return w.start
	}
	return w.runs[len(w.runs)-1].end
}

// Changes rises whenever there is something new to store.
func (w *Window) Changes() int64 { return w.changes }

// Backlog counts the offsets of a log that are not finished.
func (w *Window) Backlog(logStart, logEnd int64) int64 {
	from := max(w.start, logStart)
	backlog := max(0, logEnd-from)
	for _, r := range w.runs {
		if r.state == finished {
			backlog -= max(0, min(r.end, logEnd)-max(r.first, from))
		}
	}
	return backlog
}

// InFlight counts the records that members hold.
func (w *Window) InFlight() (records int64) {
	for _, r := range w.runs {
		if r.state == acquired {
			records += r.end - r.first
		}
	}
	return records
}

// Retain finishes the available records below the log's start. A member may still
// acknowledge those that it holds, and dead letters are still owed.
func (w *Window) Retain(logStart int64) {
	w.skip(w.start, logStart)
	w.settle()
}

// Truncate forgets the offsets from end on. An unclean election has taken their
// records, and will give the offsets to others.
func (w *Window) Truncate(end int64) {
	if end >= w.End() {
		return
	}
	w.start = min(w.start, end)
	w.runs = w.runs[:w.split(end)]
	w.changes++
}

// skip finishes the available offsets in a range that has nothing to deliver.
func (w *Window) skip(first, end int64) {
	runs := w.within(first, end)
	for i := range runs {
		if runs[i].state == available {
			runs[i].status = status{state: finished}
			w.changes++
		}
	}
}

// within returns the runs of exactly that range, less what is below the start, to be
// changed in place. Call settle afterwards.
func (w *Window) within(first, end int64) []run {
	if first = max(first, w.start); first >= end {
		return nil
	}
	if old := w.End(); end > old {
		w.runs = append(w.runs, run{first: old, end: end})
	}
	i := w.split(first)
	j := w.split(end)
	return w.runs[i:j]
}

// find returns the index of the first run that ends after offset.
func (w *Window) find(offset int64) int {
	return sort.Search(len(w.runs), func(i int) bool { return w.runs[i].end > offset })
}

// split makes a run begin at offset, and returns its index.
func (w *Window) split(offset int64) int {
	i := w.find(offset)
	if i == len(w.runs) || w.runs[i].first >= offset {
		return i
	}
	w.runs = slices.Insert(w.runs, i, w.runs[i])
	w.runs[i].end, w.runs[i+1].first = offset, offset
	return i + 1
}

// settle joins equal neighbours, and moves the start over finished records.
func (w *Window) settle() {
	kept := w.runs[:0]
	for _, r := range w.runs {
		switch last := len(kept) - 1; {
		case last < 0 && r.state == finished:
			w.start = r.end
		case last >= 0 && kept[last].status == r.status:
			kept[last].end = r.end
		default:
			kept = append(kept, r)
		}
	}
	if last := len(kept) - 1; last >= 0 && kept[last].status == (status{}) {
		kept = kept[:last]
	}
	clear(w.runs[len(kept):])
	w.runs = kept
	if invariants.Enabled() && len(kept) > 0 && kept[0].first != w.start {
		panic(fmt.Sprintf("the first run begins at %d, not at the start offset %d", kept[0].first, w.start))
	}
}
