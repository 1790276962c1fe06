package group

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group/streams"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

const maxTopologyBytes = 4 << 20

type streamsResponse = kmsg.StreamsGroupHeartbeatResponse

// streamsRequest is a StreamsGroupHeartbeat that has been checked.
type streamsRequest struct {
	*kmsg.StreamsGroupHeartbeatRequest
	topology *streams.Topology // only when it joins
	owned    streams.Tasks     // nil if it does not say
}

// StreamsReply answers a StreamsGroupHeartbeat.
type StreamsReply struct {
	*kmsg.StreamsGroupHeartbeatResponse
	// Missing lists the internal topics that the caller is to create, with the member's
	// rights. It must not be changed.
	Missing []kmsg.TopicInfo
}

// StreamsHeartbeat handles StreamsGroupHeartbeat.
func (s *Service) StreamsHeartbeat(ctx context.Context, client Client, sent *kmsg.StreamsGroupHeartbeatRequest) (reply StreamsReply, err error) {
	req, err := checkStreamsRequest(client, sent)
	if err != nil {
		return reply, err
	}
	shard, err := s.runtime.ShardFor(ctx, req.Group)
	if err != nil {
		return reply, err
	}
	err = shard.Decide(func(m *machine) (err error) { reply, err = m.streamsHeartbeat(client, req); return err }).Replicated(ctx)
	return reply, err
}

// checkStreamsRequest needs no group, so a large topology is checked outside the shard's lock.
func checkStreamsRequest(client Client, sent *kmsg.StreamsGroupHeartbeatRequest) (req *streamsRequest, err error) {
	if problem := streamsRequestProblem(sent); problem != "" {
		return nil, errcode.New(kerr.InvalidRequest, "%s", problem)
	}
	req = &streamsRequest{StreamsGroupHeartbeatRequest: sent}
	if sent.ActiveTasks != nil {
		req.owned = streams.TasksOf(sent.ActiveTasks, sent.StandbyTasks, sent.WarmupTasks)
	}
	if sent.Topology == nil {
		return req, nil
	}
	if req.topology, err = streams.NewTopology(sent.Topology); err != nil {
		return nil, err
	}
	if size := len(encodeTopology(req.topology)); size > maxTopologyBytes {
		return nil, errcode.New(kerr.StreamsInvalidTopology, "The topology has %d bytes, above the limit of %d. Split the application.", size, maxTopologyBytes)
	}
	for name := range req.topology.Topics() {
		if !client.MayDescribe(name) {
			return nil, errcode.New(kerr.TopicAuthorizationFailed, "The client is not authorized to describe topic %s of its topology.", name)
		}
	}
	return req, nil
}

func streamsRequestProblem(req *kmsg.StreamsGroupHeartbeatRequest) string {
	problem, joining := sender{req.Group, req.MemberID, req.InstanceID, req.RackID, req.MemberEpoch}.problem(), req.MemberEpoch == epochJoin
	switch said := req.ActiveTasks != nil; {
	case problem != "":
		return problem
	case said != (req.StandbyTasks != nil) || said != (req.WarmupTasks != nil):
		return "If one task-type is non-null, all must be non-null."
	case !joining && req.Topology != nil:
		return "Topology can only be provided when (re-)joining."
	case !joining:
		return ""
	case req.RebalanceTimeoutMillis == -1:
		return "RebalanceTimeoutMs must be provided in first request."
	case !said || len(req.ActiveTasks)+len(req.StandbyTasks)+len(req.WarmupTasks) > 0:
		return "ActiveTasks, StandbyTasks and WarmupTasks must be empty when (re-)joining."
	case req.Topology == nil:
		return "Topology must be non-null when (re-)joining."
	}
	return ""
}

