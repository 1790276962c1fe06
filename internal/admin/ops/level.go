package ops

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// NodeLevel is the highest cluster level that a broker or a controller knows.
type NodeLevel struct {
	ID   int32  `json:"id"`
	Role string `json:"role"`
	// MaxLevel is 0 for a controller that did not answer.
	MaxLevel int16 `json:"maxLevel"`
}

// Levels lists the brokers, and then the members of a Raft quorum.
func (s *Survey) Levels() []NodeLevel {
	levels := []NodeLevel{}
	for _, b := range s.Brokers {
		levels = append(levels, NodeLevel{b.ID, "broker", b.MaxLevel})
	}
	for _, c := range s.Controllers {
		if !s.ZooKeeper {
			levels = append(levels, NodeLevel{c.ID, "controller", c.MaxLevel})
		}
	}
	return levels
}

// ReachableLevel returns the highest cluster level that this program and all
// nodes are known to support.
func (s *Survey) ReachableLevel() int16 {
	if s.Level == 0 {
		return 0
	}
	level := metadata.MaxLevel
	for _, n := range s.Levels() {
		level = min(level, n.MaxLevel)
	}
	return max(level, s.Level)
}

// RaiseLevel raises the cluster level, or only checks that the controller would.
func (c *Client) RaiseLevel(ctx context.Context, level int16, validateOnly bool) error {
	req := kmsg.NewPtrUpdateFeaturesRequest()
	req.TimeoutMillis, req.ValidateOnly = c.TimeoutMillis(), validateOnly
	req.FeatureUpdates = []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: metadata.LevelFeature, MaxVersionLevel: level, UpgradeType: 1}}
	resp, err := req.RequestWith(ctx, c.Any)
	if err != nil {
		return err
	}
	return Refusal(resp.ErrorCode, resp.ErrorMessage)
}
