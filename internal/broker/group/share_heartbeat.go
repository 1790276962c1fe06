package group

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// shareHeartbeat handles ShareGroupHeartbeat.
func (m *machine) shareHeartbeat(client Client, req *kmsg.ShareGroupHeartbeatRequest) (*kmsg.ShareGroupHeartbeatResponse, error) {
	if err := checkShareHeartbeat(req); err != nil {
		return nil, err
	}
	if req.MemberEpoch == epochJoin {
		return m.joinShare(client, req)
	}
	s, err := lookup[*shareGroup](m, req.GroupID, typeShare)
	if err != nil {
		return nil, err
	}
	mem, err := s.members.find(req.MemberID, nil)
	switch {
	case err != nil:
		return nil, err
	case req.MemberEpoch == epochLeave:
		s.eraseMember(mem)
		s.afterLeave(fmt.Sprintf("member %q left", mem.id))
		return &kmsg.ShareGroupHeartbeatResponse{MemberID: new(mem.id), MemberEpoch: epochLeave}, nil
	case req.MemberEpoch != mem.epoch && req.MemberEpoch != mem.previousEpoch: // The reply that raised it may have been lost.
		return nil, fencedEpoch(req.MemberEpoch, mem.epoch)
	}
	return s.applyHeartbeat(mem, client, req)
}

func checkShareHeartbeat(req *kmsg.ShareGroupHeartbeatRequest) error {
	problem := sender{group: req.GroupID, member: req.MemberID, rack: req.RackID}.problem()
	switch {
	case problem != "":
	case req.MemberEpoch < epochLeave:
		problem = "MemberEpoch is invalid."
	case req.MemberEpoch == epochJoin && len(req.SubscribedTopicNames) == 0:
		problem = "SubscribedTopicNames must be set in first request."
	default:
		return nil
	}
	return errcode.New(kerr.InvalidRequest, "%s", problem)
}

// updated returns the metadata with the request's fields. Null means unchanged.
func (p shareMetadata) updated(client Client, req *kmsg.ShareGroupHeartbeatRequest) shareMetadata {
	p.clientID, p.host, p.rack = client.ID, client.Host, cmp.Or(req.RackID, p.rack)
	if req.SubscribedTopicNames != nil {
		p.topics = sortedSet(req.SubscribedTopicNames)
	}
	return p
}

func (m *machine) joinShare(client Client, req *kmsg.ShareGroupHeartbeatRequest) (*kmsg.ShareGroupHeartbeatResponse, error) {
	if p := (shareMetadata{}).updated(client, req); p.size() > maxGroupBytes {
		return nil, groupFull()
	}
	s, err := m.ensureShare(req.GroupID)
	if err != nil {
		return nil, err
	}
	if s.administering {
		return nil, shareStateBusy()
	}
	return s.applyHeartbeat(s.members.byID[req.MemberID], client, req)
}

// ensureShare returns a share group, which it creates if the id is free. As in Kafka, a
// group of another type never turns into one: its offsets would mean nothing.
func (m *machine) ensureShare(id string) (*shareGroup, error) {
	if m.groups[id] == nil {
		if err := m.mayCreate(id); err != nil {
			return nil, err
		}
		g := m.ensure(id)
		s := newShareGroup(g)
		g.kind, s.epoch, s.since, s.hash = s, 1, m.now, hashTopics(nil)
		s.storeEpoch()
	}
	return lookup[*shareGroup](m, id, typeShare)
}

// applyHeartbeat updates a member, or adds it if that is nil.
func (s *shareGroup) applyHeartbeat(mem *shareMember, client Client, req *kmsg.ShareGroupHeartbeatRequest) (*kmsg.ShareGroupHeartbeatResponse, error) {
	why := ""
	if mem == nil {
		if s.members.len() >= min(s.m.config.ShareMaxSize, maxMembers) {
			return nil, groupFull()
		}
		mem, why = &shareMember{identity: identity{id: req.MemberID}}, fmt.Sprintf("member %q joined", req.MemberID)
	}
	if p := mem.updated(client, req); !p.equal(&mem.shareMetadata) {
		if s.members.bytes-mem.size()+p.size() > maxGroupBytes {
			return nil, groupFull()
		}
		if !slices.Equal(p.topics, mem.topics) {
			why = cmp.Or(why, fmt.Sprintf("member %q changed its subscription", mem.id))
		}
		s.members.remove(mem.id)
		mem.shareMetadata = p
		s.members.put(mem)
		s.storeMetadata(mem)
	}
	settings := &s.m.settings(s.id).Share
	s.renewSession(mem, settings)
	if s.revision != s.m.topics.revision() || why != "" && slices.ContainsFunc(mem.topics, s.lacksState) {
		s.checkTopics(why)
	} else if why != "" {
		s.outdate(s.group, s, why) // A join need not look at the other members.
	}
	if mem.epoch != s.epoch {
		mem.epoch, mem.previousEpoch, mem.assigned = s.epoch, mem.epoch, mem.target
		s.storeCurrent(mem)
	}
	resp := &kmsg.ShareGroupHeartbeatResponse{
		MemberID: new(mem.id), MemberEpoch: mem.epoch,
		HeartbeatIntervalMillis: int32(s.pace(s.m.now, s.members.len(), settings.HeartbeatInterval).Milliseconds()),
	}
	// A client sends its subscription again when it may have missed a reply.
	if req.MemberEpoch != mem.epoch || req.SubscribedTopicNames != nil {
		resp.Assignment = &kmsg.ShareGroupHeartbeatResponseAssignment{}
		for _, t := range mem.assigned.byTopic() {
			resp.Assignment.TopicPartitions = append(resp.Assignment.TopicPartitions,
				kmsg.ShareGroupHeartbeatResponseAssignmentTopicPartition{TopicID: t.topic, Partitions: t.indexes})
		}
	}
	return resp, nil
}
