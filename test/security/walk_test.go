package security

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// right is any one of some operations on the resource of that kind.
type right struct {
	kind kmsg.ACLResourceType
	ops  []kmsg.ACLOperation
}

func need(kind kmsg.ACLResourceType, ops ...kmsg.ACLOperation) right { return right{kind, ops} }

func (r right) name() string {
	return map[kmsg.ACLResourceType]string{onTopic: theTopic, onGroup: theGroup, onTransaction: theTransaction, onCluster: theCluster}[r.kind]
}

func (r right) refusal() error {
	return map[kmsg.ACLResourceType]error{
		onTopic: kerr.TopicAuthorizationFailed, onGroup: kerr.GroupAuthorizationFailed,
		onTransaction: kerr.TransactionalIDAuthorizationFailed, onCluster: kerr.ClusterAuthorizationFailed,
	}[r.kind]
}

// rightsFor is the table of what each API takes, as in Kafka. A new API fails
// the walk until it has a line here.
func rightsFor(key kmsg.Key, version int16) (rights []right, listed bool) {
	const (
		read, write, create, remove  = kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete
		describe, alter, beANode     = kmsg.ACLOperationDescribe, kmsg.ACLOperationAlter, kmsg.ACLOperationClusterAction
		describeConfigs, alterConfig = kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs
	)
	if key == kmsg.AddPartitionsToTxn && version >= 4 {
		return []right{need(onCluster, beANode)}, true
	}
	rights, listed = map[kmsg.Key][]right{
		kmsg.ApiVersions: nil, kmsg.SASLHandshake: nil, kmsg.SASLAuthenticate: nil, kmsg.DescribeCluster: nil,
		kmsg.GetTelemetrySubscriptions: nil, kmsg.PushTelemetry: nil,
		// These go by whose token it is. See TestDelegationTokens.
		kmsg.CreateDelegationToken: nil, kmsg.RenewDelegationToken: nil, kmsg.ExpireDelegationToken: nil, kmsg.DescribeDelegationToken: nil,

		kmsg.Produce:                 {need(onTopic, write)},
		kmsg.Fetch:                   {need(onTopic, read)},
		kmsg.ListOffsets:             {need(onTopic, describe)},
		kmsg.OffsetForLeaderEpoch:    {need(onTopic, describe)},
		kmsg.Metadata:                {need(onTopic, describe)},
		kmsg.DescribeTopicPartitions: {need(onTopic, describe)},
		kmsg.DescribeProducers:       {need(onTopic, read)},
		kmsg.CreateTopics:            {need(onTopic, create)},
		kmsg.CreatePartitions:        {need(onTopic, alter)},
		kmsg.DeleteTopics:            {need(onTopic, remove)},
		kmsg.DeleteRecords:           {need(onTopic, remove)},
		kmsg.DescribeConfigs:         {need(onTopic, describeConfigs)},
		kmsg.AlterConfigs:            {need(onTopic, alterConfig)},
		kmsg.IncrementalAlterConfigs: {need(onTopic, alterConfig)},

		kmsg.FindCoordinator:        {need(onGroup, describe)},
		kmsg.JoinGroup:              {need(onGroup, read)},
		kmsg.SyncGroup:              {need(onGroup, read)},
		kmsg.Heartbeat:              {need(onGroup, read)},
		kmsg.LeaveGroup:             {need(onGroup, read)},
		kmsg.ConsumerGroupHeartbeat: {need(onGroup, read), need(onTopic, describe)},
		kmsg.OffsetCommit:           {need(onGroup, read), need(onTopic, read)},
		kmsg.OffsetFetch:            {need(onGroup, describe), need(onTopic, describe)},
		kmsg.OffsetDelete:           {need(onGroup, remove), need(onTopic, read)},
		kmsg.ListGroups:             {need(onGroup, describe)},
		kmsg.DescribeGroups:         {need(onGroup, describe)},
		kmsg.ConsumerGroupDescribe:  {need(onGroup, describe)},
		kmsg.StreamsGroupHeartbeat:  {need(onGroup, read), need(onTopic, describe)},
		kmsg.StreamsGroupDescribe:   {need(onGroup, describe)},
		kmsg.DeleteGroups:           {need(onGroup, remove)},

		kmsg.ShareGroupHeartbeat:       {need(onGroup, read), need(onTopic, describe)},
		kmsg.ShareGroupDescribe:        {need(onGroup, describe)},
		kmsg.DescribeShareGroupOffsets: {need(onGroup, describe), need(onTopic, describe)},
		kmsg.AlterShareGroupOffsets:    {need(onGroup, read), need(onTopic, read)},
		kmsg.DeleteShareGroupOffsets:   {need(onGroup, remove), need(onTopic, read)},
		kmsg.ShareFetch:                {need(onGroup, read), need(onTopic, read)},
		// It takes a session to get as far as a topic. See TestAShareSessionLosesATopicWithItsRight.
		kmsg.ShareAcknowledge: {need(onGroup, read)},

		kmsg.InitProducerID:       {need(onTransaction, write)},
		kmsg.AddPartitionsToTxn:   {need(onTransaction, write), need(onTopic, write)},
		kmsg.AddOffsetsToTxn:      {need(onTransaction, write), need(onGroup, read)},
		kmsg.TxnOffsetCommit:      {need(onTransaction, write), need(onGroup, read), need(onTopic, read)},
		kmsg.EndTxn:               {need(onTransaction, write)},
		kmsg.ListTransactions:     {need(onTransaction, describe)},
		kmsg.DescribeTransactions: {need(onTransaction, describe)},
		kmsg.WriteTxnMarkers:      {need(onCluster, beANode, alter)},

		kmsg.DescribeACLs:                 {need(onCluster, describe)},
		kmsg.CreateACLs:                   {need(onCluster, alter)},
		kmsg.DeleteACLs:                   {need(onCluster, alter)},
		kmsg.DescribeUserSCRAMCredentials: {need(onCluster, describe)},
		kmsg.AlterUserSCRAMCredentials:    {need(onCluster, alter)},
		kmsg.DescribeClientQuotas:         {need(onCluster, describeConfigs)},
		kmsg.AlterClientQuotas:            {need(onCluster, alterConfig)},
		kmsg.ListConfigResources:          {need(onCluster, describeConfigs)},
		kmsg.DescribeLogDirs:              {need(onCluster, describe)},
		kmsg.AlterReplicaLogDirs:          {need(onCluster, alter)},
		kmsg.ElectLeaders:                 {need(onCluster, alter)},
		kmsg.ListPartitionReassignments:   {need(onCluster, describe)},
		kmsg.AlterPartitionAssignments:    {need(onCluster, alter)},
		kmsg.UpdateFeatures:               {need(onCluster, alter)},
		kmsg.UnregisterBroker:             {need(onCluster, alter)},
		kmsg.DescribeQuorum:               {need(onCluster, describe)},
		kmsg.AddRaftVoter:                 {need(onCluster, alter)},
		kmsg.RemoveRaftVoter:              {need(onCluster, alter)},
	}[key]
	return rights, listed
}

