package inflight

import (
	"encoding/binary"
	"errors"
	"math"
)

// Snapshot is what is stored of a Window. Locks are left out: a record that is held
// is stored as it was before, so an attempt that a failover cuts short does not count.
type Snapshot struct {
	Start int64
	// Runs has, for each run from Start on, its length and then its delivery
	// count times four plus its state, both as unsigned varints.
	Runs []byte `json:",omitempty"`
	Totals
}

const stateBits = 2

// Snapshot returns the whole of what is to be stored.
func (w *Window) Snapshot() Snapshot {
	s := Snapshot{Start: w.start, Totals: w.totals}
	var length, code uint64
	flush := func() {
		if length > 0 {
			s.Runs = binary.AppendUvarint(binary.AppendUvarint(s.Runs, length), code)
		}
	}
	for _, r := range w.runs {
		if r.state == acquired {
			r.status = r.beforeAcquisition()
		}
		if next := uint64(r.deliveries)<<stateBits | uint64(r.state); next != code {
			flush()
			length, code = 0, next
		}
		length += uint64(r.end - r.first)
	}
	if code != 0 {
		flush()
	}
	return s
}

var errSnapshot = errors.New("the stored state of a share partition is malformed")

// Restore returns the window of a snapshot. Set its Rules before use.
func Restore(s Snapshot) (*Window, error) {
	if s.Start < 0 {
		return nil, errSnapshot
	}
	w := &Window{start: s.Start, totals: s.Totals}
	for data := s.Runs; len(data) > 0; {
		length, n := binary.Uvarint(data)
		if n <= 0 {
			return nil, errSnapshot
		}
		code, m := binary.Uvarint(data[n:])
		first := w.End()
		if m <= 0 || length == 0 || length > uint64(math.MaxInt64-first) || code>>stateBits >= math.MaxInt16 {
			return nil, errSnapshot
		}
		r := run{first, first + int64(length), status{state: state(code & (1<<stateBits - 1)), deliveries: int16(code >> stateBits)}}
		if r.state == available && r.deliveries > 0 {
			r.cohort = int32(min(length, math.MaxInt32))
		}
		w.runs, data = append(w.runs, r), data[n+m:]
	}
	w.settle()
	return w, nil
}
