package protocol

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The answers in this file are Apache Kafka's, as the differential test saw them.

func TestAnUnknownTopicIsNamedBeforeInvalidAcks(t *testing.T) {
	c := connect(t)
	reply := ask[*kmsg.ProduceResponse](c, produceRequest("absent", 0, 2, plain("value")))
	c.expectCode("acks=2", reply.Topics[0].Partitions[0].ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestListOffsetsChecksTheQuestionBeforeTheTopic(t *testing.T) {
	c := connect(t)
	c.expectCode("timestamp -9", c.listOffset("absent", -9).ErrorCode, kerr.UnsupportedVersion)
	twice := ask[*kmsg.ListOffsetsResponse](c, &kmsg.ListOffsetsRequest{Version: 11, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: "absent", Partitions: make([]kmsg.ListOffsetsRequestTopicPartition, 2)},
	}}).Topics[0].Partitions
	if len(twice) != 1 || twice[0].ErrorCode != kerr.InvalidRequest.Code {
		t.Errorf("a repeated partition: got %+v", twice)
	}
}

func TestAlterConfigsChecksNameAndSettingsBeforeTheTopic(t *testing.T) {
	c := connect(t)
	for _, test := range []struct {
		topic, retention string
		want             *kerr.Error
	}{
		{"", "1", kerr.InvalidRequest},
		{"a b", "1d", kerr.InvalidTopicException},
		{"absent", "1d", kerr.InvalidConfig},
		{"absent", "1", kerr.UnknownTopicOrPartition},
	} {
		reply := ask[*kmsg.AlterConfigsResponse](c, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: test.topic,
			Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: &test.retention}},
		}}})
		c.expectCode(test.topic+" with "+test.retention, reply.Resources[0].ErrorCode, test.want)
	}
}

func TestAlterConfigsChecksAGroupsNameBeforeItsSettings(t *testing.T) {
	c := connect(t)
	for name, want := range map[string]*kerr.Error{"": kerr.InvalidRequest, "g": kerr.InvalidConfig} {
		reply := ask[*kmsg.IncrementalAlterConfigsResponse](c, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: name,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "consumer.session.timeout.ms", Value: new("1")}},
		}}})
		c.expectCode("the group "+name, reply.Resources[0].ErrorCode, want)
	}
}

func TestRightsAreListedForATopicThatDoesNotExist(t *testing.T) {
	const allRightsOnATopic = 3576
	c := connect(t)
	metadata := ask[*kmsg.MetadataResponse](c, &kmsg.MetadataRequest{
		Version: 12, IncludeTopicAuthorizedOperations: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("absent")}},
	}).Topics[0]
	page := ask[*kmsg.DescribeTopicPartitionsResponse](c, &kmsg.DescribeTopicPartitionsRequest{
		Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: "absent"}},
	}).Topics[0]
	if metadata.AuthorizedOperations != allRightsOnATopic || page.AuthorizedOperations != allRightsOnATopic {
		t.Errorf("got %d and %d", metadata.AuthorizedOperations, page.AuthorizedOperations)
	}
}

func TestJoinGroupChecksTheProtocolBeforeTheMember(t *testing.T) {
	c := connect(t)
	join := func(member, protocol string) int16 {
		return ask[*kmsg.JoinGroupResponse](c, &kmsg.JoinGroupRequest{
			Group: "g", MemberID: member, SessionTimeoutMillis: 60_000, ProtocolType: "other", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: protocol}},
		}).ErrorCode
	}
	for join("", "range") != 0 { // The connection's deadline bounds the wait for a coordinator.
		ask[*kmsg.FindCoordinatorResponse](c, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	}
	c.expectCode("a stranger with another protocol", join("stranger", "sticky"), kerr.InconsistentGroupProtocol)
	c.expectCode("a stranger", join("stranger", "range"), kerr.UnknownMemberID)
}

func TestAFullPageEndsBeforeAnUnknownTopic(t *testing.T) {
	c := connect(t)
	c.create("a", 2)
	page := ask[*kmsg.DescribeTopicPartitionsResponse](c, &kmsg.DescribeTopicPartitionsRequest{
		ResponsePartitionLimit: 2, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: "a"}, {Topic: "absent"}},
	})
	if len(page.Topics) != 1 || page.NextCursor == nil || page.NextCursor.Topic != "absent" {
		t.Errorf("got %+v", page)
	}
}
