package api

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// statusRoute is served before the node has joined, so that one that cannot join can
// still say who is missing.
func statusRoute() route {
	return route{key: status.Key, beforeJoin: true, serve: func(c *call) {
		wire.JSONRoute(status.Key, "NodeStatus", c.status).Handler(c.req)
	}}
}

func (c *call) status(ctx context.Context, _ *wire.Conn, req status.Request) (status.Node, error) {
	if err := c.authorize(kmsg.ACLOperationDescribe, clusterResource()); err != nil {
		return status.Node{}, err
	}
	view := c.image.NodeStatus(c.config, c.req.Conn.Listener)
	seesSettings := c.authorized(kmsg.ACLOperationDescribeConfigs, clusterResource())
	view.Withheld = status.Withheld(c.session.peer.Principal, c.seesAllTopics(), seesSettings)
	if !seesSettings {
		view.DefaultMinISR, view.Disagreements = 0, nil
	}
	view.LeftOut = slices.DeleteFunc(view.LeftOut, func(topic string) bool { return !c.authorized(kmsg.ACLOperationDescribe, topicResource(topic)) })
	if req.Quorum {
		view.Quorum = new(c.Quorum(ctx))
	}
	if req.Connections {
		asker := c.session.counted.Describe()
		view.Connections = slices.DeleteFunc(c.Clients.Connections(), func(open status.Connection) bool {
			return open.Address == asker.Address && open.Listener == asker.Listener
		})
	}
	if req.Telemetry {
		view.Telemetry, _ = c.Telemetry.Latest(time.Now(), func(topic string) bool { return c.authorized(kmsg.ACLOperationDescribe, topicResource(topic)) })
	}
	if req.Clients {
		view.Clients = c.Clients.Traffic()
	}
	if !c.config.Broker {
		return view, nil
	}
	view.Dirs, view.Rate, view.Bucket = c.Replicas.Dirs(), new(c.Replicas.Rate()), c.Bucket()
	view.WeakWriters = slices.DeleteFunc(c.Traffic.WeakWriters(time.Now()), func(w status.WeakWriter) bool {
		return !c.authorized(kmsg.ACLOperationDescribe, topicResource(w.Topic))
	})
	if req.Loads {
		view.Loads = slices.DeleteFunc(c.Replicas.Loads(), func(l status.Load) bool {
			return !c.authorized(kmsg.ACLOperationDescribe, topicResource(l.Topic))
		})
	}
	if req.Replicas {
		view.Replicas = slices.DeleteFunc(c.Replicas.Status(), func(r status.Replica) bool {
			return !c.authorized(kmsg.ACLOperationDescribe, topicResource(r.Topic))
		})
	}
	return view, nil
}

// seesAllTopics also asks about a name that no ACL mentions, so that the answer does not give away whether a hidden topic exists.
func (c *call) seesAllTopics() bool {
	if !c.authorized(kmsg.ACLOperationDescribe, topicResource(rand.Text())) {
		return false
	}
	for t := range c.image.Topics() {
		if !c.authorized(kmsg.ACLOperationDescribe, topicResource(t.Name)) {
			return false
		}
	}
	return true
}
