package share

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// The coordinator's handlers. Each answers once what it saw or changed is replicated, and known to be current.

func (s *Service) readState(ctx context.Context, group string) (states []keyed, err error) {
	err = s.runtime.Do(ctx, group, func(m *stateMachine) error { states = m.read(group); return nil })
	return states, err
}

func (s *Service) changeState(ctx context.Context, req changeRequest) (struct{}, error) {
	return struct{}{}, s.runtime.Do(ctx, req.Group, func(m *stateMachine) error { return m.change(req) })
}

func (s *Service) claimState(ctx context.Context, req claimRequest) (results []claimed, err error) {
	err = s.runtime.Do(ctx, req.Group, func(m *stateMachine) error { results = m.claim(req); return nil })
	return results, err
}

func (s *Service) writeState(ctx context.Context, req writeRequest) (codes []int16, err error) {
	err = s.runtime.Do(ctx, req.Group, func(m *stateMachine) error { codes = m.write(req); return nil })
	return codes, err
}

func newToken() int64 { return rand.Int64() | 1 }

// callBroker sends a request to a broker once, or serves it directly if that is this one.
func callBroker[Req, Resp any](ctx context.Context, s *Service, broker int32, key int16, serve func(context.Context, Req) (Resp, error), req Req) (resp Resp, err error) {
	cfg := s.opts.Config()
	if broker == cfg.ID {
		return serve(ctx, req)
	}
	err = s.clients.CallJSON(ctx, s.image().Broker(broker), key, req, &resp, cfg.ShareState.WriteTimeout)
	return resp, err
}

// callCoordinator is callBroker for a group's share coordinator. It gives up as soon as
// another is elected, so a coordinator that has gone silent costs no timeout.
func callCoordinator[Req, Resp any](ctx context.Context, s *Service, group string, key int16, serve func(context.Context, Req) (Resp, error), req Req) (resp Resp, err error) {
	t := s.termOf(group)
	if t == nil {
		return resp, kerr.CoordinatorNotAvailable
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	return callBroker(ctx, s, t.leader, key, serve, req)
}

// term is the time for which one broker leads a partition of Topic.
type term struct {
	leader int32
	ctx    context.Context
	end    context.CancelFunc
}

// termOf returns the current term of a group's coordinator, or nil if Topic does not exist.
func (s *Service) termOf(group string) *term {
	s.mu.Lock()
	defer s.mu.Unlock()
	topic := s.image().Topic(Topic)
	if topic == nil {
		return nil
	}
	index := coordinator.PartitionFor(group, topic.NumPartitions())
	if s.terms[index] == nil {
		t := &term{leader: topic.Partition(index).Leader}
		t.ctx, t.end = context.WithCancel(s.ctx)
		s.terms[index] = t
	}
	return s.terms[index]
}

func (s *Service) endTerms(image *metadata.Image) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for index, t := range s.terms {
		if p := image.Topic(Topic).Partition(index); p == nil || p.Leader != t.leader {
			t.end()
			delete(s.terms, index)
		}
	}
}

// retry repeats an attempt until it succeeds or ctx ends, and then returns its last error.
func retry(ctx context.Context, attempt func() error) error {
	for began := time.Now(); ; {
		if err := attempt(); err == nil || wait.Sleep(ctx, coordinator.Backoff().Since(began)) != nil {
			return err
		}
	}
}
