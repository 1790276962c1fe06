package api

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (c *call) listGroups(req *kmsg.ListGroupsRequest) kmsg.Response {
	groups, err := c.Groups.List(c.context())
	if err != nil {
		return &kmsg.ListGroupsResponse{ErrorCode: errcode.Of(err)}
	}
	seesAll := c.authorized(kmsg.ACLOperationDescribe, clusterResource())
	inState, ofType := nameFilter(req.StatesFilter), nameFilter(req.TypesFilter)
	groups = slices.DeleteFunc(groups, func(g kmsg.ListGroupsResponseGroup) bool {
		return !inState(g.GroupState) || !ofType(g.GroupType) || !seesAll && !c.authorized(kmsg.ACLOperationDescribe, groupResource(g.Group))
	})
	slices.SortFunc(groups, func(a, b kmsg.ListGroupsResponseGroup) int { return cmp.Compare(a.Group, b.Group) })
	return &kmsg.ListGroupsResponse{Groups: groups}
}

// nameFilter passes the given names in any case, or all if there are none.
func nameFilter(names []string) func(string) bool {
	wanted := map[string]bool{}
	for _, name := range names {
		wanted[strings.ToLower(strings.TrimSpace(name))] = true
	}
	return func(name string) bool { return len(wanted) == 0 || wanted[strings.ToLower(name)] }
}

func (c *call) describeGroups(req *kmsg.DescribeGroupsRequest) kmsg.Response {
	resp := &kmsg.DescribeGroupsResponse{}
	for _, id := range distinct(req.Groups) {
		var answer kmsg.DescribeGroupsResponseGroup
		err := c.authorize(kmsg.ACLOperationDescribe, groupResource(id))
		if err == nil {
			answer, err = c.Groups.DescribeClassic(c.context(), id)
		}
		if errors.Is(err, kerr.GroupIDNotFound) {
			if answer.State = "Dead"; req.Version < 6 {
				err = nil
			}
		}
		answer.Group, answer.AuthorizedOperations = id, c.operations(req.IncludeAuthorizedOperations && err == nil, groupResource(id))
		answer.ErrorCode, answer.ErrorMessage = errcode.Fields(err)
		resp.Groups = append(resp.Groups, answer)
	}
	return resp
}

func (c *call) consumerGroupDescribe(req *kmsg.ConsumerGroupDescribeRequest) kmsg.Response {
	resp := &kmsg.ConsumerGroupDescribeResponse{}
	for _, id := range distinct(req.Groups) {
		var answer kmsg.ConsumerGroupDescribeResponseGroup
		err := c.authorize(kmsg.ACLOperationDescribe, groupResource(id))
		if err == nil {
			answer, err = c.Groups.DescribeConsumer(c.context(), id)
		}
		if slices.ContainsFunc(answer.Members, c.holdsHiddenTopic) {
			answer = kmsg.ConsumerGroupDescribeResponseGroup{}
			err = errcode.New(kerr.TopicAuthorizationFailed, "The group has topics that the client is not authorized to describe.")
		}
		answer.Group, answer.AuthorizedOperations = id, c.operations(req.IncludeAuthorizedOperations && err == nil, groupResource(id))
		answer.ErrorCode, answer.ErrorMessage = errcode.Fields(err)
		resp.Groups = append(resp.Groups, answer)
	}
	return resp
}

func (c *call) holdsHiddenTopic(m kmsg.ConsumerGroupDescribeResponseGroupMember) bool {
	hidden := func(t kmsg.AssignmentTopicPartition) bool {
		return !c.authorized(kmsg.ACLOperationDescribe, topicResource(t.Topic))
	}
	return slices.ContainsFunc(m.Assignment.TopicPartitions, hidden) || slices.ContainsFunc(m.TargetAssignment.TopicPartitions, hidden)
}

func (c *call) deleteGroups(req *kmsg.DeleteGroupsRequest) kmsg.Response {
	resp := &kmsg.DeleteGroupsResponse{}
	for _, id := range distinct(req.Groups) {
		err := c.authorize(kmsg.ACLOperationDelete, groupResource(id))
		if err == nil {
			err = c.Groups.Delete(c.context(), id)
		}
		answer := kmsg.DeleteGroupsResponseGroup{Group: id}
		answer.ErrorCode, answer.ErrorMessage = errcode.Fields(err)
		resp.Groups = append(resp.Groups, answer)
	}
	return resp
}
