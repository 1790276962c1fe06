package quorum

import (
	"context"
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (s *Server) voterSet(clusterID *string) (VoterSet, error) {
	voterSet, ok := s.store.(VoterSet)
	if !ok {
		return nil, errcode.New(kerr.UnsupportedVersion, "This cluster keeps its metadata in ZooKeeper, and has no voters to change.")
	}
	if own := s.store.Describe().ClusterID; clusterID != nil && *clusterID != own {
		return nil, errcode.New(kerr.InconsistentClusterID, "This is cluster %s, not %s.", own, *clusterID)
	}
	return voterSet, nil
}

func (s *Server) addVoter(ctx context.Context, request *kmsg.AddRaftVoterRequest) error {
	voterSet, err := s.voterSet(request.ClusterID)
	if err != nil {
		return err
	}
	names := s.config().ControllerListeners
	for _, l := range request.Listeners {
		if len(names) > 0 && l.Name == names[0] {
			return voterSet.AddVoter(ctx, request.VoterID, net.JoinHostPort(l.Host, strconv.Itoa(int(l.Port))))
		}
	}
	return errcode.New(kerr.InvalidRequest, "The new controller must have the listener that the others use: the first of %v.", names)
}

func (s *Server) removeVoter(ctx context.Context, request *kmsg.RemoveRaftVoterRequest) error {
	voterSet, err := s.voterSet(request.ClusterID)
	if err != nil {
		return err
	}
	return voterSet.RemoveVoter(ctx, request.VoterID)
}
