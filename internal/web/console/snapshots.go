package console

import (
	"context"
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// cacheTTL is how long an answer from the other nodes is used again, so that
// many open pages cost the cluster no more than one.
const cacheTTL = 400 * time.Millisecond

// snapshots holds the latest snapshot, and the traffic history from all so far.
type snapshots struct {
	mu      vfs.Mutex
	latest  *inspect.Snapshot
	taken   time.Time
	history inspect.History
}

func (s *snapshots) get(ctx context.Context, client *inspect.Client) *inspect.Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.taken) > cacheTTL {
		// Others will use the snapshot, so the end of this request must not cut it short.
		s.latest, s.taken = client.Snapshot(context.WithoutCancel(ctx), s.latest), time.Now()
		s.history.Add(s.latest.Summaries, s.taken)
	}
	return s.latest
}

func (s *snapshots) samples() []status.Sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.history.Sum(s.taken)
}
