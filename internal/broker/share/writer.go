package share

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/broker/share/inflight"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// round is one write of a group's state, shared by all the requests that came while the
// one before was under way. When it is done, each of its partitions has either been
// stored as it was at some time after it was queued, or been dropped.
type round struct {
	partitions []*partition
	done       chan struct{}
}

// queue puts partitions of one group into its next write. It returns the rounds to wait
// for: one, unless the group has meanwhile been dropped and begun again.
func (s *Service) queue(partitions ...*partition) (rounds []*round) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range partitions {
		if r := s.queueLocked(p); r != nil && !slices.Contains(rounds, r) {
			rounds = append(rounds, r)
		}
	}
	return rounds
}

// queueLocked returns nil for a partition that has been dropped.
func (s *Service) queueLocked(p *partition) *round {
	g := p.group
	if g.partitions[p.Key] != p {
		return nil
	}
	if g.next == nil {
		g.next = &round{done: make(chan struct{})}
	}
	if p.queuedIn != g.next {
		p.queuedIn, g.next.partitions = g.next, append(g.next.partitions, p)
	}
	if !g.writing {
		g.writing = true
		s.tasks.Go(func() { s.runWriter(g) })
	}
	return g.next
}

// await waits for rounds, for as long as a write may take.
func (s *Service) await(ctx context.Context, rounds []*round) error {
	if len(rounds) == 0 {
		return nil
	}
	timeout := time.NewTimer(s.opts.Config().ShareState.WriteTimeout)
	defer timeout.Stop()
	for _, r := range rounds {
		select {
		case <-r.done:
		case <-timeout.C:
			return unavailable(errors.New("it has not confirmed a write in time"))
		case <-ctx.Done():
			return unavailable(ctx.Err())
		}
	}
	return nil
}

func (s *Service) runWriter(g *group) {
	for {
		s.mu.Lock()
		r := g.next
		g.next, g.writing = nil, r != nil
		s.mu.Unlock()
		if r == nil {
			return
		}
		// It fails only when the service closes, which drops every partition.
		_ = retry(s.ctx, func() error {
			r.partitions = slices.DeleteFunc(r.partitions, func(p *partition) bool { return p.checkLeader() != nil })
			if err := s.load(g, r.partitions); err != nil {
				return err
			}
			return s.save(g, r)
		})
		r.partitions = nil
		s.mu.Lock() // Close drops the partitions under this lock, and nobody may look at them sooner.
		close(r.done)
		s.mu.Unlock()
	}
}

// load claims and reads the state of those partitions that are new.
func (s *Service) load(g *group, partitions []*partition) error {
	req := claimRequest{Group: g.id, Token: newToken()}
	var loading []*partition
	for _, p := range partitions {
		if p.token == 0 {
			loading, req.Claims = append(loading, p), append(req.Claims, claim{p.Key, p.epoch})
		}
	}
	if len(loading) == 0 {
		return nil
	}
	results := slices.Repeat([]claimed{{Code: kerr.UnknownTopicOrPartition.Code}}, len(loading))
	if s.image().Topic(Topic) != nil {
		var err error
		if results, err = callCoordinator(s.ctx, s, g.id, apikey.ClaimShareState, s.claimState, req); err != nil || len(results) != len(loading) {
			return errors.Join(err, kerr.CoordinatorNotAvailable)
		}
	}
	for i, p := range loading {
		window, err := p.restore(results[i])
		if err != nil {
			s.drop(p, err)
			continue
		}
		p.token = req.Token
		p.mu.Lock()
		p.window = window
		p.wakeIdle()
		p.mu.Unlock()
	}
	return nil
}

func (p *partition) restore(c claimed) (*inflight.Window, error) {
	switch c.Code {
	case 0:
	case kerr.UnknownTopicOrPartition.Code:
		return nil, errcode.New(kerr.UnknownTopicOrPartition, "The partition has not been assigned to any member of the share group yet.")
	default:
		return nil, errNotLeader
	}
	if c.State.Start == Unset {
		start, err := p.firstOffset()
		if err != nil {
			return nil, errNotLeader // A new leader does not know its log's end at once.
		}
		c.State.Start = start
	}
	window, err := inflight.Restore(c.State.Snapshot)
	if err != nil || c.State.WrittenEpoch < 0 {
		return window, err
	}
	// The state is about the log as its writer had it, which is this one up to the end of that epoch.
	shared, err := p.log.EndOfEpoch(p.epoch, c.State.WrittenEpoch)
	if err != nil {
		return nil, errNotLeader
	}
	if shared.End >= 0 {
		window.Truncate(shared.End)
	}
	return window, nil
}

// firstOffset applies share.auto.offset.reset.
func (p *partition) firstOffset() (int64, error) {
	settings, at := p.service.settings(p.group).Share, replica.Latest
	switch {
	case settings.Reset.Earliest:
		return 0, nil // The first read moves on to the log's start. Asking a bucket for it here would hold up the group's writes.
	case settings.Reset.ByDuration:
		at = max(0, time.Now().Add(-settings.Reset.Duration).UnixMilli())
	}
	// The end is read first, so that a record which arrives in between is not skipped.
	found, err := p.log.ListOffset(replica.Latest, p.epoch, settings.ReadCommitted)
	if at == replica.Latest || err != nil {
		return found.Offset, err
	}
	end := found.Offset
	if found, err = p.log.ListOffset(at, p.epoch, settings.ReadCommitted); found.Offset < 0 {
		return end, err
	}
	return found.Offset, err
}

// save writes the partitions' state as it is now.
func (s *Service) save(g *group, r *round) error {
	req := writeRequest{Group: g.id, Writes: make([]write, 0, len(r.partitions))}
	saving, owed := make([]*partition, 0, len(r.partitions)), make([][]inflight.Failed, 0, len(r.partitions))
	for _, p := range r.partitions {
		_ = p.use(func(w *inflight.Window) { // One that has been dropped is left out.
			saving, owed = append(saving, p), append(owed, w.Archiving())
			req.Writes = append(req.Writes, write{p.Key, fence{p.token, w.Changes() + 1}, w.Snapshot()})
		})
	}
	if len(saving) == 0 {
		return nil
	}
	codes, err := callCoordinator(s.ctx, s, g.id, apikey.WriteShareState, s.writeState, req)
	if err != nil || len(codes) != len(saving) {
		return errors.Join(err, kerr.CoordinatorNotAvailable)
	}
	for i, p := range saving {
		if codes[i] != 0 {
			s.drop(p, errNotLeader)
		} else {
			s.saved(p, r, owed[i])
		}
	}
	return nil
}

// saved does what had to wait for a write.
func (s *Service) saved(p *partition, r *round, owed []inflight.Failed) {
	_ = p.use(func(*inflight.Window) { p.offer() }) // Dropping it has woken its users.
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case p.writingLetters || s.ctx.Err() != nil:
	case len(owed) > 0:
		p.writingLetters = true
		s.tasks.Go(func() { s.writeLetters(p, owed) })
	case p.users == 0 && p.queuedIn == r:
		s.dropLocked(p, errNotLeader)
	}
}
