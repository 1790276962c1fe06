package controller

import (
	"bytes"
	"crypto/pbkdf2"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/xdg-go/scram"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestRegisteringAgainKeepsTheEpoch(t *testing.T) {
	c := newCluster(t, nil)
	e := c.registration(1)
	e.Epoch = 50
	expect(t, "first", c.handle(e).Reply, any(Registered{50}))
	e.Epoch = 60
	again := c.handle(e)
	expect(t, "again", again.Reply, any(Registered{50}))
	expect(t, "records", len(again.Groups), 0)
	expect(t, "a new process whose store counts lower", c.handle(c.registration(1)).Reply, any(Registered{51}))
}

func TestLargeChangesAreSplitButCreationIsAtomic(t *testing.T) {
	c := newCluster(t, nil)
	c.start(1, 2)
	create := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "t", NumPartitions: 2500, ReplicationFactor: 2}}}
	expect(t, "groups of a creation", len(c.handle(Admin{Request: create}).Groups), 1)
	var sizes []int
	for _, group := range c.handle(Fence{1, c.epoch(1), "a test"}).Groups {
		sizes = append(sizes, len(group))
	}
	expect(t, "groups of a death", fmt.Sprint(sizes), "[1000 1000 501]")
}

func TestEveryPartitionsFolderHasANameThatFileSystemsAllow(t *testing.T) {
	c := newCluster(t, nil)
	c.start(1)
	longest := strings.Repeat("x", 249)
	expect(t, "creating", c.create(longest, 100_001, 1).ErrorCode, kerr.InvalidPartitions.Code)
	expect(t, "creating one", c.create(longest, 1, 1).ErrorCode, 0)
	for count, want := range map[int32]int16{100_000: 0, 100_001: kerr.InvalidPartitions.Code} {
		grow := &kmsg.CreatePartitionsRequest{ValidateOnly: true, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: longest, Count: count}}}
		expect(t, fmt.Sprint("growing to ", count), c.admin(grow).(*kmsg.CreatePartitionsResponse).Topics[0].ErrorCode, want)
	}
}

func TestACreationKnowsOnlyItsOwnTopic(t *testing.T) {
	c := newCluster(t, nil)
	c.start(1)
	create := func(mark uint64) kmsg.CreateTopicsResponseTopic {
		req := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "t", NumPartitions: 2, ReplicationFactor: 1}}}
		return c.handle(Admin{Request: req, RequestID: mark, Resent: true}).Reply.(*kmsg.CreateTopicsResponse).Topics[0]
	}
	first := create(7)
	c.takeOver()
	expect(t, "its own", fmt.Sprint(create(7)), fmt.Sprint(first))
	expect(t, "another's", create(8).ErrorCode, kerr.TopicAlreadyExists.Code)
	c.admin(&kmsg.DeleteTopicsRequest{TopicNames: []string{"t"}})
	expect(t, "the id of a deleted topic is used again", create(7).TopicID == first.TopicID, false)
}

func TestAResentRequestIsNotRefusedForWhatItDid(t *testing.T) {
	c := newCluster(t, nil)
	c.start(1, 2, 3)
	c.create("t", 1, 1)
	c.handle(Fence{3, c.epoch(3), "a test"})
	c.admin(reassignment("t", 0, []int32{3}))
	c.admin(&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
		{Name: "u", Mechanism: 1, Iterations: minIterations, Salt: []byte("s"), SaltedPassword: []byte("p")},
	}})
	refused := func(e Admin) bool {
		var s script
		s.printErrors(reflect.ValueOf(c.handle(e).Reply))
		return s.out.Len() > 0
	}
	for _, req := range []kmsg.Request{
		reassignment("t", 0, nil),
		&kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 2}}},
		&kmsg.DeleteTopicsRequest{TopicNames: []string{"t"}},
		&kmsg.UnregisterBrokerRequest{BrokerID: 3},
		&kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "u", Mechanism: 1}}},
	} {
		name := kmsg.NameForKey(req.Key())
		expect(t, name+" is refused", refused(Admin{Request: req}), false)
		expect(t, name+" is refused when resent", refused(Admin{Request: req, Resent: true}), false)
		expect(t, name+" is refused when asked anew", refused(Admin{Request: req}), true)
	}
}

