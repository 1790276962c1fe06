package dev

import (
	"io"
	"testing"
)

func TestReadNeverPassesAcknowledged(t *testing.T) {
	var tally tally
	expect := func(want counts) {
		t.Helper()
		if got := tally.snapshot(); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	early, late, lost := tally.send(), tally.send(), tally.send()
	tally.consumed(early)
	tally.consumed(early)
	expect(counts{readAgain: 1})
	tally.answered(early, nil)
	tally.answered(late, nil)
	tally.answered(lost, io.EOF)
	expect(counts{acknowledged: 2, read: 1, readAgain: 1, failed: 1})
	tally.consumed(late)
	tally.consumed(late)
	tally.consumed(lost)
	expect(counts{acknowledged: 2, read: 2, readAgain: 2, failed: 1})
}
