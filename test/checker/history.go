// Package checker judges a history of client operations against what a cluster
// holds in the end. The simulation and the chaos run share it.
//
// Clients report to a History as they go, from any goroutine; one mutex guards
// it. Once the faults have stopped, the test reads back every copy of every
// partition and calls Check. The package knows nothing of how Tidemark works,
// so it could judge any Kafka cluster.
package checker

import (
	"bytes"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
)

// Partition names a partition. A topic that is deleted and created again needs
// a new name here.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) String() string { return fmt.Sprintf("%s-%d", p.Topic, p.Index) }

// ID names one record. A producer numbers its records in the order it sends
// them. One that gives up on a record, or gets a new producer id, has to go on
// under a new Producer number, as order is no longer promised.
type ID struct {
	Producer int32
	Sequence int64
}

func (id ID) String() string { return fmt.Sprintf("%d:%d", id.Producer, id.Sequence) }

// Value returns a record value that names id, padded to about size bytes.
func (id ID) Value(size int) []byte {
	value := id.appendName(make([]byte, 0, size))
	for len(value) < size {
		value = append(value, id.padding())
	}
	return value
}

func (id ID) appendName(b []byte) []byte {
	b = append(strconv.AppendInt(b, int64(id.Producer), 10), ':')
	return append(strconv.AppendInt(b, id.Sequence, 10), ' ')
}

func (id ID) padding() byte { return byte('a' + id.Sequence%26) }

// ParseValue is the inverse of ID.Value. Anything else gives an ID that nobody
// has sent, which Check then reports.
func ParseValue(value []byte) ID {
	producer, rest, _ := bytes.Cut(value, []byte(":"))
	sequence, _, _ := bytes.Cut(rest, []byte(" "))
	id := ID{int32(number(producer)), number(sequence)}
	padding, named := bytes.CutPrefix(value, id.appendName(make([]byte, 0, 32)))
	if !named || bytes.Count(padding, []byte{id.padding()}) != len(padding) {
		return ID{-1, -1}
	}
	return id
}

func number(digits []byte) (n int64) {
	for _, d := range digits {
		n = n*10 + int64(d%16)
	}
	return n
}

// Write is a record that a producer is about to send.
type Write struct {
	ID
	Partition Partition
	// Idempotent promises that the record is stored once and in order.
	Idempotent bool
	// Key is set in a compacted topic, and only there.
	Key       string
	Tombstone bool
	// Transaction is not zero for a record in one. Amount is what the record
	// adds to a balance; those of one transaction add up to zero.
	Transaction int64
	Amount      int64
}

// Entry is a record as it was read.
type Entry struct {
	Offset int64
	ID
	// Sum, if set, stands for the stored bytes. Copies must agree on it.
	Sum uint64
}

// Isolation is what a reader asked to see.
type Isolation bool

// The isolation levels.
const (
	Uncommitted Isolation = false
	Committed   Isolation = true
)

// Outcome is how a transaction ended, as far as its producer knows.
type Outcome int

// The outcomes. A transaction whose commit was never requested is Aborted.
const (
	Aborted Outcome = iota
	InDoubt
	Done
)

type write struct {
	Write
	offset  int64 // Where it was acknowledged, or -1.
	acked   bool
	refused bool
}

type read struct {
	isolation Isolation
	from      int64
	entries   []Entry
}

// History is what clients did and saw. The zero value is ready to use.
type History struct {
	mu           sync.Mutex
	writes       map[ID]*write
	reads        map[Partition][]read
	trimmed      map[Partition]int64
	transactions map[int64]Outcome
	offsetsSeen  map[int64]bool // By transaction.
	marks        map[string]*mark
	fates        map[queuedOffset]*fate
	drained      []Queue
	moments      atomic.Int64
	findings     []Finding
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// Send notes a record before it is first sent.
func (h *History) Send(w Write) {
	h.mu.Lock()
	defer h.mu.Unlock()
	put(&h.writes, w.ID, &write{Write: w, offset: -1})
}

// Ack notes that a record was acknowledged, at an offset if that is not -1.
func (h *History) Ack(id ID, offset int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	w := h.writes[id]
	w.acked, w.offset = true, offset
}

// Refuse notes that every attempt to write a record got an error that promises
// nothing was stored.
func (h *History) Refuse(id ID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.writes[id].refused = true
}

// Read notes the records, in order, that a consumer got from an offset on.
func (h *History) Read(p Partition, isolation Isolation, from int64, entries []Entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(entries) > 0 {
		put(&h.reads, p, append(h.reads[p], read{isolation, from, entries}))
	}
}

// Trim notes, before it is asked for, that records below an offset may go.
func (h *History) Trim(p Partition, offset int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	put(&h.trimmed, p, max(offset, h.trimmed[p]))
}

// Trimmed returns the offset below which records may have been deleted.
func (h *History) Trimmed(p Partition) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.trimmed[p]
}

// End notes a transaction's outcome: InDoubt before its commit is requested,
// and Done once that succeeded.
func (h *History) End(transaction int64, outcome Outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	put(&h.transactions, transaction, outcome)
}

// SawOffsets notes that a consumer was given offsets that a transaction committed.
func (h *History) SawOffsets(transaction int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	put(&h.offsetsSeen, transaction, true)
}

// Report adds a finding that the test made itself, such as Stuck.
func (h *History) Report(kind Kind, format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.report(kind, format, args...)
}

// Totals counts what a history holds, to show that a run did real work.
type Totals struct{ Acked, Read, Transactions int }

// Totals returns the counts so far. Transactions are those that committed.
func (h *History) Totals() (t Totals) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, w := range h.writes {
		if w.acked {
			t.Acked++
		}
	}
	for _, reads := range h.reads {
		for _, r := range reads {
			t.Read += len(r.entries)
		}
	}
	for _, outcome := range h.transactions {
		if outcome == Done {
			t.Transactions++
		}
	}
	return t
}
