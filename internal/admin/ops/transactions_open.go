package ops

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
)

// OpenTransaction is a transaction as one partition has it.
type OpenTransaction struct {
	cluster.PartitionID
	StartOffset int64 `json:"startOffset"`
	ProducerID  int64 `json:"producerId"`
	// HeldBack counts the offsets from StartOffset on. It is nil if the end is not known.
	HeldBack *int64 `json:"heldBack"`
	// Transaction is nil if no coordinator lists it. It is then hanging (KIP-664), and
	// will never end, unless Unchecked is set: its id may be hidden from this user.
	Transaction *Transaction `json:"transaction"`
	Unchecked   bool         `json:"unchecked,omitempty"`

	producer kadm.DescribedProducer
}

// ErrUnchecked explains OpenTransaction.Unchecked.
var ErrUnchecked = errors.New("whether it is hanging could not be checked, since its transactional id may be hidden from you; " +
	"connect as a user with Describe on the cluster and on every transactional id")

func (o OpenTransaction) compare(p OpenTransaction) int {
	return cmp.Or(o.Compare(p.PartitionID), cmp.Compare(o.StartOffset, p.StartOffset))
}

// openTransactions returns the partitions' open transactions, in order.
func (c *Client) openTransactions(ctx context.Context, ids []cluster.PartitionID) (open []OpenTransaction, err error) {
	if len(ids) == 0 {
		return nil, nil // kadm would ask about every partition.
	}
	described, err := c.Admin.DescribeProducers(ctx, ByTopic(ids))
	errs := []error{WithHint(err)}
	described.EachPartition(func(p kadm.DescribedProducersPartition) {
		id := partitionID(p.Topic, p.Partition)
		if p.Err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", id, WithHint(p.Err)))
		}
		for _, producer := range p.ActiveProducers {
			if producer.CurrentTxnStartOffset >= 0 {
				open = append(open, OpenTransaction{PartitionID: id, StartOffset: producer.CurrentTxnStartOffset, ProducerID: producer.ProducerID, producer: producer})
			}
		}
	})
	slices.SortFunc(open, OpenTransaction.compare)
	return open, errors.Join(errs...)
}

// findOwners fills in each one's Transaction, and drops those that ended
// meanwhile, which would look like hanging ones.
func (c *Client) findOwners(ctx context.Context, view *cluster.View, open []OpenTransaction) ([]OpenTransaction, error) {
	if len(open) == 0 {
		return []OpenTransaction{}, nil
	}
	byProducer, err := c.transactionsOf(ctx, view, open)
	if err != nil {
		return nil, err
	}
	var ownerless []cluster.PartitionID
	for i, o := range open {
		if s := byProducer[o.ProducerID]; s != nil && slices.Contains(s.Partitions, o.PartitionID) {
			open[i].Transaction = s
		} else {
			ownerless = append(ownerless, o.PartitionID)
		}
	}
	if len(ownerless) > 0 && !c.seesAllTransactions(ctx) {
		for i, o := range open {
			open[i].Unchecked = o.Transaction == nil
		}
	}
	still, err := c.openTransactions(ctx, ownerless)
	return slices.DeleteFunc(open, func(o OpenTransaction) bool {
		_, found := slices.BinarySearchFunc(still, o, OpenTransaction.compare)
		return o.Transaction == nil && !found
	}), err
}

// seesAllTransactions reports whether the user is known to have Describe on every
// transactional id. ListTransactions silently leaves out the others, but
// DescribeTransactions refuses them, whether or not they exist. So this asks for
// one id that each ACL covers, and one that none does.
func (c *Client) seesAllTransactions(ctx context.Context) bool {
	acls, err := c.FindACLs(ctx, []ACL{EveryACL(ACLResource{Type: kmsg.ACLResourceTypeTransactionalId, Pattern: kmsg.ACLResourcePatternTypeAny})})
	if err != nil {
		return errors.Is(err, kerr.SecurityDisabled)
	}
	unused := rand.Text()
	ids := []string{unused}
	for _, acl := range acls {
		if acl.Pattern == kmsg.ACLResourcePatternTypePrefixed {
			acl.Name += unused
		}
		ids = append(ids, acl.Name)
	}
	_, err = c.DescribeTransactions(ctx, slices.Compact(ids)...)
	return err == nil
}

