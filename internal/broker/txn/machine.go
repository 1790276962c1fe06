// Package txn is the transaction coordinator, and the part that a partition's
// leader plays in transactions (KIP-98). It owns each transactional id's producer, epoch
// and open transaction, kept in the __transaction_state topic in Kafka's format.
//
//	Empty ─add→ Ongoing ─end→ PrepareCommit ─markers→ CompleteCommit ─add→ Ongoing…
//	                     └──→ PrepareAbort  ─markers→ CompleteAbort
//
// The outcome is fixed once a Prepare record is replicated. Markers go out only
// after that, and whoever leads the partition sends them until all are in.
//
// A machine holds the ids of one partition of that topic, and is pure. Service
// runs each machine under its coordinator shard's lock.
package txn

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/config"
)

const (
	stateEmpty          = kmsg.TransactionStateEmpty
	stateOngoing        = kmsg.TransactionStateOngoing
	statePrepareCommit  = kmsg.TransactionStatePrepareCommit
	statePrepareAbort   = kmsg.TransactionStatePrepareAbort
	stateCompleteCommit = kmsg.TransactionStateCompleteCommit
	stateCompleteAbort  = kmsg.TransactionStateCompleteAbort
)

// epochPerTransaction is the transaction version under which every end raises
// the epoch, so that no late request can be taken for part of the next one (KIP-890).
const epochPerTransaction = 2

// Producer is one incarnation of a producer.
type Producer struct {
	ID    int64
	Epoch int16
}

// none is an absent producer id or epoch.
const none = -1

// entry is the state of one transactional id.
type entry struct {
	id         string
	producer   Producer
	previousID int64 // the producer id before its epochs ran out
	nextID     int64 // the one that takes over when the prepared transaction completes
	lastEpoch  int16 // the epoch that a retried InitProducerId may still name
	timeout    time.Duration

	state            kmsg.TransactionState
	version          int16       // of the transaction protocol
	partitions       []Partition // sorted
	started, updated int64       // in ms

	connections connectionFence // since the last EndTxn of the older protocol; not stored
	waiters     []func()        // to call when the prepared transaction completes
}

func (e *entry) prepared() bool { return e.state == statePrepareCommit || e.state == statePrepareAbort }

// preparedTxn is a prepared transaction, whose markers must be written.
type preparedTxn struct {
	id         string
	producer   Producer
	commit     bool
	version    int8
	partitions []Partition
}

type machine struct {
	settings func() *config.Transactions
	note     func(id, sentence string) // explains a decision to the operator
	now      time.Time

	entries    map[string]*entry
	deadlines  coordinator.Deadlines
	changes    []coordinator.Record
	toComplete []preparedTxn // not yet handed over
}

func newMachine(settings func() *config.Transactions, note func(id, sentence string)) *machine {
	return &machine{settings: settings, note: note, entries: map[string]*entry{}}
}

// Resume implements coordinator.Machine. It resumes the prepared transactions.
func (m *machine) Resume(now time.Time) {
	m.now = now
	for _, e := range m.entries {
		m.deadlines.Schedule(e.id, m.deadline(e))
		if e.state != stateEmpty {
			e.connections.since = now // Another coordinator may have ended a transaction just now.
		}
		if e.prepared() {
			m.queueMarkers(e)
		}
	}
}

// Tick implements coordinator.Machine.
func (m *machine) Tick(now time.Time) {
	m.now = now
	for id := range m.deadlines.Due(now) {
		switch e := m.entries[id]; {
		case !coordinator.Passed(m.deadline(e), now):
			m.deadlines.Schedule(id, m.deadline(e))
		case e.state == stateOngoing:
			m.note(id, fmt.Sprintf("A transaction is aborted because it was open for longer than its timeout of %v.", e.timeout))
			m.fence(e, e.producer.Epoch)
		default:
			delete(m.entries, id)
			m.changes = append(m.changes, coordinator.Record{Key: encodeKey(id), Boundary: true})
		}
	}
}

// deadline returns when an open transaction times out or an idle id expires.
func (m *machine) deadline(e *entry) time.Time {
	switch {
	case e.prepared():
		return time.Time{}
	case e.state == stateOngoing:
		return time.UnixMilli(e.started).Add(e.timeout)
	default:
		return time.UnixMilli(e.updated).Add(m.settings().IDExpiration)
	}
}

// Deadline implements coordinator.Machine.
func (m *machine) Deadline() time.Time { return m.deadlines.Next() }

// Changes implements coordinator.Machine.
func (m *machine) Changes() []coordinator.Record {
	changes := m.changes
	m.changes = nil
	return changes
}

// EndTransaction implements coordinator.Machine. No transaction writes here.
func (m *machine) EndTransaction(int64, bool) {}

func (m *machine) store(e *entry) {
	e.updated = m.now.UnixMilli()
	m.changes = append(m.changes, coordinator.Record{Key: encodeKey(e.id), Value: e.encode(), Boundary: true})
	m.deadlines.Schedule(e.id, m.deadline(e))
}

func (m *machine) queueMarkers(e *entry) {
	m.toComplete = append(m.toComplete, preparedTxn{e.id, e.producer, e.state == statePrepareCommit, int8(e.version), e.partitions})
}

// takePrepared hands over the transactions that have been prepared since the
// last call. Each must be answered with complete.
func (m *machine) takePrepared() []preparedTxn {
	toComplete := m.toComplete
	m.toComplete = nil
	return toComplete
}