func (m *machine) streamsHeartbeat(client Client, req *streamsRequest) (none StreamsReply, err error) {
	if !slices.Contains(m.config.Protocols, typeStreams) {
		return none, errcode.New(kerr.UnsupportedVersion, "The streams protocol is not in group.coordinator.rebalance.protocols.")
	}
	if req.MemberEpoch == epochJoin {
		return m.joinStreams(client, req)
	}
	s, err := lookup[*streamsGroup](m, req.Group, typeStreams)
	if err != nil {
		return none, err
	}
	mem, err := s.members.find(req.MemberID, req.InstanceID)
	if err != nil {
		return none, err
	}
	if req.MemberEpoch < 0 {
		return s.leaveStreams(mem, req), nil
	}
	p := mem.updated(client, req)
	if err := cmp.Or(mem.checkEpoch(req), s.checkRoom(mem, &p)); err != nil {
		return none, err
	}
	if p.process != mem.process {
		return none, errcode.New(kerr.InvalidRequest, "ProcessId can only change when (re-)joining.")
	}
	if !p.equal(&mem.streamsMetadata) {
		s.putMember(mem, p)
		s.endpoints.outdated = true
	}
	return s.answer(mem, req, ""), nil
}

// checkEpoch accepts the member's epoch, or the one before if the reply that
// raised it may have been lost.
func (mem *streamsMember) checkEpoch(req *streamsRequest) error {
	if req.MemberEpoch == mem.epoch {
		return nil
	}
	lostReply := req.MemberEpoch < mem.epoch && req.MemberEpoch == mem.previousEpoch && req.owned != nil
	for task, role := range req.owned {
		lostReply = lostReply && mem.assigned.Covers(task, role)
	}
	if !lostReply {
		return fencedEpoch(req.MemberEpoch, mem.epoch)
	}
	return nil
}

// updated returns the metadata with the request's fields. Null means unchanged.
func (p streamsMetadata) updated(client Client, req *streamsRequest) streamsMetadata {
	p.clientID, p.host, p.rack = client.ID, client.Host, cmp.Or(req.RackID, p.rack)
	if req.RebalanceTimeoutMillis != -1 {
		p.rebalanceTimeout = millis(req.RebalanceTimeoutMillis)
	}
	if req.topology != nil {
		p.topologyEpoch = req.topology.Epoch
	}
	if req.ProcessID != nil {
		p.process = *req.ProcessID
	}
	if e := req.UserEndpoint; e != nil {
		p.endpoint = &kmsg.Endpoint{Host: e.Host, Port: e.Port}
	}
	if req.ClientTags != nil {
		p.tags = nil
		for _, tag := range req.ClientTags {
			p.tags = append(p.tags, clientTag{tag.Key, tag.Value})
		}
	}
	return p
}

func (p *streamsMetadata) equal(q *streamsMetadata) bool {
	sameEndpoint := p.endpoint == q.endpoint ||
		p.endpoint != nil && q.endpoint != nil && p.endpoint.Host == q.endpoint.Host && p.endpoint.Port == q.endpoint.Port
	return p.clientID == q.clientID && p.host == q.host && equalNames(p.rack, q.rack) && p.rebalanceTimeout == q.rebalanceTimeout &&
		p.topologyEpoch == q.topologyEpoch && p.process == q.process && sameEndpoint && slices.Equal(p.tags, q.tags)
}

// checkRoom refuses a member that does not fit, in place of old if that is not nil.
func (s *streamsGroup) checkRoom(old *streamsMember, p *streamsMetadata) error {
	size := s.members.bytes + p.size()
	if old != nil {
		size -= old.size()
	}
	if size > maxGroupBytes || old == nil && s.members.len() >= min(s.m.config.StreamsMaxSize, maxMembers) {
		return groupFull()
	}
	return nil
}

func (s *streamsGroup) putMember(mem *streamsMember, p streamsMetadata) {
	s.members.remove(mem.id)
	mem.streamsMetadata = p
	s.members.put(mem)
	s.storeMetadata(mem)
}