// transactionsOf fails unless every coordinator answers.
func (c *Client) transactionsOf(ctx context.Context, view *cluster.View, open []OpenTransaction) (map[int64]*Transaction, error) {
	for _, p := range view.Partitions() {
		if p.Topic == "__transaction_state" && p.Leader < 0 {
			return nil, fmt.Errorf("%s has no leader, so its transactions cannot end: see `tidemark status`", p.PartitionID)
		}
	}
	var producers []int64
	for _, o := range open {
		producers = append(producers, o.ProducerID)
	}
	listed, err := c.Admin.ListTransactions(ctx, producers, nil)
	if err != nil {
		return nil, WithHint(err)
	}
	states, err := c.DescribeTransactions(ctx, listed.TransactionalIDs()...)
	byProducer := map[int64]*Transaction{}
	for _, s := range states {
		byProducer[s.ProducerID] = &s
	}
	return byProducer, err
}

// Blocking returns the transaction at which consumers wait, in each partition of
// a topic or of all. Beside the error of a leader that did not answer, it
// returns those of the others; if it cannot tell at all, the list is nil.
func (c *Client) Blocking(ctx context.Context, topic string) ([]OpenTransaction, error) {
	view, err := c.View(ctx)
	if err == nil && topic != "" {
		_, err = view.RequireTopic(topic)
	}
	if err != nil {
		return nil, err
	}
	open, partial := c.openTransactions(ctx, view.Select(func(p *cluster.Partition) bool { return p.Leader >= 0 && (topic == "" || p.Topic == topic) }))
	if open, err = c.findOwners(ctx, view, open); err != nil {
		return nil, err
	}
	// Consumers wait at a partition's oldest one.
	open = slices.CompactFunc(open, func(a, b OpenTransaction) bool { return a.PartitionID == b.PartitionID })
	var ids []cluster.PartitionID
	for _, o := range open {
		ids = append(ids, o.PartitionID)
	}
	ends := c.listOffsets(ctx, view, ids, AtEnd)
	for i, o := range open {
		if end, ok := ends[o.PartitionID]; ok {
			open[i].HeldBack = new(max(0, end-o.StartOffset))
		}
	}
	return open, partial
}

// Hanging returns the transaction that starts at an offset, unless a coordinator knows it.
func (c *Client) Hanging(ctx context.Context, id cluster.PartitionID, start int64) (o OpenTransaction, err error) {
	view, err := c.View(ctx)
	if err != nil {
		return o, err
	}
	if _, err := view.RequirePartition(id); err != nil {
		return o, err
	}
	open, err := c.openTransactions(ctx, []cluster.PartitionID{id})
	if err == nil {
		open, err = c.findOwners(ctx, view, slices.DeleteFunc(open, func(o OpenTransaction) bool { return o.StartOffset != start }))
	}
	switch {
	case err != nil:
		return o, err
	case len(open) == 0:
		return o, fmt.Errorf("no open transaction starts at offset %d of %s: see `tidemark transactions blocking`", start, id)
	case open[0].Unchecked:
		return o, fmt.Errorf("nothing was aborted: %w", ErrUnchecked)
	case open[0].Transaction != nil:
		return o, fmt.Errorf("that transaction is not hanging: it belongs to '%s', so abort it with --transactional-id", open[0].Transaction.ID)
	}
	return open[0], nil
}

// AbortHanging writes a marker to one partition. That would tear a transaction
// which its coordinator may yet commit, so it refuses those.
func (c *Client) AbortHanging(ctx context.Context, id cluster.PartitionID, start int64) (OpenTransaction, error) {
	o, err := c.Hanging(ctx, id, start)
	if err != nil {
		return o, err
	}
	written, err := c.Admin.WriteTxnMarkers(ctx, kadm.TxnMarkers{
		ProducerID: o.ProducerID, ProducerEpoch: o.producer.ProducerEpoch, CoordinatorEpoch: max(0, o.producer.CoordinatorEpoch),
		Topics: ByTopic([]cluster.PartitionID{id}),
	})
	written.EachPartition(func(p kadm.TxnMarkersPartitionResponse) { err = cmp.Or(err, p.Err) })
	if errors.Is(err, kerr.PolicyViolation) {
		return o, fmt.Errorf("nothing was aborted, as %s is being mirrored: end the transaction on the source, and the mirror will copy its marker", id)
	}
	return o, WithHint(err)
}
