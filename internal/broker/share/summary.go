package share

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/broker/share/inflight"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
)

const (
	// progressTimeout is how long a summary waits for the partitions' leaders.
	progressTimeout = 2 * time.Second
	// maxSummaries bounds what Coordinated returns.
	maxSummaries = 50_000
)

// Summary is how far a group has got on one partition.
type Summary struct {
	Key
	Group string
	// LeaderEpoch is that of the last leader that served the group, or -1.
	LeaderEpoch int32
	// Start is Unset before the first fetch. Lag counts the offsets from there on that are not
	// finished. It is -1 then too, or if the partition's leader does not answer.
	Start, Lag                          int64
	InFlight, Redeliveries, DeadLetters int64

	snapshot inflight.Snapshot
}

// Summarize describes every partition on which a group has state, in order.
func (s *Service) Summarize(ctx context.Context, group string) ([]Summary, error) {
	summaries, err := s.Stored(ctx, group)
	return s.addProgress(ctx, summaries), err
}

// Stored is Summarize without what only the partitions' leaders know.
func (s *Service) Stored(ctx context.Context, group string) ([]Summary, error) {
	if s.image().Topic(Topic) == nil {
		return nil, nil
	}
	var states []keyed
	err := retry(ctx, func() (err error) {
		states, err = callCoordinator(ctx, s, group, apikey.ReadShareState, s.readState, group)
		return err
	})
	if err != nil {
		return nil, unavailable(err)
	}
	return summarize(nil, group, states), nil
}

// Coordinated is Summarize for the groups whose state this broker keeps. It is for
// monitoring, and does not wait for replication.
func (s *Service) Coordinated(ctx context.Context) []Summary {
	var all []Summary
	_ = s.runtime.Each(ctx, func(m *stateMachine) { // The shards that have loaded are still worth showing.
		for _, group := range slices.Sorted(maps.Keys(m.groups)) {
			if len(all)+len(m.groups[group]) <= maxSummaries {
				all = summarize(all, group, m.read(group))
			}
		}
	})
	return s.addProgress(ctx, all)
}

func summarize(to []Summary, group string, states []keyed) []Summary {
	for _, s := range states {
		to = append(to, Summary{
			Key: s.Key, Group: group, LeaderEpoch: s.State.LeaderEpoch, Start: s.State.Start, Lag: -1,
			Redeliveries: s.State.Redeliveries, DeadLetters: s.State.DeadLetters, snapshot: s.State.Snapshot,
		})
	}
	return to
}

// addProgress adds what only the leaders know, and leaves out partitions that do not exist.
func (s *Service) addProgress(ctx context.Context, summaries []Summary) []Summary {
	image := s.image()
	summaries = slices.DeleteFunc(summaries, func(m Summary) bool { return image.TopicByID(m.Topic).Partition(m.Partition) == nil })
	byLeader := map[int32][]*Summary{}
	for i := range summaries {
		if m := &summaries[i]; m.Start != Unset {
			leader := image.TopicByID(m.Topic).Partition(m.Partition).Leader
			byLeader[leader] = append(byLeader[leader], m)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, progressTimeout)
	defer cancel()
	var calls sync.WaitGroup
	for leader, led := range byLeader {
		calls.Go(func() { s.askLeader(ctx, leader, led) })
	}
	calls.Wait()
	return summaries
}

func (s *Service) askLeader(ctx context.Context, leader int32, summaries []*Summary) {
	asked := make([]groupKey, len(summaries))
	for i, m := range summaries {
		asked[i] = groupKey{m.Key, m.Group}
	}
	answers, err := callBroker(ctx, s, leader, apikey.ShareProgress, s.progress, asked)
	if err != nil || len(answers) != len(asked) {
		return
	}
	for i, m := range summaries {
		if window, err := inflight.Restore(m.snapshot); err == nil && answers[i].End >= 0 {
			m.Lag, m.InFlight = window.Backlog(answers[i].LogStart, answers[i].End), answers[i].InFlight
		}
	}
}

type groupKey struct {
	Key
	Group string
}

// progress is a leader's part of a Summary. End is -1 if it does not lead the partition.
type progress struct{ LogStart, End, InFlight int64 }

func (s *Service) progress(_ context.Context, asked []groupKey) ([]progress, error) {
	answers := make([]progress, len(asked))
	for i, at := range asked {
		answers[i] = progress{End: -1, InFlight: s.inFlight(at)}
		log, err := s.opts.Replicas.Partition(at.Topic, at.Partition)
		if err != nil {
			continue
		}
		start, startErr := log.ListOffset(replica.Earliest, replica.AnyEpoch, false)
		if end, err := log.ListOffset(replica.Latest, replica.AnyEpoch, false); err == nil && startErr == nil {
			answers[i].LogStart, answers[i].End = start.Offset, end.Offset
		}
	}
	return answers, nil
}

func (s *Service) inFlight(at groupKey) (records int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.groups[at.Group]; g != nil && g.partitions[at.Key] != nil {
		p := g.partitions[at.Key]
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.window != nil {
			records = p.window.InFlight()
		}
	}
	return records
}