// refuses reports whether a reply withholds what takes the right. The requests
// that list things do so by leaving them out.
func refuses(resp kmsg.Response, r right) bool {
	if key := kmsg.Key(resp.Key()); key == kmsg.ListGroups || key == kmsg.ListTransactions {
		return !bytes.Contains(resp.AppendTo(nil), []byte(r.name()))
	}
	if dirs, ok := resp.(*kmsg.DescribeLogDirsResponse); ok && dirs.Version < 3 {
		return len(dirs.Dirs) == 0 // It has no field for the error.
	}
	return slices.Contains(errorsIn(resp), r.refusal())
}

// TestEveryAPIHasARule walks every version of all that a node says it serves.
func TestEveryAPIHasARule(t *testing.T) {
	t.Parallel()
	var apis, onController []kmsg.ApiVersionsResponseApiKey
	synctest.Test(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		apis, onController = c.connect(brokerAt(1)).served(), c.connect(controllerAt(1)).served()
	})
	if len(apis) < 50 {
		t.Fatalf("the node lists only %d APIs", len(apis))
	}
	for _, api := range apis {
		t.Run(kmsg.NameForKey(api.ApiKey), func(t *testing.T) {
			if _, listed := rightsFor(kmsg.Key(api.ApiKey), 0); !listed {
				t.Fatal("this API has no rule: authorize it in its handler, and add it to rightsFor")
			}
			simulate(t, func(t *testing.T) {
				c := start(t, "x", withACLs())
				c.as("node").createFixtures()
				c.as("node").makeShareGroup(kmsg.Key(api.ApiKey))
				var samples []kmsg.Request
				for version := api.MinVersion; version <= api.MaxVersion; version++ {
					c.checkUnauthorized(api.ApiKey, version, slices.ContainsFunc(onController, func(a kmsg.ApiVersionsResponseApiKey) bool { return a.ApiKey == api.ApiKey }))
					samples = append(samples, c.sample(api.ApiKey, version, theTopic))
				}
				for _, req := range samples {
					c.checkMissingOneRight(req)
				}
				for _, req := range samples { // last, as these take effect
					c.checkAuthorized(req)
				}
			})
		})
	}
}

