package security

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
)

func TestAControllerThatIsNoBrokerBalancesASecuredCluster(t *testing.T) {
	all := credentials(t, authtest.NewAuthority(t), nil)
	for name, way := range map[string]struct {
		credentials string
		controller  props
		blind       bool
	}{
		"with a certificate":            {"certificate", nil, false},
		"with a password":               {"PLAIN", nil, false},
		"without the brokers' protocol": {"PLAIN", props{"listener.security.protocol.map": "CONTROLLER:SASL_SSL"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				settings := all[way.credentials]
				c := prepare(t, "bbc", settings, props{"tidemark.auto.replica.rebalance.enable": "true", "leader.imbalance.check.interval.seconds": "1"})
				c.nodes[3].Properties = authtest.Merge(c.nodes[3].Properties, way.controller)
				c.run()
				c.connect(brokerAt(1), settings).eventually(&kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{{
					Topic: theTopic, NumPartitions: -1, ReplicationFactor: -1,
					ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1}}, {Partition: 1, Replicas: []int32{1}}},
				}}})
				c.await("one replica on each broker", func() bool {
					image := c.nodes[1].Image()
					return image.NumReplicas(1) == 1 && image.NumReplicas(2) == 1
				})
				if blind := strings.Contains(c.log.String(), "no broker tells its load"); blind != way.blind {
					t.Errorf("the controller warns that it has no loads: %t", blind)
				}
			})
		})
	}
}
