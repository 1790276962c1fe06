package security

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// credentials returns the ways in which nodes can prove themselves. Each is the
// settings of a node, and serves as those of a client too.
func credentials(t *testing.T, ca *authtest.Authority, tokens props) map[string]props {
	all := map[string]props{"certificate": {
		"listener.security.protocol.map": "PLAINTEXT:SSL,CONTROLLER:SSL", "security.protocol": "SSL",
		"ssl.client.auth": "required", "ssl.principal.mapping.rules": "RULE:CN=(.*)/$1/",
	}}
	for _, mechanism := range mechanisms() {
		all[mechanism] = authtest.Merge(ca.Client(mechanism, "node"), tokens, props{
			"listener.security.protocol.map": "PLAINTEXT:SASL_SSL,CONTROLLER:SASL_SSL", "sasl.enabled.mechanisms": mechanism,
			"sasl.mechanism.inter.broker.protocol": mechanism, "sasl.mechanism.controller.protocol": mechanism,
		})
	}
	keystore := authtest.File(t, ca.Issue("node", "node1", "node2", "node3", "node4").PEM())
	for name, own := range all {
		all[name] = authtest.Merge(own, props{
			"ssl.keystore.location": keystore, "ssl.truststore.location": ca.File,
			"authorizer.class.name": authtest.Authorizer, "super.users": "User:node",
		})
	}
	return all
}

// awaitInSync waits until three brokers hold theTopic, and returns its leader.
func (c *cluster) awaitInSync(observer int) (leader int) {
	c.t.Helper()
	c.await("three replicas in sync", func() bool {
		p := c.nodes[observer].Image().Topic(theTopic).Partition(0)
		if p != nil {
			leader = int(p.Leader)
		}
		return p != nil && len(p.ISR) == 3
	})
	return leader
}

func TestNodesProveThemselvesFromTheirOwnFiles(t *testing.T) {
	provider := authtest.NewProvider(t)
	tokens := authtest.Merge(provider.Settings(), props{"sasl.oauthbearer.token.endpoint.url": provider.TokenURL})
	for name, settings := range credentials(t, authtest.NewAuthority(t), tokens) {
		for _, roles := range []string{"xxx", "bbbc"} {
			t.Run(name+"/"+roles, func(t *testing.T) {
				if testing.Short() && name != "certificate" && name != "PLAIN" {
					t.Skip("the same paths, with more arithmetic")
				}
				simulate(t, func(t *testing.T) {
					c := start(t, roles, settings, props{"connections.max.reauth.ms": "8000"})
					c.connect(brokerAt(1), settings).eventually(createRequest(theTopic, 1))
					leader := c.awaitInSync(1)
					producer, calm := c.connect(brokerAt(leader), settings), c.nodes[1].Image().Position
					for range 10 { // through the end of every session
						producer.eventually(write(theTopic, 10))
						time.Sleep(time.Second)
					}
					if c.nodes[1].Image().Position != calm {
						t.Error("authenticating again disturbed the cluster")
					}

					observer := leader%3 + 1
					c.nodes[leader].Kill()
					c.await("another leader", func() bool { return int(c.nodes[observer].Image().Topic(theTopic).Partition(0).Leader) != leader })
					testkit.Check(c.t, c.nodes[leader].Start())
					c.connect(brokerAt(c.awaitInSync(observer)), settings).eventually(write(theTopic, 10))
				})
			})
		}
	}
}

func TestANodeWithoutTheRightStaysOutside(t *testing.T) {
	ca := authtest.NewAuthority(t)
	all := credentials(t, ca, nil)
	for name, impostor := range map[string]struct {
		way     string
		differs props
		logs    string
	}{
		"a client's certificate": {"certificate", props{"ssl.keystore.location": authtest.File(t, ca.Issue("ann", "node2").PEM())}, "takes the ClusterAction right"},
		"a stranger's certificate": {"certificate",
			props{"ssl.keystore.location": authtest.File(t, authtest.NewAuthority(t).Issue("node", "node2").PEM())}, "certificate"},
		"a client's login": {"PLAIN", props{"sasl.jaas.config": authtest.JAAS("PLAIN", "ann")}, "takes the ClusterAction right"},
		"a wrong password": {"SCRAM-SHA-256", props{"sasl.jaas.config": `a.ScramLoginModule required username="node" password="guess";`}, "wrong password"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				c := prepare(t, "xb", all[impostor.way])
				if impostor.way == "PLAIN" {
					c.nodes[1].Properties["sasl.jaas.config"] = authtest.JAAS("PLAIN", "node", "ann")
				}
				second := c.nodes[2]
				delete(c.nodes, 2)
				c.run()
				second.Properties, c.nodes[2] = authtest.Merge(second.Properties, impostor.differs), second
				testkit.Check(c.t, c.nodes[2].Start())
				ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
				defer cancel()
				if second.AwaitReady(ctx) == nil || c.nodes[1].Image().Broker(2) != nil || second.Image().ClusterID != "" {
					t.Error("it joined, or was sent the metadata")
				}
				c.logged(impostor.logs)
			})
		})
	}
}

func TestAConsumerCannotPoseAsAFollower(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		c.as("node").create(theTopic)
		c.as("node").setACLs(allow("ann", kmsg.ACLOperationAll, onTopic, theTopic))
		req := read(theTopic)
		c.as("ann").expect(req, nil)
		req.ReplicaID = 2
		c.as("ann").expect(req, kerr.ClusterAuthorizationFailed)
	})
}

func TestANodeServesNothingUntilItHasTheACLs(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "bc", props{
			"authorizer.class.name": authtest.Authorizer, "allow.everyone.if.no.acl.found": "true",
			"super.users": "User:node", "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
			"sasl.enabled.mechanisms": "PLAIN", "sasl.mechanism.controller.protocol": "PLAIN", "sasl.jaas.config": authtest.JAAS("PLAIN", "node"),
		})
		conn := c.connect(brokerAt(1))
		conn.create(theTopic, "open")
		conn.expect(write(theTopic, 1), nil)
		conn.setACLs(allow("ann", kmsg.ACLOperationRead, onTopic, theTopic))
		c.stop()

		testkit.Check(c.t, c.nodes[1].Start())
		c.connect(brokerAt(1)).expectClosed(read(theTopic))
		c.logged("node 1 has not joined")
		testkit.Check(c.t, c.nodes[2].Start())
		testkit.Check(c.t, c.nodes[1].AwaitReady(testkit.Context(c.t)))
		c.connect(brokerAt(1)).expect(read(theTopic), kerr.TopicAuthorizationFailed)
		c.connect(brokerAt(1)).eventually(read("open"))
	})
}

// Without an answer, the offsets of idle groups would never expire.
func TestANodeMayAskWhereALogStartsWithNoRightOnItsTopic(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		admin := c.as("node")
		admin.create(theTopic)
		admin.setACLs(allow("ann", kmsg.ACLOperationClusterAction, kmsg.ACLResourceTypeCluster, "kafka-cluster"))
		req := &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: 2, Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: theTopic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: -2}}},
		}}
		c.as("ann").expect(req, nil)
		c.as("bob").expect(req, kerr.TopicAuthorizationFailed)
	})
}
