package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

func (c *call) joinGroup(req *kmsg.JoinGroupRequest) kmsg.Response {
	if err := c.authorize(kmsg.ACLOperationRead, groupResource(req.Group)); err != nil {
		return &kmsg.JoinGroupResponse{ErrorCode: errcode.Of(err), Generation: -1}
	}
	return c.Groups.Join(c.context(), c.groupClient(), req)
}

func (c *call) syncGroup(req *kmsg.SyncGroupRequest) kmsg.Response {
	if req.Version >= 5 && (req.ProtocolType == nil || req.Protocol == nil) {
		return &kmsg.SyncGroupResponse{ErrorCode: kerr.InconsistentGroupProtocol.Code}
	}
	if err := c.authorize(kmsg.ACLOperationRead, groupResource(req.Group)); err != nil {
		return &kmsg.SyncGroupResponse{ErrorCode: errcode.Of(err)}
	}
	return c.Groups.Sync(c.context(), req)
}

func (c *call) heartbeat(req *kmsg.HeartbeatRequest) kmsg.Response {
	err := c.authorize(kmsg.ACLOperationRead, groupResource(req.Group))
	if err == nil {
		err = c.Groups.Heartbeat(c.context(), req)
	}
	return &kmsg.HeartbeatResponse{ErrorCode: errcode.Of(err)}
}

func (c *call) leaveGroup(req *kmsg.LeaveGroupRequest) kmsg.Response {
	if req.Version < 3 {
		req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	resp := &kmsg.LeaveGroupResponse{}
	err := c.authorize(kmsg.ACLOperationRead, groupResource(req.Group))
	if err == nil {
		resp.Members, err = c.Groups.Leave(c.context(), req.Group, req.Members)
	}
	if resp.ErrorCode = errcode.Of(err); err == nil && req.Version < 3 {
		resp.ErrorCode = resp.Members[0].ErrorCode
	}
	return resp
}

func (c *call) consumerGroupHeartbeat(req *kmsg.ConsumerGroupHeartbeatRequest) kmsg.Response {
	var resp *kmsg.ConsumerGroupHeartbeatResponse
	err := c.checkConsumerHeartbeat(req)
	if err == nil {
		resp, err = c.Groups.ConsumerHeartbeat(c.context(), c.groupClient(), req)
	}
	if err != nil {
		resp = &kmsg.ConsumerGroupHeartbeatResponse{}
		resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err)
	}
	return resp
}

func (c *call) checkConsumerHeartbeat(req *kmsg.ConsumerGroupHeartbeatRequest) error {
	if c.image.Feature("group.version") < 1 {
		return errcode.New(kerr.UnsupportedVersion, "The consumer protocol needs feature group.version at level 1.")
	}
	if err := c.authorize(kmsg.ACLOperationRead, groupResource(req.Group)); err != nil {
		return err
	}
	for _, name := range req.SubscribedTopicNames {
		if err := c.authorize(kmsg.ACLOperationDescribe, topicResource(name)); err != nil {
			return err
		}
	}
	return nil
}

// groupClient describes the client as Kafka shows group members.
func (c *call) groupClient() group.Client {
	return group.Client{
		ID: c.req.ClientID, Host: "/" + wire.Host(c.req.Conn.RemoteAddr),
		MayDescribe: func(topic string) bool { return c.authorized(kmsg.ACLOperationDescribe, topicResource(topic)) },
	}
}
