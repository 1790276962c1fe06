package security

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// makeShareGroup turns theGroup into a share group, for the APIs that look at a request's topics only then.
func (c client) makeShareGroup(key kmsg.Key) {
	if key == kmsg.AlterShareGroupOffsets || key == kmsg.DeleteShareGroupOffsets {
		c.eventually(&kmsg.DeleteGroupsRequest{Groups: []string{theGroup}})
		c.eventually(&kmsg.AlterShareGroupOffsetsRequest{GroupID: theGroup, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{
			{Topic: theTopic, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{}}},
		}})
	}
}

func TestAGroupsSettingsTakeRightsOnThatGroup(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		const kind = kmsg.ConfigResourceTypeGroupConfig
		for op, req := range map[kmsg.ACLOperation]kmsg.Request{
			kmsg.ACLOperationDescribeConfigs: &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: theGroup}}},
			kmsg.ACLOperationAlterConfigs:    &kmsg.AlterConfigsRequest{Version: 2, Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: kind, ResourceName: theGroup}}},
		} {
			c.as("node").setACLs(allow("ann", kmsg.ACLOperationRead, onGroup, theGroup), allow("ann", op, onGroup, "other"), allow("ann", op, onCluster, theCluster))
			if resp := c.as("ann").ask(req); !slices.Contains(errorsIn(resp), error(kerr.GroupAuthorizationFailed)) {
				t.Errorf("served without %v: %+v", op, resp)
			}
			c.as("node").setACLs(allow("ann", op, onGroup, theGroup))
			if errs := errorsIn(c.as("ann").ask(req)); len(errs) > 0 {
				t.Errorf("refused in spite of %v: %v", op, errs)
			}
		}
	})
}
