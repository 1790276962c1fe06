package txn

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Verification is a leader's request to the coordinator before a transaction's first
// write to a partition (KIP-890). A write that the coordinator does not know of would
// never get a marker, and would hold consumers back for good.
type Verification struct {
	TransactionalID string
	Producer        Producer
	Partitions      []Partition
	// VerifyOnly is for producers that add partitions themselves.
	VerifyOnly bool
	// From is the connection that such a producer writes on. Zero skips its check.
	From Connection
}

// ServeAddOrVerify is the coordinator's side of a Verification. It returns each
// partition's error; TRANSACTION_ABORTABLE means that it was never added.
func (s *Service) ServeAddOrVerify(ctx context.Context, e Verification) []error {
	if !e.VerifyOnly {
		err := s.add(ctx, e.TransactionalID, e.Partitions, func(m *machine) error {
			return m.add(e.TransactionalID, e.Producer, e.Partitions, epochPerTransaction)
		})
		return repeat(err, len(e.Partitions))
	}
	var included []bool
	err := s.do(ctx, e.TransactionalID, func(m *machine) (err error) {
		included, err = m.verify(e.TransactionalID, e.Producer, e.Partitions)
		return err
	})
	results := repeat(err, len(e.Partitions))
	for i, ok := range included {
		if !ok && err == nil {
			results[i] = kerr.TransactionAbortable
		}
	}
	return results
}

func repeat(err error, n int) []error { return slices.Repeat([]error{err}, n) }

// AddOrVerify is the leader's side of a Verification. It returns each partition's
// error, which is COORDINATOR_NOT_AVAILABLE or ErrOldConnection whenever trying again may help.
func (s *Service) AddOrVerify(ctx context.Context, e Verification) []error {
	if e.VerifyOnly && !s.opts.Config().Transactions.VerifyPartitions {
		return repeat(nil, len(e.Partitions))
	}
	results := s.askCoordinator(ctx, e)
	for i, err := range results {
		if err == nil && e.VerifyOnly && e.From != (Connection{}) {
			results[i] = s.admitFirstWrite(e.Producer, e.Partitions[i], e.From)
		}
		switch code, _ := errors.AsType[*kerr.Error](err); {
		case err == nil:
		case code == kerr.ProducerFenced:
			results[i] = kerr.InvalidProducerEpoch
		case code == kerr.ClusterAuthorizationFailed:
			results[i] = errcode.New(kerr.InvalidTxnState, "The coordinator does not accept this broker as one. Grant brokers ClusterAction.")
		case code == nil || code.Retriable || code == kerr.ConcurrentTransactions || code == kerr.OperationNotAttempted:
			results[i] = errcode.New(kerr.CoordinatorNotAvailable, "Unable to verify that the partition is in the transaction: %v", err)
		}
	}
	return results
}

func (s *Service) askCoordinator(ctx context.Context, e Verification) []error {
	image := s.runtime.Image()
	topic := image.Topic(Topic)
	if topic == nil {
		return repeat(kerr.CoordinatorNotAvailable, len(e.Partitions))
	}
	leader := topic.Partition(coordinator.PartitionFor(e.TransactionalID, topic.NumPartitions())).Leader
	if leader == s.opts.Config().ID {
		return s.ServeAddOrVerify(ctx, e)
	}
	request := kmsg.AddPartitionsToTxnRequestTransaction{
		TransactionalID: e.TransactionalID, ProducerID: e.Producer.ID, ProducerEpoch: e.Producer.Epoch, VerifyOnly: e.VerifyOnly,
	}
	for name, indexes := range byTopic(e.Partitions) {
		request.Topics = append(request.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: name, Partitions: indexes})
	}
	req := &kmsg.AddPartitionsToTxnRequest{Version: 5, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{request}}
	reply, err := s.verifications.Do(ctx, image.Broker(leader), req, s.peerTimeout())
	if err != nil {
		return repeat(err, len(e.Partitions))
	}
	resp := reply.(*kmsg.AddPartitionsToTxnResponse)
	if resp.ErrorCode != 0 {
		return repeat(kerr.ErrorForCode(resp.ErrorCode), len(e.Partitions))
	}
	var results []error
	for _, answer := range resp.Transactions {
		for _, t := range answer.Topics {
			for _, p := range t.Partitions {
				results = append(results, kerr.ErrorForCode(p.ErrorCode))
			}
		}
	}
	return inOrder(results, len(e.Partitions))
}

// inOrder checks the results of a peer, which answers partitions as they were asked.
func inOrder(results []error, asked int) []error {
	if len(results) != asked {
		return repeat(errors.New("the reply does not match the request"), asked)
	}
	return results
}

// peerTimeout leaves a peer the time for its own waits.
func (s *Service) peerTimeout() time.Duration {
	return s.opts.Config().Groups.CommitTimeout + 2*markerTimeout
}
