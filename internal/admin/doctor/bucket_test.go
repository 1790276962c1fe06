package doctor

import (
	"slices"
	"testing"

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