func TestProducerIDsAreNeverHandedOutTwice(t *testing.T) {
	c := newCluster(t, nil)
	c.start(1)
	allocate := func(epoch int64) *kmsg.AllocateProducerIDsResponse {
		return c.admin(&kmsg.AllocateProducerIDsRequest{BrokerID: 1, BrokerEpoch: epoch}).(*kmsg.AllocateProducerIDsResponse)
	}
	expect(t, "first", allocate(1).ProducerIDStart, 0)
	expect(t, "stale", allocate(9).ErrorCode, kerr.StaleBrokerEpoch.Code)
	c.takeOver()
	expect(t, "taken", c.handle(ReserveProducerIDs{500, 7777}).Err != nil, true)
	expect(t, "second", allocate(1).ProducerIDStart, 1000)
	for range 2 {
		expect(t, "reserved", c.handle(ReserveProducerIDs{2000, 7777}).Err, nil)
	}
	expect(t, "refused", c.handle(ReserveProducerIDs{7777, math.MaxInt64}).Err != nil, true)
	expect(t, "after a reservation", allocate(1).ProducerIDStart, 7777)
}

func TestACLs(t *testing.T) {
	c := newCluster(t, nil)
	acl := func(name string, pattern kmsg.ACLResourcePatternType, principal string) kmsg.CreateACLsRequestCreation {
		return kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: name, ResourcePatternType: pattern,
			Principal: principal, Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
		}
	}
	const literal, prefixed, match = kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed, kmsg.ACLResourcePatternTypeMatch
	var codes []int16
	for _, r := range c.admin(&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{
		acl("orders", literal, "User:a"), acl("orders", literal, "User:a"), acl("ord", prefixed, "User:a"), acl("*", literal, "User:a"), acl("ord", literal, "User:a"),
		acl("x", match, "User:a"), acl("", literal, "User:a"), acl("x", literal, "a"), {},
	}}).(*kmsg.CreateACLsResponse).Results {
		codes = append(codes, r.ErrorCode)
	}
	expect(t, "codes", fmt.Sprint(codes), "[0 0 0 0 0 42 42 42 42]")
	expect(t, "stored", c.image.NumACLs(), 4)

	filter := kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourceName: new("orders"), ResourcePatternType: match,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	results := c.admin(&kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{}, filter}}).(*kmsg.DeleteACLsResponse).Results
	expect(t, "an unknown filter", results[0].ErrorCode, kerr.InvalidRequest.Code)
	expect(t, "deleted", len(results[1].MatchingACLs), 3)
	expect(t, "left", slices.Collect(c.image.ACLs())[0].ResourceName, "ord")
}

func TestCredentialsMatchThoseOfASCRAMLibrary(t *testing.T) {
	c := newCluster(t, nil)
	salted, _ := pbkdf2.Key(sha256.New, "secret", []byte("salt"), 4096, sha256.Size)
	upsert := func(user string, mechanism int8, iterations int32) kmsg.AlterUserSCRAMCredentialsRequestUpsertion {
		return kmsg.AlterUserSCRAMCredentialsRequestUpsertion{Name: user, Mechanism: mechanism, Iterations: iterations, Salt: []byte("salt"), SaltedPassword: salted}
	}
	alter := func(req *kmsg.AlterUserSCRAMCredentialsRequest) (codes string) {
		for _, r := range c.admin(req).(*kmsg.AlterUserSCRAMCredentialsResponse).Results {
			codes += fmt.Sprintf("%s=%d ", r.User, r.ErrorCode)
		}
		return codes
	}
	expect(t, "codes", alter(&kmsg.AlterUserSCRAMCredentialsRequest{
		Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "absent", Mechanism: 1}},
		Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			upsert("ann", 1, 4096), upsert("ann", 2, 4096), upsert("weak", 2, 4096), upsert("weak", 1, 1), upsert("odd", 3, 4096), upsert("twice", 1, 4096), upsert("twice", 1, 4096),
		},
	}), "absent=91 ann=0 weak=93 odd=33 twice=92 ")
	expect(t, "stored", len(slices.Collect(c.image.Credentials())), 2)

	client, _ := scram.SHA256.NewClient("ann", "secret", "")
	want, err := client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: "salt", Iters: 4096})
	if got := c.image.Credential("ann", metadata.ScramSHA256); err != nil || !bytes.Equal(got.StoredKey, want.StoredKey) || !bytes.Equal(got.ServerKey, want.ServerKey) {
		t.Errorf("got %+v, want %+v (%v)", got, want, err)
	}
	expect(t, "deletion", alter(&kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "ann", Mechanism: 1}}}), "ann=0 ")
	expect(t, "deleted", c.image.Credential("ann", metadata.ScramSHA256), nil)
}

