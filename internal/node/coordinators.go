package node

import (
	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/broker/txn"
)

// startCoordinators has groups and transactions follow the leadership of their
// topics. They stop before the replicas that they write to.
func (n *Node) startCoordinators() {
	replicas := n.api.Replicas
	env := coordinator.Env{
		Config: n.config.Load, Logger: n.opts.Logger,
		Partition: func(topicID [16]byte, index int32) (coordinator.Log, error) {
			return replicas.Partition(topicID, index)
		},
	}
	groups := group.NewService(env, n.toBrokers)
	replicas.OnLeadership(group.Topic, groups.Lead)
	n.onStop(groups.Close)

	transactions := txn.NewService(txn.Options{Env: env, Groups: groups, Dialer: n.toBrokers, NewProducerID: n.api.ProducerIDs.Next})
	replicas.OnLeadership(txn.Topic, transactions.Lead)
	n.onStop(transactions.Close)

	n.api.Groups, n.api.Transactions = groups, transactions
}
