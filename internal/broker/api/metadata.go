package api

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// autoCreateMillis is how long Metadata waits for a topic that it creates.
// Kafka never waits, which costs every such client a back-off.
const autoCreateMillis = 1000

func (c *call) metadata(req *kmsg.MetadataRequest) kmsg.Response {
	c.awaitFailovers(req)
	resp := kmsg.NewPtrMetadataResponse()
	if wantsAllTopics(req) {
		for t := range c.image.Topics() {
			if c.authorized(kmsg.ACLOperationDescribe, topicResource(t.Name)) {
				resp.Topics = append(resp.Topics, c.topicMetadata(req, t))
			}
		}
	} else {
		resp.Topics = c.namedMetadata(req)
	}
	for b := range c.image.Brokers() {
		if at, ok := c.endpointOf(b); ok {
			resp.Brokers = append(resp.Brokers,
				kmsg.MetadataResponseBroker{NodeID: b.ID, Host: at.Host, Port: at.Port, Rack: nullable(b.Rack)})
		}
	}
	if c.mayBeKafkajs(kafkajsMetadata) {
		c.varyBrokers(resp)
	}
	resp.ClusterID, resp.ControllerID = &c.image.ClusterID, c.adminBroker()
	resp.AuthorizedOperations = c.operations(req.IncludeClusterAuthorizedOperations, clusterResource())
	return resp
}

func wantsAllTopics(req *kmsg.MetadataRequest) bool {
	return req.Topics == nil || req.Version == 0 && len(req.Topics) == 0
}

// awaitFailovers holds a request whose answer would name a leader that seems to have just died,
// and moves the call on to an image that names its successor. A client asks as soon as it loses
// that leader, and some then refuse to ask again for seconds.
func (c *call) awaitFailovers(req *kmsg.MetadataRequest) {
	if c.Replicas == nil {
		return
	}
	for _, f := range c.Replicas.Failovers() {
		if !c.wouldName(req, f.Broker) {
			continue
		}
		image := f.Await(c.context())
		if c.image = c.Image(); image != nil && image.Position.Compare(c.image.Position) > 0 {
			c.image = image
		}
	}
}

// wouldName reports whether a broker leads a partition of the requested topics.
func (c *call) wouldName(req *kmsg.MetadataRequest, broker int32) bool {
	topics := map[*metadata.Topic]bool{}
	if wantsAllTopics(req) {
		for t := range c.image.Topics() {
			topics[t] = true
		}
	}
	for _, asked := range req.Topics {
		if t := refOf(asked.Topic, asked.TopicID).in(c.image); t != nil {
			topics[t] = true
		}
	}
	for t := range topics {
		for _, p := range t.Partitions() {
			if p.Leader == broker {
				return true
			}
		}
	}
	return false
}

// namedMetadata describes each topic that the request names, once.
func (c *call) namedMetadata(req *kmsg.MetadataRequest) []kmsg.MetadataResponseTopic {
	var refs []topicRef
	listed := make(seenSet[topicRef], len(req.Topics))
	for _, asked := range req.Topics {
		if ref := refOf(asked.Topic, asked.TopicID); !listed.seen(ref) {
			refs = append(refs, ref)
		}
	}
	var uncreated map[string]error
	if c.config.Topics.AutoCreate && (req.Version < 4 || req.AllowAutoTopicCreation) {
		uncreated = c.autoCreate(refs)
	}
	answers := make([]kmsg.MetadataResponseTopic, 0, len(refs))
	for _, ref := range refs {
		t, err := c.topic(ref, kmsg.ACLOperationDescribe)
		if err == nil {
			answers = append(answers, c.topicMetadata(req, t))
			continue
		}
		if why := uncreated[ref.name]; why != nil {
			err = why
		}
		answer := kmsg.NewMetadataResponseTopic()
		answer.ErrorCode, answer.TopicID = errcode.Of(explainUnknown(ref, err)), ref.id
		if !ref.byID() || req.Version < 12 {
			answer.Topic = &ref.name
		}
		if !ref.byID() {
			answer.AuthorizedOperations = c.missingTopicOperations(req.IncludeTopicAuthorizedOperations, ref.name)
		}
		answers = append(answers, answer)
	}
	return answers
}

