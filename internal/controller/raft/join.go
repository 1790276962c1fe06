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
			var reply joinReply
			err := s.call(ctx, address, apikey.JoinQuorum, member{s.id, s.address}, &reply)
			if err == nil && reply.Leader != "" {
				err = s.call(ctx, reply.Leader, apikey.JoinQuorum, member{s.id, s.address}, &reply)
			}
			if errors.Is(err, kerr.InconsistentClusterID) {
				s.stop(err)
			}
		}
		if wait.Sleep(ctx, quorum.Backoff(start)) != nil {
			return
		}
	}
}
