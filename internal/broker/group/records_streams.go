package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group/streams"
)

// A streams group's records, from cluster level 2. They are Kafka's, and are drawn
// as in records_consumer.go. The keys of 19, 21 and 22 end in a member id.
//
//	17 epoch         int32 epoch, int64 hash of the topics and settings
//	19 metadata      instance?, rack?, client id, host, int32 rebalance timeout, int32 topology epoch,
//	                 process, (int8 -1 | int8 1, host, uint16 port), [tag, value]
//	20 target epoch  int32 epoch {int64 time in ms}
//	21 target        active, standby and warm-up tasks, each [subtopology, [int32 partition]]
//	22 current       int32 epoch, int32 previous epoch, int8 phase, then assigned and revoking as in
//	                 a target, with {[int32 epoch of assignment]} on active tasks
//	23 topology      int32 epoch, [id, [source], [pattern], [changelog], [sink], [repartition source],
//	                 [[int16 source], [int16 pattern], [int16 repartition source]]]
//	                 An internal topic is: name, int32 partitions, int16 factor, [key, value]
const (
	keyStreamsGroup       int16 = 17
	keyStreamsMember      int16 = 19
	keyStreamsTargetEpoch int16 = 20
	keyStreamsTarget      int16 = 21
	keyStreamsCurrent     int16 = 22
	keyStreamsTopology    int16 = 23
)

func (s *streamsGroup) storeEpoch() {
	s.m.write(groupKey(keyStreamsGroup, s.id), endStruct(kbin.AppendInt64(kbin.AppendInt32(newValue(), s.epoch), s.hash), nil))
	s.m.write(groupKey(keyStreamsTargetEpoch, s.id), encodeEpoch(s.epoch, s.since.UnixMilli()))
}

func (s *streamsGroup) storeTopology() {
	s.m.write(groupKey(keyStreamsTopology, s.id), encodeTopology(s.topology))
}

func (s *streamsGroup) storeMetadata(mem *streamsMember) {
	b := kbin.AppendCompactNullableString(kbin.AppendCompactNullableString(newValue(), mem.instance), mem.rack)
	b = kbin.AppendCompactString(kbin.AppendCompactString(b, mem.clientID), mem.host)
	b = kbin.AppendInt32(kbin.AppendInt32(b, int32(mem.rebalanceTimeout.Milliseconds())), mem.topologyEpoch)
	if b = kbin.AppendCompactString(b, mem.process); mem.endpoint == nil {
		b = kbin.AppendInt8(b, -1)
	} else {
		b = endStruct(kbin.AppendUint16(kbin.AppendCompactString(kbin.AppendInt8(b, 1), mem.endpoint.Host), mem.endpoint.Port), nil)
	}
	b = appendArray(b, mem.tags, func(b []byte, tag clientTag) []byte { return appendPair(b, tag.key, tag.value) })
	s.m.write(memberKey(keyStreamsMember, s.id, mem.id), endStruct(b, nil))
}

func (mem *streamsMember) readMetadata(r *kbin.Reader) {
	mem.instance = r.CompactNullableString()
	mem.streamsMetadata = streamsMetadata{
		rack: r.CompactNullableString(), clientID: r.CompactString(), host: r.CompactString(),
		rebalanceTimeout: millis(r.Int32()), topologyEpoch: r.Int32(), process: r.CompactString(),
	}
	if r.Int8() > 0 {
		mem.endpoint = &kmsg.Endpoint{Host: r.CompactString(), Port: r.Uint16()}
		readTags(r)
	}
	mem.tags = readStructs(r, func() clientTag { return clientTag{r.CompactString(), r.CompactString()} })
}

func appendPair(b []byte, key, value string) []byte {
	return endStruct(kbin.AppendCompactString(kbin.AppendCompactString(b, key), value), nil)
}

// readStructs reads an array of structs whose tagged fields are not in use.
func readStructs[T any](r *kbin.Reader, readFields func() T) []T {
	return readArray(r, func() T {
		defer readTags(r)
		return readFields()
	})
}

