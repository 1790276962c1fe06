package txn

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

const (
	// lastUsableEpoch leaves one more epoch, with which to fence its holder.
	lastUsableEpoch = math.MaxInt16 - 1
	// MaxPartitions bounds one transaction, and so its record.
	MaxPartitions = 100_000
	// maxWaiters bounds the requests that wait for one transaction's markers.
	maxWaiters = 256
)

// errNeedProducerID asks for a request to be repeated with an unused producer id.
var errNeedProducerID = errors.New("an unused producer id is needed")

// initProducer handles InitProducerId. A producer that only wants a new epoch
// names itself as known; a new instance does not, and fences all before it (KIP-360).
// NewID is an unused producer id, or none.
func (m *machine) initProducer(id string, timeout time.Duration, known Producer, newID int64) (Producer, error) {
	if timeout <= 0 || timeout > m.settings().MaxTimeout {
		return Producer{}, kerr.InvalidTransactionTimeout
	}
	e := m.entries[id]
	if e == nil {
		return m.create(id, timeout, newID)
	}
	current := known == e.producer
	retry := known.Epoch == e.lastEpoch &&
		(known.ID == e.producer.ID && e.producer.Epoch > 0 || known.ID == e.previousID && e.producer.Epoch == 0)
	switch {
	case e.prepared():
		return Producer{}, kerr.ConcurrentTransactions
	case known.ID != none && !current && (!retry || e.state == stateOngoing):
		return Producer{}, kerr.ProducerFenced
	case e.state == stateOngoing:
		m.fence(e, known.Epoch)
		return Producer{}, kerr.ConcurrentTransactions
	}
	epoch := int(e.producer.Epoch)
	if known.ID == none || current {
		epoch++
	}
	if epoch <= lastUsableEpoch {
		e.producer.Epoch = int16(epoch)
	} else if newID == none {
		return Producer{}, errNeedProducerID
	} else {
		e.previousID, e.producer = e.producer.ID, Producer{newID, 0}
	}
	e.lastEpoch, e.timeout, e.state, e.started = known.Epoch, timeout, stateEmpty, none
	e.connections = connectionFence{}
	m.store(e)
	return e.producer, nil
}

func (m *machine) create(id string, timeout time.Duration, newID int64) (Producer, error) {
	if len(m.entries) >= m.settings().MaxIDs {
		return Producer{}, errcode.New(kerr.PolicyViolation,
			"This coordinator partition already holds %d transactional ids, which is its limit. Reuse ids.", len(m.entries))
	}
	if newID == none {
		return Producer{}, errNeedProducerID
	}
	e := &entry{id: id, producer: Producer{newID, 0}, previousID: none, nextID: none, lastEpoch: none, timeout: timeout, started: none}
	m.entries[id] = e
	m.store(e)
	return e.producer, nil
}

// fence aborts the open transaction under a new epoch, which shuts its producer
// out. One that names lastEpoch may come back with InitProducerId.
func (m *machine) fence(e *entry, lastEpoch int16) {
	e.producer.Epoch, e.lastEpoch = e.producer.Epoch+1, lastEpoch
	m.prepare(e, false)
}

func (m *machine) prepare(e *entry, commit bool) {
	e.state = statePrepareAbort
	if commit {
		e.state = statePrepareCommit
	}
	m.store(e)
	m.queueMarkers(e)
}

// complete notes that a prepared transaction's markers are all replicated.
func (m *machine) complete(id string) {
	e := m.entries[id]
	if e.state == statePrepareCommit {
		e.state = stateCompleteCommit
	} else {
		e.state = stateCompleteAbort
	}
	if e.nextID != none {
		e.previousID, e.producer, e.nextID = e.producer.ID, Producer{e.nextID, 0}, none
	}
	e.partitions = nil
	m.store(e)
	for _, wake := range e.waiters {
		wake()
	}
	e.waiters = nil
}

// onComplete has wake called when the id's prepared transaction completes, and
// reports whether it will be.
func (m *machine) onComplete(id string, wake func()) bool {
	e := m.entries[id]
	if e == nil || !e.prepared() || len(e.waiters) >= maxWaiters {
		return false
	}
	e.waiters = append(e.waiters, wake)
	return true
}

