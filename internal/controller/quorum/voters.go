package quorum

import (
	"context"
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (s *Server) electorate(clusterID *string) (Electorate, error) {
	electorate, ok := s.store.(Electorate)
	if !ok {
		return nil, errcode.New(kerr.UnsupportedVersion, "This cluster keeps its metadata in ZooKeeper, and has no voters to change.")
	}
	if own := s.store.Describe().ClusterID; clusterID != nil && *clusterID != own {
		return nil, errcode.New(kerr.InconsistentClusterID, "This is cluster %s, not %s.", own, *clusterID)
	}
	return electorate, nil
}

func (s *Server) addVoter(ctx context.Context, request *kmsg.AddRaftVoterRequest) error {
	electorate, err := s.electorate(request.ClusterID)
	if err != nil {
		return err
	}
	names := s.config().ControllerListeners
	for _, l := range request.Listeners {
		if len(names) > 0 && l.Name == names[0] {
			return electorate.AddVoter(ctx, request.VoterID, net.JoinHostPort(l.Host, strconv.Itoa(int(l.Port))))
		}
	}
	return errcode.New(kerr.InvalidRequest, "The new controller must have the listener that the others use: the first of %v.", names)
}

func (s *Server) removeVoter(ctx context.Context, request *kmsg.RemoveRaftVoterRequest) error {
	electorate, err := s.electorate(request.ClusterID)
	if err != nil {
		return err
	}
	return electorate.RemoveVoter(ctx, request.VoterID)
}
