package inflight

import (
	"math"
	"time"
)

// maxRounding bounds the records that rounding up to a whole batch may add to a fetch.
const maxRounding = 10_000

// Plan is the range of offsets to read for a fetch.
type Plan struct {
	First, End int64
	// Exact forbids rounding End up to the end of its batch.
	Exact bool
}

// Batch is the offsets of one batch in the log.
type Batch struct {
	First, End int64
	// Skip is set if it has nothing to deliver: it is a marker, aborted or empty.
	Skip bool
}

// Acquired is a range of records that a member now holds.
type Acquired struct {
	First, Last int64
	Deliveries  int16
}

// Plan says what to read for up to maxRecords records. It returns false if nothing can
// be delivered until some of the records that are out have come back.
func (w *Window) Plan(maxRecords int, exact bool) (Plan, bool) {
	p, found := Plan{Exact: exact}, false
	for i := 0; i <= len(w.runs); i++ {
		r, ok := w.deliverable(i)
		if !ok {
			continue
		}
		isolated := w.isolation(r.status)
		if !found {
			if isolated > 0 {
				return Plan{First: r.first, End: min(r.end, r.first+min(isolated, int64(maxRecords))), Exact: true}, true
			}
			p.First, found = r.first, true
		}
		if isolated > 0 || r.first-p.First >= int64(maxRecords) {
			break
		}
		p.End = r.first + min(r.end-r.first, int64(maxRecords)-(r.first-p.First))
	}
	return p, found
}

// deliverable returns what may be delivered of run i. Past the last run, that is the rest of the log.
func (w *Window) deliverable(i int) (run, bool) {
	r := run{first: w.End(), end: math.MaxInt64}
	if i < len(w.runs) {
		r = w.runs[i]
	}
	if r.deliveries == 0 && r.end-w.start > int64(w.Rules.MaxLocks) {
		r.end = w.start + int64(w.Rules.MaxLocks)
	}
	return r, r.state == available && r.first < r.end
}

// isolation returns how many records that keep failing may go out together, or 0 if
// these have not failed that often. From half the delivery limit on, each attempt
// halves the number, and the last is made singly. So a record that crashes its
// worker does not take its neighbours with it.
func (w *Window) isolation(s status) int64 {
	limit, attempts := w.Rules.DeliveryLimit, int(s.deliveries)
	from := max(2, (limit+1)/2)
	switch {
	case attempts < from:
		return 0
	case attempts >= limit-1:
		return 1
	default:
		return max(1, int64(s.cohort)>>(attempts-from+1))
	}
}

// Acquire locks records to a member. The batches are what the log has from p.First
// on, in order; offsets that none of them covers were compacted away.
func (w *Window) Acquire(member string, p Plan, batches []Batch, now time.Time) []Acquired {
	defer w.settle()
	next, end := p.First, p.First
	for _, b := range batches {
		w.skip(next, b.First)
		if next = b.End; b.Skip {
			w.skip(b.First, b.End)
		} else if b.First < p.End {
			end = b.End
		}
	}
	if p.Exact {
		end = min(end, p.End)
	}
	end = min(end, p.End+maxRounding)

	var got []Acquired
	runs := w.within(p.First, end)
	for i := range runs {
		r := &runs[i]
		if r.state != available {
			continue
		}
		isolated := w.isolation(r.status) > 0
		if isolated && (r.first != p.First || !p.Exact) {
			break
		}
		if r.deliveries == 0 {
			r.cohort = int32(min(end-p.First, math.MaxInt32))
		} else {
			w.totals.Redeliveries += r.end - r.first
			w.changes++
		}
		r.state, r.member, r.expires = acquired, member, now.Add(w.Rules.LockDuration)
		r.deliveries++
		if last := len(got) - 1; last >= 0 && got[last].Last+1 == r.first && got[last].Deliveries == r.deliveries {
			got[last].Last = r.end - 1
		} else {
			got = append(got, Acquired{First: r.first, Last: r.end - 1, Deliveries: r.deliveries})
		}
	}
	return got
}

// Unacquire takes back records of which their member was never told. It does not count as an attempt.
func (w *Window) Unacquire(member string, records []Acquired) {
	for _, a := range records {
		runs := w.within(a.First, a.Last+1)
		for i := range runs {
			r := &runs[i]
			if !r.heldBy(member) || r.deliveries != a.Deliveries {
				continue
			}
			if r.status = r.beforeAcquisition(); r.deliveries > 0 {
				w.totals.Redeliveries -= r.end - r.first
				w.changes++
			}
		}
	}
	w.settle()
}

func (s status) heldBy(member string) bool { return s.state == acquired && s.member == member }

func (s status) beforeAcquisition() status {
	if s.deliveries == 1 {
		return status{}
	}
	return status{deliveries: s.deliveries - 1, cohort: s.cohort}
}
