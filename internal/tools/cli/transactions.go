package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

type transactionsTool struct {
	*app
	id, pattern string
	minMillis   int64
	at          cluster.PartitionID
	startOffset int64
	yes         bool
}

func (a *app) transactionsCommand() *cobra.Command {
	t := &transactionsTool{app: a}
	cmd := &cobra.Command{
		Use:   "transactions",
		Short: "List, describe and abort transactions, and see which hold consumers back",
		Example: `  tidemark transactions list
  tidemark transactions blocking --topic orders
  tidemark transactions abort --transactional-id billing-1`,
		Args: noArgs,
	}
	conn := a.connectionFlags(cmd)
	add := func(name, short, example string, run func(context.Context, *ops.Client) error) *cobra.Command {
		sub := &cobra.Command{Use: name, Short: short, Example: "  tidemark transactions " + name + " " + example, Args: noArgs}
		sub.RunE = conn.running(run)
		cmd.AddCommand(sub)
		return sub
	}

	list := add("list", "List transactional ids", "--duration-filter 60000", t.list)
	cmd.RunE = list.RunE
	list.Flags().StringVar(&t.pattern, "transactional-id-pattern", "", "only ids that match this `regexp`")
	list.Flags().Int64Var(&t.minMillis, "duration-filter", -1, "only transactions that have been open for longer than these `milliseconds`")

	describe := add("describe", "Show a transactional id's producer and partitions", "--transactional-id billing-1", t.describe)
	describe.Flags().StringVar(&t.id, "transactional-id", "", "the `id` to show")
	_ = describe.MarkFlagRequired("transactional-id")

	blocking := add("blocking", "Show the transaction at which each partition's read_committed consumers wait", "--topic orders", t.blocking)
	blocking.Flags().StringVar(&t.at.Topic, "topic", "", "only this `topic`")

	abort := add("abort", "Abort an open transaction", "--transactional-id billing-1", t.abort)
	abort.Flags().StringVar(&t.id, "transactional-id", "", "abort this `id`'s transaction everywhere, and fence its producer")
	abort.Flags().StringVar(&t.at.Topic, "topic", "", "the `topic` of a hanging transaction, which no coordinator knows")
	abort.Flags().Int32Var(&t.at.Partition, "partition", 0, "its `partition`")
	abort.Flags().Int64Var(&t.startOffset, "start-offset", 0, "its first `offset`")
	abort.Flags().BoolVarP(&t.yes, "yes", "y", false, "do not ask")
	abort.MarkFlagsOneRequired("transactional-id", "topic")
	abort.MarkFlagsMutuallyExclusive("transactional-id", "topic")
	abort.MarkFlagsRequiredTogether("topic", "partition", "start-offset")

	conn.completeFrom(blocking, "topic", (*ops.Client).TopicNames)
	conn.completeFrom(abort, "topic", (*ops.Client).TopicNames)
	return cmd
}

func openFor(s ops.Transaction) string {
	if s.OpenMillis == nil {
		return ""
	}
	return (time.Duration(*s.OpenMillis) * time.Millisecond).Round(100 * time.Millisecond).String()
}

func (t *transactionsTool) list(ctx context.Context, cl *ops.Client) error {
	// With a broker down, the others' ids are still worth showing.
	listed, listErr := cl.Admin.ListTransactionsByTxPattern(ctx, nil, nil, t.pattern)
	if errors.Is(listErr, kerr.InvalidRegularExpression) {
		return usagef("--transactional-id-pattern %s is not a regular expression", t.pattern)
	}
	states, err := cl.DescribeTransactions(ctx, listed.TransactionalIDs()...)
	shown := []ops.Transaction{}
	var rows [][]any
	for _, s := range states {
		if t.minMillis < 0 || deref(s.OpenMillis) > t.minMillis {
			shown, rows = append(shown, s), append(rows, []any{s.ID, s.Coordinator, s.ProducerID, s.State, openFor(s)})
		}
	}
	t.result(shown, func() { t.out.Table("TRANSACTIONAL-ID\tCOORDINATOR\tPRODUCER-ID\tSTATE\tOPEN-FOR", rows) })
	return errors.Join(ops.WithHint(listErr), err)
}