func (s *streamsGroup) storeTarget(mem *streamsMember) {
	s.m.write(memberKey(keyStreamsTarget, s.id, mem.id), endStruct(appendTasks(newValue(), mem.target, nil), nil))
}

func (s *streamsGroup) storeCurrent(mem *streamsMember) {
	b := kbin.AppendInt8(kbin.AppendInt32(kbin.AppendInt32(newValue(), mem.epoch), mem.previousEpoch), streamsPhase(mem.state))
	b = appendTasks(appendTasks(b, mem.assigned, mem.activeSince), mem.revoking, mem.activeSince)
	s.m.write(memberKey(keyStreamsCurrent, s.id, mem.id), endStruct(b, nil))
}

// streamsPhase numbers a state as Kafka's streams groups do, from 1.
func streamsPhase(state memberState) int8 { return int8(state) + 1 }

func appendTasks(b []byte, tasks streams.Tasks, activeSince map[streams.Task]int32) []byte {
	for role := streams.Active; role <= streams.Warmup; role++ {
		b = appendArray(b, tasks.List(role), func(b []byte, ids kmsg.TaskIDs) []byte {
			b = appendArray(kbin.AppendCompactString(b, ids.SubtopologyID), ids.Partitions, kbin.AppendInt32)
			if role != streams.Active || activeSince == nil {
				return endStruct(b, nil)
			}
			return endStruct(b, appendArray(nil, ids.Partitions, func(b []byte, partition int32) []byte {
				return kbin.AppendInt32(b, activeSince[streams.Task{Subtopology: ids.SubtopologyID, Partition: partition}])
			}))
		})
	}
	return b
}

// readTasks adds the active tasks' epochs to activeSince, unless that is nil.
func readTasks(r *kbin.Reader, activeSince map[streams.Task]int32) streams.Tasks {
	tasks := streams.Tasks{}
	for role := streams.Active; role <= streams.Warmup; role++ {
		for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
			id, partitions, since := r.CompactString(), readArray(r, r.Int32), readTags(r)
			since.CompactArrayLen()
			for _, partition := range partitions {
				task := streams.Task{Subtopology: id, Partition: partition}
				if tasks[task] = role; role == streams.Active && activeSince != nil {
					activeSince[task] = since.Int32()
				}
			}
		}
	}
	return tasks
}

type copartitionGroup = kmsg.StreamsGroupHeartbeatRequestTopologySubtopologyCopartitionGroup

func encodeTopology(t *streams.Topology) []byte {
	internalTopic := func(b []byte, t kmsg.TopicInfo) []byte {
		b = kbin.AppendInt16(kbin.AppendInt32(kbin.AppendCompactString(b, t.Topic), t.NumPartitions), t.ReplicationFactor)
		return endStruct(appendArray(b, t.Configs, func(b []byte, c kmsg.TopicInfoConfig) []byte { return appendPair(b, c.Key, c.Value) }), nil)
	}
	b := appendArray(kbin.AppendInt32(newValue(), t.Epoch), t.Subtopologies, func(b []byte, s streams.Subtopology) []byte {
		b = appendArray(kbin.AppendCompactString(b, s.SubtopologyID), s.SourceTopics, kbin.AppendCompactString)
		b = appendArray(b, s.SourceTopicRegex, kbin.AppendCompactString)
		b = appendArray(b, s.StateChangelogTopics, internalTopic)
		b = appendArray(b, s.RepartitionSinkTopics, kbin.AppendCompactString)
		b = appendArray(b, s.RepartitionSourceTopics, internalTopic)
		return endStruct(appendArray(b, s.CopartitionGroups, func(b []byte, g copartitionGroup) []byte {
			for _, indexes := range [][]int16{g.SourceTopics, g.SourceTopicRegex, g.RepartitionSourceTopics} {
				b = appendArray(b, indexes, kbin.AppendInt16)
			}
			return endStruct(b, nil)
		}), nil)
	})
	return endStruct(b, nil)
}

