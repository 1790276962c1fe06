package node

import (
	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/broker/share"
	"github.com/tidemark-log/tidemark/internal/broker/txn"
)

// startCoordinators builds the coordinators, and has each follow the leadership of its
// topic. They stop before the replicas that they write to.
func (n *Node) startCoordinators() {
	replicas := n.api.Replicas
	env := coordinator.Env{
		Config: n.config.Load, Logger: n.opts.Logger,
		Partition: func(topicID [16]byte, index int32) (coordinator.Log, error) {
			return replicas.Partition(topicID, index)
		},
	}
	n.api.Shares = share.NewService(share.Options{Env: env, Replicas: replicas, Dialer: n.toBrokers, Forward: n.client.Do})
	n.api.Routes = append(n.api.Routes, n.api.Shares.Routes()...)
	n.api.Groups = group.NewService(env, n.toBrokers, n.api.Shares)
	n.api.Transactions = txn.NewService(txn.Options{Env: env, Groups: n.api.Groups, Dialer: n.toBrokers, NewProducerID: n.api.ProducerIDs.Next})

	n.api.Coordinators = []coordinator.Service{n.api.Shares, n.api.Groups, n.api.Transactions}
	for _, c := range n.api.Coordinators {
		replicas.OnLeadership(c.Type().Topic, c.Lead)
		n.onStop(c.Close)
	}
}