func (t *transactionsTool) named(ctx context.Context, cl *ops.Client) (ops.Transaction, error) {
	states, err := cl.DescribeTransactions(ctx, t.id)
	if err == nil && len(states) == 0 {
		err = fmt.Errorf("transactional id '%s' does not exist: see `tidemark transactions list`", t.id)
	}
	if err != nil {
		return ops.Transaction{}, err
	}
	return states[0], nil
}

func (t *transactionsTool) describe(ctx context.Context, cl *ops.Client) error {
	s, err := t.named(ctx, cl)
	if err != nil {
		return err
	}
	t.result(s, func() {
		t.out.Table("TRANSACTIONAL-ID\tCOORDINATOR\tPRODUCER-ID\tEPOCH\tSTATE\tOPEN-FOR\tTIMEOUT\tPARTITIONS", [][]any{{
			s.ID, s.Coordinator, s.ProducerID, s.ProducerEpoch, s.State, openFor(s),
			time.Duration(s.TimeoutMillis) * time.Millisecond, joinPartitions(s.Partitions, ","),
		}})
	})
	return nil
}

func (t *transactionsTool) abort(ctx context.Context, cl *ops.Client) error {
	if t.at.Topic != "" {
		return t.abortHanging(ctx, cl)
	}
	s, err := t.named(ctx, cl)
	if err != nil {
		return err
	}
	if s.State != kmsg.TransactionStateOngoing.String() {
		return fmt.Errorf("transactional id '%s' has nothing to abort: its state is %s", s.ID, s.State)
	}
	if err := t.confirm(ctx, t.yes, fmt.Sprintf("abort the transaction of '%s' and fence its producer", s.ID)); err != nil {
		return err
	}
	if err := cl.AbortTransaction(ctx, s); err != nil {
		return err
	}
	t.result(map[string]any{"producerId": s.ProducerID, "aborted": s.Partitions}, func() { t.out.Printf("Aborted whatever '%s' still had open.\n", s.ID) })
	return nil
}

func (t *transactionsTool) abortHanging(ctx context.Context, cl *ops.Client) error {
	if _, err := cl.Hanging(ctx, t.at, t.startOffset); err != nil {
		return err
	}
	if err := t.confirm(ctx, t.yes, fmt.Sprintf("abort the transaction at offset %d of %s", t.startOffset, t.at)); err != nil {
		return err
	}
	o, err := cl.AbortHanging(ctx, t.at, t.startOffset)
	if err != nil {
		return err
	}
	t.result(map[string]any{"producerId": o.ProducerID, "aborted": []cluster.PartitionID{t.at}}, func() {
		t.out.Printf("Aborted the transaction at offset %d of %s.\n", t.startOffset, t.at)
	})
	return nil
}

func (t *transactionsTool) blocking(ctx context.Context, cl *ops.Client) error {
	open, err := cl.Blocking(ctx, t.at.Topic)
	if open != nil {
		t.result(open, func() { t.printBlocking(open, err == nil) })
	}
	return err
}

func (t *transactionsTool) printBlocking(open []ops.OpenTransaction, complete bool) {
	if len(open) == 0 && complete {
		t.out.Printf("No transaction is holding consumers back.\n")
		return
	}
	var rows [][]any
	for _, o := range open {
		s := cmp.Or(o.Transaction, &ops.Transaction{State: "Hanging"})
		if o.Unchecked {
			s.State = "Unknown"
		}
		rows = append(rows, []any{o.Topic, o.Partition, o.StartOffset, known(o.HeldBack), s.ID, o.ProducerID, s.State, openFor(*s)})
	}
	t.out.Table("TOPIC\tPARTITION\tSTART-OFFSET\tHELD-BACK\tTRANSACTIONAL-ID\tPRODUCER-ID\tSTATE\tOPEN-FOR", rows)
	for _, o := range open {
		if o.Unchecked {
			t.warn("a transaction is open in %s, but %v.", o.PartitionID, ops.ErrUnchecked)
		} else if o.Transaction == nil {
			t.log.Printf("No transactional id owns the one in %s. To end it: "+
				"tidemark transactions abort --topic %s --partition %d --start-offset %d\n", o.PartitionID, o.Topic, o.Partition, o.StartOffset)
		}
	}
}
