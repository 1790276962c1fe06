//go:build zookeeper

package zookeeper

import (
	"fmt"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// The controller is reached on the inter-broker listener too. As in Kafka's procedure,
// a broker states its mechanism only when it changes its own listener.
func TestTheInterBrokerListenerChangesBrokerByBroker(t *testing.T) {
	s := start(t, testkit.Options{Configure: func(n *testkit.Node) {
		secured, err := n.Reserve()
		testkit.Check(t, err)
		maps.Copy(n.Properties, map[string]string{
			"listeners":                      fmt.Sprintf("PLAINTEXT://%s,SECURED://%s", n.Addr, secured),
			"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SECURED:SASL_PLAINTEXT",
			"inter.broker.listener.name":     "PLAINTEXT",
			"tidemark.anonymous.listeners":   "PLAINTEXT",
			"sasl.enabled.mechanisms":        "SCRAM-SHA-256",
			"sasl.jaas.config":               `org.apache.kafka.common.security.scram.ScramLoginModule required username="node" password="secret";`,
		})
	}})
	testkit.CreateTopic(t, s.admin, "orders", 3, 3)
	for _, n := range s.Nodes {
		n.Properties["inter.broker.listener.name"], n.Properties["sasl.mechanism.inter.broker.protocol"] = "SECURED", "SCRAM-SHA-256"
		testkit.Check(t, n.Stop(s.ctx))
		testkit.Check(t, s.Start(s.ctx))
		// A new topic has a leader on each broker, so each must reach each.
		name := fmt.Sprint("after-", n.ID)
		testkit.CreateTopic(t, s.admin, name, 3, 3, "min.insync.replicas=3")
		testkit.Check(t, s.AwaitInSync(s.ctx, name))
		for partition := range int32(3) {
			testkit.Check(t, s.client.ProduceSync(s.ctx, &kgo.Record{Topic: name, Partition: partition}).FirstErr())
		}
	}
}
