package replica

import (
	"math"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

func TestBatchRulesBoundTimestamps(t *testing.T) {
	got := batchRules(&config.Topic{TimestampBeforeMax: config.Forever, TimestampAfterMax: time.Second}, time.UnixMilli(5000))
	if want := (batch.Rules{Now: 5000, Earliest: math.MinInt64, Latest: 6000}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
