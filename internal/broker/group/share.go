package group

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

const typeShare = "share"

// shareGroup is the membership of a share group (KIP-932). Members may share a partition,
// so each takes its new target at its next heartbeat, and nothing is revoked first.
//
// How far the group has got is not here but in the share coordinator. A partition is
// assigned only once it has state there.
type shareGroup struct {
	*group
	noClassic
	epochs
	members  memberSet[*shareMember]
	revision uint64 // of the catalog that the subscriptions were last checked against

	// initialized counts, by topic id, the partitions that are known to have share state.
	initialized map[[16]byte]int32
	// At most one change of the group's share state is under way: it is being created,
	// or an operator is changing it. Members cannot join during the latter.
	initializing, administering bool
	afterInitializing           []func() // wake the joins that wait for it
}

func newShareGroup(g *group) *shareGroup {
	return &shareGroup{group: g, initialized: map[[16]byte]int32{}}
}

type shareMember struct {
	identity
	shareMetadata
	epoch, previousEpoch int32
	assigned, target     assignment // replaced whole, so they may be one map
}

// shareMetadata is what a member has said about itself.
type shareMetadata struct {
	clientID, host string
	rack           *string
	topics         []string // sorted
}

func (*shareMetadata) offered() protocols { return nil }

func (p *shareMetadata) size() int {
	size := len(deref(p.rack))
	for _, name := range p.topics {
		size += len(name) + 1
	}
	return size
}

func (p *shareMetadata) equal(q *shareMetadata) bool {
	return p.clientID == q.clientID && p.host == q.host && equalNames(p.rack, q.rack) && slices.Equal(p.topics, q.topics)
}

func (s *shareGroup) info() groupInfo {
	return groupInfo{typeName: typeShare, protocolType: typeShare, since: s.since, stored: true, permanent: true}
}

func (s *shareGroup) empty() bool { return s.members.len() == 0 }

func (s *shareGroup) stateName() string {
	if s.empty() {
		return "Empty"
	}
	return "Stable"
}

func (s *shareGroup) subscribed() (map[string]bool, bool) {
	names := map[string]bool{}
	for _, mem := range s.members.byID {
		for _, name := range mem.topics {
			names[name] = true
		}
	}
	return names, true
}

// subscribedTopics returns the subscribed topics that exist, by name.
func (s *shareGroup) subscribedTopics() (topics []topic) {
	names, _ := s.subscribed()
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if t, ok := s.m.topics.byName(name); ok {
			topics = append(topics, t)
		}
	}
	return topics
}

// assignable is subscribedTopics, cut to the partitions that have share state.
func (s *shareGroup) assignable() []topic {
	topics := s.subscribedTopics()
	for i := range topics {
		topics[i].partitions = min(topics[i].partitions, s.initialized[topics[i].id])
	}
	return slices.DeleteFunc(topics, func(t topic) bool { return t.partitions == 0 })
}

// lacksState reports whether a topic has a partition that is not known to have share state.
func (s *shareGroup) lacksState(name string) bool {
	t, _ := s.m.topics.byName(name)
	return t.partitions > s.initialized[t.id]
}

// checkTopics asks for the share state that is missing, and rebalances if why is set or
// the targets no longer fit the topics.
func (s *shareGroup) checkTopics(why string) {
	s.revision = s.m.topics.revision()
	if !s.initializing {
		missing := slices.DeleteFunc(s.subscribedTopics(), func(t topic) bool { return !s.lacksState(t.name) })
		if s.initializing = len(missing) > 0; s.initializing {
			s.m.needShareState = append(s.m.needShareState, shareStateRequest{s, missing})
		}
	}
	if why == "" && hashTopics(s.assignable()) != s.hash {
		why = "its topics changed"
	}
	s.afterLeave(why)
}

// shareStateRequest asks Service to have state created for every partition of the topics.
type shareStateRequest struct {
	group  *shareGroup
	topics []topic
}

