package security

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

const nodeSecret = "all-nodes-" + authtest.Secret

// openController is Kafka's commonest secured file: clients and brokers log in,
// and the controller listener asks for nothing.
func openController() props {
	return props{
		"listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
		"sasl.enabled.mechanisms":        "PLAIN", "sasl.mechanism.inter.broker.protocol": "PLAIN",
		"sasl.jaas.config":      authtest.JAAS("PLAIN", "node", "ann"),
		"authorizer.class.name": authtest.Authorizer, "super.users": "User:node;User:ANONYMOUS",
	}
}

func clientsAt(id int) string { return fmt.Sprintf("node%d:9094", id) }

// prepareOpenInside lays out a cluster whose only login is on a listener for clients.
func prepareOpenInside(t *testing.T, roles string, more ...props) *cluster {
	c := prepare(t, roles, more...)
	for id, m := range c.nodes {
		if roles[id-1] != 'c' {
			m.Properties = authtest.Merge(m.Properties, props{
				"listeners":                      m.Properties["listeners"] + ",CLIENTS://" + clientsAt(id),
				"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,CLIENTS:SASL_PLAINTEXT",
				"sasl.enabled.mechanisms":        "PLAIN", "sasl.jaas.config": authtest.JAAS("PLAIN", "ann"),
			})
		}
	}
	return c
}

// takenForANode reports whether the connection is sent the metadata, which holds the SCRAM keys.
func (c client) takenForANode() bool {
	return wire.CallJSON(testkit.Context(c.t), c.Client, apikey.FollowMetadata, struct{}{}, nil) == nil || !c.Closed()
}

// refusesAnonymous checks that no request between nodes is served on connections that dial makes.
func (c *cluster) refusesAnonymous(dial func() client) {
	c.t.Helper()
	for _, r := range apikey.All() {
		if r.Sender != apikey.Node {
			continue
		}
		conn := dial()
		if reply, err := conn.Call(testkit.Context(c.t), r.Key, 0, []byte("{}")); err == nil || errors.Is(err, context.DeadlineExceeded) {
			c.t.Errorf("%s was served: %.100q, %v", r.Name, reply, err)
		}
	}
}

// refusesToStart checks that a node stops with all of the words before it serves anybody.
func (c *cluster) refusesToStart(id int, words ...string) {
	c.t.Helper()
	err := c.nodes[id].Start()
	if err == nil {
		err = c.nodes[id].AwaitReady(testkit.Context(c.t))
	}
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			c.t.Fatalf("node %d: got %v, want a refusal with %q", id, err, word)
		}
	}
	c.nodes[id].Kill()
}

func TestAControllerListenerWithNoLoginServesOnlyNodes(t *testing.T) {
	for name, tc := range map[string]struct {
		roles string
		more  props
	}{
		"unchanged files":  {"xxx", nil},
		"SCRAM":            {"xbb", props{"sasl.enabled.mechanisms": "SCRAM-SHA-256", "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-256", "sasl.jaas.config": authtest.JAAS("SCRAM-SHA-256", "node")}},
		"with the secret":  {"cbbb", props{"tidemark.node.secret": nodeSecret}},
		"with no ACL line": {"xxx", props{"authorizer.class.name": "", "super.users": ""}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				c := start(t, tc.roles, openController(), tc.more)
				admin := login(c.nodes[2].Properties["sasl.enabled.mechanisms"], "node")
				c.connect(brokerAt(2), admin).eventually(createRequest(theTopic, 1))
				c.connect(brokerAt(c.awaitInSync(2)), admin).eventually(write(theTopic, 1))

				c.refusesAnonymous(func() client { return c.connect(controllerAt(1)) })
				c.connect(controllerAt(1)).expectClosed(setPassword("stranger", "guess"))
				c.logged("kept for nodes")
			})
		})
	}
}

func TestAnInterBrokerListenerWithNoLoginServesOnlyNodes(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := prepareOpenInside(t, "bbbc", props{"tidemark.node.secret": nodeSecret}).run()
		c.connect(clientsAt(1), login("PLAIN", "ann")).eventually(createRequest(theTopic, 1))
		leader := c.awaitInSync(1)
		ann := c.connect(clientsAt(leader), login("PLAIN", "ann"))
		ann.eventually(write(theTopic, 1))
		ann.expect(read(theTopic), nil)

		c.connect(brokerAt(leader)).expectClosed(read(theTopic))
		c.refusesAnonymous(func() client { return c.connect(brokerAt(leader)) })
		c.refusesAnonymous(func() client { return c.connect(controllerAt(4)) })
		if c.tryConnect(brokerAt(leader), login("SCRAM-SHA-512", "tidemark-node")) == nil {
			t.Error("a wrong secret was accepted")
		}
	})
}

