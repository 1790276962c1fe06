package api

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/version"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// statusRoute is served before the node has joined, so that one that cannot join can
// still say who is missing.
func statusRoute() route {
	const name = "NodeStatus"
	return route{key: status.Key, name: name, onController: true, beforeJoin: true, serve: func(c *call) {
		wire.JSONRoute(status.Key, name, c.status).Handler(c.req)
	}}
}

func (c *call) status(ctx context.Context, _ *wire.Conn, req status.Request) (status.Node, error) {
	if err := c.authorize(kmsg.ACLOperationDescribe, clusterResource()); err != nil {
		return status.Node{}, err
	}
	view := status.Node{
		ID: c.config.ID, Broker: c.config.Broker, Controller: c.config.Controller,
		ZooKeeper: len(c.config.ZooKeeper.Servers) > 0, Version: version.String(), ClusterID: c.image.ClusterID,
		Level: c.image.Level(), MaxLevel: metadata.MaxLevel,
	}
	missing := c.image.MissingLogs()
	for b := range c.image.Brokers() {
		broker := status.Broker{ID: b.ID, Rack: b.Rack, Fenced: b.Fenced, ShuttingDown: b.ShuttingDown, MissingLogs: missing[b.ID], MaxLevel: b.MaxLevel}
		if at, ok := b.Endpoint(c.req.Conn.Listener); ok {
			broker.Address = at.Address()
		}
		view.Brokers = append(view.Brokers, broker)
	}
	if c.authorized(kmsg.ACLOperationDescribeConfigs, clusterResource()) {
		view.DefaultMinISR, view.Disagreements = c.image.DefaultMinISR(), c.image.Disagreements()
	}
	if req.Quorum {
		view.Quorum = new(c.QuorumStatus(ctx))
	}
	if !c.config.Broker {
		return view, nil
	}
	view.Dirs = c.Replicas.Dirs()
	view.WeakWriters = slices.DeleteFunc(c.Traffic.WeakWriters(time.Now()), func(w status.WeakWriter) bool {
		return !c.authorized(kmsg.ACLOperationDescribe, topicResource(w.Topic))
	})
	if req.Replicas {
		view.Replicas = slices.DeleteFunc(c.Replicas.Status(), func(r status.Replica) bool {
			return !c.authorized(kmsg.ACLOperationDescribe, topicResource(r.Topic))
		})
	}
	return view, nil
}

// QuorumStatus returns the controllers as NodeStatus reports them.
func (s *Server) QuorumStatus(ctx context.Context) status.Quorum {
	q := s.Quorum(ctx)
	reported := status.Quorum{ClusterID: q.ClusterID, Node: q.Node, MaxLevel: q.MaxLevel, Leader: q.Leader, Epoch: q.Epoch, Committed: q.Committed}
	for _, m := range q.Controllers {
		reported.Controllers = append(reported.Controllers, status.Member(m))
	}
	for _, m := range q.Brokers {
		reported.Brokers = append(reported.Brokers, status.Member(m))
	}
	return reported
}
