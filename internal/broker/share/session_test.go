package share

import "testing"

func TestRemovedItemsDoNotPileUpInTheDueList(t *testing.T) {
	var due dueList
	kept := &item{Key: jobs(0)}
	due.add(kept)
	for range 100 {
		due.add(&item{Key: jobs(1)})
		due.prune(map[Key]*item{kept.Key: kept})
	}
	if n := due.begin(); n > 2 || due.pop() != kept {
		t.Errorf("%d items are due, and the first must be the session's only one", n)
	}
}
