package security

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// streamsJoin joins with a topology that counts a topic into a store.
func streamsJoin(version int16, topic string, changelog ...kmsg.TopicInfo) *kmsg.StreamsGroupHeartbeatRequest {
	none := []kmsg.TaskIDs{}
	return &kmsg.StreamsGroupHeartbeatRequest{
		Version: version, Group: theGroup, MemberID: "thread", RebalanceTimeoutMillis: 60_000, ActiveTasks: none, StandbyTasks: none, WarmupTasks: none,
		Topology: &kmsg.StreamsGroupHeartbeatRequestTopology{Subtopologies: []kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{
			{SubtopologyID: "0", SourceTopics: []string{topic}, StateChangelogTopics: changelog},
		}},
	}
}

func TestAStreamsMemberCreatesInternalTopicsWithItsOwnRights(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		c.as("node").createFixtures()
		changelog := kmsg.TopicInfo{Topic: "counts", Configs: []kmsg.TopicInfoConfig{{Key: "cleanup.policy", Value: "compact"}}}
		join, describe := streamsJoin(1, theTopic, changelog), &kmsg.StreamsGroupDescribeRequest{Version: 1, Groups: []string{theGroup}}
		status := func() string {
			return c.as("ann").expect(join, nil).(*kmsg.StreamsGroupHeartbeatResponse).Status[0].StatusDetail
		}
		acls := []acl{allow("ann", kmsg.ACLOperationRead, onGroup, theGroup), allow("ann", kmsg.ACLOperationRead, onTopic, theTopic)}
		c.as("node").setACLs(acls...)
		c.as("ann").expect(join, kerr.TopicAuthorizationFailed)

		c.as("node").setACLs(append(acls, allow("ann", kmsg.ACLOperationDescribe, onTopic, "counts"))...)
		if got := status(); !strings.HasSuffix(got, "Unauthorized to CREATE on topics counts.") || c.nodes[1].Image().Topic("counts") != nil {
			t.Fatalf("without the right to create, the status is %q", got)
		}
		c.as("ann").expect(describe, nil)

		c.as("node").setACLs(append(acls, allow("ann", kmsg.ACLOperationAll, onTopic, "counts"))...)
		status()
		time.Sleep(5 * time.Second)
		reply := c.as("ann").expect(join, nil).(*kmsg.StreamsGroupHeartbeatResponse)
		if len(reply.Status) > 0 || len(reply.ActiveTasks) != 1 {
			t.Fatalf("with the right to create, the reply is %+v", reply)
		}

		c.as("node").setACLs(acls...)
		c.as("ann").expect(describe, kerr.TopicAuthorizationFailed)

		audited := strings.Join(c.as("node").audited(), "\n")
		for _, want := range []string{
			"refused ann StreamsGroupHeartbeat Topic:counts lacks Describe", "refused ann StreamsGroupHeartbeat Topic:counts lacks Create",
			"done ann CreateTopics Topic:counts created", "refused ann StreamsGroupDescribe Topic:counts lacks Describe",
		} {
			if !strings.Contains(audited, want) {
				t.Errorf("the audit log lacks %q:\n%s", want, audited)
			}
		}
	})
}
