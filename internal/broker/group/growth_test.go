package group

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

// joinConsumers has static members join a millisecond apart.
func (f *fixture) joinConsumers(n int) []*newClient {
	clients := make([]*newClient, n)
	for i := range clients {
		clients[i] = f.newClient(fmt.Sprint(i))
		clients[i].req.InstanceID = new(fmt.Sprint("host-", i))
		f.want(clients[i].beat(), nil)
		f.pass(time.Millisecond)
	}
	return clients
}

func (f *fixture) settleConsumers(clients ...*newClient) {
	f.pass(time.Second)
	f.converge(clients...)
	f.wantState("consumer Stable")
}

func TestJoinsOfALargeGroupShareEpochs(t *testing.T) {
	f := newFixture(t)
	f.setTopic("a", 2000)
	clients := f.joinConsumers(500)
	f.wantState("consumer Assigning")
	f.settleConsumers(clients...)
	for _, c := range clients {
		equal(t, "partitions", len(c.owned), 4)
	}
	if epoch := clients[0].req.MemberEpoch; epoch > 10 {
		t.Errorf("the group is at epoch %d", epoch)
	}
}

func TestTheNextCoordinatorComputesTargetsThatWereDue(t *testing.T) {
	f := newFixture(t)
	f.setTopic("a", 2000)
	clients := f.joinConsumers(2)
	f.wantState("consumer Assigning")
	f.failOver()
	f.converge(clients...)
	equal(t, "partitions", len(clients[1].owned), 1000)
}

func TestAnUnwantedTopicIsRevokedBeforeTheNextTargets(t *testing.T) {
	f := newFixture(t)
	f.setTopic("a", 2000)
	f.setTopic("b", 1)
	c := f.joinConsumers(1)[0]
	c.req.SubscribedTopicNames = []string{"b"}
	f.want(c.beat(), nil)
	f.wantState("consumer Assigning")
	equal(t, "partitions", len(c.owned), 0)
	f.settleConsumers(c)
	equal(t, "partitions", len(c.owned), 1)
}

func TestAMemberThatLeftFreesItsProtocolsAndInstanceID(t *testing.T) {
	f := newFixture(t)
	stays, leaves, next := f.oldClient(), f.oldClient().static("i"), f.oldClient().static("i")
	other := kmsg.JoinGroupRequestProtocol{Name: "other"}
	stays.req.Protocols = append(stays.req.Protocols, other, other)
	next.req.Protocols = []kmsg.JoinGroupRequestProtocol{other}
	f.settle(stays, leaves)
	f.want(next.join().joinErr(), kerr.InconsistentGroupProtocol)
	f.want(leaves.leave(), nil)
	next.join()
	stays.join()
	f.want(next.joinErr(), nil)
	equal(t, "protocol", *next.groupOfMember.Protocol, "other")
}

// Each job includes building the group that it works on.
func BenchmarkGrowth(b *testing.B) {
	run := func(name string, usual int, job func(f *fixture, n int)) {
		testutil.BenchmarkGrowth(b, name, usual, func(b *testing.B, n int) {
			testutil.Benchmark(b, func() { job(newFixture(b), n) })
		})
	}
	run("ConsumersJoin", 200, func(f *fixture, n int) {
		f.setTopic("a", int32(2*n))
		f.settleConsumers(f.joinConsumers(n)...)
	})
	run("ConsumersTimeOut", 200, func(f *fixture, n int) {
		f.setTopic("a", int32(2*n))
		f.joinConsumers(n)
		f.pass(f.settings.Defaults.Consumer.SessionTimeout + time.Second)
		f.wantState("consumer Empty")
	})
	run("TwoConsumersShareTopics", 1000, func(f *fixture, n int) {
		first, second := f.newClient("1"), f.newClient("2")
		for i := range n {
			f.setTopic(fmt.Sprint("t", i), 1)
		}
		first.req.SubscribedTopicRegex, second.req.SubscribedTopicRegex = new("t.*"), new("t.*")
		f.converge(first, second)
		f.settleConsumers(first, second)
	})
	run("ShareMembersJoin", 200, func(f *fixture, n int) {
		f.settings.ShareMaxSize = n
		f.setTopic("a", int32(2*n))
		workers := make([]*worker, n)
		for i := range workers {
			workers[i] = f.worker(fmt.Sprint(i), "a")
			f.answerShareState(true)
			f.pass(time.Millisecond)
		}
		f.pass(time.Second)
		for _, w := range workers {
			w.expect(2)
		}
	})
	run("ClassicMembersJoin", 200, func(f *fixture, n int) {
		clients := make([]*oldClient, n)
		for i := range clients {
			clients[i] = f.oldClient().static(fmt.Sprint("host-", i))
		}
		f.settle(clients...)
	})
	run("CommitListAndDeleteGroups", 1000, func(f *fixture, n int) {
		for i := range n {
			records, err := f.proposeCommit(&Commit{Group: fmt.Sprint(i), Epoch: -1, Offsets: []Offset{{Topic: "a"}}}, false)
			f.want(err, nil)
			f.append(logged{Record: records[0], producerID: coordinator.NoProducer})
		}
		for _, g := range f.list() {
			f.want(f.deleteGroup(g.Group), nil)
		}
	})
}