// done takes the outcome. After a failure, the next heartbeat asks again.
func (r shareStateRequest) done(ok bool) {
	s := r.group
	s.initializing, s.revision = false, 0
	for _, wake := range s.afterInitializing {
		wake()
	}
	s.afterInitializing = nil
	if !ok || s.empty() {
		return
	}
	for _, t := range r.topics {
		s.initialized[t.id] = t.partitions
	}
	s.checkTopics("")
}

func (s *shareGroup) afterLeave(why string) {
	if why != "" {
		s.outdate(s.group, s, why)
	}
}

// bumpEpoch starts a new epoch, with a new target for every member.
func (s *shareGroup) bumpEpoch() {
	topics, members := s.assignable(), slices.Collect(s.members.sorted())
	position := make(map[string]int, len(topics))
	clear(s.initialized) // Topics that nobody reads any more are forgotten.
	for i, t := range topics {
		position[t.name], s.initialized[t.id] = i, t.partitions
	}
	subscribers, unknown := make([]subscriber, len(members)), 0
	for i, mem := range members {
		subscribers[i].previous = mem.target
		for _, name := range mem.topics {
			if t, ok := position[name]; ok {
				subscribers[i].topics = append(subscribers[i].topics, t)
			} else {
				unknown++
			}
		}
	}
	size := unknown + retarget(subscribers, assignShared(topics, subscribers), func(i int, target assignment) {
		members[i].target = target
		s.storeTarget(members[i])
	})
	s.startEpoch(s.group, hashTopics(topics), max(batchInterval(size), s.m.settings(s.id).Share.AssignmentInterval))
	s.storeEpoch()
}

func (s *shareGroup) renewSession(mem *shareMember, settings *config.ShareGroup) {
	mem.expires = s.m.now.Add(settings.SessionTimeout)
	s.m.deadlines.Schedule(s.id, mem.expires)
}

func (s *shareGroup) resume() {
	if s.epoch == 0 { // Only the tombstones of its records are left.
		s.kind = &classicGroup{group: s.group}
		return
	}
	settings := &s.m.settings(s.id).Share
	for _, mem := range s.members.byID {
		s.renewSession(mem, settings)
		for p := range mem.target { // What is assigned has state, so a failover moves nothing.
			s.initialized[p.topic] = max(s.initialized[p.topic], p.index+1)
		}
	}
	if s.hash == outdatedHash {
		s.afterLeave("it changed under its last coordinator")
	}
}

func (s *shareGroup) tick() {
	limits := timeouts{session: s.m.settings(s.id).Share.SessionTimeout}
	why := s.members.removeOverdue(s.group, func(*shareMember) timeouts { return limits }, s.eraseMember)
	s.afterLeave(cmp.Or(why, s.outdatedBy))
}

func (s *shareGroup) join(*joinRequest) error { return kerr.InconsistentGroupProtocol }

// A share group has no committed offsets.
func (s *shareGroup) checkCommit(*Commit, bool) error {
	return errcode.New(kerr.GroupIDNotFound, "Group %s is not a consumer group.", s.id)
}

func (*shareGroup) checkFetch(*kmsg.OffsetFetchRequestGroup) error { return nil }

// describeShare handles one group of ShareGroupDescribe.
func (m *machine) describeShare(id string) (out kmsg.ShareGroupDescribeResponseGroup, err error) {
	s, err := lookup[*shareGroup](m, id, typeShare)
	if err != nil {
		return out, err
	}
	out.GroupState, out.GroupEpoch, out.AssignmentEpoch, out.Assignor = s.stateName(), s.epoch, s.epoch, shareAssignor
	if s.outdatedBy != "" {
		out.GroupEpoch++
	}
	for mem := range s.members.sorted() {
		described := kmsg.ShareGroupDescribeResponseGroupMember{
			MemberID: mem.id, RackID: mem.rack, MemberEpoch: mem.epoch, ClientID: mem.clientID, ClientHost: mem.host, SubscribedTopicNames: mem.topics,
		}
		for _, t := range m.describeAssignment(mem.assigned).TopicPartitions {
			described.Assignment.TopicPartitions = append(described.Assignment.TopicPartitions,
				kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition{TopicID: t.TopicID, Topic: t.Topic, Partitions: t.Partitions})
		}
		out.Members = append(out.Members, described)
	}
	return out, nil
}
