package group

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
)

func TestPartitionMovesOnlyAfterItsOwnerHasGivenItUp(t *testing.T) {
	f := newFixture(t)
	first, second := f.newClient("1"), f.newClient("2")
	f.converge(first)
	f.converge(second)
	f.want(first.beat(), nil) // it hears of the change, but has yet to confirm
	f.failOver()
	f.converge(second)
	equal(t, "partitions", [2]int{len(first.owned), len(second.owned)}, [2]int{3, 0})
	f.wantState("consumer Reconciling")
	described, err := f.describeConsumer(first.req.Group)
	f.want(err, nil)
	equal(t, "partitions shown as its owner's", len(described.Members[0].Assignment.TopicPartitions[0].Partitions), 6)
	f.converge(first, second)
	equal(t, "partitions", [2]int{len(first.owned), len(second.owned)}, [2]int{3, 3})
	f.wantState("consumer Stable")
}

func TestMemberThatKeepsItsPartitionsIsFencedAtItsRebalanceTimeout(t *testing.T) {
	f := newFixture(t)
	stubborn, second := f.newClient("1"), f.newClient("2")
	f.converge(stubborn)
	for range 2 {
		f.converge(second)
		_, err := stubborn.send()
		f.want(err, nil)
		f.pass(rebalanceTimeout / 2)
	}
	f.converge(second)
	equal(t, "partitions", len(second.owned), 6)
	f.want(stubborn.beat(), kerr.UnknownMemberID)
}

func TestMemberEpochs(t *testing.T) {
	f := newFixture(t)
	c := f.newClient("1")
	f.converge(c)
	old := c.req.MemberEpoch
	f.setTopic("a", 7)
	_, err := c.send() // the reply with the new epoch is lost
	f.want(err, nil)
	f.want(c.beat(), nil)
	equal(t, "partitions", len(c.owned), 7)

	f.want(f.commit("1", old, 1), nil) // it has had partition 0 all along
	f.want(f.commitAs(Commit{MemberID: "1", Epoch: old, KnowsEpochs: true}, coordinator.NoProducer, "a", 6, 1), kerr.StaleMemberEpoch)
	f.want(f.commitAs(Commit{MemberID: "1", Epoch: old}, 7, "a", 6, 1), kerr.IllegalGeneration)
	f.want(f.commitAs(Commit{MemberID: "1", Epoch: old + 1}, coordinator.NoProducer, "a", 0, 1), kerr.UnsupportedVersion)
	f.want(f.commit("1", old+2, 1), kerr.StaleMemberEpoch)
	for _, c.req.MemberEpoch = range []int32{old - 1, old + 2} {
		f.want(c.beat(), kerr.FencedMemberEpoch)
	}
}

func TestBadHeartbeatsCreateNothing(t *testing.T) {
	for name, tc := range map[string]struct {
		spoil func(*heartbeatRequest)
		want  *kerr.Error
	}{
		"no member id":    {func(r *heartbeatRequest) { r.MemberID = "" }, kerr.InvalidRequest},
		"no subscription": {func(r *heartbeatRequest) { r.SubscribedTopicNames = nil }, kerr.InvalidRequest},
		"no timeout":      {func(r *heartbeatRequest) { r.RebalanceTimeoutMillis = -1 }, kerr.InvalidRequest},
		"bad epoch":       {func(r *heartbeatRequest) { r.MemberEpoch = -3 }, kerr.InvalidRequest},
		"unknown group":   {func(r *heartbeatRequest) { r.MemberEpoch = 1 }, kerr.GroupIDNotFound},
		"bad assignor":    {func(r *heartbeatRequest) { r.ServerAssignor = new("x") }, kerr.UnsupportedAssignor},
		"bad pattern":     {func(r *heartbeatRequest) { r.SubscribedTopicRegex = new("(") }, kerr.InvalidRegularExpression},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			c := f.newClient("1")
			tc.spoil(&c.req)
			f.want(c.beat(), tc.want)
			f.wantState("absent")
		})
	}
}

func TestPatternFollowsTopicsThatTheClientMaySee(t *testing.T) {
	f := newFixture(t)
	c := f.newClient("1")
	c.req.SubscribedTopicNames, c.req.SubscribedTopicRegex = nil, new("log|log-.*")
	c.client.MayDescribe = func(name string) bool { return name != "log-secret" }
	f.converge(c)
	for _, name := range []string{"log-1", "log-2", "log-secret", "catalog", "logs"} {
		f.setTopic(name, 1)
	}
	f.converge(c)
	equal(t, "partitions", len(c.owned), 2)
	epoch := c.req.MemberEpoch
	f.failOver()
	f.converge(c)
	equal(t, "epoch under a new coordinator", c.req.MemberEpoch, epoch)
	f.dropTopic("log-1")
	f.converge(c)
	equal(t, "partitions", len(c.owned), 1)
}

