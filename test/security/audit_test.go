package security

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

func (c client) diagnose(req status.DiagnoseRequest) (d status.Diagnosis, err error) {
	err = wire.CallJSON(testkit.Context(c.t), c.Client, apikey.Diagnose, req, &d)
	return d, err
}

// audited returns the audit log's entries, sorted, since simulated time gives many the same.
func (c client) audited() (lines []string) {
	d, err := c.diagnose(status.DiagnoseRequest{Audit: true})
	testkit.Check(c.t, err)
	for _, e := range d.Audit {
		lines = append(lines, fmt.Sprintf("%s %s %s %s %s +%d", e.Outcome, e.User, e.Action, e.Resource, e.Detail, e.Omitted))
	}
	slices.Sort(lines)
	return lines
}

func setRequest(kind kmsg.ConfigResourceType, name, key, value string) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: kind, ResourceName: name, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}}},
	}}
}

func TestTheAuditLogHasChangesAndRefusalsAndNothingElse(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		admin, ann := c.as("node"), c.as("ann")
		admin.expect(setRequest(kmsg.ConfigResourceTypeBrokerLogger, "1", "root", "FATAL"), nil)
		admin.create("orders", "old")
		admin.setACLs(allow("ann", kmsg.ACLOperationDelete, onTopic, "old"))
		admin.expect(setRequest(kmsg.ConfigResourceTypeTopic, "orders", "retention.ms", "5000"), nil)
		admin.expect(&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: "eve", Mechanism: 1, Iterations: 4096, Salt: []byte(authtest.Secret), SaltedPassword: bytes.Repeat([]byte{1}, 32)},
		}}, nil)
		admin.eventually(write("orders", 10))
		admin.expect(&kmsg.DeleteRecordsRequest{Version: 2, Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: "orders", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}, {Partition: 7}}},
		}}, kerr.UnknownTopicOrPartition)
		ann.expect(&kmsg.DeleteTopicsRequest{Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{
			{TopicID: c.nodes[1].Image().Topic("old").ID}, {Topic: new("orders")},
		}}, kerr.TopicAuthorizationFailed)

		// These change nothing, and refuse nothing.
		trial := createRequest("trial", 1)
		trial.ValidateOnly = true
		admin.expect(trial, nil)
		admin.expect(createRequest("orders", 1), kerr.TopicAlreadyExists)
		admin.expect(setRequest(kmsg.ConfigResourceTypeTopic, "orders", "retention.ms", "soon"), kerr.InvalidConfig)
		ann.topics()

		for range 5 {
			ann.expect(write("orders", 10), kerr.TopicAuthorizationFailed)
		}
		time.Sleep(time.Minute)
		ann.expect(setRequest(kmsg.ConfigResourceTypeBrokerLogger, "1", "root", "INFO"), kerr.ClusterAuthorizationFailed)
		if diff := cmp.Diff([]string{
			"done ann DeleteTopics Topic:old deleted +0",
			"done node AlterUserSCRAMCredentials User:eve set a password +0",
			"done node CreateACLs Topic:old Allow Delete for User:ann from *, literal +0",
			"done node CreateTopics Topic:old created +0",
			"done node CreateTopics Topic:orders created +0",
			"done node DeleteRecords Topic:orders partition 0 before offset 1 +0",
			"done node IncrementalAlterConfigs BrokerLogger:1 set root=FATAL +0",
			"done node IncrementalAlterConfigs Topic:orders set retention.ms=5000 +0",
			"refused ann DeleteTopics Topic:orders lacks Describe +0",
			"refused ann IncrementalAlterConfigs Cluster lacks AlterConfigs +4",
			"refused ann Produce Topic:orders lacks Write +0",
		}, admin.audited()); diff != "" {
			t.Error(diff)
		}
		c.logged("audit=done user=ann host=" + clientHost) // whatever the level

		wrong := login("PLAIN", "ann")
		wrong["sasl.jaas.config"] = strings.Replace(wrong["sasl.jaas.config"], authtest.Secret, authtest.Secret+"x", 1)
		if err := c.tryConnect(brokerAt(1), wrong); !errors.Is(err, kerr.SaslAuthenticationFailed) {
			t.Fatal(err)
		}
		c.logged(`audit=login-failed user="" host=` + clientHost)
	})
}

func TestEachKindOfChangeHasOneEntry(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		admin := c.as("node")
		admin.create(theTopic)
		for _, req := range []kmsg.Request{
			&kmsg.CreatePartitionsRequest{Version: 3, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: theTopic, Count: 2}}},
			&kmsg.AlterConfigsRequest{Version: 2, Resources: []kmsg.AlterConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: theTopic, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("9000")}},
			}}},
			setRequest(kmsg.ConfigResourceTypeClientMetrics, "all", "metrics", "*"),
			&kmsg.AlterClientQuotasRequest{Version: 1, Entries: []kmsg.AlterClientQuotasRequestEntry{{
				Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user"}}, Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1e6}},
			}}},
			&kmsg.CreateACLsRequest{Version: 3, Creations: []acl{allow("ann", kmsg.ACLOperationRead, onGroup, theGroup)}},
			&kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{{
				ResourceType: onGroup, ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
			}}},
			&kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("by-accident")}}},
		} {
			position, entries := c.nodes[1].Image().Position, len(admin.audited())
			admin.ask(req)
			if c.nodes[1].Image().Position == position || len(admin.audited()) != entries+1 {
				t.Errorf("%s changed nothing, or has no entry: %q", kmsg.NameForKey(req.Key()), admin.audited())
			}
		}
	})
}

func TestRequestsAndPermissionsAreLoggedOnlyOnDemand(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		admin := c.as("node")
		admin.create("quiet")
		if strings.Contains(c.log.String(), "logger=kafka.") {
			t.Error("they are logged from the start")
		}
		admin.expect(setRequest(kmsg.ConfigResourceTypeBrokerLogger, "2", "root", "DEBUG"), kerr.InvalidRequest)
		admin.expect(setRequest(kmsg.ConfigResourceTypeBrokerLogger, "1", "kafka.request.logger", "DEBUG"), nil)
		admin.expect(setRequest(kmsg.ConfigResourceTypeBrokerLogger, "1", "kafka.authorizer.logger", "TRACE"), nil)
		admin.eventually(write("quiet", 1))
		c.logged("api=Produce version=12")
		c.logged("action=Produce operation=WRITE resource=Topic:quiet")
	})
}
