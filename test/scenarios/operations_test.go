package scenarios

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// restartedLeader returns a scenario in which broker 1 is back in sync, but has
// lost the lead of the partition that prefers it.
func restartedLeader(t *testing.T, settings map[string]string) *scenario {
	t.Helper()
	s := begin(t, tidemarktest.Config{Settings: settings})
	s.create("orders", []int32{1, 2, 3})
	s.put(1, "orders", -1, "before")
	s.Stop(1)
	s.awaitLeader(2, "orders", 2)
	s.Restart(1)
	s.awaitISR(2, "orders", 1, 2, 3)
	return s
}

func TestPreferredElectionOnCommand(t *testing.T) {
	s := restartedLeader(t, map[string]string{"auto.leader.rebalance.enable": "false"})
	if leader := s.Leader("orders", 0); leader != 2 {
		t.Fatalf("broker %d leads before anybody asked for it", leader)
	}
	req := &kmsg.ElectLeadersRequest{Version: 2, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "orders", Partitions: []int32{0}}}}
	testkit.Check(s.t, kerr.ErrorForCode(ask[*kmsg.ElectLeadersResponse](s, 3, req).Topics[0].Partitions[0].ErrorCode))
	s.awaitLeader(1, "orders", 1)
	s.put(1, "orders", -1, "after")
	s.expect("orders", "before", "after")
}

func TestPreferredElectionByItself(t *testing.T) {
	s := restartedLeader(t, map[string]string{"leader.imbalance.check.interval.seconds": "1"})
	s.awaitLeader(1, "orders", 1)
	s.put(1, "orders", -1, "after")
	s.expect("orders", "before", "after")
}

// describe returns a topic's partitions as one broker knows them.
func (s *scenario) describe(observer int32, topic string) []kmsg.MetadataResponseTopicPartition {
	s.t.Helper()
	req := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
	return ask[*kmsg.MetadataResponse](s, observer, req).Topics[0].Partitions
}

// spread makes a topic of three copies wherever the controller likes, and waits
// until the observer knows it.
func (s *scenario) spread(observer int32, topic string, partitions int) []kmsg.MetadataResponseTopicPartition {
	s.t.Helper()
	testkit.CreateTopic(s.t, s.admin, topic, int32(partitions), 3)
	s.awaitWhole(observer, topic, partitions)
	return s.describe(observer, topic)
}

// awaitWhole waits until the observer sees every replica of a topic in sync.
func (s *scenario) awaitWhole(observer int32, topic string, partitions int) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		whole := slices.DeleteFunc(s.describe(observer, topic), func(p kmsg.MetadataResponseTopicPartition) bool {
			return len(p.ISR) < len(p.Replicas)
		})
		return differs("whole partitions of "+topic, []int{len(whole)}, partitions)
	})
}

func TestARollingRestartFailsNoWrite(t *testing.T) {
	s := begin(t, tidemarktest.Config{})
	s.spread(1, "orders", 6)
	load := startLoad(s.ctx, t, s.Addrs(), "orders", 6)
	for id := int32(1); id <= 3; id++ {
		load.advance()
		s.Stop(id)
		for _, observer := range without(id) {
			for _, p := range s.describe(observer, "orders") {
				if p.Leader == id || p.Leader < 0 {
					t.Errorf("broker %d stopped while broker %d gave partition %d the leader %d", id, observer, p.Partition, p.Leader)
				}
			}
		}
		load.advance()
		s.Restart(id)
		s.awaitWhole(id, "orders", 6)
	}
	load.finish()
}

func (s *scenario) move(topic string, replicas ...int32) {
	s.t.Helper()
	var plan kadm.AlterPartitionAssignmentsReq
	plan.Assign(topic, 0, replicas)
	answers, err := s.admin.AlterPartitionAssignments(s.ctx, plan)
	testkit.Check(s.t, err)
	testkit.Check(s.t, answers.Error())
}

func (s *scenario) awaitReplicas(observer int32, topic string, want ...int32) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error { return differs("replicas of "+topic, s.view(observer, topic).Replicas, want...) })
}

func (s *scenario) holds(broker int32, topic string) bool {
	_, err := os.Stat(filepath.Join(s.Dir(broker), topic+"-0"))
	return err == nil
}

func TestCopiesMoveWhileClientsRun(t *testing.T) {
	s := begin(t, tidemarktest.Config{Brokers: 5})
	s.create("orders", []int32{1, 2})
	load := startLoad(s.ctx, t, s.Addrs(), "orders", 1)
	load.advance()

	s.move("orders", 1, 2, 3) // a higher factor
	s.awaitISR(1, "orders", 1, 2, 3)

	s.Stop(5)
	s.move("orders", 4, 5, 3) // brokers 1 and 2 retire, for one that has yet to join
	s.awaitISR(3, "orders", 1, 2, 3, 4)
	load.advance()
	if !s.holds(1, "orders") || !s.holds(2, "orders") {
		t.Error("an old copy was deleted before every new one was in sync")
	}

	s.Restart(5)
	s.awaitReplicas(3, "orders", 4, 5, 3)
	load.finish()
	s.awaitIdentical("orders", 3, 4, 5)
	testkit.Eventually(s.t, func() error {
		if s.holds(1, "orders") || s.holds(2, "orders") {
			return fmt.Errorf("the old copies are still in %s or %s", s.Dir(1), s.Dir(2))
		}
		return nil
	})
}
