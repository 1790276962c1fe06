package security

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// openQueue starts a share group at the beginning of theTopic, and returns a fetch that opens a session.
func (c *cluster) openQueue() *kmsg.ShareFetchRequest {
	admin := c.as("node")
	admin.eventually(&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "workers"})
	admin.eventually(&kmsg.AlterShareGroupOffsetsRequest{GroupID: "workers", Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{
		Topic: theTopic, Partitions: make([]kmsg.AlterShareGroupOffsetsRequestTopicPartition, 1),
	}}})
	return &kmsg.ShareFetchRequest{
		Version: 2, GroupID: new("workers"), MemberID: new("m"), MaxWaitMillis: 100, MaxBytes: 1 << 20, MaxRecords: 100,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: c.nodes[1].Image().Topic(theTopic).ID, Partitions: make([]kmsg.ShareFetchRequestTopicPartition, 1)}},
	}
}

func TestAShareSessionLosesATopicWithItsRight(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		admin, ann := c.as("node"), c.as("ann")
		admin.create(theTopic)
		admin.eventually(write(theTopic, 1))
		group := allow("ann", kmsg.ACLOperationRead, onGroup, "workers")
		admin.setACLs(group, allow("ann", kmsg.ACLOperationRead, onTopic, theTopic))
		fetch := c.openQueue()
		if got := ann.expect(fetch, nil).(*kmsg.ShareFetchResponse).Topics[0].Partitions[0]; len(got.AcquiredRecords) != 1 {
			t.Fatalf("ann got %+v", got)
		}

		admin.setACLs(group)
		admin.expect(write(theTopic, 1), nil)
		ann.expect(&kmsg.ShareAcknowledgeRequest{
			Version: 2, GroupID: fetch.GroupID, MemberID: fetch.MemberID, ShareSessionEpoch: 1,
			Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: fetch.Topics[0].TopicID, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{
				AcknowledgementBatches: []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{{AcknowledgeTypes: []int8{1}}},
			}}}},
		}, kerr.TopicAuthorizationFailed)
		fetch.ShareSessionEpoch, fetch.Topics = 2, nil
		if got := ann.expect(fetch, kerr.TopicAuthorizationFailed).(*kmsg.ShareFetchResponse).Topics[0].Partitions[0]; len(got.Records) > 0 {
			t.Errorf("ann still got %+v", got)
		}
	})
}

func TestShareFetchesCountTowardsTheFetchRate(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c, admin := startOpen(t)
		admin.eventually(write(theTopic, 200_000))
		admin.expect(write(theTopic, 200_000), nil)
		admin.setQuota("user", "ann", "consumer_byte_rate", 10_000)
		// The first ten seconds' worth is a burst, and the second batch waits for another fetch.
		if wait := c.as("ann").throttle(c.openQueue()); wait.Round(time.Second) != 10*time.Second {
			t.Errorf("twenty seconds' worth is throttled for %v", wait)
		}
	})
}

func TestOnlyWhoMayWriteToATopicSendsDeadLettersThere(t *testing.T) {
	set := func(key, value string) kmsg.Request {
		return &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "workers",
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
		}}}
	}
	const topicKey, copyKey = "errors.deadletterqueue.topic.name", "errors.deadletterqueue.copy.record.enable"
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		admin, ann := c.as("node"), c.as("ann")
		admin.setACLs(allow("ann", kmsg.ACLOperationAlterConfigs, onGroup, "workers"), allow("ann", kmsg.ACLOperationWrite, onTopic, "dlq.ann"))
		ann.expect(set(topicKey, "dlq.ann"), nil)
		ann.expect(set(topicKey, "dlq.payments"), kerr.TopicAuthorizationFailed)
		ann.expect(&kmsg.AlterConfigsRequest{Version: 2, Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "workers",
			Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: topicKey, Value: new("dlq.payments")}},
		}}}, kerr.TopicAuthorizationFailed)

		admin.expect(set(topicKey, "dlq.payments"), nil)
		time.Sleep(time.Second) // The broker hears of it.
		ann.expect(set(copyKey, "true"), kerr.TopicAuthorizationFailed)
		ann.expect(set("share.delivery.count.limit", "3"), nil)
		ann.expect(set(topicKey, ""), nil)
	})
}
