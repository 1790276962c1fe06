package api

import (
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
)

// resource is something that ACLs protect.
type resource struct {
	kind kmsg.ACLResourceType
	name string
}

func clusterResource() resource          { return resource{kmsg.ACLResourceTypeCluster, "kafka-cluster"} }
func topicResource(name string) resource { return resource{kmsg.ACLResourceTypeTopic, name} }
func groupResource(id string) resource   { return resource{kmsg.ACLResourceTypeGroup, id} }
func transactionResource(id string) resource {
	return resource{kmsg.ACLResourceTypeTransactionalId, id}
}

// authorized reports whether the client is allowed the operation. Without an
// authorizer, everybody is allowed everything.
func (c *call) authorized(op kmsg.ACLOperation, r resource) bool {
	return c.Guard.Allows(&c.session.peer.Identity, op, r.kind, r.name)
}

// fromBroker reports whether the request is another broker's, for those of Kafka's
// requests that clients have no use for.
func (c *call) fromBroker() bool {
	return c.session.listener&apikey.InterBroker != 0 && c.session.peer.RequireNode() == nil
}

// mayProduce reports whether the client may have a producer id.
func (c *call) mayProduce() bool {
	return c.Guard.AllowsAny(&c.session.peer.Identity, kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic) ||
		c.authorize(kmsg.ACLOperationIdempotentWrite, clusterResource()) == nil
}

// authorize is authorized with Kafka's error for a refusal, which the audit log is told.
func (c *call) authorize(op kmsg.ACLOperation, r resource) error {
	if c.authorized(op, r) {
		c.allowed(op, r)
		return nil
	}
	c.refused(op, r)
	switch r.kind {
	case kmsg.ACLResourceTypeTopic:
		return kerr.TopicAuthorizationFailed
	case kmsg.ACLResourceTypeGroup:
		return kerr.GroupAuthorizationFailed
	case kmsg.ACLResourceTypeTransactionalId:
		return kerr.TransactionalIDAuthorizationFailed
	default:
		return kerr.ClusterAuthorizationFailed
	}
}

// operationsOmitted fills a reply's field of authorized operations when the
// client did not ask for them.
const operationsOmitted = math.MinInt32

// operations returns the bit set of what the client may do with a resource.
func (c *call) operations(wanted bool, r resource) int32 {
	if !wanted {
		return operationsOmitted
	}
	var bits int32
	for _, op := range operationsOn(r.kind) {
		if c.authorized(op, r) {
			bits |= 1 << op
		}
	}
	return bits
}

func operationsOn(kind kmsg.ACLResourceType) []kmsg.ACLOperation {
	ops := []kmsg.ACLOperation{kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs}
	switch kind {
	case kmsg.ACLResourceTypeTopic:
		return append(ops, kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate,
			kmsg.ACLOperationDelete, kmsg.ACLOperationAlter)
	case kmsg.ACLResourceTypeGroup:
		return append(ops, kmsg.ACLOperationRead, kmsg.ACLOperationDelete)
	default:
		return append(ops, kmsg.ACLOperationCreate, kmsg.ACLOperationAlter, kmsg.ACLOperationClusterAction,
			kmsg.ACLOperationIdempotentWrite)
	}
}
