package producer

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

const (
	// fullTableExpiry replaces the configured expiry in a full table. It is well above
	// the two minutes for which clients retry by default.
	fullTableExpiry = 15 * time.Minute
	sweepInterval   = time.Minute
)

// Guard is Kafka's verification guard (KIP-890). It ties a coordinator's confirmation of a
// transaction to the append that follows it.
type Guard uint64

const (
	// NoGuard is enough for all but the first batch of a transaction.
	NoGuard Guard = iota
	// Unverified lets a transaction begin without confirmation.
	Unverified
)

// verification is a transaction whose first batch awaits the coordinator's confirmation.
type verification struct {
	guard Guard
	epoch int16
	// lowestSequence keeps a later batch from overtaking one whose confirmation failed.
	lowestSequence int32
	seen           int64
}

// Append is what Check needs to know besides the batch.
type Append struct {
	// Sequenced is set for a client's batch. Coordinators number none.
	Sequenced bool
	Guard     Guard
	// TxnVersion is that of the transaction that a marker ends.
	TxnVersion int8
	// NeverWritten is set if the partition has never held a record.
	NeverWritten bool
	// Limit bounds the number of producers.
	Limit int
	Now   time.Time
}

// Check decides whether a leader may append a batch. For a retry it returns where the original is.
func (t *Table) Check(b batch.Batch, a Append) (original Written, retry bool, err error) {
	id := b.ProducerID()
	if id < 0 {
		return Written{}, false, nil
	}
	p := t.byID[id]
	if b.Control() {
		return Written{}, false, p.checkMarker(b, a.TxnVersion)
	}
	if p != nil && a.Sequenced && p.epoch == b.ProducerEpoch() {
		for _, w := range p.batches {
			if w.firstSequence == b.BaseSequence() && w.lastSequence == b.LastSequence() {
				return w, true, nil
			}
		}
	}
	if err = t.checkProducer(id, b.ProducerEpoch(), a.Limit, a.Now); err == nil {
		err = t.checkTransaction(p, b, a.Guard)
	}
	if err == nil && a.Sequenced {
		err = t.checkSequence(p, b, a.NeverWritten)
	}
	return Written{}, false, err
}

// checkProducer refuses a fenced producer, and a new one for which there is no room.
func (t *Table) checkProducer(id int64, epoch int16, limit int, now time.Time) error {
	p := t.byID[id]
	if p != nil && epoch < p.epoch {
		return fenced(id, epoch, p.epoch)
	}
	if p == nil && t.guards[id] == nil && !t.MakeRoom(limit, now) {
		return errcode.New(kerr.ThrottlingQuotaExceeded,
			"The partition has heard from %d producers in the last %v, which is its limit. Reuse producers instead of creating new ones.",
			limit, fullTableExpiry)
	}
	return nil
}

// MakeRoom reports whether one more producer fits under the limit, if need be
// after forgetting those that have been idle for a while.
func (t *Table) MakeRoom(limit int, now time.Time) bool {
	if len(t.byID)+len(t.guards) >= limit && now.UnixMilli()-t.swept >= sweepInterval.Milliseconds() {
		t.swept = now.UnixMilli()
		t.Expire(now.Add(-fullTableExpiry))
	}
	return len(t.byID)+len(t.guards) < limit
}

func fenced(id int64, epoch, current int16) error {
	return errcode.New(kerr.InvalidProducerEpoch, "Producer %d sent epoch %d, but the partition has seen epoch %d.", id, epoch, current)
}

func (p *state) inTransaction(epoch int16) bool {
	return p != nil && p.txnStart != none && p.epoch == epoch
}

func (t *Table) checkTransaction(p *state, b batch.Batch, guard Guard) error {
	id, epoch := b.ProducerID(), b.ProducerEpoch()
	if !b.Transactional() {
		if p != nil && p.txnStart != none {
			return errcode.New(kerr.InvalidTxnState, "Producer %d has a transaction open at offset %d, so its records must be transactional.", id, p.txnStart)
		}
		return nil
	}
	if v := t.guards[id]; guard == Unverified || p.inTransaction(epoch) || v != nil && v.guard == guard {
		return nil
	}
	return errcode.New(kerr.InvalidTxnState, "The partition is not part of an ongoing transaction of producer %d.", id)
}

func (t *Table) checkSequence(p *state, b batch.Batch, neverWritten bool) error {
	got := b.BaseSequence()
	want := got // A producer that was forgotten may go on anywhere.
	switch {
	case p != nil && p.epoch == b.ProducerEpoch():
		want = (p.lastSequence() + 1) & math.MaxInt32
	case p != nil || neverWritten:
		// An unwritten partition has expired no producer. A later sequence means that the
		// first batch was refused, and it could never be written after this one.
		want = 0
	case t.guards[b.ProducerID()] != nil:
		want = min(got, t.guards[b.ProducerID()].lowestSequence)
	}
	if got == want {
		return nil
	}
	return errcode.New(kerr.OutOfOrderSequenceNumber, "Producer %d sent sequence %d in epoch %d, but %d is next.",
		b.ProducerID(), got, b.ProducerEpoch(), want)
}

func (p *state) checkMarker(b batch.Batch, txnVersion int8) error {
	m, err := b.Marker()
	if err != nil || p == nil {
		return err
	}
	// From version 2 on, ending a transaction raises the epoch. A marker with the epoch
	// of an open transaction is thus a late one for the transaction before it, unless
	// the epoch could not be raised.
	if m.ProducerEpoch < p.epoch || txnVersion >= 2 && p.inTransaction(m.ProducerEpoch) && p.epoch != math.MaxInt16 {
		return fenced(m.ProducerID, m.ProducerEpoch, p.epoch)
	}
	if m.CoordinatorEpoch < p.coordinatorEpoch {
		return errcode.New(kerr.TransactionCoordinatorFenced, "The marker for producer %d has coordinator epoch %d, but the partition has seen epoch %d.",
			m.ProducerID, m.CoordinatorEpoch, p.coordinatorEpoch)
	}
	return nil
}

// BeginVerification returns NoGuard if the producer's transaction is open.
// Otherwise it returns the guard for its first batch: a.Guard, which must never
// have been used, or the one that an earlier batch is already waiting with.
func (t *Table) BeginVerification(id int64, epoch int16, sequence int32, a Append) (Guard, error) {
	if err := t.checkProducer(id, epoch, a.Limit, a.Now); err != nil || t.byID[id].inTransaction(epoch) {
		return NoGuard, err
	}
	v := t.guards[id]
	switch {
	case v == nil:
		v = &verification{guard: a.Guard, epoch: epoch, lowestSequence: sequence}
		if t.guards == nil {
			t.guards = map[int64]*verification{}
		}
		t.guards[id] = v
	case v.epoch != epoch:
		// The guard stays. Only the coordinator knows which of the two epochs is a
		// zombie's, and the other's batch may be about to come back confirmed.
		v.epoch, v.lowestSequence = epoch, sequence
	case sequence < v.lowestSequence:
		v.lowestSequence = sequence
	}
	v.seen = a.Now.UnixMilli()
	return v.guard, nil
}

// ClearGuard withdraws the guard that a marker may have outdated. A marker of
// version 2 carries the epoch of the next transaction, whose guard it leaves alone.
func (t *Table) ClearGuard(marker batch.Batch, txnVersion int8) {
	id := marker.ProducerID()
	if v := t.guards[id]; v != nil && (txnVersion < 2 || v.epoch < marker.ProducerEpoch()) {
		delete(t.guards, id)
	}
}
