package raft

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// bootstrapWarnAfter is how long a node waits for the other first voters before it logs a
// warning.
const bootstrapWarnAfter = 5 * time.Second

func voterIDs(voters []config.Voter) []int32 {
	var ids []int32
	for _, v := range voters {
		ids = append(ids, v.ID)
	}
	return ids
}

// bootstrap runs on a first voter until it holds a log. One voter founds the cluster
// by writing its first snapshot; the others get that from Raft.
func (s *Store) bootstrap(ctx context.Context) {
	if s.seed == nil && s.applied.Load().index == 0 && wait.Sleep(ctx, time.Until(s.listenUntil)) != nil {
		return
	}
	start, warned := time.Now(), false
	for s.applied.Load().index == 0 {
		err := s.tryBootstrap(ctx)
		if s.hadCluster && s.seed == nil && s.alone() && !s.calledByMember.Load() {
			s.stop(fmt.Errorf("metadata log %s: %w", s.path(logName), errLogMissing))
		}
		if err != nil && !warned && time.Since(start) > bootstrapWarnAfter {
			warned = true
			s.logger.Warn("This controller has no metadata yet. A new cluster starts once all of its first voters run with empty disks.", "waiting", err)
		}
		select {
		case <-time.After(quorum.Backoff(start)):
		case <-s.hasLog:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (s *Store) tryBootstrap(ctx context.Context) error {
	var infos []nodeInfo
	for _, v := range s.firstVoters {
		g, err := s.askNodeInfo(ctx, v.ID, v.Address)
		if err != nil {
			return err
		}
		infos = append(infos, g)
	}
	founder, err := chooseFounder(infos)
	if err != nil || founder != s.id.Node {
		return err
	}
	first := s.firstState(infos)
	if i := slices.IndexFunc(infos, func(g nodeInfo) bool { return g.knownLevel() < first.image.Level() }); i >= 0 {
		return fmt.Errorf("the release of controller %d lacks cluster level %d: upgrade it", infos[i].Node, first.image.Level())
	}
	return s.onLoop(ctx, func(l *loop) error {
		if l.founded() {
			return nil
		}
		s.logger.Info(fmt.Sprintf("Cluster %s was founded by controllers %v.", first.image.ClusterID, voterIDs(s.firstVoters)), event.Controller.Attr())
		return l.install(first)
	})
}

// chooseFounder takes the answers of all first voters, by id. The founder is
// the first that holds a seed, or else the first.
func chooseFounder(infos []nodeInfo) (int32, error) {
	founder := infos[max(0, slices.IndexFunc(infos, func(g nodeInfo) bool { return g.Seeded }))]
	clusterID := founder.ClusterID
	for _, g := range infos {
		switch {
		case g.Founded:
			return 0, fmt.Errorf("controller %d belongs to cluster %s, whose active controller has yet to take this one in; "+
				"if this one is new, name it among the voters in the other controllers' files, and restart them", g.Node, g.ClusterID)
		case g.Caller != "" && !founder.Seeded:
			return 0, fmt.Errorf("%s has called controller %d: start that cluster's other controllers, or restore its metadata; "+
				"to found a new cluster, stop all of its nodes and restart this controller", g.Caller, g.Node)
		case g.Listening && !founder.Seeded:
			return 0, fmt.Errorf("controller %d still listens for nodes of an existing cluster", g.Node)
		case g.HadCluster && !founder.Seeded:
			return 0, fmt.Errorf("node %d holds data of an earlier cluster: bring that cluster's metadata back, or run `tidemark controllers recover`", g.Node)
		case conflict(g.ClusterID, clusterID):
			return 0, fmt.Errorf("node %d expects cluster %s, and another expects %s", g.Node, g.ClusterID, clusterID)
		case len(g.FirstVoters) > 0 && !slices.Equal(g.FirstVoters, founder.FirstVoters):
			return 0, fmt.Errorf("nodes %d and %d name different first voters, %v and %v", founder.Node, g.Node, founder.FirstVoters, g.FirstVoters)
		case g.ClusterID != "":
			clusterID = g.ClusterID
		}
	}
	return founder.Node, nil
}

// firstState returns the snapshot that a new cluster's log begins with.
func (s *Store) firstState(infos []nodeInfo) *state {
	cluster := &metadata.ClusterRecord{ID: metadata.NewClusterID()}
	first := &state{index: 1, term: 1, conf: &pb.ConfState{}, members: map[int32]member{}, foundingLevel: metadata.MaxLevel}
	_, _ = rand.Read(first.foundingID[:]) // Never fails.
	for i, g := range infos {
		first.foundingLevel = min(first.foundingLevel, g.knownLevel())
		first.members[g.Node] = member{identity: g.identity, Address: s.firstVoters[i].Address}
		first.conf.Voters = append(first.conf.Voters, g.raftID())
		if g.ClusterID != "" {
			cluster.ID = g.ClusterID
		}
	}
	first.image, _ = metadata.Empty().Apply([]metadata.Record{cluster})
	if s.seed != nil {
		first.index, first.term, first.image = s.seed.index, s.seed.term, s.seed.image
	}
	return first
}
