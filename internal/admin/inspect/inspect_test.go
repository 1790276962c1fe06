package inspect

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
)

func TestAFailureDoesNotRewriteTheHistory(t *testing.T) {
	said := func(records ...int64) (s Summary) {
		for _, n := range records {
			s.Samples = append(s.Samples, Sample{RecordsIn: n})
		}
		return s
	}
	var h History
	now := time.Unix(1e9, 0)
	step := func(summaries map[int32]Summary, want ...int64) {
		t.Helper()
		now = now.Add(SampleInterval)
		h.Add(summaries, now)
		if sum := h.Sum(now); len(sum) != leastSamples || !slices.Equal(sum[len(sum)-len(want):], said(want...).Samples) {
			t.Errorf("got %v, want it to end in %v", sum, want)
		}
	}
	step(map[int32]Summary{1: said(1, 2), 2: said(10, 20)}, 0, 11, 22)
	step(map[int32]Summary{1: said(1, 2, 3)}, 0, 11, 22, 3)
	step(map[int32]Summary{1: said(1, 2, 3, 4), 2: said(40)}, 0, 11, 22, 3, 44)
	step(map[int32]Summary{1: said(1, 2, 3, 4, 5), 2: said(40, 50)}, 0, 11, 22, 3, 44, 55)
}

func TestManyElectionsDoNotPushOutTheirCause(t *testing.T) {
	timeline := NewTimeline(1)
	log := slog.New(timeline.Handler())
	log.Warn("fenced", event.Broker.Attr())
	log.Info("no event")
	for i := range 3 * keptEvents {
		log.Info(fmt.Sprint("elected ", i), event.Election.Attr(), "topic", "orders", "partition", i)
	}
	all := timeline.since(time.Time{})
	if len(all) != keptEvents+1 || all[0].Message != "fenced" || timeline.Count(event.Election) != 3*keptEvents {
		t.Fatalf("kept %d events, from %+v", len(all), all[0])
	}
	if unseen := timeline.since(all[len(all)-2].Time); len(unseen) != 1 || unseen[0].Partition != 3*keptEvents-1 {
		t.Errorf("after the last but one came %+v", unseen)
	}
}
