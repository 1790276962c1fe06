package share

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Unset is the start offset of a partition that nobody has fetched from. The
// first fetch sets it by the group's share.auto.offset.reset.
const Unset = -1

// Initialize gives a group state on those of the partitions that have none. An Unset
// partition of a topic that the group already has was added later, so it starts at 0:
// all its records are newer than the subscription. Topic must exist.
func (s *Service) Initialize(ctx context.Context, group string, starts map[Key]int64) error {
	return s.change(ctx, group, func(states []keyed) []change { return missing(states, starts) })
}

func missing(states []keyed, starts map[Key]int64) (changes []change) {
	has, hasTopic := map[Key]bool{}, map[[16]byte]bool{}
	for _, s := range states {
		has[s.Key], hasTopic[s.Topic] = true, true
	}
	for _, key := range slices.SortedFunc(maps.Keys(starts), Key.compare) {
		c := change{Key: key, Start: starts[key]}
		if c.Start == Unset && hasTopic[key.Topic] {
			c.Start = 0
		}
		if !has[key] {
			changes = append(changes, c)
		}
	}
	return changes
}

// Reset moves a group to these start offsets, and forgets what it had finished beyond
// them. Leaders that hold the old state are fenced. Topic must exist.
func (s *Service) Reset(ctx context.Context, group string, starts map[Key]int64) error {
	return s.change(ctx, group, func(states []keyed) (changes []change) {
		seen := map[Key]fence{}
		for _, s := range states {
			seen[s.Key] = s.State.fence
		}
		for _, key := range slices.SortedFunc(maps.Keys(starts), Key.compare) {
			changes = append(changes, change{Key: key, Seen: seen[key], Start: max(starts[key], Unset)})
		}
		return changes
	})
}

// Delete deletes a group's state on these topics, or with nil on all.
func (s *Service) Delete(ctx context.Context, group string, topics [][16]byte) error {
	if s.image().Topic(Topic) == nil {
		return nil
	}
	listed := map[[16]byte]bool{}
	for _, id := range topics {
		listed[id] = true
	}
	return s.change(ctx, group, func(states []keyed) (changes []change) {
		for _, s := range states {
			if topics == nil || listed[s.Topic] {
				changes = append(changes, change{Key: s.Key, Seen: s.State.fence, Delete: true})
			}
		}
		return changes
	})
}

// change reads a group's state and applies what decide makes of it, until both succeed or ctx ends.
func (s *Service) change(ctx context.Context, group string, decide func([]keyed) []change) error {
	return unavailable(retry(ctx, func() error {
		states, err := callCoordinator(ctx, s, group, apikey.ReadShareState, s.readState, group)
		if err != nil {
			return err
		}
		if req := (changeRequest{Group: group, Token: newToken(), Changes: decide(states)}); len(req.Changes) > 0 {
			_, err = callCoordinator(ctx, s, group, apikey.ChangeShareState, s.changeState, req)
		}
		return err
	}))
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return errcode.New(kerr.CoordinatorNotAvailable, "The group's partition of %s is not available: %v", Topic, err)
}
