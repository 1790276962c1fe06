package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/ops"
)

// openTransaction is a transaction as one partition has it.
type openTransaction struct {
	ops.PartitionID
	StartOffset int64 `json:"startOffset"`
	ProducerID  int64 `json:"producerId"`
	// HeldBack counts the offsets from StartOffset on. It is nil if the end is not known.
	HeldBack *int64 `json:"heldBack"`
	// Transaction is nil if it is hanging: no coordinator will ever end it.
	Transaction *transactionState `json:"transaction"`

	producer kadm.DescribedProducer
}

func (o openTransaction) compare(p openTransaction) int {
	return cmp.Or(o.Compare(p.PartitionID), cmp.Compare(o.StartOffset, p.StartOffset))
}

// openIn returns the partitions' open transactions, in order.
func (c *cluster) openIn(ctx context.Context, ids []ops.PartitionID) (open []openTransaction, err error) {
	if len(ids) == 0 {
		return nil, nil // kadm would ask about every partition.
	}
	described, err := c.admin.DescribeProducers(ctx, topicsSet(ids))
	errs := []error{explained(err)}
	described.EachPartition(func(p kadm.DescribedProducersPartition) {
		id := ops.PartitionID{Topic: p.Topic, Partition: p.Partition}
		if p.Err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", id, explained(p.Err)))
		}
		for _, producer := range p.ActiveProducers {
			if producer.CurrentTxnStartOffset >= 0 {
				open = append(open, openTransaction{PartitionID: id, StartOffset: producer.CurrentTxnStartOffset, ProducerID: producer.ProducerID, producer: producer})
			}
		}
	})
	slices.SortFunc(open, openTransaction.compare)
	return open, errors.Join(errs...)
}

// traceToCoordinators fills in each one's Transaction, and drops those that ended
// meanwhile, which would pass for hanging.
func (c *cluster) traceToCoordinators(ctx context.Context, l *ops.Layout, open []openTransaction) ([]openTransaction, error) {
	if len(open) == 0 {
		return []openTransaction{}, nil
	}
	byProducer, err := c.transactionsOf(ctx, l, open)
	if err != nil {
		return nil, err
	}
	var untraced []ops.PartitionID
	for i, o := range open {
		if s := byProducer[o.ProducerID]; s != nil && slices.Contains(s.Partitions, o.PartitionID) {
			open[i].Transaction = s
		} else {
			untraced = append(untraced, o.PartitionID)
		}
	}
	still, err := c.openIn(ctx, untraced)
	return slices.DeleteFunc(open, func(o openTransaction) bool {
		_, found := slices.BinarySearchFunc(still, o, openTransaction.compare)
		return o.Transaction == nil && !found
	}), err
}

// transactionsOf fails unless every coordinator answers.
func (c *cluster) transactionsOf(ctx context.Context, l *ops.Layout, open []openTransaction) (map[int64]*transactionState, error) {
	for id, p := range l.Partitions {
		if id.Topic == "__transaction_state" && p.Leader < 0 {
			return nil, fmt.Errorf("%s has no leader, so its transactions cannot end: see `tidemark status`", id)
		}
	}
	var producers []int64
	for _, o := range open {
		producers = append(producers, o.ProducerID)
	}
	listed, err := c.admin.ListTransactions(ctx, producers, nil)
	if err != nil {
		return nil, explained(err)
	}
	states, err := c.describeTransactions(ctx, listed.TransactionalIDs()...)
	byProducer := map[int64]*transactionState{}
	for _, s := range states {
		byProducer[s.ProducerID] = &s
	}
	return byProducer, err
}

func (t *transactionsTool) blocking(ctx context.Context, cl *cluster) error {
	l, err := cl.ops.Layout(ctx)
	if err == nil && t.at.Topic != "" {
		_, err = l.Topic(t.at.Topic)
	}
	if err != nil {
		return err
	}
	var ids []ops.PartitionID
	for id, p := range l.Partitions {
		if p.Leader >= 0 && (t.at.Topic == "" || id.Topic == t.at.Topic) {
			ids = append(ids, id)
		}
	}
	open, partial := cl.openIn(ctx, ids)
	if open, err = cl.traceToCoordinators(ctx, l, open); err != nil {
		return err
	}
	// Consumers wait at a partition's oldest one.
	open = slices.CompactFunc(open, func(a, b openTransaction) bool { return a.PartitionID == b.PartitionID })
	ids = nil
	for _, o := range open {
		ids = append(ids, o.PartitionID)
	}
	ends := cl.listOffsets(ctx, l, ids, atEnd)
	for i, o := range open {
		if end, ok := ends[o.PartitionID]; ok {
			open[i].HeldBack = new(max(0, end-o.StartOffset))
		}
	}
	t.result(open, func() { t.printBlocking(open, partial == nil) })
	return partial
}