// entryOf returns the id's entry if p is its producer and is free to act.
func (m *machine) entryOf(id string, p Producer) (*entry, error) {
	switch e := m.entries[id]; {
	case e == nil:
		return nil, kerr.InvalidProducerIDMapping
	case e.prepared():
		return nil, kerr.ConcurrentTransactions
	case p.ID != e.producer.ID:
		return nil, kerr.InvalidProducerIDMapping
	case p.Epoch != e.producer.Epoch || p.Epoch > lastUsableEpoch:
		return nil, kerr.ProducerFenced
	default:
		return e, nil
	}
}

func (e *entry) includes(p Partition) bool {
	_, ok := slices.BinarySearchFunc(e.partitions, p, comparePartitions)
	return ok
}

// add puts partitions in the producer's transaction, which it begins if need be.
func (m *machine) add(id string, p Producer, partitions []Partition, version int16) error {
	e, err := m.entryOf(id, p)
	if err != nil {
		return err
	}
	missing := slices.DeleteFunc(slices.Clone(partitions), e.includes)
	if len(missing) == 0 && e.state == stateOngoing {
		return nil
	}
	all := append(missing, e.partitions...)
	slices.SortFunc(all, comparePartitions)
	if all = slices.Compact(all); len(all) > MaxPartitions {
		return errcode.New(kerr.PolicyViolation, "A transaction may have at most %d partitions.", MaxPartitions)
	}
	if e.state != stateOngoing {
		e.state, e.started = stateOngoing, m.now.UnixMilli()
	}
	e.partitions, e.version = all, version
	m.store(e)
	return nil
}

// verify says of each partition whether it is in the producer's open transaction.
func (m *machine) verify(id string, p Producer, partitions []Partition) ([]bool, error) {
	e, err := m.entryOf(id, p)
	if err != nil {
		return nil, err
	}
	included := make([]bool, len(partitions))
	for i, partition := range partitions {
		included[i] = e.includes(partition)
	}
	return included, nil
}

// end handles EndTxn under the older protocol, where the epoch stays.
func (m *machine) end(id string, p Producer, commit bool) error {
	e, err := m.entryOf(id, p)
	switch {
	case err != nil:
		return err
	case e.state == stateOngoing:
		e.version = 0
		m.prepare(e, commit)
		return nil
	default:
		return e.checkRetriedEnd(commit)
	}
}

// checkRetriedEnd accepts an EndTxn that asks for what has already happened.
func (e *entry) checkRetriedEnd(commit bool) error {
	if commit && e.state == stateCompleteCommit || !commit && e.state == stateCompleteAbort {
		return nil
	}
	return kerr.InvalidTxnState
}

// endAndBumpEpoch handles EndTxn under transaction version 2, and returns the
// producer for the next transaction. NewID is an unused producer id, or none.
func (m *machine) endAndBumpEpoch(id string, p Producer, commit bool, newID int64) (Producer, error) {
	if e := m.entries[id]; e != nil && e.justEnded(p) {
		return e.producer, e.checkRetriedEnd(commit)
	}
	e, err := m.entryOf(id, p)
	switch {
	case err != nil:
		return Producer{}, err
	case commit && e.state != stateOngoing:
		return Producer{}, kerr.InvalidTxnState
	case p.Epoch == lastUsableEpoch && newID == none:
		return Producer{}, errNeedProducerID
	}
	// An abort needs no open transaction: the producer cannot know whether its
	// first write arrived, and the new epoch makes sure that it never will.
	if e.state != stateOngoing {
		e.started = m.now.UnixMilli()
	}
	e.version, e.lastEpoch, e.producer.Epoch = epochPerTransaction, p.Epoch, p.Epoch+1
	next := e.producer
	if p.Epoch == lastUsableEpoch {
		e.nextID, next = newID, Producer{newID, 0}
	}
	m.prepare(e, commit)
	return next, nil
}

// justEnded reports that p was the producer of the transaction that completed last.
func (e *entry) justEnded(p Producer) bool {
	if e.state != stateCompleteCommit && e.state != stateCompleteAbort || p.Epoch != e.lastEpoch {
		return false
	}
	if p.Epoch == lastUsableEpoch {
		return p.ID == e.previousID && e.producer.Epoch == 0
	}
	return p.ID == e.producer.ID && p.Epoch >= 0 && p.Epoch+1 == e.producer.Epoch
}
