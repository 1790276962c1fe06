package inspect

import (
	"context"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// WithLoads returns a copy of a view in which each broker that answers has its Logs,
// of these topics or else of all. The others' Logs are nil.
func (c *Client) WithLoads(ctx context.Context, view *cluster.View, topics ...string) *cluster.View {
	answers := askEach(ctx, c, c.brokers(), apikey.InspectSummary, status.Inspector.Summary, func(int32) status.SummaryRequest {
		return status.SummaryRequest{Loads: true, Topics: topics}
	})
	loaded := *view
	loaded.Brokers = make([]*cluster.Broker, len(view.Brokers))
	for i, b := range view.Brokers {
		loaded.Brokers[i] = new(*b)
		if loads := answers[b.ID].Loads; loads != nil {
			loaded.Brokers[i].SetLoads(loads)
		}
	}
	return &loaded
}
