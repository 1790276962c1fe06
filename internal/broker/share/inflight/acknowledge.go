package inflight

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// The types of acknowledgement, by their numbers in the protocol.
const (
	Gap int8 = iota
	Accept
	Release
	Reject
	Renew
)

// Ack acknowledges a range of offsets, with one type for all or one for each.
type Ack struct {
	First, Last int64
	Types       []int8
}

// Validate returns INVALID_REQUEST unless the acknowledgements are well formed and in order.
func Validate(acks []Ack, mayRenew bool) error {
	invalid := func(a Ack, problem string) error {
		return errcode.New(kerr.InvalidRequest, "The acknowledgement of offsets %d to %d %s.", a.First, a.Last, problem)
	}
	for i, a := range acks {
		switch {
		case a.First < 0 || a.First > a.Last:
			return invalid(a, "is not a range")
		case i > 0 && a.First <= acks[i-1].Last:
			return invalid(a, "does not come after the one before it")
		case len(a.Types) == 0 || len(a.Types) > 1 && int64(len(a.Types)-1) != a.Last-a.First:
			return invalid(a, "needs one type, or one for each offset")
		case slices.Min(a.Types) < Gap || slices.Max(a.Types) > Renew:
			return invalid(a, "has an unknown type")
		case !mayRenew && slices.Contains(a.Types, Renew):
			return invalid(a, "renews a lock, in a request without IsRenewAck")
		}
	}
	return nil
}

// eachRange calls visit for each range of one type, until that fails.
func eachRange(acks []Ack, visit func(first, last int64, kind int8) error) error {
	for _, a := range acks {
		for i := 0; i < len(a.Types); {
			from, kind := i, a.Types[i]
			for i < len(a.Types) && a.Types[i] == kind {
				i++
			}
			last := a.Last
			if i < len(a.Types) {
				last = a.First + int64(i) - 1
			}
			if err := visit(a.First+int64(from), last, kind); err != nil {
				return err
			}
		}
	}
	return nil
}

// Acknowledge applies all of a member's valid acknowledgements, or none.
func (w *Window) Acknowledge(member string, acks []Ack, now time.Time) error {
	if err := eachRange(acks, func(first, last int64, kind int8) error { return w.check(member, first, last, kind) }); err != nil {
		return err
	}
	defer w.settle()
	return eachRange(acks, func(first, last int64, kind int8) error {
		runs := w.within(first, last+1)
		for i := range runs {
			w.acknowledge(&runs[i], kind, now)
		}
		return nil
	})
}

func (w *Window) check(member string, first, last int64, kind int8) error {
	switch {
	case kind == Renew && !w.Rules.Renew:
		return errcode.New(kerr.InvalidRecordState, "Locks cannot be renewed, because the group's share.renew.acknowledge.enable is false.")
	case last < w.start:
		return nil
	case len(w.runs) == 0:
		return errcode.New(kerr.InvalidRecordState, "Offset %d is not acquired.", last)
	case last >= w.End():
		return errcode.New(kerr.InvalidRequest, "Offset %d has not been delivered.", last)
	}
	for _, r := range w.runs[w.find(first):] {
		if r.first > last {
			break
		}
		if !r.heldBy(member) && (kind != Gap || r.state != finished) {
			return errcode.New(kerr.InvalidRecordState,
				"This member does not hold offset %d: its lock has expired, or it has been acknowledged already.", max(first, r.first))
		}
	}
	return nil
}

func (w *Window) acknowledge(r *run, kind int8, now time.Time) {
	switch kind {
	case Renew:
		r.expires = now.Add(w.Rules.LockDuration)
	case Release:
		w.release(r)
	case Reject:
		w.archive(r, rejected)
	default:
		r.status = status{state: finished}
		w.changes++
	}
}

func (w *Window) release(r *run) {
	if int(r.deliveries) >= w.Rules.DeliveryLimit {
		w.archive(r, exhausted)
		return
	}
	r.status = status{deliveries: r.deliveries, cohort: r.cohort}
	w.changes++
}

func (w *Window) archive(r *run, cause state) {
	if r.status = (status{state: cause, deliveries: r.deliveries}); !w.Rules.DeadLetters {
		r.status = status{state: finished}
	}
	w.changes++
}

// ReleaseAll releases every record that a member holds.
func (w *Window) ReleaseAll(member string) {
	w.releaseIf(func(s status) bool { return s.member == member })
}

// Expire releases the records whose locks have run out.
func (w *Window) Expire(now time.Time) {
	w.releaseIf(func(s status) bool { return !s.expires.After(now) })
}

func (w *Window) releaseIf(due func(status) bool) {
	before := w.changes
	for i := range w.runs {
		if r := &w.runs[i]; r.state == acquired && due(r.status) {
			w.release(r)
		}
	}
	if w.changes != before {
		w.settle()
	}
}

// Holds reports whether a member holds any record.
func (w *Window) Holds(member string) bool {
	return slices.ContainsFunc(w.runs, func(r run) bool { return r.heldBy(member) })
}

// Deadline returns when the first lock runs out, or the zero time.
func (w *Window) Deadline() (first time.Time) {
	for _, r := range w.runs {
		if r.state == acquired && (first.IsZero() || r.expires.Before(first)) {
			first = r.expires
		}
	}
	return first
}

// Failed is a range of records that are owed dead letters.
type Failed struct {
	First, End int64
	Deliveries int16
	// Rejected is set if a member rejected them. Otherwise they reached the delivery limit.
	Rejected bool
}

// Archiving lists the records that are owed dead letters.
func (w *Window) Archiving() (owed []Failed) {
	for _, r := range w.runs {
		if r.archiving() {
			owed = append(owed, Failed{First: r.first, End: r.end, Deliveries: r.deliveries, Rejected: r.state == rejected})
		}
	}
	return owed
}

// Archived finishes the records below end that were among those owed. Written says that
// their letters are safe; otherwise the group no longer wants any.
func (w *Window) Archived(owed []Failed, end int64, written bool) {
	for _, f := range owed {
		runs := w.within(f.First, min(f.End, end))
		for i := range runs {
			if r := &runs[i]; r.archiving() {
				r.status = status{state: finished}
				w.changes++
				if written {
					w.totals.DeadLetters += r.end - r.first
				}
			}
		}
	}
	w.settle()
}
