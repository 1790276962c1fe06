package raft

import (
	"context"
	"fmt"
	"sync"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
)

// knownLevel returns the highest cluster level that the node knows.
func (g nodeInfo) knownLevel() int16 { return max(g.MaxLevel, metadata.Level1) }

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
			if g, err := s.askNodeInfo(ctx, m.ID, m.Address); err == nil {
				levels[i].MaxLevel = g.knownLevel()
			}
		})
	}
	wg.Wait()
	return levels
}

// nodeInfo is what a controller says about itself.
type nodeInfo struct {
	identity
	// Founded says that it holds a cluster's log.
	Founded bool `json:"founded"`
	// HadCluster says that it held one before, holds a cluster's partitions, or has a Caller.
	HadCluster bool `json:"veteran"`
	// Caller is a node of an existing cluster that takes it for its controller.
	Caller string `json:"caller,omitempty"`
	// Listening says that such a node may yet call.
	Listening bool `json:"listening,omitempty"`
	// MaxLevel is the highest cluster level that it knows. Releases of level 1 leave it out.
	MaxLevel    int16   `json:"maxLevel,omitempty"`
	Seeded      bool    `json:"seeded"`
	ClusterID   string  `json:"clusterId"`
	FirstVoters []int32 `json:"firstVoters"`
	// Source and ReachesVoters are those of migration.Voter.
	Source        string `json:"source,omitempty"`
	ReachesVoters bool   `json:"reachesVoters,omitempty"`
}

func (s *Store) nodeInfo(ctx context.Context) (nodeInfo, error) {
	g := nodeInfo{identity: s.id, HadCluster: s.hadCluster, Seeded: s.seed != nil, ClusterID: s.clusterID(), FirstVoters: voterIDs(s.firstVoters)}
	g.MaxLevel, g.Listening = metadata.MaxLevel, s.listening()
	if caller := s.caller.Load(); caller != nil {
		g.HadCluster, g.Caller = true, *caller
	}
	s.describeMigration(&g)
	founded := make(chan bool, 1)
	s.post(func(l *loop) { founded <- l.founded() })
	var err error
	g.Founded, err = receive(ctx, s, founded)
	return g, err
}

// askNodeInfo asks the controller at an address who it is.
func (s *Store) askNodeInfo(ctx context.Context, id int32, address string) (g nodeInfo, err error) {
	if id == s.id.Node {
		return s.nodeInfo(ctx)
	}
	if err = s.call(ctx, address, apikey.GreetController, struct{}{}, &g); err != nil {
		return g, fmt.Errorf("controller %d does not answer at %s: %w", id, address, err)
	}
	if g.Node != id {
		return g, fmt.Errorf("the controller at %s is node %d, not %d", address, g.Node, id)
	}
	return g, nil
}