func TestNodesWithNothingToLogInByRefuseToStart(t *testing.T) {
	simulate(t, func(t *testing.T) {
		prepareOpenInside(t, "xb").refusesToStart(1, "tidemark.node.secret", "PLAINTEXT asks for no login")
		prepareOpenInside(t, "xb", props{"tidemark.node.secret": "short"}).refusesToStart(1, "at least 16")

		// The controller's file says nothing of security, so only the broker can tell.
		c := prepare(t, "bc")
		t.Cleanup(c.stop)
		c.nodes[1].Properties = authtest.Merge(c.nodes[1].Properties, openController())
		testkit.Check(c.t, c.nodes[2].Start())
		c.refusesToStart(1, "CONTROLLER", "tidemark.node.secret")
	})
}

func TestAControllerThatLostItsSecretRefusesToStart(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := prepareOpenInside(t, "bc", props{"tidemark.node.secret": nodeSecret}).run()
		testkit.Check(c.t, c.nodes[1].Stop(testkit.Context(c.t)))
		testkit.Check(c.t, c.nodes[2].Stop(testkit.Context(c.t)))
		delete(c.nodes[2].Properties, "tidemark.node.secret")
		c.refusesToStart(2, "tidemark.node.secret", "CONTROLLER asks for no login")
	})
}

// The steps are those of docs/security.md.
func TestARunningClusterIsSecuredNodeByNode(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "xxx")
		c.connect(brokerAt(1)).eventually(createRequest(theTopic, 1))
		roll := func(more props) {
			for id, next := range prepareOpenInside(t, "xxx", props{"tidemark.node.secret": nodeSecret}, more).nodes {
				c.awaitInSync(id)
				testkit.Check(c.t, c.nodes[id].Stop(testkit.Context(c.t)))
				c.nodes[id].Properties = next.Properties
				testkit.Check(c.t, c.nodes[id].Start())
				testkit.Check(c.t, c.nodes[id].AwaitReady(testkit.Context(c.t)))
			}
		}
		roll(props{"tidemark.anonymous.listeners": "PLAINTEXT,CONTROLLER"})
		c.await("an anonymous write", func() bool { return errorsIn(c.connect(brokerAt(c.awaitInSync(1))).ask(write(theTopic, 1))) == nil })
		roll(nil)
		c.connect(brokerAt(c.awaitInSync(1))).expectClosed(read(theTopic))
	})
}

func TestAUserIsNoNodeForWantOfARule(t *testing.T) {
	for name, change := range map[string]func(props){
		"allow.everyone.if.no.acl.found": func(p props) { p["allow.everyone.if.no.acl.found"] = "true" },
		"no authorizer":                  func(p props) { delete(p, "authorizer.class.name"); delete(p, "super.users") },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				settings := withACLs()
				change(settings)
				c := start(t, "x", settings)
				c.refusesAnonymous(func() client { return c.as("ann") })
				c.refusesAnonymous(func() client { return c.connect(controllerAt(1), login("PLAIN", "ann")) })
				c.refusesAnonymous(func() client { return c.connect(anonymousAt) })
				if !c.connect(controllerAt(1), login("PLAIN", "node")).takenForANode() {
					t.Error("the node's own login is not taken for a node")
				}
			})
		})
	}
}

func TestCertificatesForTheNodesHostsNeedNoSuperUsers(t *testing.T) {
	ca := authtest.NewAuthority(t)
	settings := credentials(t, ca, nil)["certificate"]
	delete(settings, "authorizer.class.name")
	delete(settings, "super.users")
	simulate(t, func(t *testing.T) {
		c := prepare(t, "xxx", settings)
		for id, m := range c.nodes {
			host := fmt.Sprint("node", id)
			m.Properties["ssl.keystore.location"] = authtest.File(t, ca.Issue(host, host).PEM())
		}
		c.run()
		ann := props{"ssl.keystore.location": authtest.File(t, ca.Issue("ann").PEM())}
		c.connect(brokerAt(1), settings, ann).eventually(createRequest(theTopic, 1))
		c.awaitInSync(1)
		c.refusesAnonymous(func() client { return c.connect(controllerAt(1), settings, ann) })
	})
}

func TestRequestsBetweenNodesKeepToTheirListeners(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs(), props{"super.users": "User:node;User:ANONYMOUS"})
		c.as("node").createFixtures()
		c.refusesAnonymous(func() client { return c.connect(anonymousAt) })
		if c.as("node").takenForANode() {
			t.Error("the inter-broker listener serves the controller's requests")
		}
		if _, err := c.connect(controllerAt(1), login("PLAIN", "node")).Call(testkit.Context(c.t), apikey.InspectRecords, 0, []byte("{}")); err == nil {
			t.Error("the controller listener serves records")
		}

		c.connect(anonymousAt).expect(c.sample(kmsg.AddPartitionsToTxn.Int16(), 4, theTopic), kerr.ClusterAuthorizationFailed)
		markers := c.sample(kmsg.WriteTxnMarkers.Int16(), 1, theTopic).(*kmsg.WriteTxnMarkersRequest)
		markers.Markers[0].ProducerID = 77
		c.connect(anonymousAt).expect(markers, nil) // as `kafka-transactions abort` does
		markers.Markers[0].Committed = true
		c.connect(anonymousAt).expect(markers, kerr.ClusterAuthorizationFailed)
		c.as("node").expect(markers, nil)
	})
}

