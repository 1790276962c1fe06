package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/registry"
	"github.com/tidemark-log/tidemark/internal/storage"
)

const (
	fetchBytes = 1 << 20
	// confirmTimeout is shorter than fetchTimeout, so that the reason gets back.
	confirmTimeout = 3 * time.Second
)

// position is the FetchSchemas request: where a copy ends.
type position struct {
	TopicID [16]byte `json:"topicId"`
	Offset  int64    `json:"offset"`
	// Epoch is the leader epoch of the record before Offset, or -1.
	Epoch int32 `json:"epoch"`
}

// fetched is its reply.
type fetched struct {
	// Batches are committed, and reach to the offset Next.
	Batches []byte `json:"batches,omitempty"`
	Next    int64  `json:"next"`
	// End is past all that was acknowledged before the request, unless Unconfirmed says why it may not be.
	End         int64  `json:"end"`
	Unconfirmed string `json:"unconfirmed,omitempty"`
	// Diverged is set if the log lacks records that the copy has.
	Diverged bool `json:"diverged,omitempty"`
}

func (s *Service) serveFetch(ctx context.Context, from position) (f fetched, err error) {
	p, err := s.opts.Partition(from.TopicID, 0)
	if err != nil {
		return f, err
	}
	tail, err := p.Tail(replica.AnyEpoch)
	if err != nil {
		return f, err
	}
	// The last leader may have acknowledged records above this one's high watermark.
	deadline := time.Now().Add(confirmTimeout)
	unconfirmed := await(ctx, func(done func(error)) { p.Confirm(tail.Epoch, deadline, done) })
	if unconfirmed == nil {
		unconfirmed = await(ctx, func(done func(error)) { p.AwaitCommit(tail, deadline, done) })
	}
	if from.Offset == 0 {
		from.Offset = tail.LogStart
	}
	read, err := p.Read(replica.Read{Offset: from.Offset, MaxBytes: fetchBytes, AtLeastOne: true, CurrentLeaderEpoch: tail.Epoch, LastFetchedEpoch: from.Epoch})
	switch diverged := read.Diverging != nil || errors.Is(err, kerr.OffsetOutOfRange); {
	case diverged:
		return fetched{Diverged: true}, unconfirmed // It may be this leader that is behind.
	case err != nil:
		return f, err
	case unconfirmed != nil:
		f.Unconfirmed = unconfirmed.Error()
	}
	defer read.Span.Release()
	if f.Batches, err = read.Span.AppendTo(nil); err != nil {
		return f, err
	}
	if f.Next, f.End = read.Next, read.HighWatermark; len(f.Batches) == 0 {
		f.Next = max(f.Next, f.End) // Compaction has emptied the rest.
	}
	if err := checkBatches(f.Batches); err != nil {
		p.Verify(ctx, from.Offset, f.Next) // Another replica may have a sound copy.
		return f, fmt.Errorf("after offset %d: %w", from.Offset, err)
	}
	return f, nil
}

func checkBatches(data []byte) (err error) {
	for b := batch.Batch(nil); err == nil && len(data) > 0; {
		if b, data, err = batch.Next(data); err == nil {
			err = b.CheckCRC()
		}
	}
	return err
}

// await starts one of a partition's waits, and returns its outcome.
func await(ctx context.Context, start func(done func(error))) error {
	result := make(chan error, 1)
	start(func(err error) { result <- err })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// outcome is the reply to ChangeSchemas, whose request is a registry.Command. If
// the request fails with a Kafka error instead, nothing was appended.
type outcome struct {
	Result  registry.Result `json:"result"`
	Refusal *registry.Error `json:"refusal,omitempty"`
	// Uncertain says why records that were appended may or may not commit.
	Uncertain string `json:"uncertain,omitempty"`
}

func (s *Service) serveChange(ctx context.Context, c registry.Command) (o outcome, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-ctx.Done():
		return o, kerr.RequestTimedOut
	}
	p, tail, err := s.syncAsLeader(ctx)
	if err != nil {
		return o, err
	}
	var records []registry.Record
	err = s.longQuery(func(state *registry.State) (err error) {
		o.Result, records, err = state.Decide(c)
		return err
	})
	if err == nil && len(records) > 0 {
		err = checkTopic(s.opts.Image())
	}
	if o.Refusal = registry.AsError(err); err != nil || len(records) == 0 {
		return o, nil
	}
	var builder batch.Builder
	for _, r := range records {
		builder.Add(batch.Record{Timestamp: time.Now().UnixMilli(), Key: r.Key, Value: r.Value})
	}
	written, err := p.Append(replica.Write{Records: builder.Build(), Acks: replica.AcksAll, Origin: storage.FromCoordinator, LeaderEpoch: tail.Epoch})
	if errors.Is(err, kerr.NotEnoughReplicas) {
		return o, err
	}
	if deadline, _ := ctx.Deadline(); err == nil {
		err = await(ctx, func(done func(error)) { p.AwaitCommit(written, deadline, done) })
	}
	if err == nil && written.Base != tail.Last+1 {
		err = errOtherWriter
	}
	if err != nil {
		o.Uncertain = err.Error()
	}
	return o, nil
}

var errOtherWriter = errors.New("another program, such as Confluent's registry, is writing to the topic")

// syncAsLeader makes the copy hold exactly the log of this leader, up to tail.
// That includes a change which timed out, and may commit yet.
func (s *Service) syncAsLeader(ctx context.Context) (p *replica.Partition, tail replica.Written, err error) {
	topic := s.opts.Image().Topic(metadata.SchemasTopic)
	if topic == nil {
		return nil, tail, kerr.UnknownTopicOrPartition
	}
	if p, err = s.opts.Partition(topic.ID, 0); err != nil {
		return nil, tail, err
	}
	if tail, err = p.Tail(replica.AnyEpoch); err != nil {
		return nil, tail, err
	}
	if err = s.sync(ctx); err != nil {
		return nil, tail, err
	}
	s.copyMu.RLock()
	defer s.copyMu.RUnlock()
	if s.copy.TopicID != topic.ID || s.copy.Offset != tail.Last+1 {
		return nil, tail, errOtherWriter
	}
	return p, tail, nil
}
