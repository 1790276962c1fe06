package group

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// join handles JoinGroup. It calls reply once, now or when the others have joined.
func (m *machine) join(client Client, req *kmsg.JoinGroupRequest, reply func(*kmsg.JoinGroupResponse)) {
	j := &joinRequest{req, Client{ID: client.ID, Host: client.Host}, protocolsOf(req), reply}
	err := m.checkJoin(j)
	if err == nil {
		g := m.ensure(req.Group)
		err = g.kind.join(j)
		m.prune(g)
	}
	if err != nil {
		reply(joinFailure(req.MemberID, err))
	}
}

func (m *machine) checkJoin(j *joinRequest) error {
	session := millis(j.SessionTimeoutMillis)
	longName := func(p protocol) bool { return len(p.name) > maxNameBytes }
	switch g := m.groups[j.Group]; {
	case j.Group == "":
		return kerr.InvalidGroupID
	case session < m.config.MinSessionTimeout || session > m.config.MaxSessionTimeout:
		return kerr.InvalidSessionTimeout
	case j.MemberID != "" && (g == nil || !g.is(typeClassic) && g.kind.empty()):
		return kerr.UnknownMemberID
	case j.ProtocolType == "" || len(j.offered) == 0:
		return kerr.InconsistentGroupProtocol
	case max(len(j.ProtocolType), len(deref(j.InstanceID))) > maxNameBytes,
		len(j.offered) > maxProtocols, slices.ContainsFunc(j.offered, longName):
		return kerr.InvalidRequest
	case g == nil:
		return m.mayCreate(j.Group)
	}
	return nil
}

// groupOfMember returns the group of a request that only members may send.
func (m *machine) groupOfMember(id string) (*group, error) {
	switch g := m.groups[id]; {
	case id == "":
		return nil, kerr.InvalidGroupID
	case g == nil:
		return nil, kerr.UnknownMemberID
	default:
		return g, nil
	}
}

// sync handles SyncGroup. It calls reply once, now or when the leader has assigned.
func (m *machine) sync(req *kmsg.SyncGroupRequest, reply func(*kmsg.SyncGroupResponse)) {
	g, err := m.groupOfMember(req.Group)
	if err == nil {
		err = g.kind.sync(req, reply)
	}
	if err != nil {
		reply(syncFailure(err))
	}
}

// heartbeat handles the classic protocol's Heartbeat.
func (m *machine) heartbeat(req *kmsg.HeartbeatRequest) error {
	g, err := m.groupOfMember(req.Group)
	if err != nil {
		return err
	}
	return g.kind.heartbeat(req)
}

// leave handles LeaveGroup.
func (m *machine) leave(id string, leavers []kmsg.LeaveGroupRequestMember) []kmsg.LeaveGroupResponseMember {
	results := make([]kmsg.LeaveGroupResponseMember, len(leavers))
	g, why := m.groups[id], ""
	for i, leaver := range leavers {
		var err error = kerr.UnknownMemberID
		if g != nil {
			var left string
			if left, err = g.kind.leave(leaver); left != "" {
				why = fmt.Sprintf("member %q left", left)
			}
		}
		results[i] = kmsg.LeaveGroupResponseMember{MemberID: leaver.MemberID, InstanceID: leaver.InstanceID, ErrorCode: errcode.Of(err)}
	}
	if g != nil {
		g.kind.afterLeave(why)
		m.prune(g)
	}
	return results
}
