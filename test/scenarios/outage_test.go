package scenarios

import (
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// dwindle ends the replicas of "orders" one by one, so that broker 3 has only
// "early" while 1 and 2 have "late" too. Broker 4 holds no copy, and outlives them.
func dwindle(t *testing.T, end func(*scenario, int32), settings ...string) *scenario {
	s := begin(t, tidemarktest.Config{Brokers: 4, Controllers: 1})
	s.create("orders", []int32{1, 2, 3}, settings...)
	s.put(1, "orders", -1, "early")
	s.Kill(3)
	s.awaitISR(1, "orders", 1, 2)
	s.put(1, "orders", -1, "late")
	end(s, 2)
	s.awaitISR(1, "orders", 1)
	end(s, 1)
	s.awaitLeader(4, "orders", -1)
	return s
}

func crash(s *scenario, id int32) { s.Kill(id) }
func stop(s *scenario, id int32)  { s.Stop(id) }

// expectOffline checks that the broker, though back, has not been made leader. A
// change made after its return shows that the controller has had its say.
func (s *scenario) expectOffline(returned int32, marker string) {
	s.t.Helper()
	s.create(marker, []int32{returned})
	s.put(returned, marker, -1, "alive")
	if p := s.view(returned, "orders"); p.LeaderID != -1 {
		s.t.Fatalf("broker %d leads before a replica known to be complete is back", p.LeaderID)
	}
}

func TestAStaleReplicaWaitsForOneThatStoppedCleanly(t *testing.T) {
	s := dwindle(t, stop)
	s.Restart(3)
	s.expectOffline(3, "stale")
	s.Restart(2)
	s.awaitLeader(4, "orders", 2)
	s.expect("orders", "early", "late")
}

func TestAfterCrashesAnEligibleReplicaThatLostNothingLeads(t *testing.T) {
	s := dwindle(t, crash)
	s.Restart(3)
	s.expectOffline(3, "stale")
	s.Restart(2)
	s.awaitLeader(4, "orders", 2)
	s.Restart(1)
	s.expect("orders", "early", "late")
	s.awaitIdentical("orders", 1, 2, 3)
}

func TestUncleanElectionLetsAStaleReplicaLead(t *testing.T) {
	s := dwindle(t, crash, "unclean.leader.election.enable=true")
	s.Restart(3)
	s.awaitLeader(4, "orders", 3)
	s.Restart(1, 2)
	testkit.Write(s.t, s.client(), "orders", "instead")
	s.expect("orders", "early", "instead")
	s.awaitIdentical("orders", 1, 2, 3)
}

func TestEverythingOutlivesTheDeathOfAllBrokers(t *testing.T) {
	s := begin(t, tidemarktest.Config{})
	s.create("orders", []int32{2, 3, 1}, "retention.ms=123456789")
	values := numbered("record-", 200)
	testkit.Write(s.t, s.client(), "orders", values...)

	s.Kill(1, 2, 3)
	s.Restart(1, 2, 3)
	s.expect("orders", values...)
	described, err := s.admin.DescribeTopicConfigs(s.ctx, "orders")
	testkit.Check(s.t, err)
	var retention []string
	for _, setting := range described[0].Configs {
		if setting.Key == "retention.ms" {
			retention = append(retention, setting.MaybeValue())
		}
	}
	testkit.Check(s.t, differs("retention.ms", retention, "123456789"))
}
