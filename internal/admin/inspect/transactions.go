package inspect

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// Transaction is what a coordinator knows of a producer's current transaction.
type Transaction = kmsg.DescribeTransactionsResponseTransactionState

// Transactions returns those of some producers, as far as the coordinators answer.
func (c *Client) Transactions(ctx context.Context, producers []int64) map[int64]Transaction {
	byProducer := map[int64]Transaction{}
	if len(producers) == 0 {
		return byProducer
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), askTimeout)
	defer cancel()
	var mu sync.Mutex
	var wg sync.WaitGroup
	for id, address := range c.brokers() {
		wg.Go(func() {
			found := transactionsAt(ctx, c.peer(link{node: id}, address), producers)
			mu.Lock()
			defer mu.Unlock()
			for _, txn := range found {
				if txn.ErrorCode == 0 {
					byProducer[txn.ProducerID] = txn
				}
			}
		})
	}
	wg.Wait()
	return byProducer
}

func transactionsAt(ctx context.Context, coordinator *wire.Peer, producers []int64) []Transaction {
	list, describe := kmsg.NewPtrListTransactionsRequest(), kmsg.NewPtrDescribeTransactionsRequest()
	list.ProducerIDFilters = producers
	listed, err := coordinator.Do(ctx, list)
	if err != nil {
		return nil
	}
	for _, txn := range listed.(*kmsg.ListTransactionsResponse).TransactionStates {
		describe.TransactionalIDs = append(describe.TransactionalIDs, txn.TransactionalID)
	}
	if len(describe.TransactionalIDs) == 0 {
		return nil
	}
	described, err := coordinator.Do(ctx, describe)
	if err != nil {
		return nil
	}
	return described.(*kmsg.DescribeTransactionsResponse).TransactionStates
}
