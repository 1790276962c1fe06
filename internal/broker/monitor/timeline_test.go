package monitor

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func TestManyElectionsDoNotPushOutTheirCause(t *testing.T) {
	timeline := NewTimeline(1)
	log := slog.New(timeline.Handler())
	log.Warn("fenced", event.Broker.Attr())
	log.Info("no event")
	for i := range 3 * keptEvents {
		log.Info(fmt.Sprint("elected ", i), event.Election.Attr(), "topic", "orders", "partition", i)
	}
	all := timeline.since(time.Time{})
	if len(all) != keptEvents+1 || all[0].Message != "fenced" || all[1].Kind != status.Gap || timeline.Count(event.Election) != 3*keptEvents {
		t.Fatalf("kept %d events, from %+v", len(all), all[0])
	}
	if unseen := timeline.since(all[len(all)-2].Time); len(unseen) != 1 || unseen[0].Partition != 3*keptEvents-1 {
		t.Errorf("after the last but one came %+v", unseen)
	}
}
