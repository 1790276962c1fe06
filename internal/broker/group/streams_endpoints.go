package group

import (
	"hash/fnv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group/streams"
)

type (
	endpointPartitions = kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpoint
	activePartitions   = kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpointActivePartition
	standbyPartitions  = kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpointStandbyPartition
)

// endpoints tells every member where to send an interactive query for a partition.
type endpoints struct {
	list []endpointPartitions // replies share it, so it is replaced and never changed
	// epoch is a hash of the list, so it means the same under the next coordinator.
	epoch     int32
	outdated  bool
	nextBuild time.Time
}

func (s *streamsGroup) currentEndpoints() *endpoints {
	configured := s.configure()
	if !s.endpoints.outdated || s.m.now.Before(s.endpoints.nextBuild) {
		return &s.endpoints
	}
	list := []endpointPartitions{}
	for mem := range s.members.sorted() {
		if mem.endpoint == nil {
			continue
		}
		entry := endpointPartitions{UserEndpoint: *mem.endpoint}
		configured.EachInput(mem.assigned.List(streams.Active), func(topic string, partitions []int32) {
			entry.ActivePartitions = append(entry.ActivePartitions, activePartitions{Topic: topic, Partitions: partitions})
		})
		configured.EachInput(mem.assigned.List(streams.Standby, streams.Warmup), func(topic string, partitions []int32) {
			entry.StandbyPartitions = append(entry.StandbyPartitions, standbyPartitions{Topic: topic, Partitions: partitions})
		})
		list = append(list, entry)
	}
	h := fnv.New32a()
	h.Write((&streamsResponse{PartitionsByUserEndpoint: list}).AppendTo(nil))
	s.endpoints = endpoints{list: list, epoch: int32(h.Sum32()>>2) + 1, nextBuild: s.m.now.Add(batchInterval(s.members.len() + len(s.holders)))}
	return &s.endpoints
}
