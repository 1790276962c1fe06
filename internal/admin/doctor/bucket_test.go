package doctor

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func TestBrokersThatNeedARestoresSourceAreNamed(t *testing.T) {
	view := &cluster.View{Brokers: []*cluster.Broker{{Bucket: &status.Bucket{}}, {Bucket: &status.Bucket{Restoring: 2}}, {}}}
	view.Brokers[1].ID = 7
	if got := restoring(view).Subjects; !slices.Equal(got, []string{"broker 7 has yet to copy 2 of its partitions"}) {
		t.Errorf("got %q", got)
	}
}

func TestABucketThatFailsIsSlowOrTrailsIsNamed(t *testing.T) {
	for want, health := range map[string]status.Bucket{
		"":                   {Delay: 9 * time.Second, Trailing: 2 * time.Minute, Interval: time.Minute},
		"AccessDenied":       {Error: "AccessDenied"},
		"has waited 10s":     {Delay: 10 * time.Second},
		"broker 0 by 2m1s, ": {Trailing: 2*time.Minute + time.Second, Interval: time.Minute},
	} {
		got := strings.Join(bucket(&cluster.View{Brokers: []*cluster.Broker{{State: cluster.Up, Bucket: &health}}})[0].Subjects, "")
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%+v gave %q, want %q", health, got, want)
		}
	}
}