// streamsGroupToJoin returns the group, or else one that is yet to take its place.
func (m *machine) streamsGroupToJoin(id string) (*streamsGroup, error) {
	switch g := m.groups[id]; {
	case g == nil:
		return newStreamsGroup(m.newGroup(id)), m.mayCreate(id)
	case g.is(typeClassic) && g.kind.empty():
		return newStreamsGroup(g), nil
	case g.is(typeClassic):
		return nil, errcode.New(kerr.GroupIDNotFound,
			"Group %s is not a streams group. It becomes one once all its classic members have left or timed out.", id)
	}
	return lookup[*streamsGroup](m, id, typeStreams)
}

func (m *machine) joinStreams(client Client, req *streamsRequest) (none StreamsReply, err error) {
	s, err := m.streamsGroupToJoin(req.Group)
	if err != nil {
		return none, err
	}
	who, p := identity{id: req.MemberID, instance: req.InstanceID}, streamsMetadata{}.updated(client, req)
	mem, err := s.members.predecessor(who, func(mem *streamsMember) bool { return mem.epoch == epochStaticLeave })
	if err = cmp.Or(err, s.checkRoom(mem, &p), s.checkTopology(req.topology)); err != nil {
		return none, err
	}
	if s.empty() {
		s.start(req.topology)
	}
	why := fmt.Sprintf("member %q joined", who.id)
	if mem == nil {
		mem = &streamsMember{identity: who}
	} else if s.release(mem); mem.process == p.process && mem.topologyEpoch == p.topologyEpoch {
		why = ""
	}
	if mem.id != who.id {
		s.eraseMember(mem)
		mem.id = who.id
	}
	if s.putMember(mem, p); s.stale(mem) {
		mem.target = nil
	}
	s.storeTarget(mem)
	s.restart(mem, epochJoin)
	s.claim(mem)
	return s.answer(mem, req, why), nil
}

func (s *streamsGroup) checkTopology(t *streams.Topology) error {
	if s.empty() || t.Epoch < s.topology.Epoch || bytes.Equal(encodeTopology(t), encodeTopology(s.topology)) {
		return nil
	}
	return errcode.New(kerr.InvalidRequest,
		"Topology updates are not supported while the group has members. Stop every instance of the application first.")
}

// start readies an empty group for its first member, whose topology it takes. Members that
// start together share the first assignment.
func (s *streamsGroup) start(t *streams.Topology) {
	if s.m.groups[s.id] = s.group; s.kind != s {
		s.convertTo(s)
	}
	s.topology, s.configured = t, nil
	s.storeTopology()
	s.epoch, s.since = max(s.epoch, 1), s.m.now
	s.storeEpoch()
	s.initialDelayEnd = s.m.now.Add(s.settings().Streams.InitialRebalanceDelay)
	s.nextAssign = s.initialDelayEnd
}

// answer ends a heartbeat that was accepted. Why is the change that it has made to the group, if any.
func (s *streamsGroup) answer(mem *streamsMember, req *streamsRequest, why string) StreamsReply {
	s.renewSession(mem)
	s.takeReport(mem, req)
	s.noteShutdown(req)
	if why == "" && s.outdatedBy == "" {
		why = s.reasonToRebalance(mem)
	}
	if why != "" {
		s.rebalance(why)
	}
	changed, settings := s.reconcile(mem, req.owned), &s.settings().Streams
	resp := &streamsResponse{
		MemberID: mem.id, MemberEpoch: mem.epoch, Status: s.statuses(mem, req.Version),
		TaskOffsetIntervalMillis: int32(settings.TaskOffsetInterval.Milliseconds()), AcceptableRecoveryLag: settings.AcceptableRecoveryLag,
	}
	interval := s.pace(s.m.now, s.members.len(), settings.HeartbeatInterval)
	if problem := s.configure().Problem; problem != nil && problem.StatusCode == streams.MissingSourceTopics {
		interval = settings.HeartbeatInterval // The Java client waits two intervals for them, and then stops.
	}
	resp.HeartbeatIntervalMillis = int32(interval.Milliseconds())
	// A client lists its tasks when it may have missed a reply.
	if changed || req.MemberEpoch != mem.epoch || req.owned != nil && !maps.Equal(req.owned, mem.assigned) {
		resp.ActiveTasks, resp.StandbyTasks, resp.WarmupTasks =
			mem.assigned.List(streams.Active), mem.assigned.List(streams.Standby), mem.assigned.List(streams.Warmup)
	}
	known := s.currentEndpoints()
	if resp.EndpointInformationEpoch = known.epoch; known.epoch != req.EndpointInformationEpoch && !s.stale(mem) {
		resp.PartitionsByUserEndpoint = known.list
	}
	return StreamsReply{resp, s.configured.Missing}
}

