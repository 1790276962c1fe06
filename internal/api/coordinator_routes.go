package api

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/errcode"
	"github.com/tidemark-log/tidemark/internal/group"
	"github.com/tidemark-log/tidemark/internal/wire"
)

func groupRoutes() []route {
	return []route{
		serve(0, 6, (*call).findCoordinator),
		serve(0, 9, (*call).joinGroup),
		serve(0, 5, (*call).syncGroup),
		serve(0, 4, (*call).heartbeat),
		serve(0, 5, (*call).leaveGroup),
		serve(0, 1, (*call).consumerGroupHeartbeat),
		serve(2, 10, (*call).offsetCommit),
		serve(1, 10, (*call).offsetFetch),
		serve(0, 0, (*call).offsetDelete),
		serve(0, 5, (*call).listGroups),
		serve(0, 6, (*call).describeGroups),
		serve(0, 1, (*call).consumerGroupDescribe),
		serve(0, 3, (*call).deleteGroups),
	}
}

func transactionRoutes() []route {
	return []route{
		serve(0, 5, (*call).addPartitionsToTxn),
		serve(0, 4, (*call).addOffsetsToTxn),
		serve(0, 6, (*call).txnOffsetCommit),
		serve(0, 5, (*call).endTxn),
		serve(1, 2, (*call).writeTxnMarkers),
		serve(0, 2, (*call).listTransactions),
		serve(0, 0, (*call).describeTransactions),
	}
}

func theTransaction(id string) resource { return resource{kmsg.ACLResourceTypeTransactionalId, id} }

// groupClient describes the client as Kafka shows group members.
func (c *call) groupClient() group.Client {
	return group.Client{
		ID: c.req.ClientID, Host: "/" + wire.Host(c.req.Conn.RemoteAddr),
		MayDescribe: func(topic string) bool { return c.may(kmsg.ACLOperationDescribe, theTopic(topic)) },
	}
}

// fencedCode is errcode.Of for requests that learnt PRODUCER_FENCED in some version.
func (c *call) fencedCode(err error, since int16) int16 {
	if c.req.Version < since && errors.Is(err, kerr.ProducerFenced) {
		return kerr.InvalidProducerEpoch.Code
	}
	return errcode.Of(err)
}

// abortable words a failed verification for requests that learnt
// TRANSACTION_ABORTABLE in some version.
func (c *call) abortable(err error, since int16) error {
	if c.req.Version < since && errors.Is(err, kerr.TransactionAbortable) {
		return errcode.New(kerr.InvalidTxnState, "Partition was not added to the transaction")
	}
	return err
}

// distinct drops repeated names, which would multiply the reply for nothing.
func distinct(names []string) []string {
	return slices.DeleteFunc(names, repeats[string]{}.seen)
}
