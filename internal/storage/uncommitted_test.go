package storage

import (
	"slices"
	"testing"
)

func TestUncommittedRecordsAreKeptWithinABound(t *testing.T) {
	r := newRig(t)
	r.fill(35)
	committed, err := r.TruncateTo(30, true)
	r.ok(err)
	var cuts []string
	for _, offset := range []int64{23, 10, 7} {
		before := r.bytes()
		aside, err := r.TruncateUncommitted(offset)
		r.ok(err)
		expect(t, "log and tail together", slices.Concat(r.bytes(), r.content(r.filesIn(aside, ".log")...)), before)
		cuts = append(cuts, aside)
	}
	prune := func(limit int64) []string {
		deleted, err := r.Log.store.PruneUncommitted(limit)
		r.ok(err)
		return deleted
	}
	expect(t, "deleted while there is room", len(prune(1<<30)), 0)
	expect(t, "deleted for room", prune(3*asideOverhead), cuts[:1])
	expect(t, "deleted without any room", prune(0), cuts[1:2])
	for _, kept := range []string{committed, cuts[2]} {
		expect(t, "records in "+kept, len(r.content(r.filesIn(kept, ".log")...)) > 0, true)
	}
}
