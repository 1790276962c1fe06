package group

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestFirstJoinByVersion(t *testing.T) {
	for _, version := range []int16{0, 3, 4, 9} {
		f := newFixture(t)
		c := f.oldClient()
		c.req.Version = version
		if c.joinOnce(); version >= 4 {
			f.want(c.joinErr(), kerr.MemberIDRequired)
			c.joinOnce()
		}
		f.want(c.joinErr(), nil)
		equal(t, "generation", c.generation, 1)
		equal(t, "leader", c.groupOfMember.LeaderID, c.req.MemberID)
	}
}

func TestRebalanceWaitsForEveryMemberAndThenForTheLeader(t *testing.T) {
	f := newFixture(t)
	leader, second := f.oldClient().join().sync(), f.oldClient().join()
	equal(t, "answered before the others joined", second.groupOfMember, nil)
	f.want(leader.heartbeat(), kerr.RebalanceInProgress)
	f.want(f.commit(leader.req.MemberID, 1, 5), nil) // its last chance before giving partitions up
	leader.join()
	equal(t, "members shown to the leader", len(leader.groupOfMember.Members), 2)
	equal(t, "members shown to another", len(second.groupOfMember.Members), 0)
	equal(t, "answered before the leader assigned", second.sync().synced, nil)
	f.want(f.commit(second.req.MemberID, 2, 6), kerr.RebalanceInProgress)
	leader.sync()
	equal(t, "assignments", fmt.Sprint(leader.partitions(), second.partitions()), "[0 2 4] [1 3 5]")
}

func TestMembersThatStartTogetherShareTheFirstGeneration(t *testing.T) {
	f := newFixture(t)
	f.settings.InitialRebalanceDelay = 3 * time.Second
	first := f.oldClient().join()
	f.pass(2 * time.Second)
	second := f.oldClient().join()
	f.pass(2 * time.Second)
	equal(t, "answered during the delay", first.groupOfMember, nil)
	f.pass(time.Second)
	equal(t, "generations", [2]int32{first.generation, second.generation}, [2]int32{1, 1})
}

func TestBadJoinsChangeNothing(t *testing.T) {
	for name, tc := range map[string]struct {
		spoil func(*kmsg.JoinGroupRequest)
		want  *kerr.Error
	}{
		"no group":       {func(r *kmsg.JoinGroupRequest) { r.Group = "" }, kerr.InvalidGroupID},
		"long group":     {func(r *kmsg.JoinGroupRequest) { r.Group = strings.Repeat("g", 40_000) }, kerr.InvalidGroupID},
		"short session":  {func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 1 }, kerr.InvalidSessionTimeout},
		"unknown member": {func(r *kmsg.JoinGroupRequest) { r.MemberID = "x" }, kerr.UnknownMemberID},
		"unknown group":  {func(r *kmsg.JoinGroupRequest) { r.Group, r.MemberID = "h", "x" }, kerr.UnknownMemberID},
		"other type":     {func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "connect" }, kerr.InconsistentGroupProtocol},
		"other protocol": {func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Name = "range" }, kerr.InconsistentGroupProtocol},
		"no protocol":    {func(r *kmsg.JoinGroupRequest) { r.Protocols = nil }, kerr.InconsistentGroupProtocol},
		"long instance":  {func(r *kmsg.JoinGroupRequest) { r.InstanceID = new(strings.Repeat("i", 40_000)) }, kerr.InvalidRequest},
		"huge metadata":  {func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Metadata = make([]byte, maxGroupBytes) }, kerr.GroupMaxSizeReached},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.settle(f.oldClient())
			f.flush()
			bad := f.oldClient()
			tc.spoil(&bad.req)
			f.want(bad.join().joinErr(), tc.want)
			f.wantState("classic Stable")
			equal(t, "groups and new records", [2]int{len(f.groups), f.flush()}, [2]int{1, 0})
		})
	}
}

func TestLimitsOnMembersAndGroups(t *testing.T) {
	f := newFixture(t)
	f.settings.MaxSize, f.settings.MaxGroups = 2, 1
	f.settle(f.oldClient(), f.oldClient())
	f.want(f.oldClient().join().joinErr(), kerr.GroupMaxSizeReached)
	other := f.oldClient()
	other.req.Group = "h"
	f.want(other.join().joinErr(), kerr.PolicyViolation)
}

func TestStaleGenerationsAreRefused(t *testing.T) {
	f := newFixture(t)
	c := f.oldClient()
	f.settle(c, f.oldClient())
	c.generation--
	f.want(c.heartbeat(), kerr.IllegalGeneration)
	f.want(kerr.ErrorForCode(c.sync().synced.ErrorCode), kerr.IllegalGeneration)
	f.want(f.commit(c.req.MemberID, c.generation, 1), kerr.IllegalGeneration)
	f.want(f.commit("stranger", c.generation+1, 1), kerr.UnknownMemberID)
	f.want(f.commit("", -1, 1), kerr.UnknownMemberID)
	f.wantOffset("a", -1)
}

