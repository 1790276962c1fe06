package security

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
)

// A restored topic shows another's records, so rights on the topic itself are not enough.
func TestRestoringATopicTakesAlterOnTheCluster(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		admin, ann := c.as("node"), c.as("ann")
		admin.create(theTopic)
		admin.setACLs(allow("ann", kmsg.ACLOperationAll, onTopic, "*"))
		source := new(config.Restore{Stage: config.RestoreAdopting, Cluster: "other"}.String())
		ann.expect(&kmsg.CreateTopicsRequest{Version: 4, Topics: []kmsg.CreateTopicsRequestTopic{{
			Topic: "copy", NumPartitions: 1, ReplicationFactor: 1, Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: config.RestoreKey, Value: source}},
		}}}, kerr.ClusterAuthorizationFailed)
		ann.expect(&kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: theTopic, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: config.RestoreKey, Value: source}},
		}}}, kerr.ClusterAuthorizationFailed)
		ann.expect(&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: theTopic,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: config.RestoreKey, Value: source}},
		}}}, kerr.ClusterAuthorizationFailed)
	})
}