func (s *streamsGroup) reasonToRebalance(mem *streamsMember) string {
	if s.inputsHash() != s.hash {
		return "its topics or its settings changed"
	}
	if task, ok := s.warmedUp(mem); ok {
		return fmt.Sprintf("member %q has warmed up task %q", mem.id, task)
	}
	return ""
}

func (s *streamsGroup) noteShutdown(req *streamsRequest) {
	if req.ShutdownApplication && s.shutdownBy == "" {
		s.shutdownBy = req.MemberID
		s.m.env.note(s.id, fmt.Sprintf("Member %q asked for the whole application to shut down.", req.MemberID))
	}
}

func (s *streamsGroup) statuses(mem *streamsMember, version int16) []streams.Status {
	statuses := []streams.Status{}
	add := func(code int8, format string, args ...any) {
		statuses = append(statuses, *streams.NewStatus(code, format, args...))
	}
	// A stale member's rights were checked on its own topology, so it is told nothing of the group's topics.
	if s.stale(mem) {
		add(streams.StaleTopology, "The member's topology epoch %d is behind the group's topology epoch %d.", mem.topologyEpoch, s.topology.Epoch)
	} else if problem := s.configure().Problem; problem != nil {
		statuses = append(statuses, *problem)
	}
	if s.shutdownBy != "" {
		add(streams.ShutdownApplication, "Streams group member %.255s encountered a fatal error and requested a shutdown for the entire application.", s.shutdownBy)
	}
	// The Java client stops work on this status, so a member that has tasks is spared it.
	if s.m.now.Before(s.initialDelayEnd) {
		add(streams.AssignmentDelayed, "Assignment delayed due to the configured initial rebalance delay.")
	} else if s.outdatedBy != "" && len(mem.assigned)+len(mem.revoking) == 0 {
		add(streams.AssignmentDelayed, "Assignment delayed due to the configured assignment interval.")
	}
	missing := slices.DeleteFunc(slices.Clone(s.settings().Streams.RackAwareTags), func(key string) bool {
		return slices.ContainsFunc(mem.tags, func(tag clientTag) bool { return tag.key == key })
	})
	if len(missing) > 0 && version >= 1 {
		add(streams.MissingClientTags, "Missing required client tags for rack-aware standby assignment: %.1000s. "+
			"Configure them via 'client.tag.<tagKey>' in your Streams config.", strings.Join(missing, ", "))
	}
	return statuses
}

func (s *streamsGroup) leaveStreams(mem *streamsMember, req *streamsRequest) StreamsReply {
	s.noteShutdown(req)
	if req.MemberEpoch == epochLeave {
		s.removeMember(mem)
		s.afterLeave(fmt.Sprintf("member %q left", mem.id))
	} else {
		s.release(mem)
		s.restart(mem, epochStaticLeave)
		s.claim(mem)
		s.storeCurrent(mem)
	}
	return StreamsReply{StreamsGroupHeartbeatResponse: &streamsResponse{MemberID: req.MemberID, MemberEpoch: req.MemberEpoch, Status: []streams.Status{}}}
}