func (t *transactionsTool) printBlocking(open []openTransaction, complete bool) {
	if len(open) == 0 && complete {
		t.out.Printf("No transaction is holding consumers back.\n")
		return
	}
	var rows [][]any
	for _, o := range open {
		s, heldBack := cmp.Or(o.Transaction, &transactionState{State: "Hanging"}), ""
		if o.HeldBack != nil {
			heldBack = fmt.Sprint(*o.HeldBack)
		}
		rows = append(rows, []any{o.Topic, o.Partition, o.StartOffset, heldBack, s.ID, o.ProducerID, s.State, s.openFor()})
	}
	t.out.Table("TOPIC\tPARTITION\tSTART-OFFSET\tHELD-BACK\tTRANSACTIONAL-ID\tPRODUCER-ID\tSTATE\tOPEN-FOR", rows)
	for _, o := range open {
		if o.Transaction == nil {
			t.log.Printf("No transactional id that you may see owns the one in %s. To end it: "+
				"tidemark transactions abort --topic %s --partition %d --start-offset %d\n", o.PartitionID, o.Topic, o.Partition, o.StartOffset)
		}
	}
}

// abortHanging writes a marker to one partition. That would tear a transaction
// which its coordinator may yet commit, so it refuses those.
func (t *transactionsTool) abortHanging(ctx context.Context, cl *cluster) error {
	if _, err := t.hanging(ctx, cl); err != nil {
		return err
	}
	if err := t.confirm(ctx, t.yes, fmt.Sprintf("abort the transaction at offset %d of %s", t.startOffset, t.at)); err != nil {
		return err
	}
	o, err := t.hanging(ctx, cl) // Again, as the question may have taken long.
	if err != nil {
		return err
	}
	written, err := cl.admin.WriteTxnMarkers(ctx, kadm.TxnMarkers{
		ProducerID: o.ProducerID, ProducerEpoch: o.producer.ProducerEpoch, CoordinatorEpoch: max(0, o.producer.CoordinatorEpoch),
		Topics: topicsSet([]ops.PartitionID{t.at}),
	})
	written.EachPartition(func(p kadm.TxnMarkersPartitionResponse) { err = cmp.Or(err, p.Err) })
	if errors.Is(err, kerr.PolicyViolation) {
		return fmt.Errorf("nothing was aborted, as %s is being mirrored: end the transaction on the source, and the mirror will copy its marker", t.at)
	} else if err != nil {
		return explained(err)
	}
	t.result(map[string]any{"aborted": o}, func() { t.out.Printf("Aborted the transaction at offset %d of %s.\n", t.startOffset, t.at) })
	return nil
}

func (t *transactionsTool) hanging(ctx context.Context, cl *cluster) (o openTransaction, err error) {
	l, err := cl.ops.Layout(ctx)
	if err != nil {
		return o, err
	}
	if _, err := l.Partition(t.at); err != nil {
		return o, err
	}
	open, err := cl.openIn(ctx, []ops.PartitionID{t.at})
	if err == nil {
		open, err = cl.traceToCoordinators(ctx, l, slices.DeleteFunc(open, func(o openTransaction) bool { return o.StartOffset != t.startOffset }))
	}
	switch {
	case err != nil:
		return o, err
	case len(open) == 0:
		return o, fmt.Errorf("no open transaction starts at offset %d of %s: see `tidemark transactions blocking`", t.startOffset, t.at)
	case open[0].Transaction != nil:
		return o, fmt.Errorf("that transaction is not hanging: it belongs to '%s', so abort it with --transactional-id", open[0].Transaction.ID)
	}
	return open[0], nil
}
