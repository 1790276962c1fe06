package quorum

import (
	"context"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// surveyTimeout is how long a broker may take to list its replicas.
const surveyTimeout = 10 * time.Second

// background implements controller.Options.Background. The goroutine is the server's, so
// that this node's next term does not wait for it, and its result gives way to the brokers' requests.
func (r *activeController) background(compute func() controller.Event) {
	r.server.wg.Go(func() { r.enqueue(r.ctx, r.requests, handling(compute())) })
}

// survey implements controller.Options.Survey.
func (r *activeController) survey(image *metadata.Image) map[int32]status.Summary {
	ctx, cancel := context.WithTimeout(r.ctx, surveyTimeout)
	defer cancel()
	var mu sync.Mutex
	var wg sync.WaitGroup
	answers := map[int32]status.Summary{}
	for b := range image.Brokers() {
		if !b.Active() || r.server.toBrokers == nil {
			continue
		}
		wg.Go(func() {
			peer := wire.NewPeer(r.server.toBrokers(b.InterBrokerListener), b.InternalAddress())
			defer peer.Close()
			var summary status.Summary
			// A release of level 1 answers without loads.
			if err := wire.CallJSON(ctx, peer, apikey.InspectSummary, status.SummaryRequest{Loads: true}, &summary); err == nil && summary.Loads != nil {
				mu.Lock()
				defer mu.Unlock()
				answers[b.ID] = summary
			}
		})
	}
	wg.Wait()
	return answers
}
