package coordinator

import (
	"slices"
	"testing"
	"time"
)

func TestPartitionForMatchesJava(t *testing.T) {
	for key, want := range map[string]int32{
		"":                   0,
		"hello":              99162322 % 50,
		"my-group":           1906497762 % 50, // the hash is negative
		"\U0001F600":         1772899 % 50,    // two UTF-16 units
		"polygenelubricants": 0,               // the hash is the least int32
	} {
		if got := PartitionFor(key, 50); got != want {
			t.Errorf("PartitionFor(%q) = %d, want %d", key, got, want)
		}
	}
}

func TestDeadlinesOnlyMoveEarlier(t *testing.T) {
	var d Deadlines
	at := func(s int64) time.Time { return time.Unix(s, 0) }
	d.Schedule("a", at(5))
	d.Schedule("b", at(4))
	d.Schedule("b", at(9))
	d.Schedule("a", at(3))
	d.Schedule("forgotten", at(1))
	d.Schedule("later", at(7))
	d.Schedule("never", time.Time{})
	d.Forget("forgotten")
	if got := slices.Collect(d.Due(at(4))); !slices.Equal(got, []string{"a", "b"}) || d.Next() != at(7) {
		t.Errorf("due %v, next %v", got, d.Next())
	}
}
