package security

import (
	"bytes"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestACLsApplyAtOnceToOpenConnections(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		admin, ann, abroad := c.as("node"), c.as("ann"), c.as("ann", props{"host": "192.0.2.2"})
		admin.create("team-a", "team-secret", "other")
		atHome := allow("ann", kmsg.ACLOperationWrite, onTopic, "team-")
		atHome.Host = clientHost
		admin.setACLs(atHome, deny("*", kmsg.ACLOperationAll, onTopic, "team-secret"))
		if got := ann.topics(); !slices.Equal(got, []string{"team-a"}) {
			t.Errorf("ann sees %v", got)
		}
		ann.expect(write("team-a", 1), nil)
		ann.expect(&kmsg.InitProducerIDRequest{}, nil)
		ann.expect(read("team-a"), kerr.TopicAuthorizationFailed)
		ann.expect(write("team-secret", 1), kerr.TopicAuthorizationFailed)
		abroad.expect(write("team-a", 1), kerr.TopicAuthorizationFailed)
		admin.expect(write("team-secret", 1), nil)

		admin.setACLs()
		ann.expect(write("team-a", 1), kerr.TopicAuthorizationFailed)
		ann.expect(&kmsg.InitProducerIDRequest{}, kerr.ClusterAuthorizationFailed)
	})
}

func TestAWaitingFetchLosesARevokedRight(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		admin, ann := c.as("node"), c.as("ann")
		admin.create(theTopic)
		admin.setACLs(allow("ann", kmsg.ACLOperationRead, onTopic, theTopic))
		req, answered := read(theTopic), make(chan kmsg.Response)
		req.MinBytes, req.MaxWaitMillis = 1, 30_000
		go func() {
			resp, _ := ann.Do(t.Context(), req)
			answered <- resp
		}()
		synctest.Wait()
		admin.setACLs()
		admin.expect(write(theTopic, 1), nil)
		if got := errorsIn(<-answered); !slices.Contains(got, error(kerr.TopicAuthorizationFailed)) {
			t.Errorf("the fetch ended with %v", got)
		}
	})
}

func TestATransactionalWriteTakesBothRights(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		admin := c.as("node")
		admin.createFixtures()
		admin.setACLs(allow("ann", kmsg.ACLOperationWrite, onTopic, "*"))
		id := admin.ask(initRequest(theTransaction)).(*kmsg.InitProducerIDResponse)
		req := produceRequest(theTopic, batchOf(batch.Uncompressed, &batch.Producer{ID: id.ProducerID, Epoch: id.ProducerEpoch, Transactional: true}, 1))
		req.TransactionID = new(theTransaction)
		c.as("ann").expect(req, kerr.TransactionalIDAuthorizationFailed)
		c.as("ann").expect(write("__consumer_offsets", 1), kerr.InvalidTopicException)
		admin.expect(req, nil)
	})
}

func TestAutomaticCreationTakesTheRightToCreate(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		c.as("node").setACLs(allow("*", kmsg.ACLOperationDescribe, onTopic, "*"), allow("ann", kmsg.ACLOperationCreate, onCluster, theCluster))
		req := &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("fresh")}}}
		c.as("bob").expect(req, kerr.TopicAuthorizationFailed)
		c.as("ann").expect(req, nil)
	})
}

func TestRepliesListAuthorizedOperations(t *testing.T) {
	simulate(t, func(t *testing.T) {
		const read, describe, alterConfigs, describeConfigs = kmsg.ACLOperationRead, kmsg.ACLOperationDescribe, kmsg.ACLOperationAlterConfigs, kmsg.ACLOperationDescribeConfigs
		c := start(t, "x", withACLs())
		c.as("node").createFixtures()
		c.as("node").setACLs(allow("ann", read, onTopic, theTopic), allow("ann", describe, onGroup, theGroup), allow("ann", alterConfigs, onCluster, theCluster))
		ann := c.as("ann")
		got := []int32{
			ann.ask(&kmsg.MetadataRequest{Version: 12, IncludeTopicAuthorizedOperations: true}).(*kmsg.MetadataResponse).Topics[0].AuthorizedOperations,
			ann.ask(&kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{theGroup}, IncludeAuthorizedOperations: true}).(*kmsg.DescribeGroupsResponse).Groups[0].AuthorizedOperations,
			ann.ask(&kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: true}).(*kmsg.DescribeClusterResponse).ClusterAuthorizedOperations,
		}
		if want := []int32{1<<read | 1<<describe, 1 << describe, 1<<alterConfigs | 1<<describeConfigs}; !slices.Equal(got, want) {
			t.Errorf("got %b, want %b", got, want)
		}
	})
}

