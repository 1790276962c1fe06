package sim

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// flip damages the first record in a broker's first or last segment of
// topic t, and returns what the file then holds.
func (s scenario) flip(broker int32, pick func([]string) string) string {
	m := s.machine(broker)
	files := m.segments("/a/t-0")
	name := pick(slices.Collect(maps.Keys(files)))
	s.check(m.disk.FlipBit(name, 8*70))
	return m.segments("/a/t-0")[name]
}

// wantRepaired waits for broker 1 to have given up the lead, repaired its file, and
// kept the damaged bytes.
func (s testTopic) wantRepaired(limit time.Duration, damaged string, records int) {
	s.t.Helper()
	s.awaitLog(limit, event.Damage, "cannot be trusted")
	s.awaitLog(time.Second, event.Repair, "Broker 1 mended t-0")
	s.awaitLeader(time.Second, 2, 3)
	s.awaitISR(5*time.Second, 1, 2, 3)
	kept := slices.Collect(maps.Values(s.machine(1).segments("/a/set-aside")))
	s.want(len(kept) == 1 && strings.HasPrefix(damaged, kept[0]), "the damaged batch was not kept aside")
	s.want(!s.timeline.mentions(event.Truncation, "unfinished write"), "damage was taken for a torn tail")
	time.Sleep(time.Second)
	s.wantReadable(1, records)
}

func TestScrubFindsDamageSoonAfterACleanStart(t *testing.T) {
	runScenario(t, statedPlan("tidemark.scrub.interval.ms", "86400000"), func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		topic.write(100)
		s.machine(1).stop()
		damaged := s.flip(1, slices.Min)
		s.machine(1).start()
		topic.wantRepaired(2*time.Second, damaged, 100)
	})
}

func TestScrubDeposesADamagedLeader(t *testing.T) {
	runScenario(t, statedPlan(), func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		topic.write(100)
		topic.wantRepaired(scrubInterval, s.flip(1, slices.Min), 100)
	})
}

func TestRecoveryTellsDamageFromATornTail(t *testing.T) {
	runScenario(t, statedPlan("tidemark.scrub.bytes.per.second", "0"), func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		topic.write(10)
		s.machine(1).kill()
		damaged := s.flip(1, slices.Max)
		s.machine(1).start()
		topic.wantRepaired(time.Second, damaged, 10)
	})
}

func TestReplicationFindsTheLeadersDamage(t *testing.T) {
	runScenario(t, statedPlan("tidemark.scrub.bytes.per.second", "0"), func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		s.machine(3).stop()
		topic.write(100)
		damaged := s.flip(1, slices.Min)
		s.machine(3).start()
		topic.wantRepaired(3*time.Second, damaged, 100)
	})
}

// Neither copy is whole: the peer lacks the end, and the leader a batch of the same segment.
func TestDamagedLeaderAloneInSyncIsRepairedByACrashedPeer(t *testing.T) {
	runScenario(t, statedPlan("min.insync.replicas", "1"), func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		topic.write(3)
		s.machine(2).kill()
		s.machine(3).kill()
		topic.awaitISR(5*time.Second, 1)
		topic.write(7)
		s.want(len(s.machine(1).segments("/a/t-0")) == 1, "the records are not in one segment")
		s.flip(1, slices.Min)
		s.awaitLog(scrubInterval, event.Damage, "keeps its damaged log")
		s.machine(2).start()
		s.machine(3).start()
		s.awaitLog(10*time.Second, event.Repair, "Broker 1 mended t-0")
		topic.awaitISR(5*time.Second, 1, 2, 3)
		topic.wantReadable(topic.state().Leader, 10)
	})
}

func TestTheOnlyCopyIsKeptThoughDamaged(t *testing.T) {
	runScenario(t, statedPlan(), func(s scenario) {
		topic, m := s.newTopic("t", 1), s.machine(1)
		topic.write(100)
		m.stop()
		s.flip(1, slices.Min)
		before := m.segments("/a")
		m.start()
		s.awaitLog(2*time.Second, event.Damage, "restore /a/t-0/00000000000000000000.log from a backup")
		time.Sleep(5 * time.Minute)
		m.stop()
		s.want(maps.Equal(m.segments("/a"), before), "the files have changed")
		s.flip(1, slices.Min) // The operator does as told, and the checker reads it all.
	})
}

func TestAFlippedEpochDoesNotMakeTheBestLog(t *testing.T) {
	for name, skip := range map[string]int{"first batch": 0, "later batch": 5} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, statedPlan(), func(s scenario) {
				topic := s.newTopic("t", 1, 2, 3)
				topic.write(10)
				s.disconnect(9, 1, 2, 3) // All three are in sync when they crash.
				for _, id := range s.plan.brokers {
					s.machine(id).kill()
					s.check(s.machine(id).disk.Remove("/a/last-run")) // So that none is known to be complete.
				}
				for file, data := range s.machine(1).segments("/a/t-0") {
					rest := []byte(data)
					for range skip {
						_, rest, _ = batch.Next(rest)
					}
					const inEpoch = 14 // A byte of the header's leader epoch.
					s.check(s.machine(1).disk.FlipBit(file, 8*int64(len(data)-len(rest)+inEpoch)))
				}
				s.want(s.recover(), "the cluster did not recover")
				s.awaitLog(0, event.Repair, "Broker 1 mended t-0")
				s.want(!s.timeline.mentions(event.PossibleLoss, "truncated offsets"), "a log was cut")
				topic.wantReadable(topic.state().Leader, 10)
			})
		})
	}
}

func TestALeaderWhoseEndIsHiddenByDamageTellsNone(t *testing.T) {
	runScenario(t, statedPlan(), func(s scenario) {
		topic := s.newTopic("t", 1)
		topic.write(10)
		s.machine(1).kill()
		s.flip(1, slices.Max)
		s.machine(1).start()
		s.awaitLog(10*time.Second, event.Damage, "keeps its damaged log")
		s.close()
		end, err := s.listOffset(topic.route(), -1)
		s.want(errors.Is(err, kerr.OffsetNotAvailable), "the end is %d, with error %v", end, err)
		s.check(s.deleteTopic(topic.route().id))
	})
}
