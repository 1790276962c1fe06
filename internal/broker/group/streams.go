package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group/streams"
	"github.com/tidemark-log/tidemark/internal/config"
)

// typeStreams is both the type and the protocol type of a streams group.
const typeStreams = "streams"

// streamsGroup is a Kafka Streams application under the streams protocol (KIP-1071).
// It has epochs and targets as a consumer group does, but assigns the tasks of a
// topology, each in a role, to members that are the threads of processes.
type streamsGroup struct {
	*group
	noClassic
	epochs
	members memberSet[*streamsMember]

	topology   *streams.Topology
	configured *streams.ConfiguredTopology
	revision   uint64 // of the catalog that it was configured with
	topicsHash int64  // of the topology's topics in that catalog

	// These include the tasks that members have yet to give up.
	active  map[streams.Task]*streamsMember
	holders map[processTask]*streamsMember

	// The rest is not stored: members say it again, or it is computed.
	initialDelayEnd time.Time
	shutdownBy      string // the member that asked for the application to stop
	reported        int    // offsets, in all members' reports
	endpoints       endpoints
}

// processTask is a task in one process, which has one directory for its state.
type processTask struct {
	process string
	task    streams.Task
}

func newStreamsGroup(g *group) *streamsGroup {
	return &streamsGroup{group: g, active: map[streams.Task]*streamsMember{}, holders: map[processTask]*streamsMember{}}
}

type streamsMember struct {
	identity
	streamsMetadata
	currentTasks
	taskOffsets
	target            streams.Tasks
	rebalanceDeadline time.Time // when it must have given tasks up
}

// streamsMetadata is what a member has said about itself.
type streamsMetadata struct {
	clientID, host   string
	rack             *string
	rebalanceTimeout time.Duration
	topologyEpoch    int32
	process          string
	endpoint         *kmsg.Endpoint // for interactive queries
	tags             []clientTag
}

type clientTag struct{ key, value string }

func (*streamsMetadata) offered() protocols { return nil }

func (p *streamsMetadata) size() int {
	size := len(deref(p.rack)) + len(p.process)
	if p.endpoint != nil {
		size += len(p.endpoint.Host)
	}
	for _, tag := range p.tags {
		size += len(tag.key) + len(tag.value) + 2
	}
	return size
}

func (s *streamsGroup) settings() *config.Group { return s.m.settings(s.id) }

func (s *streamsGroup) info() groupInfo {
	return groupInfo{typeName: typeStreams, protocolType: typeStreams, since: s.since, stored: true}
}

func (s *streamsGroup) empty() bool { return s.members.len() == 0 }

func (s *streamsGroup) stateName() string {
	switch {
	case s.empty():
		return "Empty"
	case s.configure().Problem != nil:
		return "NotReady"
	case s.outdatedBy != "":
		return "Assigning"
	}
	for _, mem := range s.members.byID {
		if mem.state != memberStable || mem.epoch != s.epoch {
			return "Reconciling"
		}
	}
	return "Stable"
}

func (s *streamsGroup) subscribed() (map[string]bool, bool) {
	if s.empty() {
		return nil, true
	}
	return s.topology.Inputs(), true
}

// join lets an application return to the classic protocol once all of it has stopped.
func (s *streamsGroup) join(j *joinRequest) error {
	if !s.empty() {
		return kerr.InconsistentGroupProtocol
	}
	return (&classicGroup{group: s.group}).join(j)
}

func (s *streamsGroup) afterLeave(why string) {
	if s.empty() {
		s.shutdownBy = ""
	}
	if why != "" {
		s.rebalance(why)
	}
}

func (s *streamsGroup) resume() {
	if s.epoch == 0 || s.topology == nil { // Only the tombstones of its records are left.
		s.kind = &classicGroup{group: s.group}
		return
	}
	for _, mem := range s.members.byID {
		mem.warmingSince = s.m.now
		s.claim(mem)
		s.renewSession(mem)
		if mem.state == memberUnrevoked {
			s.startRebalanceTimeout(mem)
		}
	}
	if s.hash == outdatedHash {
		s.rebalance("it changed under its last coordinator")
	}
}

func (s *streamsGroup) tick() {
	session := s.settings().Streams.SessionTimeout
	why := s.members.removeOverdue(s.group, func(mem *streamsMember) timeouts {
		return timeouts{session, mem.rebalanceTimeout, mem.rebalanceDeadline}
	}, s.removeMember)
	if why == "" {
		why = s.outdatedBy
	}
	s.afterLeave(why)
}

func (s *streamsGroup) renewSession(mem *streamsMember) {
	mem.expires = s.m.now.Add(s.settings().Streams.SessionTimeout)
	s.m.deadlines.Schedule(s.id, mem.expires)
}

func (s *streamsGroup) startRebalanceTimeout(mem *streamsMember) {
	mem.rebalanceDeadline = s.m.now.Add(max(mem.rebalanceTimeout, time.Millisecond))
	s.m.deadlines.Schedule(s.id, mem.rebalanceDeadline)
}

// removeMember frees a member's tasks. The caller calls afterLeave.
func (s *streamsGroup) removeMember(mem *streamsMember) {
	s.release(mem)
	s.reported -= len(mem.offsets) + len(mem.endOffsets)
	s.eraseMember(mem)
}

func (s *streamsGroup) checkCommit(commit *Commit, transactional bool) error {
	mem, err := s.members.find(commit.MemberID, nil)
	if err != nil {
		return err
	}
	heldSince := func(o *Offset) (int32, bool) {
		task, read := s.topology.Reader(o.Topic, o.Partition)
		since, held := mem.activeSince[task]
		return since, read && held
	}
	switch {
	case !commit.KnowsEpochs && !transactional:
		return kerr.UnsupportedVersion
	case commit.Epoch == mem.epoch || commit.Epoch < mem.epoch && commit.allHeldSinceEpoch(heldSince):
		return nil
	case !commit.KnowsEpochs:
		return kerr.IllegalGeneration
	}
	return kerr.StaleMemberEpoch
}

func (s *streamsGroup) checkFetch(req *kmsg.OffsetFetchRequestGroup) error {
	if req.MemberID == nil && req.MemberEpoch < 0 {
		return nil // An admin client is asking.
	}
	mem, err := s.members.find(deref(req.MemberID), nil)
	if err == nil && mem.epoch != req.MemberEpoch {
		return kerr.StaleMemberEpoch
	}
	return err
}