// missingTopicOperations returns what the client could do with a topic of that
// name, unless it may not even describe one.
func (c *call) missingTopicOperations(wanted bool, name string) int32 {
	return c.operations(wanted && c.authorized(kmsg.ACLOperationDescribe, topicResource(name)), topicResource(name))
}

// autoCreate creates the missing topics among refs, and moves the call on to an
// image that has them. It returns the refusals that the client should hear of.
func (c *call) autoCreate(refs []topicRef) map[string]error {
	create := kmsg.NewPtrCreateTopicsRequest()
	create.Version, create.TimeoutMillis = create.MaxVersion(), autoCreateMillis
	for _, ref := range refs {
		missing := !ref.byID() && c.image.Topic(ref.name) == nil && metadata.CheckTopicName(ref.name) == nil
		if missing && !isInternal(ref.name) && c.authorized(kmsg.ACLOperationDescribe, topicResource(ref.name)) {
			create.Topics = append(create.Topics,
				kmsg.CreateTopicsRequestTopic{Topic: ref.name, NumPartitions: -1, ReplicationFactor: -1})
		}
	}
	if len(create.Topics) == 0 {
		return nil
	}
	rejections, failures := map[string]error{}, map[string]error{}
	for _, t := range c.createEach(create) {
		switch err := errcode.FromReply(t.ErrorCode, t.ErrorMessage); t.ErrorCode {
		case 0, kerr.TopicAlreadyExists.Code:
		case kerr.TopicAuthorizationFailed.Code:
			rejections[t.Topic] = err
		default:
			failures[t.Topic] = err
		}
	}
	if len(failures) > 0 {
		first := slices.Min(slices.Collect(maps.Keys(failures)))
		c.Logger.Warn("A topic could not be created automatically", "topic", first, "error", failures[first])
	}
	c.image = c.Image()
	return rejections
}

func (c *call) topicMetadata(req *kmsg.MetadataRequest, t *metadata.Topic) kmsg.MetadataResponseTopic {
	answer := kmsg.MetadataResponseTopic{
		Topic: &t.Name, TopicID: t.ID, IsInternal: t.Internal(),
		Partitions:           make([]kmsg.MetadataResponseTopicPartition, 0, t.NumPartitions()),
		AuthorizedOperations: c.operations(req.IncludeTopicAuthorizedOperations, topicResource(t.Name)),
	}
	for index, p := range t.Partitions() {
		leader, err := c.reachableLeader(p)
		answer.Partitions = append(answer.Partitions, kmsg.MetadataResponseTopicPartition{
			ErrorCode: errcode.Of(err), Partition: index, Leader: leader, LeaderEpoch: p.LeaderEpoch,
			Replicas: p.Replicas, ISR: p.ISR, OfflineReplicas: c.offlineReplicas(p),
		})
	}
	return answer
}

// endpointOf returns a live broker's address on the listener that the client uses.
func (c *call) endpointOf(b *metadata.Broker) (metadata.Endpoint, bool) {
	if b == nil || b.Fenced {
		return metadata.Endpoint{}, false
	}
	return b.Endpoint(c.req.Conn.Listener)
}

func (c *call) reachableLeader(p *metadata.Partition) (int32, error) {
	b := c.image.Broker(p.Leader)
	if _, ok := c.endpointOf(b); ok {
		return p.Leader, nil
	}
	if b != nil && !b.Fenced && c.req.Key == kmsg.Metadata.Int16() && c.req.Version >= 6 {
		return metadata.NoBroker, kerr.ListenerNotFound
	}
	return metadata.NoBroker, kerr.LeaderNotAvailable
}

func (c *call) offlineReplicas(p *metadata.Partition) []int32 {
	var offline []int32
	for _, id := range p.Replicas {
		if _, ok := c.endpointOf(c.image.Broker(id)); !ok || slices.Contains(p.Offline, id) {
			offline = append(offline, id)
		}
	}
	return offline
}

// adminBroker is the broker that clients are told is the controller, and so
// send admin requests to. Any broker forwards those, so when the true one is no
// live broker, this one stands in.
func (c *call) adminBroker() int32 {
	if _, ok := c.endpointOf(c.image.Broker(c.image.ControllerID)); ok {
		return c.image.ControllerID
	}
	return c.config.ID
}

func nullable(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