// checkUnauthorized sends a request without logging in, and as users with no rights.
func (c *cluster) checkUnauthorized(key, version int16, onController bool) {
	req, before := c.sample(key, version, theTopic), c.nodes[1].Image()
	if key := kmsg.Key(key); key != kmsg.ApiVersions && key != kmsg.SASLHandshake && key != kmsg.SASLAuthenticate {
		c.connect(brokerAt(1)).expectClosed(req)
		c.connect(controllerAt(1)).expectClosed(req)
	}
	strangers := map[string]client{"ANONYMOUS": c.connect(anonymousAt), "bob": c.as("bob")}
	if onController {
		strangers["bob at the controller"] = c.connect(controllerAt(1), login("PLAIN", "bob"))
	} else {
		c.connect(controllerAt(1), login("PLAIN", "bob")).expectClosed(req)
	}
	rights, _ := rightsFor(kmsg.Key(key), version)
	if rights == nil {
		return
	}
	for name, stranger := range strangers {
		resp := stranger.ask(req)
		if !refuses(resp, rights[0]) {
			c.t.Errorf("v%d does not refuse %s: %+v", version, name, resp)
		}
		const absent = "abcdef" // as long as theTopic
		other := stranger.ask(c.sample(key, version, absent)).AppendTo(nil)
		if bytes.Contains(other, []byte(theTopic)) || !bytes.Equal(resp.AppendTo(nil), bytes.ReplaceAll(other, []byte(absent), []byte(theTopic))) {
			c.t.Errorf("v%d tells %s whether the topic exists: %+v", version, name, resp)
		}
	}
	if c.nodes[1].Image().Position != before.Position {
		c.t.Errorf("v%d let a stranger change the metadata", version)
	}
}

func grants(rights []right) (acls []acl) {
	for _, r := range rights {
		acls = append(acls, allow("ann", r.ops[0], r.kind, r.name()))
	}
	return acls
}

// checkMissingOneRight lets a user do anything to a resource but what the request takes.
func (c *cluster) checkMissingOneRight(req kmsg.Request) {
	rights, _ := rightsFor(kmsg.Key(req.Key()), req.GetVersion())
	for _, r := range rights {
		acls := append(grants(rights), allow("ann", kmsg.ACLOperationAll, r.kind, r.name()))
		for _, op := range r.ops {
			acls = append(acls, deny("ann", op, r.kind, r.name()))
		}
		c.as("node").setACLs(acls...)
		if resp := c.as("ann").ask(req); !refuses(resp, r) {
			c.t.Errorf("v%d is served without %v on the %v: %+v", req.GetVersion(), r.ops, r.kind, resp)
		}
	}
}