func readTopology(r *kbin.Reader) (*streams.Topology, error) {
	internalTopic := func() kmsg.TopicInfo {
		return kmsg.TopicInfo{
			Topic: r.CompactString(), NumPartitions: r.Int32(), ReplicationFactor: r.Int16(),
			Configs: readStructs(r, func() kmsg.TopicInfoConfig {
				return kmsg.TopicInfoConfig{Key: r.CompactString(), Value: r.CompactString()}
			}),
		}
	}
	copartitioned := func() copartitionGroup {
		return copartitionGroup{
			SourceTopics: readArray(r, r.Int16), SourceTopicRegex: readArray(r, r.Int16), RepartitionSourceTopics: readArray(r, r.Int16),
		}
	}
	return streams.NewTopology(&kmsg.StreamsGroupHeartbeatRequestTopology{
		Epoch: r.Int32(), Subtopologies: readStructs(r, func() streams.Subtopology {
			return streams.Subtopology{
				SubtopologyID: r.CompactString(), SourceTopics: readArray(r, r.CompactString), SourceTopicRegex: readArray(r, r.CompactString),
				StateChangelogTopics: readStructs(r, internalTopic), RepartitionSinkTopics: readArray(r, r.CompactString),
				RepartitionSourceTopics: readStructs(r, internalTopic), CopartitionGroups: readStructs(r, copartitioned),
			}
		}),
	})
}

func (s *streamsGroup) eraseMember(mem *streamsMember) {
	s.members.erase(s.group, mem.id, keyStreamsCurrent, keyStreamsTarget, keyStreamsMember)
}

// erase is for an empty group.
func (s *streamsGroup) erase() {
	for _, kind := range []int16{keyStreamsTargetEpoch, keyStreamsGroup, keyStreamsTopology} {
		s.m.write(groupKey(kind, s.id), nil)
	}
}

// applyStreams takes in one record. A member's records are only ever deleted together.
func (g *group) applyStreams(kind int16, key *kbin.Reader, value []byte) error {
	var member string
	if kind == keyStreamsMember || kind == keyStreamsTarget || kind == keyStreamsCurrent {
		member = key.String()
	}
	s, ok := g.kind.(*streamsGroup)
	if err := key.Complete(); err != nil || !ok && value == nil {
		return err
	}
	if !ok {
		s = newStreamsGroup(g)
		g.kind = s
	}
	if value == nil {
		switch kind {
		case keyStreamsGroup:
			s.epoch = 0
		case keyStreamsMember:
			s.members.remove(member)
		}
		return nil
	}
	r := &kbin.Reader{Src: value}
	if version := r.Int16(); version != consumerVersion {
		return unknownFormat("streams group version", version)
	}
	if err := s.read(kind, member, r); err != nil {
		return err
	}
	return r.Complete()
}

func (s *streamsGroup) read(kind int16, id string, r *kbin.Reader) (err error) {
	member := func() *streamsMember {
		if s.members.byID[id] == nil {
			s.members.put(&streamsMember{identity: identity{id: id}})
		}
		return s.members.byID[id]
	}
	switch kind {
	case keyStreamsGroup:
		s.epoch, s.hash = r.Int32(), r.Int64()
	case keyStreamsTargetEpoch:
		r.Int32() // always the group's epoch
		s.since = time.UnixMilli(readTags(r).Int64())
	case keyStreamsTopology:
		s.topology, err = readTopology(r)
	case keyStreamsMember:
		mem := member()
		s.members.remove(id)
		mem.readMetadata(r)
		s.members.put(mem)
	case keyStreamsTarget:
		member().target = readTasks(r, nil)
	case keyStreamsCurrent:
		since := map[streams.Task]int32{}
		member().currentTasks = currentTasks{
			epoch: r.Int32(), previousEpoch: r.Int32(), state: memberState(r.Int8() - streamsPhase(memberStable)),
			assigned: readTasks(r, since), revoking: readTasks(r, since), activeSince: since,
		}
	}
	return err
}
