package group

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/broker/share"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// ShareState is the part of *share.Service that keeps how far each share group has got.
type ShareState interface {
	Initialize(ctx context.Context, group string, starts map[share.Key]int64) error
	Reset(ctx context.Context, group string, starts map[share.Key]int64) error
	Delete(ctx context.Context, group string, topics [][16]byte) error
	Summarize(ctx context.Context, group string) ([]share.Summary, error)
	Stored(ctx context.Context, group string) ([]share.Summary, error)
}

const (
	// shareStateTimeout bounds one call of ShareState, which retries until then.
	shareStateTimeout = 10 * time.Second
	// shareJoinWait bounds a join's wait for share state. Some clients send no second
	// heartbeat for a second, so a first reply with partitions starts them sooner.
	shareJoinWait = time.Second
)

// ShareHeartbeat handles ShareGroupHeartbeat.
func (s *Service) ShareHeartbeat(ctx context.Context, client Client, req *kmsg.ShareGroupHeartbeatRequest) (*kmsg.ShareGroupHeartbeatResponse, error) {
	if err := checkShareHeartbeat(req); err != nil {
		return nil, err
	}
	shard, err := s.runtime.ShardFor(ctx, req.GroupID)
	if err != nil {
		return nil, err
	}
	var resp *kmsg.ShareGroupHeartbeatResponse
	var initialized chan struct{}
	decision := shard.Decide(func(m *machine) (err error) {
		if resp, err = m.shareHeartbeat(client, req); err == nil && req.MemberEpoch == epochJoin {
			if g := m.groups[req.GroupID].kind.(*shareGroup); g.initializing {
				initialized = make(chan struct{})
				g.afterInitializing = append(g.afterInitializing, func() { close(initialized) })
			}
		}
		return err
	})
	if initialized != nil {
		select {
		case <-initialized:
			next := *req
			next.MemberEpoch = resp.MemberEpoch
			decision = shard.Decide(func(m *machine) (err error) { resp, err = m.shareHeartbeat(client, &next); return err })
		case <-time.After(shareJoinWait):
		case <-shard.Done():
		case <-ctx.Done():
		}
	}
	if err := decision.Replicated(ctx); err != nil {
		return nil, err
	}
	return resp, nil
}

// DescribeShare handles one group of ShareGroupDescribe.
func (s *Service) DescribeShare(ctx context.Context, id string) (kmsg.ShareGroupDescribeResponseGroup, error) {
	if id == "" {
		return kmsg.ShareGroupDescribeResponseGroup{}, kerr.InvalidGroupID
	}
	return run(ctx, s, id, func(m *machine) (kmsg.ShareGroupDescribeResponseGroup, error) { return m.describeShare(id) })
}

// createShareState serves the machine's requests for share state, off its lock.
func (s *Service) createShareState(shard *coordinator.Shard[*machine], m *machine) {
	for _, r := range m.needShareState {
		shard.Go(func(ctx context.Context) {
			starts := map[share.Key]int64{}
			for _, t := range r.topics {
				for index := range t.partitions {
					starts[share.Key{Topic: t.id, Partition: index}] = share.Unset
				}
			}
			ctx, cancel := context.WithTimeout(ctx, shareStateTimeout)
			defer cancel()
			// The group's record comes first: without it nobody could delete the state.
			err := shard.Sync(ctx)
			if err == nil {
				err = s.shares.Initialize(ctx, r.group.id, starts)
			}
			// If the shard is gone, its successor asks again.
			_ = shard.Run(func(m *machine) error {
				if r.done(err == nil); err != nil {
					m.env.note(r.group.id, "The group's new partitions are not assigned yet, because their share state could not be created: "+err.Error())
				}
				return nil
			})
		})
	}
	m.needShareState = nil
}

