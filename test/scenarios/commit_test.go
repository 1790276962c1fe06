package scenarios

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// awaitCopied waits until the leader knows that a follower's log ends there.
func (s *scenario) awaitCopied(leader int32, topic string, follower int32, end int64) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		for _, f := range s.replica(leader, topic).Followers {
			if f.Broker == follower && f.End == end {
				return nil
			}
		}
		return fmt.Errorf("broker %d has not reached offset %d", follower, end)
	})
}

func TestConsumersSeeOnlyWhatEveryFollowerHas(t *testing.T) {
	s := begin(t, tidemarktest.Config{Controllers: 1, Settings: noFailureDetection()})
	s.create("letters", []int32{1, 2, 3})
	s.put(1, "letters", -1, "A", "B", "C")
	s.Pause(3)
	s.put(1, "letters", 1, "D")
	s.awaitCopied(1, "letters", 2, 4)
	s.Pause(2)
	s.put(1, "letters", 1, "E")

	if leader := s.replica(1, "letters"); leader.End != 5 || leader.HighWatermark != 3 {
		t.Errorf("the log ends at %d, with the high watermark at %d", leader.End, leader.HighWatermark)
	}
	testkit.Check(s.t, differs("visible", s.visible(1, "letters"), "A", "B", "C"))
	s.Heal(3)
	s.awaitCopied(1, "letters", 3, 5)
	testkit.Check(s.t, differs("visible", s.visible(1, "letters"), "A", "B", "C", "D"))
	s.Heal(2)
	s.awaitVisible(1, "letters", "A", "B", "C", "D", "E")
}

func TestAcksSayHowLongAWriteWaits(t *testing.T) {
	s := begin(t, tidemarktest.Config{Controllers: 1, Settings: noFailureDetection()})
	s.create("orders", []int32{1, 2, 3})
	s.awaitCopied(1, "orders", 3, 0) // Until each follower has fetched, acks=1 waits too.
	s.Pause(3)

	testkit.Write(s.t, s.client(kgo.SeedBrokers(s.Addrs()[0]), kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite()), "orders", "none")
	s.awaitCopied(1, "orders", 2, 1)
	if got := <-s.send(1, "orders", 1, batchOf(nil, "leader")); got != (produced{offset: 1}) {
		t.Errorf("acks=1 with a follower away: %+v", got)
	}

	all := s.send(1, "orders", -1, batchOf(nil, "all"))
	s.awaitCopied(1, "orders", 2, 3)
	testkit.Check(s.t, differs("visible", s.visible(1, "orders")))
	select {
	case got := <-all:
		t.Fatalf("acks=all was answered with %+v while an in-sync follower lacked the record", got)
	default:
	}
	s.Heal(3)
	if got := <-all; got != (produced{offset: 2}) {
		t.Errorf("acks=all: %+v", got)
	}
	if !s.logged(3, "orders", "all") {
		t.Error("the acknowledged record is not on the last follower")
	}
}

func TestAStoppedFollowerLeavesTheISRAndCatchesUp(t *testing.T) {
	byLag := noFailureDetection()
	byLag["replica.lag.time.max.ms"] = "1000"
	for name, settings := range map[string]map[string]string{"by its lag": byLag, "by its session": nil} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, tidemarktest.Config{Controllers: 1, Settings: settings})
			s.create("orders", []int32{1, 2, 3})
			values := numbered("record-", 999)
			s.put(1, "orders", -1, values[0])
			if settings == nil {
				s.Kill(3)
			} else {
				s.Pause(3)
			}
			testkit.Write(s.t, s.client(kgo.SeedBrokers(s.Addrs()[0])), "orders", values[1:]...)
			s.awaitISR(1, "orders", 1, 2)
			if s.logged(3, "orders", values[1]) {
				t.Fatal("the stopped follower went on copying")
			}

			if settings == nil {
				s.Restart(3)
			} else {
				s.Heal(3)
			}
			s.awaitISR(1, "orders", 1, 2, 3)
			if !s.logged(3, "orders", values[998]) {
				t.Error("the follower rejoined before it had caught up")
			}
			s.awaitIdentical("orders", 1, 2, 3)
		})
	}
}

func TestTooFewCopiesRefuseWritesButNotReads(t *testing.T) {
	s := begin(t, tidemarktest.Config{Controllers: 1})
	s.create("orders", []int32{1, 2, 3})
	s.put(1, "orders", -1, "committed")
	s.Kill(2, 3)
	s.awaitISR(1, "orders", 1)

	if got := <-s.send(1, "orders", -1, batchOf(nil, "refused")); !errors.Is(got.err, kerr.NotEnoughReplicas) {
		t.Errorf("with one copy left: %+v", got)
	}
	if s.logged(1, "orders", "refused") {
		t.Error("the refused record was appended")
	}
	s.expect("orders", "committed")
	if eligible := s.view(1, "orders").EligibleLeaderReplicas; len(eligible) == 0 || slices.Contains(eligible, 1) {
		t.Errorf("the eligible leaders are %v", eligible)
	}

	s.Restart(2)
	testkit.Write(s.t, s.client(), "orders", "resumed")
	s.expect("orders", "committed", "resumed")
}
