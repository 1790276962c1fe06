package api

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/txn"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (c *call) initProducerID(req *kmsg.InitProducerIDRequest) kmsg.Response {
	resp := &kmsg.InitProducerIDResponse{ProducerID: -1, ProducerEpoch: -1}
	switch {
	case req.TransactionalID != nil:
		return c.initTransactionalID(req)
	case !c.mayProduce():
		resp.ErrorCode = kerr.ClusterAuthorizationFailed.Code
	case (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		resp.ErrorCode = kerr.InvalidRequest.Code
	default:
		id, err := c.ProducerIDs.Next(c.context())
		if resp.ErrorCode = errcode.Of(err); err == nil {
			resp.ProducerID, resp.ProducerEpoch = id, 0
		}
	}
	return resp
}

// initTransactionalID serves InitProducerId for a transactional id, which ends
// whatever its last producer left open.
func (c *call) initTransactionalID(req *kmsg.InitProducerIDRequest) kmsg.Response {
	next := txn.Producer{ID: -1, Epoch: -1}
	err := c.authorize(kmsg.ACLOperationWrite, transactionResource(*req.TransactionalID))
	switch {
	case err != nil:
	case (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		err = kerr.InvalidRequest
	default:
		timeout := time.Duration(req.TransactionTimeoutMillis) * time.Millisecond
		next, err = c.Transactions.InitProducer(c.context(), *req.TransactionalID, timeout, txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch})
	}
	return &kmsg.InitProducerIDResponse{ErrorCode: c.fencedCode(err, 4), ProducerID: next.ID, ProducerEpoch: next.Epoch}
}
