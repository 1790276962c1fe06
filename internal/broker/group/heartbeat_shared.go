package group

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// This file has what the types of group share in which the coordinator assigns,
// and members only send heartbeats (KIP-848).

// Member epochs with a meaning of their own.
const (
	epochJoin        = 0
	epochLeave       = -1
	epochStaticLeave = -2 // gone for now: its assignment waits for its return
)

// outdatedHash is stored in place of the topics' hash while new targets are due, so that
// the next coordinator computes them if this one does not.
const outdatedHash = -1

// epochs counts a group's target assignments, and spaces them out. Changes that
// come close together share an epoch.
type epochs struct {
	epoch      int32
	since      time.Time // of the epoch
	hash       int64     // of the group's topics at that epoch
	lastChange time.Time // when a target or an assignment last changed

	outdatedBy string    // the first change that the targets do not reflect yet, if any
	nextAssign time.Time // before which no new targets are computed
}

// assigner is a group with epochs.
type assigner interface {
	empty() bool
	// bumpEpoch gives every member a new target, and then calls startEpoch and storeEpoch.
	bumpEpoch()
	storeEpoch()
}

// outdate has new targets computed: at once, unless the last ones are too recent.
// The group's tick must call it again while outdatedBy is set.
func (e *epochs) outdate(g *group, a assigner, why string) {
	e.outdatedBy = cmp.Or(e.outdatedBy, why)
	if !g.m.now.Before(e.nextAssign) || a.empty() {
		a.bumpEpoch()
		return
	}
	e.lastChange = g.m.now
	g.m.deadlines.Schedule(g.id, e.nextAssign)
	if e.hash != outdatedHash {
		e.hash = outdatedHash
		a.storeEpoch()
	}
}

// startEpoch follows new targets. The next ones come after pause at the earliest.
func (e *epochs) startEpoch(g *group, hash int64, pause time.Duration) {
	e.epoch = max(e.epoch, 1) + 1 // Kafka counts the empty group as epoch 1
	e.since, e.lastChange, e.hash = g.m.now, g.m.now, hash
	g.m.env.note(g.id, "The group is rebalancing because "+e.outdatedBy+".")
	e.outdatedBy, e.nextAssign = "", g.m.now.Add(pause)
}

// retarget calls change for each subscriber whose target is not its previous one. It returns the size of the assignment, for batchInterval.
func retarget(subscribers []subscriber, targets []assignment, change func(i int, target assignment)) (size int) {
	for i, target := range targets {
		size += 1 + len(subscribers[i].topics) + len(target)
		if !target.same(subscribers[i].previous) {
			change(i, target)
		}
	}
	return size
}

// pace returns a heartbeat interval. It is short while the group is changing, because
// a partition takes a heartbeat of two members to move, and grows back as it calms down.
// The floor holds a group of any size to a thousand heartbeats a second.
func (e *epochs) pace(now time.Time, members int, longest time.Duration) time.Duration {
	floor := max(100*time.Millisecond, time.Duration(members)*time.Millisecond)
	return min(longest, max(floor, now.Sub(e.lastChange)/2))
}

// timeouts are the limits that a member is under.
type timeouts struct {
	session, rebalance time.Duration
	rebalanceDeadline  time.Time // zero unless it has a rebalance to follow
}

// removeOverdue is a group's tick over its members. It says why it removed one, if it did.
func (r *memberSet[M]) removeOverdue(g *group, timeoutsOf func(M) timeouts, remove func(M)) (why string) {
	var next time.Time
	for mem := range r.sorted() {
		switch who, t := mem.ident(), timeoutsOf(mem); {
		case coordinator.Passed(who.expires, g.m.now):
			why = fmt.Sprintf("member %q sent no heartbeat for %v", who.id, t.session)
		case coordinator.Passed(t.rebalanceDeadline, g.m.now):
			why = fmt.Sprintf("member %q did not follow a rebalance within %v", who.id, t.rebalance)
		default:
			next = coordinator.Earlier(next, coordinator.Earlier(who.expires, t.rebalanceDeadline))
			continue
		}
		remove(mem)
	}
	g.m.scheduleNextTick(g.id, next, r.len())
	return why
}

// erase removes a member, and deletes its records of these kinds.
func (r *memberSet[M]) erase(g *group, id string, kinds ...int16) {
	r.remove(id)
	for _, kind := range kinds {
		g.m.write(memberKey(kind, g.id, id), nil)
	}
}

// predecessor returns whose place a joining member takes: its own, that of a static
// member that is replaceable, or nobody's.
func (r *memberSet[M]) predecessor(who identity, replaceable func(M) bool) (none M, err error) {
	switch old, holder := r.byID[who.id], r.static(who.instance); {
	case old != none && !equalNames(old.ident().instance, who.instance):
		return none, errcode.New(kerr.FencedInstanceID, "Member %s is known under another instance id.", who.id)
	case old != none || holder == none:
		return old, nil
	case !replaceable(holder):
		return none, errcode.New(kerr.UnreleasedInstanceID,
			"Instance id %s is held by member %s, which has not left the group.", *who.instance, holder.ident().id)
	default:
		return holder, nil
	}
}

func blank(s *string) bool { return s != nil && strings.TrimSpace(*s) == "" }

// sender is the fields that every such heartbeat has.
type sender struct {
	group, member  string
	instance, rack *string
	epoch          int32
}

// problem says what makes the request invalid, if anything does.
func (s sender) problem() string {
	switch {
	case blank(&s.member):
		return "MemberId can't be empty."
	case blank(&s.group):
		return "GroupId can't be empty."
	case blank(s.instance):
		return "InstanceId can't be empty."
	case blank(s.rack):
		return "RackId can't be empty."
	case max(len(s.member), len(deref(s.instance))) > maxNameBytes:
		return fmt.Sprintf("MemberId and InstanceId may have at most %d bytes.", maxNameBytes)
	case s.epoch < epochStaticLeave:
		return "MemberEpoch is invalid."
	case s.epoch == epochStaticLeave && s.instance == nil:
		return "InstanceId can't be null."
	}
	return ""
}

func fencedEpoch(sent, known int32) error {
	return errcode.New(kerr.FencedMemberEpoch,
		"The member sent epoch %d, but the coordinator knows it at %d. It must abandon all its partitions and rejoin.", sent, known)
}

func groupFull() error {
	return errcode.New(kerr.GroupMaxSizeReached, "The group has reached its limit of members or of subscription bytes.")
}

// noClassic answers the classic protocol's requests for a type of group that has no
// classic members. That type's join returns INCONSISTENT_GROUP_PROTOCOL, or gives way.
type noClassic struct{}

func (noClassic) sync(*kmsg.SyncGroupRequest, func(*kmsg.SyncGroupResponse)) error {
	return kerr.UnknownMemberID
}

func (noClassic) heartbeat(*kmsg.HeartbeatRequest) error { return kerr.UnknownMemberID }

func (noClassic) leave(kmsg.LeaveGroupRequestMember) (string, error) { return "", kerr.UnknownMemberID }
