package security

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// What createFixtures creates, and the sample requests name.
const (
	theTopic       = "orders"
	theGroup       = "billing"
	theTransaction = "transfer"
	theCluster     = "kafka-cluster"
)

// createFixtures gives the cluster one of everything, and returns what it serves.
func (c client) createFixtures() []kmsg.ApiVersionsResponseApiKey {
	c.t.Helper()
	c.create(theTopic)
	c.eventually(write(theTopic, 1))
	c.eventually(&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: theGroup})
	c.eventually(&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: theTransaction, CoordinatorType: 1})
	c.eventually(commitRequest(theGroup))
	c.eventually(initRequest(theTransaction))
	return c.served()
}

func (c client) served() []kmsg.ApiVersionsResponseApiKey {
	c.t.Helper()
	apis := c.ask(&kmsg.ApiVersionsRequest{}).(*kmsg.ApiVersionsResponse).ApiKeys
	if apis[0].ApiKey == kmsg.Produce.Int16() {
		apis[0].MinVersion = 3 // The older ones are listed only to please librdkafka.
	}
	return apis
}

func commitRequest(group string) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Version: 8, Group: group, Generation: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: theTopic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1}}}}}
}

func initRequest(transactionalID string) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{Version: 4, TransactionalID: &transactionalID, TransactionTimeoutMillis: 10_000, ProducerID: -1, ProducerEpoch: -1}
}

// sample returns a request of any API that is about a topic, and about the
// group and transaction of furnish. Each of its lists has one entry.
func (c *cluster) sample(key, version int16, topic string) kmsg.Request {
	if key == kmsg.StreamsGroupHeartbeat.Int16() {
		return streamsJoin(version, topic)
	}
	req := kmsg.RequestForKey(key)
	fill(reflect.ValueOf(req).Elem(), "", map[string]any{
		"Topic": topic, "TopicNames": topic, "ResourceName": topic, "SubscribedTopicNames": topic, "TopicID": c.nodes[1].Image().Topic(theTopic).ID,
		"Group": theGroup, "Groups": theGroup, "GroupID": theGroup, "GroupIDs": theGroup, "CoordinatorKey": theGroup, "CoordinatorKeys": theGroup,
		"TransactionalID": theTransaction, "TransactionalIDs": theTransaction,
		"ResourceType": 2, // a topic, for ACLs and settings alike
		"ProtocolType": "consumer", "Protocol": "range", "Acks": 1, "Records": batchOf(batch.Uncompressed, nil, 1),
		"ReplicaID": -1, "BrokerID": 99, "EndpointType": 1,
		"StatesFilter": nil, "TypesFilter": nil, "StateFilters": nil, "ProducerIDFilters": nil, "ForgottenTopics": nil,
	})
	if req, ok := req.(*kmsg.ShareFetchRequest); ok {
		req.MemberID, req.MaxRecords, req.ForgottenTopicsData = new("member"), 1, nil
		req.Topics[0].Partitions[0].AcknowledgementBatches = nil
	}
	req.SetVersion(version)
	return req
}

// fill sets the fields that have the given names, at any depth.
func fill(v reflect.Value, name string, values map[string]any) {
	value, named := values[name]
	switch given := reflect.ValueOf(value); {
	case named && value == nil:
	case named && given.Kind() == v.Kind(), named && given.CanInt() && v.CanInt():
		v.Set(given.Convert(v.Type()))
	case v.Kind() == reflect.Pointer && named:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), name, values)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), name, values)
	case v.Kind() == reflect.Struct:
		if defaults, ok := v.Addr().Interface().(interface{ Default() }); ok {
			defaults.Default()
			for field, member := range v.Fields() {
				fill(member, field.Name, values)
			}
		}
	}
}
