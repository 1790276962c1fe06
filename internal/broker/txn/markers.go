package txn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// stuckAfter is when the operator is told that markers do not get through.
const stuckAfter = 30 * time.Second

// completeTransaction writes the markers of a prepared transaction. It gives up only when the
// shard goes, and then the next coordinator starts over.
func (s *Service) completeTransaction(ctx context.Context, shard *coordinator.Shard[*machine], o preparedTxn) {
	backoff := coordinator.Backoff()
	for pause := backoff.Min; shard.Sync(ctx) != nil; pause = backoff.Next(pause) {
		if wait.Sleep(ctx, pause) != nil {
			return
		}
	}
	marker := batch.Marker{ProducerID: o.producer.ID, ProducerEpoch: o.producer.Epoch, CoordinatorEpoch: shard.Epoch, Commit: o.commit}
	left, warnAt := o.partitions, time.Now().Add(stuckAfter)
	for pause := backoff.Min; ; pause = backoff.Next(pause) {
		var cause error
		if left, cause = s.sendMarkers(ctx, marker, o.version, left); len(left) == 0 {
			break
		}
		if coordinator.Passed(warnAt, time.Now()) {
			warnAt = time.Time{}
			s.opts.Logger.Warn("A transaction cannot complete until its marker has been written to this partition.",
				"transactionalId", o.id, "topic", left[0].Topic, "partition", left[0].Index, "error", cause)
		}
		if wait.Sleep(ctx, pause) != nil {
			return
		}
	}
	// Nothing waits for this record: whatever follows it waits for both.
	_ = shard.Run(func(m *machine) error { m.complete(o.id); return nil })
}

// sendMarkers makes one attempt on all leaders at once. It returns the
// partitions that still lack the marker, and why the first of them does.
func (s *Service) sendMarkers(ctx context.Context, marker batch.Marker, version int8, partitions []Partition) (left []Partition, cause error) {
	image := s.runtime.Image()
	byLeader := map[int32][]Partition{}
	for _, p := range partitions {
		if state := image.Topic(p.Topic).Partition(p.Index); state != nil { // or else it has been deleted
			byLeader[state.Leader] = append(byLeader[state.Leader], p)
		}
	}
	var mu sync.Mutex
	send := func(leader int32) {
		results := s.sendToLeader(ctx, leader, marker, version, byLeader[leader])
		mu.Lock()
		defer mu.Unlock()
		for i, err := range results {
			// A partition that knows a later epoch has seen this transaction end.
			if err == nil || errors.Is(err, kerr.InvalidProducerEpoch) {
				continue
			}
			if left = append(left, byLeader[leader][i]); cause == nil {
				cause = err
			}
		}
	}
	var sends sync.WaitGroup
	for leader := range byLeader {
		if len(byLeader) == 1 {
			send(leader)
		} else {
			sends.Go(func() { send(leader) })
		}
	}
	sends.Wait()
	return left, cause
}

func (s *Service) sendToLeader(ctx context.Context, leader int32, marker batch.Marker, version int8, partitions []Partition) []error {
	if leader == s.opts.Config().ID {
		return s.WriteMarker(ctx, marker, version, partitions)
	}
	entry := kmsg.WriteTxnMarkersRequestMarker{
		ProducerID: marker.ProducerID, ProducerEpoch: marker.ProducerEpoch, Committed: marker.Commit,
		CoordinatorEpoch: marker.CoordinatorEpoch, TransactionVersion: version,
	}
	for name, indexes := range byTopic(partitions) {
		entry.Topics = append(entry.Topics, kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: name, Partitions: indexes})
	}
	req := &kmsg.WriteTxnMarkersRequest{Version: 2, Markers: []kmsg.WriteTxnMarkersRequestMarker{entry}}
	reply, err := s.markers.Do(ctx, s.runtime.Image().Broker(leader), req, s.peerTimeout())
	if err != nil {
		return repeat(err, len(partitions))
	}
	var results []error
	for _, answer := range reply.(*kmsg.WriteTxnMarkersResponse).Markers {
		for _, t := range answer.Topics {
			for _, p := range t.Partitions {
				results = append(results, kerr.ErrorForCode(p.ErrorCode))
			}
		}
	}
	return inOrder(results, len(partitions))
}

// WriteMarker ends a transaction in partitions that this broker leads. It
// returns each one's error, which is nil once the marker is replicated.
func (s *Service) WriteMarker(ctx context.Context, marker batch.Marker, version int8, partitions []Partition) []error {
	type answer struct {
		at  int
		err error
	}
	answers := make(chan answer, len(partitions))
	var offsets sync.WaitGroup
	defer offsets.Wait()
	for i, p := range partitions {
		done := func(err error) { answers <- answer{i, err} }
		if !marker.Commit && version < epochPerTransaction {
			s.noteAbort(Producer{marker.ProducerID, marker.ProducerEpoch}, p)
		}
		if p.Topic == group.Topic {
			offsets.Go(func() { done(s.markOffsets(ctx, p.Index, marker, version)) })
		} else {
			s.markPartition(p, marker, version, done)
		}
	}
	results := slices.Repeat([]error{kerr.RequestTimedOut}, len(partitions))
	for range partitions {
		select {
		case a := <-answers:
			results[a.at] = a.err
		case <-ctx.Done(): // A node that is stopping must not wait for followers that it is cut off from.
			return results
		}
	}
	return results
}

// markOffsets goes through the group coordinator, which must see the marker.
func (s *Service) markOffsets(ctx context.Context, index int32, marker batch.Marker, version int8) error {
	switch err := s.opts.Groups.WriteMarker(ctx, index, marker, version); {
	case errors.Is(err, kerr.NotCoordinator), errors.Is(err, kerr.CoordinatorLoadInProgress), errors.Is(err, kerr.CoordinatorNotAvailable):
		return kerr.NotLeaderForPartition
	default:
		return err
	}
}

func (s *Service) markPartition(p Partition, marker batch.Marker, version int8, done func(error)) {
	topic := s.runtime.Image().Topic(p.Topic)
	if topic.Partition(p.Index) == nil {
		done(kerr.UnknownTopicOrPartition)
		return
	}
	log, err := s.opts.Partition(topic.ID, p.Index)
	if err != nil {
		done(err)
		return
	}
	now := time.Now()
	written, err := log.Append(replica.Write{
		Records: marker.Batch(now.UnixMilli()), Acks: replica.AcksAll,
		Origin: storage.FromCoordinator, LeaderEpoch: replica.AnyEpoch, TxnVersion: version,
	})
	if errors.Is(err, kerr.PolicyViolation) && nothingToEnd(log, marker.ProducerID) {
		done(nil) // The topic is being mirrored, and has refused the transaction's records too.
		return
	} else if err != nil {
		done(err)
		return
	}
	log.AwaitCommit(written, now.Add(s.opts.Config().Groups.CommitTimeout), done)
}

// nothingToEnd reports that the producer is known to have no transaction open in the log.
func nothingToEnd(log coordinator.Log, producerID int64) bool {
	producers, err := log.Producers()
	return err == nil && !slices.ContainsFunc(producers, func(p storage.Producer) bool { return p.ID == producerID && p.TxnStart >= 0 })
}