// checkAuthorized shows that the table asks for no less than the node does.
func (c *cluster) checkAuthorized(req kmsg.Request) {
	rights, _ := rightsFor(kmsg.Key(req.Key()), req.GetVersion())
	c.as("node").setACLs(grants(rights)...)
	resp := c.as("ann").ask(req)
	for _, r := range rights {
		if refuses(resp, r) {
			c.t.Errorf("v%d is refused in spite of %v: %+v", req.GetVersion(), rights, resp)
		}
	}
}

// TestEveryPrivateRequestHasARule walks the keys that ApiVersions does not list.
func TestEveryPrivateRequestHasARule(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs())
		c.as("node").setACLs(allow("ann", kmsg.ACLOperationAll, onTopic, "*"), allow("ann", kmsg.ACLOperationAll, onCluster, theCluster),
			deny("ann", kmsg.ACLOperationClusterAction, onCluster, theCluster))
		// closes returns the reason that the node logs for hanging up.
		closes := func(conn client, key int16) string {
			time.Sleep(101 * time.Millisecond) // It logs only ten a second.
			before := len(c.log.String())
			if reply, err := conn.Call(testkit.Context(c.t), key, 0, []byte("{}")); err == nil || errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("key %d has no rule: %q, %v", key, reply, err)
			}
			return c.log.String()[before:]
		}
		// A key that operators send must be listed here, with what it takes on the cluster.
		forOperators := map[int16]kmsg.ACLOperation{
			status.Key: kmsg.ACLOperationDescribe, apikey.ReserveProducerIDs: kmsg.ACLOperationAlter, apikey.Import: kmsg.ACLOperationAlter,
			apikey.Diagnose: kmsg.ACLOperationAlter,
		}
		guarded := 0
		for key := int16(wire.FirstPrivateKey); key < wire.FirstPrivateKey+1000; key++ {
			// The rights of SchemaRegistry are those of each REST call, which test/registry checks.
			if forOperators[key] != 0 || key == apikey.SchemaRegistry || strings.Contains(closes(c.connect(anonymousAt), key), fmt.Sprintf("(key %d) is not supported", key)) {
				continue
			}
			guarded++
			row, _ := apikey.Lookup(key)
			for listener, conn := range map[apikey.Listeners]client{
				apikey.Broker: c.connect(anonymousAt), apikey.InterBroker: c.as("ann"), apikey.Controller: c.connect(controllerAt(1), login("PLAIN", "ann")),
			} {
				want := "takes the ClusterAction right"
				if row.Listeners&listener == 0 {
					want = "is not served on the listener"
				}
				if reason := closes(conn, key); !strings.Contains(reason, want) {
					t.Errorf("key %d: %s", key, reason)
				}
			}
			at := controllerAt(1)
			if row.Listeners&apikey.Controller == 0 {
				at = brokerAt(1)
			}
			if reason := closes(c.connect(at), key); !strings.Contains(reason, "without authenticating") {
				t.Errorf("key %d: %s", key, reason)
			}
		}
		if guarded < 10 {
			t.Errorf("the walk met only %d of the nodes' requests", guarded)
		}
		for key, op := range forOperators {
			refused := func(conn client) bool {
				return errors.Is(wire.CallJSON(testkit.Context(c.t), conn.Client, key, struct{}{}, nil), kerr.ClusterAuthorizationFailed)
			}
			c.as("node").setACLs(allow("ann", op, onCluster, theCluster),
				allow("bob", kmsg.ACLOperationAll, onCluster, theCluster), deny("bob", op, onCluster, theCluster))
			if refused(c.as("ann")) || !refused(c.as("bob")) || !refused(c.connect(anonymousAt)) {
				t.Errorf("key %d does not take exactly %v", key, op)
			}
		}
	})
}
