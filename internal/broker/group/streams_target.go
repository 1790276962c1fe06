package group

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tidemark-log/tidemark/internal/broker/group/streams"
)

// configure returns the topology as it applies to the topics that exist now.
func (s *streamsGroup) configure() *streams.ConfiguredTopology {
	if s.configured != nil && s.revision == s.m.topics.revision() {
		return s.configured
	}
	var topics []topic
	for name := range s.topology.Topics() {
		t, _ := s.m.topics.byName(name)
		topics = append(topics, t)
	}
	if hash := hashTopics(topics); s.configured == nil || hash != s.topicsHash {
		s.topicsHash, s.endpoints.outdated = hash, true
		s.configured = s.topology.Configure(func(name string) int32 {
			t, _ := s.m.topics.byName(name)
			return t.partitions
		})
	}
	s.revision = s.m.topics.revision()
	return s.configured
}

func (s *streamsGroup) replicas() streams.Replicas {
	settings := &s.settings().Streams
	return streams.Replicas{Standby: settings.StandbyReplicas, Warmup: settings.WarmupReplicas}
}

// inputsHash covers what the targets depend on, apart from the members.
func (s *streamsGroup) inputsHash() int64 {
	s.configure()
	replicas := s.replicas()
	return s.topicsHash ^ int64(replicas.Standby)<<32 ^ int64(replicas.Warmup)
}

func (s *streamsGroup) rebalance(why string) { s.outdate(s.group, s, why) }

// stale members run an older topology than the group's, so its tasks are not theirs.
func (s *streamsGroup) stale(mem *streamsMember) bool { return mem.topologyEpoch < s.topology.Epoch }

// bumpEpoch starts a new epoch, with a new target for every member.
func (s *streamsGroup) bumpEpoch() {
	members := slices.SortedFunc(maps.Values(s.members.byID), func(a, b *streamsMember) int {
		return cmp.Or(cmp.Compare(deref(a.instance), deref(b.instance)), cmp.Compare(a.id, b.id))
	})
	members = slices.DeleteFunc(members, s.stale)
	settings, given := s.settings(), make([]streams.Member, len(members))
	for i, mem := range members {
		given[i] = streams.Member{
			Process: mem.process, Previous: mem.target, Offsets: mem.offsets,
			CaughtUp: func(task streams.Task) bool { return mem.caughtUp(task, s.m.now, settings) },
		}
	}
	size := len(members) + s.reported
	for i, target := range s.configure().Assign(given, s.replicas()) {
		size += len(target)
		if mem := members[i]; !maps.Equal(target, mem.target) {
			mem.target = target
			s.storeTarget(mem)
		}
	}
	pause := max(batchInterval(size), settings.Streams.AssignmentInterval)
	if s.configured.Problem != nil {
		pause = batchInterval(size) // Nothing was assigned, so the tasks need not wait once they can run.
	}
	s.startEpoch(s.group, s.inputsHash(), pause)
	s.storeEpoch()
}
