package group

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestRunningGroupMovesToTheConsumerProtocolAndBack(t *testing.T) {
	f := newFixture(t)
	old, modern := f.oldClient(), f.newClient("modern")
	f.settle(old)
	f.want(f.commit(old.req.MemberID, old.generation, 7), nil)

	f.converge(modern)
	f.compact()
	f.failOver()
	f.want(old.heartbeat(), kerr.RebalanceInProgress)
	f.want(f.commit(old.req.MemberID, old.generation, 8), nil)
	kept := old.owning(old.partitions()...).join().sync().partitions()
	f.converge(modern)
	equal(t, "partitions before the old member confirms", [2]int{len(kept), len(modern.owned)}, [2]int{3, 0})
	f.want(old.heartbeat(), kerr.RebalanceInProgress)
	old.owning(kept...).join().sync()
	f.converge(modern)
	f.want(old.heartbeat(), nil)
	f.wantState("consumer Stable")
	for p := range modern.owned {
		equal(t, "shared", slices.Contains(old.partitions(), p.index), false)
	}

	modern.leave(epochLeave)
	f.failOver() // before the classic group has rebalanced
	f.want(old.heartbeat(), kerr.RebalanceInProgress)
	equal(t, "partitions", len(old.join().sync().partitions()), 6)
	f.compact()
	f.failOver()
	f.wantState("classic Stable")
	f.wantOffset("a", 8)
}

func TestClassicMemberJoinsAConsumerGroup(t *testing.T) {
	f := newFixture(t)
	modern := f.newClient("modern")
	f.converge(modern)
	old := f.oldClient().join().sync()
	equal(t, "partitions while they are taken", len(old.partitions()), 0)
	f.want(old.heartbeat(), nil)
	f.converge(modern)
	f.want(old.heartbeat(), kerr.RebalanceInProgress)
	equal(t, "partitions", len(old.join().sync().partitions()), 3)
	f.pass(session)
	f.converge(modern)
	equal(t, "partitions once its session has ended", len(modern.owned), 6)
}

func TestUpgradeIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(*fixture, *oldClient){
		"by policy":            func(f *fixture, _ *oldClient) { f.settings.ConsumerMigrationPolicy = "downgrade" },
		"for Connect":          func(_ *fixture, c *oldClient) { c.req.ProtocolType = "connect" },
		"for unknown metadata": func(_ *fixture, c *oldClient) { c.req.Protocols[0].Metadata = []byte{9} },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			old := f.oldClient()
			spoil(f, old)
			f.settle(old)
			f.want(f.newClient("modern").beat(), kerr.GroupIDNotFound)
			f.want(old.heartbeat(), nil)

			// An empty group takes either protocol.
			f.want(old.leave(), nil)
			modern := f.newClient("modern")
			f.converge(modern)
			modern.leave(epochLeave)
			f.settle(f.oldClient())
			f.failOver()
			f.wantState("classic Stable")
		})
	}
}