func TestStaticConsumerGetsItsPartitionsBack(t *testing.T) {
	f := newFixture(t)
	old, reborn, other := f.newClient("old"), f.newClient("reborn"), f.newClient("other")
	old.req.InstanceID, reborn.req.InstanceID = new("i"), new("i")
	f.converge(old, other)
	had, epoch := old.owned, other.req.MemberEpoch
	f.want(reborn.beat(), kerr.UnreleasedInstanceID)
	old.leave(epochStaticLeave)
	f.converge(other)
	f.want(reborn.beat(), nil)
	f.failOver()
	f.converge(reborn, other)
	equal(t, "same partitions", reborn.owned.same(had), true)
	equal(t, "epoch", other.req.MemberEpoch, epoch)
	old.req.MemberEpoch = epoch
	f.want(old.beat(), kerr.FencedInstanceID)
}

func TestHeartbeatsQuickenOnlyWhileTheGroupChanges(t *testing.T) {
	f := newFixture(t)
	c := f.newClient("1")
	f.converge(c)
	equal(t, "interval", c.interval, 100*time.Millisecond)
	f.pass(10 * time.Second)
	f.flush()
	f.converge(c)
	equal(t, "interval", c.interval, f.settings.Defaults.Consumer.HeartbeatInterval)
	equal(t, "records of idle heartbeats", f.flush(), 0)
}

// Members come, go, resubscribe and lose replies while topics change and
// coordinators fail over to compacted logs.
func TestNoPartitionEverHasTwoOwners(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := newFixture(t)
		f.setTopic("b", 3)
		clients := make([]*newClient, 4)
		for i := range clients {
			clients[i] = f.newClient(fmt.Sprint(i))
		}
		pick := func(t *rapid.T) *newClient { return rapid.SampledFrom(clients).Draw(t, "client") }
		t.Repeat(map[string]func(*rapid.T){
			"beat":       func(t *rapid.T) { f.want(pick(t).beat(), nil) },
			"beat again": func(t *rapid.T) { f.want(pick(t).beat(), nil) },
			"lose reply": func(t *rapid.T) {
				c := pick(t)
				_, _ = c.send()
				if _, err := c.send(); errors.Is(err, kerr.FencedMemberEpoch) {
					t.Fatalf("one lost reply fenced the member")
				}
				f.want(c.beat(), nil)
			},
			"leave": func(t *rapid.T) {
				if c := pick(t); c.req.MemberEpoch > 0 {
					c.leave(epochLeave)
					c.req.MemberEpoch = epochJoin
				}
			},
			"resubscribe": func(t *rapid.T) {
				c := pick(t)
				c.req.SubscribedTopicNames = rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 3).Draw(t, "topics")
				c.req.SubscribedTopicRegex = new(rapid.SampledFrom([]string{"", "[bc]"}).Draw(t, "pattern"))
				c.req.ServerAssignor = new(rapid.SampledFrom(f.settings.ConsumerAssignors).Draw(t, "assignor"))
			},
			"grow": func(*rapid.T) { f.setTopic("c", f.catalog.topics["c"].partitions+1) },
			"drop": func(*rapid.T) { f.dropTopic("c") },
			"fail over": func(t *rapid.T) {
				before, _ := f.describeConsumer("g")
				if rapid.Bool().Draw(t, "compact") {
					f.compact()
				}
				f.failOver()
				after, _ := f.describeConsumer("g")
				if diff := cmp.Diff(before, after, cmp.Exporter(func(reflect.Type) bool { return true })); diff != "" {
					t.Fatalf("the log does not match the state:\n%s", diff)
				}
			},
			"": func(t *rapid.T) {
				for i, c := range clients {
					if slices.ContainsFunc(clients[:i], func(d *newClient) bool { return c.owned.overlaps(d.owned) }) {
						t.Fatalf("member %d shares a partition", i)
					}
				}
			},
		})
		f.converge(clients...)
		f.wantState("consumer Stable")
		unowned := 0
		for _, topic := range f.groups["g"].kind.(*consumerGroup).subscribedTopics() {
			unowned += int(topic.partitions)
		}
		for _, c := range clients {
			unowned -= len(c.owned)
		}
		if unowned != 0 {
			t.Fatalf("%d partitions have no owner", unowned)
		}
	})
}
