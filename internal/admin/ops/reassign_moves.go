package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/base/wait"
)

const (
	partitionsPerRequest = 2000
	// outageTimeout is how long a reassignment waits for a cluster that does not answer.
	outageTimeout = 2 * time.Minute
	// staleMetadataTimeout is how long a broker's metadata may lack a move that was started.
	staleMetadataTimeout = 10 * time.Second
)

// Reassign starts moves, or cancels those whose To is nil.
func (c *Client) Reassign(ctx context.Context, moves []Move) error {
	var errs []error
	for chunk := range slices.Chunk(moves, partitionsPerRequest) {
		req := kmsg.NewPtrAlterPartitionAssignmentsRequest()
		req.TimeoutMillis = c.TimeoutMillis()
		index := make(map[string]int)
		for _, m := range chunk {
			if _, listed := index[m.Topic]; !listed {
				index[m.Topic], req.Topics = len(req.Topics), append(req.Topics, kmsg.AlterPartitionAssignmentsRequestTopic{Topic: m.Topic})
			}
			t := &req.Topics[index[m.Topic]]
			t.Partitions = append(t.Partitions, kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: m.Partition, Replicas: m.To})
		}
		resp, err := req.RequestWith(ctx, c.Any)
		if err = cmp.Or(err, ReplyError(deref(resp).ErrorCode, deref(resp).ErrorMessage)); err != nil {
			return err
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if err := ReplyError(p.ErrorCode, p.ErrorMessage); err != nil && !errors.Is(err, kerr.NoReassignmentInProgress) {
					errs = append(errs, fmt.Errorf("%s: %w", partitionID(t.Topic, p.Partition), err))
				}
			}
		}
	}
	return errors.Join(errs...)
}

// Progress is how far some moves have come.
type Progress struct {
	Done, Moves   int
	Copied, Bytes int64
	// WaitingFor says what they are waiting for, if that is not just the copying.
	WaitingFor string
}

// awaitMoves reports on moves that were started, until all are over. It survives
// the loss of the controller or of any broker.
func (c *Client) awaitMoves(ctx context.Context, moves []Move, report func(Progress)) error {
	progress, answered, lastAsPlanned := Progress{Moves: len(moves)}, time.Now(), time.Now()
	backoff := wait.Backoff{Min: 20 * time.Millisecond, Max: time.Second}
	for pause := backoff.Min; ; pause = backoff.Next(pause) {
		view, err := c.ViewWithMoves(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil && time.Since(answered) > outageTimeout:
			return err
		case err != nil:
			progress.WaitingFor, lastAsPlanned = "the cluster does not answer", time.Now()
		default:
			pending, replaced := unfinished(view, moves)
			if answered = time.Now(); replaced == nil {
				lastAsPlanned = answered
			} else if time.Since(lastAsPlanned) > staleMetadataTimeout {
				return replaced
			}
			progress = c.progressOf(ctx, view, moves, pending)
		}
		if report(progress); progress.Done == len(moves) {
			return nil
		}
		if err := wait.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// unfinished also returns an error if one of the moves is not what the cluster is doing.
func unfinished(view *cluster.View, moves []Move) (pending []Move, replaced error) {
	for _, m := range moves {
		p := view.Partition(m.PartitionID)
		if p == nil { // Its topic was deleted.
			continue
		}
		if !slices.Equal(p.Target(), m.To) {
			replaced = fmt.Errorf("somebody cancelled or replaced the move of %s to %s: its replicas are to be %s", m.PartitionID, m.To, p.Target())
		} else if !p.Moving() {
			continue
		}
		pending = append(pending, m)
	}
	return pending, replaced
}

// progressOf asks the brokers that are receiving copies how much they have.
func (c *Client) progressOf(ctx context.Context, view *cluster.View, moves, pending []Move) Progress {
	progress := Progress{Done: len(moves) - len(pending), Moves: len(moves)}
	receiving := make(map[int32][]cluster.PartitionID)
	for _, m := range pending {
		if view.Partition(m.PartitionID).Leader < 0 {
			progress.WaitingFor = fmt.Sprintf("%s has no leader", m.PartitionID)
		}
		for _, id := range m.Adding() {
			receiving[id] = append(receiving[id], m.PartitionID)
		}
		if i := slices.IndexFunc(m.To, view.Down); i >= 0 {
			progress.WaitingFor = fmt.Sprintf("broker %d is down", m.To[i])
		}
	}
	c.eachLiveBroker(ctx, view, func(ctx context.Context, b *cluster.Broker) error { // After a failure, its new replicas count as empty.
		if receiving[b.ID] == nil {
			return nil
		}
		return c.loadLogDirs(ctx, b, receiving[b.ID])
	})
	for _, m := range moves {
		progress.Bytes += m.Bytes
	}
	progress.Copied = progress.Bytes
	for _, m := range pending {
		remaining := m.Bytes
		for _, id := range m.Adding() {
			remaining -= view.Log(id, m.PartitionID).Bytes
		}
		progress.Copied -= max(remaining, 0)
	}
	return progress
}

// retryWhileUnavailable repeats an idempotent step while it fails because there is no
// controller or no connection.
func retryWhileUnavailable(ctx context.Context, step func() error) error {
	for deadline := time.Now().Add(outageTimeout); ; {
		err := step()
		code, refused := errors.AsType[*kerr.Error](err)
		if err == nil || refused && code != kerr.NotController && code != kerr.RequestTimedOut || time.Now().After(deadline) {
			return err
		}
		if err := wait.Sleep(ctx, 250*time.Millisecond); err != nil {
			return err
		}
	}
}

// MoveLog has a broker keep its replica in dir. For one that a reassignment is
// bringing there, it waits until the broker knows of it.
func (c *Client) MoveLog(ctx context.Context, broker int32, id cluster.PartitionID, dir string) error {
	req := &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
		{Dir: dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: id.Topic, Partitions: []int32{id.Partition}}}},
	}}
	for deadline := time.Now().Add(c.Timeout); ; {
		resp, err := req.RequestWith(ctx, c.broker(broker))
		for _, t := range deref(resp).Topics {
			for _, p := range t.Partitions {
				err = ReplyError(p.ErrorCode, nil)
			}
		}
		if err == nil {
			return nil
		}
		if !errors.Is(err, kerr.ReplicaNotAvailable) || time.Now().After(deadline) {
			return fmt.Errorf("move %s to %s on broker %d: %w", id, dir, broker, err)
		}
		if err := wait.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}