func TestQuotas(t *testing.T) {
	c := newCluster(t, nil)
	type part = kmsg.AlterClientQuotasRequestEntryEntity
	alter := func(key string, value float64, entity ...part) int16 {
		ops := []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value, Remove: value == 0}}
		req := &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{Entity: entity, Ops: ops}}}
		return c.admin(req).(*kmsg.AlterClientQuotasResponse).Entries[0].ErrorCode
	}
	ann, anyClient, ip := part{Type: "user", Name: new("ann")}, part{Type: "client-id"}, part{Type: "ip", Name: new("192.0.2.1")}
	for i, code := range []int16{
		alter("producer_byte_rate", -1, ann), alter("producer_byte_rate", 1.5, ann), alter("request_percentage", math.NaN(), ann),
		alter("unknown", 1, ann), alter("producer_byte_rate", 1, ip), alter("producer_byte_rate", 1, ann, ip), alter("producer_byte_rate", 1),
		alter("producer_byte_rate", 1, part{Type: "group"}), alter("connection_creation_rate", 1, part{Type: "ip", Name: new("x")}),
	} {
		expect(t, fmt.Sprint("bad request ", i), code, kerr.InvalidRequest.Code)
	}
	entity := metadata.QuotaEntity{User: metadata.QuotaName{Set: true, Name: "ann"}, ClientID: metadata.QuotaName{Set: true, Default: true}}
	alter("producer_byte_rate", 100, ann, anyClient)
	alter("request_percentage", 1.5, anyClient, ann)
	expect(t, "limits", fmt.Sprint(c.image.Quota(entity)), "map[producer_byte_rate:100 request_percentage:1.5]")
	alter("producer_byte_rate", 0, ann, anyClient)
	expect(t, "limits after a removal", fmt.Sprint(c.image.Quota(entity)), "map[request_percentage:1.5]")
}

// FuzzAdmin checks that no request panics the controller or breaks a partition.
func FuzzAdmin(f *testing.F) {
	for _, req := range []kmsg.Request{
		reassignment("t", 0, []int32{3, 1}),
		setting(metadata.TopicResource("t"), metadata.MinISRKey, "2"),
		&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "u", NumPartitions: 1, ReplicationFactor: 1}}},
		&kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 3}}},
		&kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("t")}}},
		&kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: 2, ResourceName: "t", Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "retention.ms"}}}}},
		&kmsg.ElectLeadersRequest{}, &kmsg.UpdateFeaturesRequest{}, &kmsg.AlterPartitionRequest{BrokerID: 1, BrokerEpoch: 1}, &kmsg.MetadataRequest{},
	} {
		req.SetVersion(req.MaxVersion())
		f.Add(req.Key(), req.AppendTo(nil))
	}
	base := newCluster(f, map[string]string{"tidemark.max.partitions": "100"})
	base.start(1, 2, 3)
	base.create("t", 2, 2)
	f.Fuzz(func(t *testing.T, key int16, body []byte) {
		req := kmsg.RequestForKey(key)
		if req == nil {
			return
		}
		if req.SetVersion(req.MaxVersion()); req.ReadFrom(body) != nil {
			return
		}
		c := *base
		c.handle(Admin{Request: req})
		checkRules(t, base.image, c.image)
	})
}

func TestATopicThatIsTakenBackMeetsTheLimitsOfANewOne(t *testing.T) {
	c := newCluster(t, map[string]string{"tidemark.max.partitions": "2"})
	c.start(1, 2)
	for want, holders := range map[error][][]int32{kerr.InvalidReplicaAssignment: {{1, 1}}, kerr.PolicyViolation: {nil, nil, {1}}} {
		if err := c.handle(TakeBack{Topic: "t", ID: [16]byte{1}, Holders: holders}).Err; !errors.Is(err, want) {
			t.Errorf("%v: got %v, want %v", holders, err, want)
		}
	}
	c.handle(TakeBack{Topic: "t", ID: [16]byte{1}, Holders: [][]int32{nil, {1, 2}}})
	expect(t, "partitions", c.image.NumPartitions(), 2)
}

func TestANewTopicFollowsTheDefaultFactorWhileBrokersJoin(t *testing.T) {
	c := newCluster(t, nil)
	c.start(1)
	c.create("old", 1, -1)
	c.now = c.now.Add(growthPeriod + time.Second)
	c.create("new", 1, -1)
	c.create("stated", 1, 1)
	c.create("assigned", 1, -1)
	c.admin(reassignment("assigned", 0, []int32{1}))
	for _, id := range []int32{2, 3, 4} {
		c.start(id)
		c.handle(Tick{})
		topic := c.image.Topic("new")
		c.admin(c.proposal(metadata.PartitionID{TopicID: topic.ID}, topic.Partition(0).Replicas))
	}
	for name, want := range map[string]int{"old": 1, "new": 3, "stated": 1, "assigned": 1} {
		expect(t, name, len(c.image.Topic(name).Partition(0).Replicas), want)
	}
	expect(t, "min ISR", c.image.TopicMinISR(c.image.Topic("new")), 2)
}
