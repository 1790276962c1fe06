package inspect

import (
	"slices"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func elections(from, to int) (events []status.Event) {
	for i := from; i < to; i++ {
		events = append(events, status.Event{Time: time.Unix(100, int64(i)), Node: 1, Partition: int32(i)})
	}
	return events
}

func TestATimelineIsCopiedWholeAndOnce(t *testing.T) {
	const total = 2*status.EventsPerReply + 7
	var source, target Timeline
	source.add(1, elections(0, total), cursor{})
	target.add(1, elections(total-50, total), cursor{})
	for range 4 {
		reply := source.CopiedAfter(target.cursorsNow()[2].copied)
		target.add(2, reply.Events, cursor{copied: reply.Next})
	}
	if got := target.Events(); len(got) != total || !slices.Equal(got, source.Events()) {
		t.Errorf("the copy has %d events of %d, or in another order", len(got), total)
	}
}

func TestAFullTimelineMarksTheGapAndKeepsTheCause(t *testing.T) {
	var timeline Timeline
	timeline.add(1, []status.Event{{Time: time.Unix(99, 0), Message: "fenced", Partition: -1}}, cursor{})
	timeline.add(1, elections(0, keptOfPartitions+10), cursor{})
	timeline.add(2, elections(0, 10), cursor{}) // What was dropped does not come back from a peer, to push out newer events.
	events := timeline.Events()
	if tail := events[len(events)-3:]; len(events) != keptOfPartitions+2 || tail[0].Partition != 10 || tail[1].Kind != status.Gap || tail[2].Message != "fenced" {
		t.Errorf("kept %d events, down to %+v", len(events), tail)
	}
}