// ShareOffsets returns every partition in which a group has share state.
func (s *Service) ShareOffsets(ctx context.Context, id string) ([]share.Summary, error) {
	if id == "" {
		return nil, kerr.InvalidGroupID
	}
	isShare, err := run(ctx, s, id, func(m *machine) (bool, error) { return m.groups[id] != nil && m.groups[id].is(typeShare), nil })
	if !isShare {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, shareStateTimeout)
	defer cancel()
	return s.shares.Summarize(ctx, id)
}

// AlterShareOffsets starts a share group afresh at these offsets. It creates the group if need be.
func (s *Service) AlterShareOffsets(ctx context.Context, id string, starts map[share.Key]int64) error {
	if id == "" {
		return kerr.InvalidGroupID
	}
	if len(starts) > 0 {
		return s.administer(ctx, id, shareChange{create: true, apply: func(ctx context.Context) error { return s.shares.Reset(ctx, id, starts) }})
	}
	return s.runtime.Do(ctx, id, func(m *machine) error {
		if g := m.groups[id]; g != nil && !g.kind.empty() {
			return kerr.NonEmptyGroup
		}
		return nil
	})
}

// DeleteShareOffsets deletes a share group's state in these topics, and returns those in which it had any.
func (s *Service) DeleteShareOffsets(ctx context.Context, id string, topics [][16]byte) (had map[[16]byte]bool, err error) {
	if id == "" {
		return nil, kerr.InvalidGroupID
	}
	had = map[[16]byte]bool{}
	return had, s.administer(ctx, id, shareChange{apply: func(ctx context.Context) error {
		if len(topics) == 0 {
			return nil // To ShareState, no topics means all.
		}
		summaries, err := s.shares.Stored(ctx, id)
		if err != nil {
			return err
		}
		for _, summary := range summaries {
			had[summary.Topic] = true
		}
		return s.shares.Delete(ctx, id, topics)
	}})
}

// deleteShareGroup deletes the state first, so that a failure leaves a group to delete again.
func (s *Service) deleteShareGroup(ctx context.Context, id string) error {
	return s.administer(ctx, id, shareChange{thenErase: true, apply: func(ctx context.Context) error { return s.shares.Delete(ctx, id, nil) }})
}

// errHasShareState is deleteGroup's answer for a group that deleteShareGroup must delete.
var errHasShareState = errors.New("a share group")

// shareChange is an operator's change of an empty group's share state.
type shareChange struct {
	create    bool // the group, if there is none
	apply     func(context.Context) error
	thenErase bool // the group
}

// administer makes the change, and keeps members out meanwhile.
func (s *Service) administer(ctx context.Context, id string, change shareChange) error {
	shard, err := s.runtime.ShardFor(ctx, id)
	if err != nil {
		return err
	}
	var g *shareGroup
	err = shard.Do(ctx, func(m *machine) (err error) { g, err = m.beginShareChange(id, change.create); return err })
	if g == nil {
		return err
	}
	if err == nil {
		err = whileLeading(ctx, shard, change.apply)
	}
	return shard.Do(ctx, func(*machine) error { g.endChange(change.thenErase && err == nil); return err })
}

// whileLeading ends apply's retries when another coordinator may let members in.
func whileLeading(ctx context.Context, shard *coordinator.Shard[*machine], apply func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, shareStateTimeout)
	defer cancel()
	go func() {
		select {
		case <-shard.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	return apply(ctx)
}

func (m *machine) beginShareChange(id string, create bool) (s *shareGroup, err error) {
	if create {
		s, err = m.ensureShare(id)
	} else {
		s, err = lookup[*shareGroup](m, id, typeShare)
	}
	switch {
	case err != nil:
		return nil, err
	case !s.empty():
		return nil, kerr.NonEmptyGroup
	case s.initializing || s.administering:
		return nil, shareStateBusy()
	}
	s.administering = true
	return s, nil
}

func (s *shareGroup) endChange(erase bool) {
	if s.administering = false; erase {
		s.m.eraseGroup(s.group)
	}
}

// shareStateBusy has a code on which every client tries again.
func shareStateBusy() error {
	return errcode.New(kerr.CoordinatorLoadInProgress, "The group's share state is being changed.")
}
