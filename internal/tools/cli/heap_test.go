package cli

import "testing"

func TestALargeHeapGetsLessRoomForGarbage(t *testing.T) {
	for liveMiB, want := range map[uint64]int{0: 100, 96: 100, 192: 50, 320: 30, 64 << 10: 30} {
		if got := gcPercent(liveMiB << 20); got != want {
			t.Errorf("with %d MiB in use GOGC is %d, want %d", liveMiB, got, want)
		}
	}
}
