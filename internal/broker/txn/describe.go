package txn

import (
	"context"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Describe handles one id of DescribeTransactions.
func (s *Service) Describe(ctx context.Context, id string) (out kmsg.DescribeTransactionsResponseTransactionState, err error) {
	err = s.do(ctx, id, func(m *machine) error {
		e := m.entries[id]
		if e == nil {
			return kerr.TransactionalIDNotFound
		}
		out.State, out.TimeoutMillis, out.StartTimestamp = e.state.String(), int32(e.timeout.Milliseconds()), e.started
		out.ProducerID, out.ProducerEpoch = e.producer.ID, e.producer.Epoch
		for topic, indexes := range byTopic(e.partitions) {
			out.Topics = append(out.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: indexes})
		}
		return nil
	})
	return out, err
}

// List handles ListTransactions, for the ids that this broker coordinates.
func (s *Service) List(ctx context.Context, req *kmsg.ListTransactionsRequest) (*kmsg.ListTransactionsResponse, error) {
	resp := &kmsg.ListTransactionsResponse{}
	states := map[string]bool{}
	for _, name := range req.StateFilters {
		states[name] = true
		if state, err := kmsg.ParseTransactionState(name); err != nil || state.String() != name {
			resp.UnknownStateFilters = append(resp.UnknownStateFilters, name)
		}
	}
	var pattern *regexp.Regexp
	if expr := req.TransactionalIDPattern; expr != nil && *expr != "" {
		var err error
		if pattern, err = regexp.Compile(*expr); err != nil {
			return nil, errcode.New(kerr.InvalidRegularExpression, "%v", err)
		}
		pattern.Longest()
	}
	producers := slices.Sorted(slices.Values(req.ProducerIDFilters))
	err := s.runtime.Each(ctx, func(m *machine) {
		for _, e := range m.entries {
			_, named := slices.BinarySearch(producers, e.producer.ID)
			if (len(states) == 0 || states[e.state.String()]) && (len(producers) == 0 || named) &&
				(req.DurationFilterMillis < 0 || m.now.UnixMilli()-e.started > req.DurationFilterMillis) {
				resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
					TransactionalID: e.id, ProducerID: e.producer.ID, TransactionState: e.state.String(),
				})
			}
		}
	})
	if pattern != nil { // It is the client's and may be slow, so it holds no shard's lock.
		resp.TransactionStates = slices.DeleteFunc(resp.TransactionStates, func(t kmsg.ListTransactionsResponseTransactionState) bool {
			return pattern.FindString(t.TransactionalID) != t.TransactionalID
		})
	}
	return resp, err
}
