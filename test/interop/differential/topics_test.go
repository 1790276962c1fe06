//go:build interop

package differential

import (
	"cmp"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const timeoutMillis = 30_000

func (s *script) anyTopic() string {
	return mostly(s, s.topic(), "", ".", "a b", "é", strings.Repeat("x", 250), s.prefix+"e.f", s.prefix+"e_f")
}

func (s *script) setting() (string, *string) {
	good := one(s, "cleanup.policy=compact", "cleanup.policy=delete", "cleanup.policy=compact,delete", "max.message.bytes=3000",
		"compression.type=gzip", "compression.type=uncompressed", "compression.type=producer", "min.insync.replicas=2",
		"message.timestamp.after.max.ms=1000", "delete.retention.ms= 5000 ", "unclean.leader.election.enable=TRUE")
	key, value, _ := strings.Cut(mostly(s, good, "retention.ms=1d", "retention.ms=-2", "cleanup.policy=never", "no.such.key=1",
		"min.insync.replicas=0", "segment.bytes=10", "compression.type=GZIP", "min.cleanable.dirty.ratio=2", "max.message.bytes="), "=")
	return key, mostly(s, &value, &value, &value, nil)
}

func (s *script) createGoodTopic() kmsg.Request {
	return &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: timeoutMillis, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: s.topic(), NumPartitions: 2, ReplicationFactor: 1},
	}}
}

func (s *script) createTopic() kmsg.Request {
	t := kmsg.CreateTopicsRequestTopic{
		Topic: one(s, s.anyTopic(), s.prefix+"c", s.prefix+"d"), NumPartitions: mostly[int32](s, 2, -1, 0, -2), ReplicationFactor: mostly[int16](s, 1, -1, 0, 2),
	}
	if key, value := s.setting(); one(s, true, false) {
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: value})
	}
	if s.rng.IntN(4) == 0 {
		t.NumPartitions, t.ReplicationFactor = mostly[int32](s, -1, 1), -1
		t.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Partition: mostly[int32](s, 0, 1), Replicas: s.replicas()}}
	}
	return &kmsg.CreateTopicsRequest{
		Version: s.version(2, 7), TimeoutMillis: timeoutMillis, ValidateOnly: mostly(s, false, true),
		Topics: mostly(s, []kmsg.CreateTopicsRequestTopic{t}, []kmsg.CreateTopicsRequestTopic{t, t}),
	}
}

func (s *script) replicas() []int32 {
	return one(s, []int32{1}, []int32{1}, []int32{1, 1}, []int32{7}, []int32{})
}

func (s *script) deleteTopic() kmsg.Request {
	name := one(s, s.anyTopic(), s.prefix+"c", s.prefix+"d")
	return &kmsg.DeleteTopicsRequest{
		Version: s.version(1, 6), TimeoutMillis: timeoutMillis, TopicNames: []string{name},
		Topics: []kmsg.DeleteTopicsRequestTopic{one(s, kmsg.DeleteTopicsRequestTopic{Topic: &name}, kmsg.DeleteTopicsRequestTopic{TopicID: s.topicID(name)})},
	}
}

func (s *script) createPartitions() kmsg.Request {
	t := kmsg.CreatePartitionsRequestTopic{Topic: s.anyTopic(), Count: one[int32](s, 0, 2, 3, 3, 4)}
	if s.rng.IntN(3) == 0 {
		t.Assignment = []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: s.replicas()}}
	}
	return &kmsg.CreatePartitionsRequest{
		Version: s.version(0, 3), TimeoutMillis: timeoutMillis, ValidateOnly: mostly(s, false, true), Topics: []kmsg.CreatePartitionsRequestTopic{t},
	}
}

func (s *script) alterConfigs() kmsg.Request {
	key, value := s.setting()
	if topic := s.anyTopic(); one(s, true, false, false) {
		return &kmsg.AlterConfigsRequest{Version: s.version(0, 2), Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: key, Value: value}},
		}}}
	}
	op := one[kmsg.IncrementalAlterConfigOp](s, 0, 0, 0, 0, 1, 2, 3)
	return &kmsg.IncrementalAlterConfigsRequest{Version: s.version(0, 1), ValidateOnly: mostly(s, false, true), Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.anyTopic(),
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Op: op, Value: value}},
	}}}
}

func (s *script) describeConfigs() kmsg.Request {
	key, _ := s.setting()
	return &kmsg.DescribeConfigsRequest{Version: s.version(1, 4), Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.anyTopic(), ConfigNames: []string{key, "cleanup.policy"}},
	}}
}

func (s *script) metadata() kmsg.Request {
	name := s.anyTopic()
	return &kmsg.MetadataRequest{
		Version: s.version(0, 13), AllowAutoTopicCreation: one(s, true, false), IncludeTopicAuthorizedOperations: mostly(s, false, true),
		Topics: []kmsg.MetadataRequestTopic{{Topic: &name}, {Topic: new(s.topic())}},
	}
}

func (s *script) describePartitions() kmsg.Request {
	return &kmsg.DescribeTopicPartitionsRequest{
		ResponsePartitionLimit: one[int32](s, 1, 2, 3, 100),
		// Kafka fails the whole request with UNKNOWN_SERVER_ERROR if a name is empty.
		Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: cmp.Or(s.anyTopic(), ".")}, {Topic: s.topic()}},
	}
}

func (s *script) electLeaders() kmsg.Request {
	return &kmsg.ElectLeadersRequest{
		Version: s.version(0, 2), ElectionType: one[int8](s, 0, 1), TimeoutMillis: timeoutMillis,
		Topics: []kmsg.ElectLeadersRequestTopic{{Topic: s.topic(), Partitions: []int32{s.partition()}}},
	}
}
