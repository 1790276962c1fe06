package replica

import (
	"slices"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// A replica is throttled if its topic lists it and the broker has a rate (KIP-73), or if an
// automatic move is adding it. The second needs no setting, so none can be left behind.

func addedAutomatically(state *metadata.Partition, follower int32) bool {
	return state.Automatic && slices.Contains(state.Adding, follower)
}

func (v *view) throttlesFollower(index, follower int32, state *metadata.Partition, topic *config.Topic) bool {
	return addedAutomatically(state, follower) || v.config.Replication.FollowerThrottle != config.Unlimited && topic.FollowerThrottled.Has(index, follower)
}

func (v *view) throttlesLeader(index, leader, follower int32, state *metadata.Partition, topic *config.Topic) bool {
	return addedAutomatically(state, follower) || v.config.Replication.LeaderThrottle != config.Unlimited && topic.LeaderThrottled.Has(index, leader)
}