func TestSilentMemberIsDroppedAtTheEndOfItsSession(t *testing.T) {
	f := newFixture(t)
	live, silent := f.oldClient(), f.oldClient()
	f.settle(live, silent)
	f.pass(session - time.Millisecond)
	f.want(live.heartbeat(), nil)
	f.pass(time.Millisecond)
	f.want(live.heartbeat(), kerr.RebalanceInProgress)
	equal(t, "partitions", len(live.join().sync().partitions()), 6)
	f.want(silent.heartbeat(), kerr.UnknownMemberID)
}

func TestMembersThatOnlyHeartbeatCannotStallARebalance(t *testing.T) {
	stall := func(f *fixture, c *oldClient) {
		for range rebalanceTimeout / (session / 2) {
			_ = c.heartbeat()
			f.pass(session / 2)
		}
		f.want(c.heartbeat(), kerr.UnknownMemberID)
	}
	f := newFixture(t)
	neverJoins, waiting := f.oldClient().join().sync(), f.oldClient().join()
	stall(f, neverJoins)
	equal(t, "leader", waiting.groupOfMember.LeaderID, waiting.req.MemberID)

	f = newFixture(t)
	stall(f, f.oldClient().join()) // never syncs
	f.wantState("classic Empty")
}

func TestUnusedMemberIDHoldsARebalanceOnlyForASession(t *testing.T) {
	f := newFixture(t)
	f.oldClient().joinOnce()
	c := f.oldClient().join()
	equal(t, "answered at once", c.groupOfMember, nil)
	f.pass(session)
	f.want(c.joinErr(), nil)
}

func TestLeavingAnswersTheMembersWaitingRequest(t *testing.T) {
	f := newFixture(t)
	first, second := f.oldClient().join().sync(), f.oldClient().join()
	f.want(second.leave(), nil)
	f.want(second.joinErr(), kerr.UnknownMemberID)
	f.want(second.leave(), kerr.UnknownMemberID)
	f.want(first.leave(), nil)
	f.failOver()
	f.wantState("classic Empty")
}

func TestProtocolIsChosenByVote(t *testing.T) {
	f := newFixture(t)
	var clients []*oldClient
	for _, offer := range []string{"own x y", "y x", "y z x"} {
		c := f.oldClient()
		c.req.ProtocolType, c.req.Protocols = "connect", nil
		for name := range strings.FieldsSeq(offer) {
			c.req.Protocols = append(c.req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: []byte(name)})
		}
		clients = append(clients, c)
	}
	f.settle(clients...)
	equal(t, "protocol", *clients[0].groupOfMember.Protocol, "y")
	equal(t, "metadata", string(clients[0].groupOfMember.Members[0].ProtocolMetadata), "y")
}

func TestStaticMemberRestartsWithoutARebalanceAndFencesItsFormerSelf(t *testing.T) {
	for _, version := range []int16{8, 9} {
		f := newFixture(t)
		old, other := f.oldClient().static("i"), f.oldClient()
		f.settle(old, other)
		reborn := f.oldClient().static("i")
		reborn.req.Version = version
		reborn.join()
		equal(t, "told that it leads", reborn.groupOfMember.LeaderID == reborn.req.MemberID, version == 9)
		equal(t, "told to skip assigning", reborn.groupOfMember.SkipAssignment, version == 9)
		f.failOver()
		equal(t, "partitions", fmt.Sprint(reborn.sync().partitions()), fmt.Sprint(old.partitions()))
		f.want(other.heartbeat(), nil)
		f.want(old.heartbeat(), kerr.FencedInstanceID)
		equal(t, "removal by instance id", f.leave("g", []kmsg.LeaveGroupRequestMember{{InstanceID: new("i")}})[0].ErrorCode, 0)
		f.want(other.heartbeat(), kerr.RebalanceInProgress)
	}
}

func TestNewCoordinatorCarriesOnWithoutARebalance(t *testing.T) {
	f := newFixture(t)
	live, dead := f.oldClient(), f.oldClient()
	f.settle(live, dead)
	f.clock = f.clock.Add(time.Hour)
	f.failOver()
	f.pass(session - time.Second)
	f.want(live.heartbeat(), nil)
	f.want(f.commit(live.req.MemberID, live.generation, 3), nil)
	f.pass(time.Second)
	f.want(live.heartbeat(), kerr.RebalanceInProgress)
}
