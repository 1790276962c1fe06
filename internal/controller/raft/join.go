package raft

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// joinInterval is how often a first voter with no log looks for a cluster that lacks it.
const joinInterval = time.Second

// joinReply tells a controller that asked to join where else to ask.
type joinReply struct {
	Leader string `json:"leader,omitempty"`
}

func (s *Store) serveJoin(ctx context.Context, m member) (joinReply, error) {
	current := s.Describe()
	if current.Leader == s.id.Node {
		return joinReply{}, s.AddVoter(ctx, m.Node, m.Address)
	}
	i := slices.IndexFunc(current.Controllers, func(c status.Member) bool { return c.ID == current.Leader })
	if i < 0 {
		return joinReply{}, kerr.NotController
	}
	return joinReply{Leader: current.Controllers[i].Address}, nil
}

// askToJoin asks the bootstrap servers to add this node, until it has a log. A
// controller that was removed keeps its log, and so stays out.
func (s *Store) askToJoin(ctx context.Context) {
	for start := time.Now(); s.applied.Load().index == 0; {
		for _, address := range s.config.Quorum.BootstrapServers {
			s.requestJoin(ctx, address)
		}
		if wait.Sleep(ctx, quorum.Backoff(start)) != nil {
			return
		}
	}
}

// joinAsNamed adds a first voter to a cluster that was founded without it, once a
// member's settings name it too. Its own are not enough: it may have been removed. A
// node with a seed is there to found a quorum.
func (s *Store) joinAsNamed(ctx context.Context) {
	for s.seed == nil && wait.Sleep(ctx, joinInterval) == nil && s.applied.Load().index == 0 {
		for _, v := range s.firstVoters {
			g, err := s.askNodeInfo(ctx, v.ID, v.Address)
			if err == nil && g.Founded && slices.Contains(g.FirstVoters, s.id.Node) && !conflict(g.ClusterID, s.expected) && s.applied.Load().index == 0 {
				s.requestJoin(ctx, v.Address)
			}
		}
	}
}

func (s *Store) requestJoin(ctx context.Context, address string) {
	var reply joinReply
	err := s.call(ctx, address, apikey.JoinQuorum, member{s.id, s.address}, &reply)
	if err == nil && reply.Leader != "" {
		err = s.call(ctx, reply.Leader, apikey.JoinQuorum, member{s.id, s.address}, &reply)
	}
	if errors.Is(err, kerr.InconsistentClusterID) {
		s.stop(err)
	}
}
