package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// authorizeShareGroup refuses while the cluster has no share groups, and then authorizes.
func (c *call) authorizeShareGroup(op kmsg.ACLOperation, id string) error {
	if !c.image.ShareGroups() {
		return errcode.New(kerr.UnsupportedVersion, "Share groups need cluster level 2 and the feature share.version. After an upgrade, run: tidemark cluster-level raise")
	}
	return c.authorize(op, groupResource(id))
}

func (c *call) shareGroupHeartbeat(req *kmsg.ShareGroupHeartbeatRequest) kmsg.Response {
	var resp *kmsg.ShareGroupHeartbeatResponse
	err := c.checkShareHeartbeat(req)
	if err == nil {
		resp, err = c.Groups.ShareHeartbeat(c.context(), c.groupClient(), req)
	}
	if err != nil {
		resp = &kmsg.ShareGroupHeartbeatResponse{}
		resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err)
	}
	return resp
}

func (c *call) checkShareHeartbeat(req *kmsg.ShareGroupHeartbeatRequest) error {
	if err := c.authorizeShareGroup(kmsg.ACLOperationRead, req.GroupID); err != nil {
		return err
	}
	for _, name := range req.SubscribedTopicNames {
		if err := c.authorize(kmsg.ACLOperationDescribe, topicResource(name)); err != nil {
			return err
		}
	}
	_, err := c.internalTopic(c.Shares.Type())
	return err
}

func (c *call) shareGroupDescribe(req *kmsg.ShareGroupDescribeRequest) kmsg.Response {
	hidden := func(t kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition) bool {
		return !c.authorized(kmsg.ACLOperationDescribe, topicResource(t.Topic))
	}
	holdsHidden := func(m kmsg.ShareGroupDescribeResponseGroupMember) bool {
		return slices.ContainsFunc(m.Assignment.TopicPartitions, hidden)
	}
	resp := &kmsg.ShareGroupDescribeResponse{}
	for _, id := range distinct(req.GroupIDs) {
		var answer kmsg.ShareGroupDescribeResponseGroup
		err := c.authorizeShareGroup(kmsg.ACLOperationDescribe, id)
		if err == nil {
			answer, err = c.Groups.DescribeShare(c.context(), id)
		}
		if slices.ContainsFunc(answer.Members, holdsHidden) {
			answer = kmsg.ShareGroupDescribeResponseGroup{}
			err = errcode.New(kerr.TopicAuthorizationFailed, "The group has topics that the client is not authorized to describe.")
		}
		answer.GroupID, answer.AuthorizedOperations = id, c.operations(req.IncludeAuthorizedOperations && err == nil, groupResource(id))
		answer.ErrorCode, answer.ErrorMessage = errcode.Fields(err)
		resp.Groups = append(resp.Groups, answer)
	}
	return resp
}
