package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// The types of group, as ListGroups names them.
const (
	typeClassic  = "classic"
	typeConsumer = "consumer"
)

// group is everything kept under one group id. One that only stores offsets is
// an empty classic group.
type group struct {
	m       *machine
	id      string
	kind    groupType
	offsets offsetTable
	pending map[int64]offsetTable // by producer, until its transaction ends
}

// groupType is a group's membership under one rebalance protocol. A new type
// implements it, and adds its record kinds to Apply. Its own requests find it
// with lookup.
type groupType interface {
	info() groupInfo
	stateName() string
	empty() bool
	// subscribed returns the topics that the members read, or false if their
	// protocol does not tell.
	subscribed() (map[string]bool, bool)

	// resume starts the members' timeouts after a load, and tick acts on those that are due.
	resume()
	tick()
	// erase writes tombstones for all of the group's records but its offsets.
	erase()

	// These fence OffsetCommit and OffsetFetch.
	checkCommit(c *Commit, transactional bool) error
	checkFetch(*kmsg.OffsetFetchRequestGroup) error

	// Clients of the classic protocol do not know a group's type, so every type
	// answers their requests. join and sync reply once, unless they return an error.
	join(*joinRequest) error
	sync(*kmsg.SyncGroupRequest, func(*kmsg.SyncGroupResponse)) error
	heartbeat(*kmsg.HeartbeatRequest) error
	// leave removes a member and returns its id, which is empty if it had yet to join.
	leave(kmsg.LeaveGroupRequestMember) (string, error)
	// afterLeave rebalances once for all that left. Why is empty if no member did.
	afterLeave(why string)
}

// groupInfo is what every type of group says about itself.
type groupInfo struct {
	typeName, protocolType string
	since                  time.Time // of its last change of state or epoch
	stored                 bool      // the log has a record of it
	permanent              bool      // it does not expire when it is unused
	joining                bool      // it has handed out member ids that are not in use yet
}

func (m *machine) newGroup(id string) *group {
	g := &group{m: m, id: id}
	g.kind = &classicGroup{group: g}
	return g
}

// lookup returns a group that must be of one type.
func lookup[T groupType](m *machine, id, typeName string) (found T, err error) {
	g := m.groups[id]
	if g == nil {
		return found, groupNotFound(id)
	}
	found, ok := g.kind.(T)
	if !ok {
		return found, errcode.New(kerr.GroupIDNotFound, "Group %s is not a %s group.", id, typeName)
	}
	return found, nil
}

func (g *group) is(typeName string) bool { return g.kind.info().typeName == typeName }

// convertTo changes the group's type, and keeps its offsets.
func (g *group) convertTo(next groupType) {
	g.kind.erase()
	g.kind = next
}

// unused reports that the group has no offsets and no member, and expects none.
func (g *group) unused() bool {
	return len(g.offsets) == 0 && len(g.pending) == 0 && g.kind.empty() && !g.kind.info().joining
}
