package console

import (
	"context"
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// freshFor is how long an answer from the other nodes is used again, so that
// many open pages cost the cluster no more than one.
const freshFor = 400 * time.Millisecond

// surveys holds the latest survey, and the traffic that all so far have told of.
type surveys struct {
	mu      vfs.Mutex
	latest  *inspect.Survey
	taken   time.Time
	history inspect.History
}

func (s *surveys) get(ctx context.Context, cluster *inspect.Cluster) *inspect.Survey {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.taken) > freshFor {
		// Others will use the survey, so this visitor's leaving must not cut it short.
		s.latest, s.taken = cluster.Survey(context.WithoutCancel(ctx), s.latest), time.Now()
		s.history.Add(s.latest.Summaries, s.taken)
	}
	return s.latest
}

func (s *surveys) samples() []inspect.Sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.history.Sum(s.taken)
}
