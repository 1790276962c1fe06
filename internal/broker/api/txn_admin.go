package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (c *call) listTransactions(req *kmsg.ListTransactionsRequest) kmsg.Response {
	resp, err := c.Transactions.List(c.context(), req)
	if err != nil {
		return &kmsg.ListTransactionsResponse{ErrorCode: errcode.Of(err)}
	}
	type listed = kmsg.ListTransactionsResponseTransactionState
	resp.TransactionStates = slices.DeleteFunc(resp.TransactionStates, func(t listed) bool {
		return !c.authorized(kmsg.ACLOperationDescribe, transactionResource(t.TransactionalID))
	})
	slices.SortFunc(resp.TransactionStates, func(a, b listed) int { return cmp.Compare(a.TransactionalID, b.TransactionalID) })
	return resp
}

func (c *call) describeTransactions(req *kmsg.DescribeTransactionsRequest) kmsg.Response {
	resp := &kmsg.DescribeTransactionsResponse{}
	for _, id := range distinct(req.TransactionalIDs) {
		var answer kmsg.DescribeTransactionsResponseTransactionState
		err := c.authorize(kmsg.ACLOperationDescribe, transactionResource(id))
		if err == nil {
			answer, err = c.Transactions.Describe(c.context(), id)
		}
		answer.TransactionalID, answer.ErrorCode = id, errcode.Of(err)
		answer.Topics = slices.DeleteFunc(answer.Topics, func(t kmsg.DescribeTransactionsResponseTransactionStateTopic) bool {
			return !c.authorized(kmsg.ACLOperationDescribe, topicResource(t.Topic))
		})
		resp.TransactionStates = append(resp.TransactionStates, answer)
	}
	return resp
}
