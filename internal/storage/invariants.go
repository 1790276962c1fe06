package storage

import (
	"fmt"
	"slices"

	"github.com/tidemark-log/tidemark/internal/base/invariants"
)

// checkInvariants panics unless the log's offsets are in order. It runs after every change to them.
func (l *logState) checkInvariants() {
	if !invariants.Enabled() {
		return
	}
	o, end := l.offsets, l.active().End()
	if !slices.IsSorted([]int64{l.segments[0].Base, o.Start, o.HighWatermark, end.Offset}) || o.Flushed > end.Offset {
		panic(fmt.Sprintf("%s holds %d..%d, but has the offsets %+v", l.name.folder(), l.segments[0].Base, end.Offset, o))
	}
	if n := len(l.epochs); n > 0 && l.epochs[n-1].Start > end.Offset {
		panic(fmt.Sprintf("%s ends at %d, but has the leader epochs %v", l.name.folder(), end.Offset, l.epochs))
	}
	if n := len(l.tail); n > 0 && l.tail[n-1].Boundary != end {
		panic(fmt.Sprintf("%s ends at %v, but its tail at %v", l.name.folder(), end, l.tail[n-1].Boundary))
	}
	if invariants.Expensive {
		l.checkSegments()
	}
}

// checkSegments panics unless each segment is in use, and starts where the one before ends.
func (l *logState) checkSegments() {
	for i := 0; invariants.Enabled() && i < len(l.segments); i++ {
		if seg := l.segments[i]; seg.removed || i > 0 && seg.Base != l.segments[i-1].Next {
			panic(fmt.Sprintf("segment %d of %s is out of place: %+v", i, l.name.folder(), seg.Summary))
		}
	}
}
