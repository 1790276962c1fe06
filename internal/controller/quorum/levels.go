package quorum

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// RaftStore is a Store whose controllers keep the metadata themselves. They need
// not be brokers, so the metadata does not say which release they run, and they
// may lose it with their disks.
type RaftStore interface {
	// FoundingLevel returns the highest cluster level that all first voters knew.
	FoundingLevel() int16
	// AskLevels asks every voter and learner for the highest level that it knows.
	AskLevels(ctx context.Context) []controller.MemberLevel
	// CalledByBroker says that a broker of an existing cluster seeks its
	// controller here. It returns an error if this node has lost that cluster.
	CalledByBroker(clusterID string) error
}

func (s *Server) foundingLevel() int16 {
	if store, ok := s.store.(RaftStore); ok {
		return store.FoundingLevel()
	}
	return metadata.MaxLevel
}

// updateFeatures asks the other controllers first if the cluster level is to rise.
// That is done on the request's goroutine, so that no other decision waits for them.
func (r *runner) updateFeatures(ctx context.Context, e controller.Admin, request *kmsg.UpdateFeaturesRequest) outcome {
	raises := slices.ContainsFunc(request.FeatureUpdates, func(u kmsg.UpdateFeaturesRequestFeatureUpdate) bool {
		return u.Feature == metadata.LevelFeature && u.MaxVersionLevel > r.feed.current().Level()
	})
	if store, ok := r.server.store.(RaftStore); ok && raises {
		if e.Members = store.AskLevels(ctx); len(e.Members) == 0 { // The store is closing.
			return outcome{err: kerr.NotController}
		}
	}
	return r.submit(ctx, handling(e))
}

// ReachableLevel returns the highest cluster level that every broker of the image
// and every controller of a status from Client.Describe is known to support.
func (s Status) ReachableLevel(image *metadata.Image) int16 {
	level := metadata.MaxLevel
	for b := range image.Brokers() {
		level = min(level, b.MaxLevel)
	}
	for _, m := range s.Controllers {
		level = min(level, m.MaxLevel)
	}
	return level
}
