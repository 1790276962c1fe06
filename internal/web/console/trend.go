package console

import (
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
)

// trend is measurements for a plot, oldest first.
type trend []trendPoint

type trendPoint struct {
	// Age is in seconds, so that the browser's clock does not matter.
	Age float64 `json:"age"`
	// Values is null where nothing could be measured.
	Values map[string]int64 `json:"values"`
}

// trendOf passes each point's values through shown, unless that is nil.
func trendOf(points []inspect.Point, shown func(map[string]int64) map[string]int64) trend {
	t := make(trend, len(points))
	for i, p := range points {
		t[i] = trendPoint{time.Since(p.Time).Round(100 * time.Millisecond).Seconds(), p.Values}
		if p.Values != nil && shown != nil {
			t[i].Values = shown(p.Values)
		}
	}
	return t
}
