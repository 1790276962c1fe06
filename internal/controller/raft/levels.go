package raft

import (
	"context"
	"sync"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// knownLevel returns the highest cluster level that the greeting's sender knows.
func (g greeting) knownLevel() int16 { return max(g.MaxLevel, metadata.Level1) }

// FoundingLevel implements quorum.RaftStore.
func (s *Store) FoundingLevel() int16 { return max(s.applied.Load().foundingLevel, metadata.Level1) }

// AskLevels implements quorum.RaftStore. It asks anew each time, since a node may
// have gone back to an older release.
func (s *Store) AskLevels(ctx context.Context) []controller.MemberLevel {
	members := s.Describe().Controllers
	levels := make([]controller.MemberLevel, len(members))
	var wg sync.WaitGroup
	for i, m := range members {
		levels[i].ID = m.ID
		wg.Go(func() {
			if g, err := s.greet(ctx, m.ID, m.Address); err == nil {
				levels[i].MaxLevel = g.knownLevel()
			}
		})
	}
	wg.Wait()
	return levels
}
