package ops

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
)

// Transaction is a transactional id, as its coordinator has it.
type Transaction struct {
	ID            string                `json:"transactionalId"`
	Coordinator   int32                 `json:"coordinator"`
	ProducerID    int64                 `json:"producerId"`
	ProducerEpoch int16                 `json:"producerEpoch"`
	State         string                `json:"state"`
	TimeoutMillis int32                 `json:"timeoutMs"`
	OpenMillis    *int64                `json:"openMs"` // nil unless a transaction is unfinished
	Partitions    []cluster.PartitionID `json:"partitions"`
}

func newTransaction(d kadm.DescribedTransaction) Transaction {
	s := Transaction{d.TxnID, d.Coordinator, d.ProducerID, d.ProducerEpoch, d.State, d.TimeoutMillis, nil, sortedPartitions(d.Topics)}
	if s.State == kmsg.TransactionStateOngoing.String() || strings.HasPrefix(s.State, "Prepare") {
		s.OpenMillis = new(max(0, time.Now().UnixMilli()-d.StartTimestamp))
	}
	return s
}

// DescribeTransactions leaves out the ids that do not exist.
func (c *Client) DescribeTransactions(ctx context.Context, ids ...string) ([]Transaction, error) {
	states := []Transaction{}
	if len(ids) == 0 {
		return states, nil // kadm would describe them all.
	}
	described, err := c.Admin.DescribeTransactions(ctx, ids...)
	errs := []error{WithHint(err)}
	for _, d := range described.Sorted() {
		if d.Err == nil {
			states = append(states, newTransaction(d))
		} else if !errors.Is(d.Err, kerr.TransactionalIDNotFound) {
			errs = append(errs, fmt.Errorf("describe transactional id '%s': %w", d.TxnID, WithHint(d.Err)))
		}
	}
	return states, errors.Join(errs...)
}

// AbortTransaction takes over the id as a new producer would, which ends what the last one left open.
func (c *Client) AbortTransaction(ctx context.Context, t Transaction) error {
	req := &kmsg.InitProducerIDRequest{TransactionalID: &t.ID, TransactionTimeoutMillis: t.TimeoutMillis, ProducerID: -1, ProducerEpoch: -1}
	resp, err := req.RequestWith(ctx, c.Kafka)
	// That code says that the outcome is decided, and its markers are on their way.
	if err != nil || resp.ErrorCode == kerr.ConcurrentTransactions.Code {
		return WithHint(err)
	}
	return ReplyError(resp.ErrorCode, nil)
}
