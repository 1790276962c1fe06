package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/ops"
)

type transactionsTool struct {
	*app
	id, pattern string
	minMillis   int64
	at          ops.PartitionID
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
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return usagef("give one of list, describe, blocking and abort") },
	}
	conn := a.connectionFlags(cmd)
	add := func(name, short, example string, run func(context.Context, *cluster) error) *cobra.Command {
		sub := &cobra.Command{Use: name, Short: short, Example: "  tidemark transactions " + name + " " + example, Args: cobra.NoArgs}
		sub.RunE = func(sub *cobra.Command, _ []string) error { return conn.with(sub.Context(), run) }
		cmd.AddCommand(sub)
		return sub
	}

	list := add("list", "List transactional ids", "--duration-filter 60000", t.list)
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

	conn.completeFrom(blocking, "topic", (*cluster).topicNames)
	conn.completeFrom(abort, "topic", (*cluster).topicNames)
	return cmd
}

// transactionState is a transactional id, as its coordinator has it.
type transactionState struct {
	ID            string            `json:"transactionalId"`
	Coordinator   int32             `json:"coordinator"`
	ProducerID    int64             `json:"producerId"`
	ProducerEpoch int16             `json:"producerEpoch"`
	State         string            `json:"state"`
	TimeoutMillis int32             `json:"timeoutMs"`
	OpenMillis    *int64            `json:"openMs"` // nil unless a transaction is unfinished
	Partitions    []ops.PartitionID `json:"partitions"`
}

func newTransactionState(d kadm.DescribedTransaction) transactionState {
	s := transactionState{d.TxnID, d.Coordinator, d.ProducerID, d.ProducerEpoch, d.State, d.TimeoutMillis, nil, sortedPartitions(d.Topics)}
	if s.State == kmsg.TransactionStateOngoing.String() || strings.HasPrefix(s.State, "Prepare") {
		s.OpenMillis = new(max(0, time.Now().UnixMilli()-d.StartTimestamp))
	}
	return s
}

func (s transactionState) openFor() string {
	if s.OpenMillis == nil {
		return ""
	}
	return (time.Duration(*s.OpenMillis) * time.Millisecond).Round(100 * time.Millisecond).String()
}

// describeTransactions leaves out the ids that do not exist.
func (c *cluster) describeTransactions(ctx context.Context, ids ...string) ([]transactionState, error) {
	states := []transactionState{}
	if len(ids) == 0 {
		return states, nil // kadm would describe them all.
	}
	described, err := c.admin.DescribeTransactions(ctx, ids...)
	errs := []error{explained(err)}
	for _, d := range described.Sorted() {
		if d.Err == nil {
			states = append(states, newTransactionState(d))
		} else if !errors.Is(d.Err, kerr.TransactionalIDNotFound) {
			errs = append(errs, fmt.Errorf("describe transactional id '%s': %w", d.TxnID, explained(d.Err)))
		}
	}
	return states, errors.Join(errs...)
}

func (t *transactionsTool) list(ctx context.Context, cl *cluster) error {
	// With a broker down, the others' ids are still worth showing.
	listed, listErr := cl.admin.ListTransactionsByTxPattern(ctx, nil, nil, t.pattern)
	if errors.Is(listErr, kerr.InvalidRegularExpression) {
		return usagef("--transactional-id-pattern %s is not a regular expression", t.pattern)
	}
	states, err := cl.describeTransactions(ctx, listed.TransactionalIDs()...)
	shown := []transactionState{}
	var rows [][]any
	for _, s := range states {
		if t.minMillis < 0 || deref(s.OpenMillis) > t.minMillis {
			shown, rows = append(shown, s), append(rows, []any{s.ID, s.Coordinator, s.ProducerID, s.State, s.openFor()})
		}
	}
	t.result(shown, func() { t.out.Table("TRANSACTIONAL-ID\tCOORDINATOR\tPRODUCER-ID\tSTATE\tOPEN-FOR", rows) })
	return errors.Join(explained(listErr), err)
}

func (t *transactionsTool) named(ctx context.Context, cl *cluster) (transactionState, error) {
	if t.id == "" {
		return transactionState{}, usagef("--transactional-id is empty")
	}
	states, err := cl.describeTransactions(ctx, t.id)
	if err == nil && len(states) == 0 {
		err = fmt.Errorf("transactional id '%s' does not exist: see `tidemark transactions list`", t.id)
	}
	if err != nil {
		return transactionState{}, err
	}
	return states[0], nil
}

func (t *transactionsTool) describe(ctx context.Context, cl *cluster) error {
	s, err := t.named(ctx, cl)
	if err != nil {
		return err
	}
	var partitions []string
	for _, p := range s.Partitions {
		partitions = append(partitions, p.String())
	}
	t.result(s, func() {
		t.out.Table("TRANSACTIONAL-ID\tCOORDINATOR\tPRODUCER-ID\tEPOCH\tSTATE\tOPEN-FOR\tTIMEOUT\tPARTITIONS", [][]any{{
			s.ID, s.Coordinator, s.ProducerID, s.ProducerEpoch, s.State, s.openFor(),
			time.Duration(s.TimeoutMillis) * time.Millisecond, strings.Join(partitions, ","),
		}})
	})
	return nil
}

// abort takes over the id as a new producer would, which ends what the last one left open.
func (t *transactionsTool) abort(ctx context.Context, cl *cluster) error {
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
	req := &kmsg.InitProducerIDRequest{TransactionalID: &s.ID, TransactionTimeoutMillis: s.TimeoutMillis, ProducerID: -1, ProducerEpoch: -1}
	resp, err := req.RequestWith(ctx, cl)
	if err != nil {
		return explained(err)
	}
	// That code says that the outcome is decided, and its markers are on their way.
	if resp.ErrorCode != 0 && resp.ErrorCode != kerr.ConcurrentTransactions.Code {
		return refusal(resp.ErrorCode, nil)
	}
	t.result(map[string]any{"aborted": s.ID}, func() { t.out.Printf("Aborted whatever '%s' still had open.\n", s.ID) })
	return nil
}