// A user who may see a group, a transaction or the cluster still learns nothing
// of the topics that those touch.
func TestListsLeaveOutHiddenTopics(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		admin, ann := c.as("node"), c.as("ann")
		admin.createFixtures()
		id := admin.ask(initRequest(theTransaction)).(*kmsg.InitProducerIDResponse)
		add := c.sample(kmsg.AddPartitionsToTxn.Int16(), 3, theTopic).(*kmsg.AddPartitionsToTxnRequest)
		add.ProducerID, add.ProducerEpoch = id.ProducerID, id.ProducerEpoch
		admin.expect(add, nil)
		admin.setACLs(allow("ann", kmsg.ACLOperationDescribe, onGroup, "*"), allow("ann", kmsg.ACLOperationDescribe, onTransaction, "*"),
			allow("ann", kmsg.ACLOperationDescribe, onCluster, theCluster))
		for _, req := range []kmsg.Request{
			&kmsg.MetadataRequest{Version: 12},
			&kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{TopicID: c.nodes[1].Image().Topic(theTopic).ID}}},
			&kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 100},
			&kmsg.OffsetFetchRequest{Version: 7, Group: theGroup},
			&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{theTransaction}},
		} {
			shows := func(to client) bool { return bytes.Contains(to.ask(req).AppendTo(nil), []byte(theTopic)) }
			if shows(ann) || !shows(admin) {
				t.Errorf("%+v names the topic to ann: %v, to a super user: %v", req, shows(ann), shows(admin))
			}
		}
		if view, err := status.Ask(testkit.Context(c.t), ann.Client, status.Request{Replicas: true}); err != nil || len(view.Replicas) > 0 {
			t.Errorf("the node's status: %+v, %v", view.Replicas, err)
		}
	})
}

func TestACLsCannotBeStoredWhereNothingEnforcesThem(t *testing.T) {
	simulate(t, func(t *testing.T) {
		req := &kmsg.CreateACLsRequest{Version: 3, Creations: []acl{deny("*", kmsg.ACLOperationAll, onTopic, "*")}}
		start(t, "x").connect(brokerAt(1)).expect(req, kerr.SecurityDisabled)
	})
}

// Every test also checks the log, as it ends.
func TestSecretsAreNeverDescribed(t *testing.T) {
	simulate(t, func(t *testing.T) {
		ca := authtest.NewAuthority(t)
		id := ca.Issue("node", "node1")
		secrets := authtest.PropertiesFile(t, props{"store": authtest.Password("store"), "jaas": authtest.JAAS("PLAIN", "node")})
		c := start(t, "x", withMutualTLS(ca, authtest.File(t, id.PKCS12(authtest.Password("store")))), props{
			"listener.name.mutual.ssl.keystore.password": "${file:" + secrets + ":store}", "sasl.jaas.config": "${file:" + secrets + ":jaas}",
			"listener.name.open.ssl.keystore.key": authtest.Secret, "sasl.oauthbearer.client.credentials.client.secret": authtest.Secret,
			"ssl.truststore.password": authtest.Secret, "some.plugin.token": authtest.Secret, "vault.keystore.pasword": authtest.Secret,
		})
		testkit.Check(c.t, c.tryConnect(mutualAt, showing(t, ca, id)))
		for _, req := range []kmsg.Request{
			&kmsg.DescribeConfigsRequest{Version: 4, IncludeSynonyms: true, IncludeDocumentation: true,
				Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}}},
			&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1",
				Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "listener.name.mutual.ssl.keystore.password", Value: new(authtest.Secret)}}}}},
		} {
			reply := c.as("node").ask(req).AppendTo(nil)
			if bytes.Contains(reply, []byte(authtest.Secret)) || !bytes.Contains(reply, []byte("listener.name.mutual.ssl.keystore.password")) {
				t.Errorf("%s: %q", kmsg.NameForKey(req.Key()), reply)
			}
		}
	})
}
