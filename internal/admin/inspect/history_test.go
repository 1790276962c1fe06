package inspect

import (
	"slices"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func TestAFailureDoesNotRewriteTheHistory(t *testing.T) {
	summary := func(records ...int64) (s status.Summary) {
		for _, n := range records {
			s.Samples = append(s.Samples, status.Sample{RecordsIn: n})
		}
		return s
	}
	var h History
	now := time.Unix(1e9, 0)
	step := func(summaries map[int32]status.Summary, want ...int64) {
		t.Helper()
		now = now.Add(status.SampleInterval)
		h.Add(summaries, now)
		if sum := h.Sum(now); len(sum) != minSamples || !slices.Equal(sum[len(sum)-len(want):], summary(want...).Samples) {
			t.Errorf("got %v, want it to end in %v", sum, want)
		}
	}
	step(map[int32]status.Summary{1: summary(1, 2), 2: summary(10, 20)}, 0, 11, 22)
	step(map[int32]status.Summary{1: summary(1, 2, 3)}, 0, 11, 22, 3)
	step(map[int32]status.Summary{1: summary(1, 2, 3, 4), 2: summary(40)}, 0, 11, 22, 3, 44)
	step(map[int32]status.Summary{1: summary(1, 2, 3, 4, 5), 2: summary(40, 50)}, 0, 11, 22, 3, 44, 55)
}