func TestABrokerWithoutTheAuthorizerLineOpensNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := prepare(t, "xb", openController(), props{"default.replication.factor": "1"})
		first, second := c.nodes[1], c.nodes[2]
		delete(first.Properties, "authorizer.class.name")
		delete(c.nodes, 2)
		c.run().as("node").create(theTopic)
		c.nodes[2] = second
		testkit.Check(c.t, c.nodes[2].Start())
		testkit.Check(c.t, c.nodes[2].AwaitReady(testkit.Context(c.t)))

		// The line is missed while the broker runs.
		c.connect(brokerAt(2), login("PLAIN", "node")).setACLs(allow("bob", kmsg.ACLOperationRead, onTopic, theTopic))
		c.await("the ACL", func() bool { return first.Image().NumACLs() == 1 })
		c.as("ann").expect(read(theTopic), kerr.TopicAuthorizationFailed)

		// It is missed at a start, with ACLs or with only another broker's word.
		c.nodes[1].Kill()
		c.refusesToStart(1, "authorizer.class.name", "the cluster uses ACLs")
		first.Properties["authorizer.class.name"] = authtest.Authorizer
		testkit.Check(c.t, c.nodes[1].Start())
		testkit.Check(c.t, c.nodes[1].AwaitReady(testkit.Context(c.t)))
		c.as("node").setACLs()
		c.nodes[2].Kill()
		delete(second.Properties, "authorizer.class.name")
		c.refusesToStart(2, "authorizer.class.name")
		second.Properties["authorizer.class.name"] = ""
		testkit.Check(c.t, c.nodes[2].Start())
		testkit.Check(c.t, c.nodes[2].AwaitReady(testkit.Context(c.t)))
	})
}

func TestADeletedUsersConnectionsEnd(t *testing.T) {
	const mechanism = "SCRAM-SHA-256"
	simulate(t, func(t *testing.T) {
		c := start(t, "xb", props{
			"listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT", "sasl.enabled.mechanisms": mechanism,
			"sasl.mechanism.inter.broker.protocol": mechanism, "sasl.mechanism.controller.protocol": mechanism,
			"sasl.jaas.config": authtest.JAAS(mechanism, "node"), "tidemark.http.listen": ":8080",
		})
		admin := c.connect(brokerAt(2), login(mechanism, "node"))
		admin.create(theTopic)
		admin.expect(setPassword("ann", authtest.Password("ann")), nil)
		admin.expect(setPassword("bob", authtest.Password("bob")), nil)
		c.await("the users", func() bool { return c.nodes[1].Image().Credential("bob", 1) != nil })
		leader := brokerAt(int(c.nodes[2].Image().Topic(theTopic).Partition(0).Leader))
		idle, atController := c.connect(brokerAt(2), login(mechanism, "ann")), c.connect(controllerAt(1), login(mechanism, "ann"))
		waiting, bob := c.connect(leader, login(mechanism, "ann")), c.connect(leader, login(mechanism, "bob"))
		bob.eventually(read(theTopic))
		dormant := c.connect(controllerAt(1), login(mechanism, "ann"))
		c.browse(loopback, "ann", "/api/topics").expect(200, theTopic)

		fetched := make(chan error)
		go func() {
			req := read(theTopic)
			req.MinBytes, req.MaxWaitMillis = 1, 20_000
			_, err := waiting.Do(t.Context(), req)
			fetched <- err
		}()
		time.Sleep(time.Second) // Simulated time passes only once the fetch waits.
		admin.expect(&kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "ann", Mechanism: 1}}}, nil)
		if <-fetched == nil {
			t.Error("the fetch of a deleted user was answered")
		}
		c.await("the deletion", func() bool { return c.nodes[1].Image().Credential("ann", 1) == nil })
		idle.expectClosed(read(theTopic))
		atController.expectClosed(&kmsg.ApiVersionsRequest{})
		c.browse(loopback, "ann", "/api/topics").expect(401)
		c.logged("was deleted")
		testkit.Check(c.t, bob.ping())

		admin.expect(setPassword("ann", "another password"), nil)
		c.await("the new user", func() bool { return c.nodes[1].Image().Credential("ann", 1) != nil })
		dormant.expectClosed(&kmsg.ApiVersionsRequest{})
	})
}
