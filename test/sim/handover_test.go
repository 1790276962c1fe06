package sim

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/test/checker"
)

// weakAcksPlan has producers that do not wait for followers, and followers that copy
// one batch at a time.
func weakAcksPlan(acks int16) plan {
	p := statedPlan()
	p.acks, p.fetchBytes, p.brokers = acks, 1, []int32{1, 2, 3, 4}
	return p
}

const backlog = 40

// runAhead leaves broker 1 with records that its followers need four seconds to copy.
func (s scenario) runAhead() testTopic {
	topic := s.newTopic("t", 1, 2, 3)
	topic.write(1)
	for _, follower := range []int32{2, 3} {
		s.net.SetDelay(hostOf(1), hostOf(follower), 100*time.Millisecond)
	}
	topic.write(backlog)
	time.Sleep(10 * time.Millisecond)
	return topic
}

func (s testTopic) awaitReadable(limit time.Duration, want int) {
	s.t.Helper()
	s.within(limit, fmt.Sprintf("the leader of %s gives %d records", s.name, want), func() bool {
		count, err := s.read(s.state().Leader)
		return err == nil && count == want
	})
}

func TestOrderlyHandOverLosesNothing(t *testing.T) {
	handOvers := map[string]func(testTopic){
		"SIGTERM": func(s testTopic) { s.machine(1).stop() },
		"preferred election": func(s testTopic) {
			s.assign(s.name, 0, []int32{2, 1, 3})
			s.electPreferred()
		},
		"reassignment": func(s testTopic) { s.assign(s.name, 0, []int32{2, 3}) },
		"resignation": func(s testTopic) {
			free := s.hangWrites(1)
			defer free()
			p := &producer{client: s.client, route: s.route()}
			defer p.hangUp()
			s.check(p.identify())
			s.check(p.transmit([]*pendingBatch{p.newBatch(1)}))
			s.awaitLeader(3*time.Second, 2, 3)
			s.awaitReadable(10*time.Second, 1+backlog)
		},
		"two in a row": func(s testTopic) {
			var first sync.WaitGroup
			first.Go(s.machine(1).stop)
			s.awaitLeader(time.Second, 2)
			s.assign(s.name, 0, []int32{3, 2, 1})
			s.electPreferred()
			s.awaitLeader(time.Second, 3)
			first.Wait()
		},
	}
	for name, handOver := range handOvers {
		for _, acks := range []int16{0, 1} {
			t.Run(fmt.Sprintf("%s with acks=%d", name, acks), func(t *testing.T) {
				runScenario(t, weakAcksPlan(acks), func(s scenario) {
					topic := s.runAhead()
					handOver(topic)
					topic.awaitLeader(time.Second, 2, 3)
					topic.awaitReadable(10*time.Second, 1+backlog)
				})
			})
		}
	}
}

// hangWrites makes a broker's writes to topic t wait until free is called.
func (s scenario) hangWrites(broker int32) (free func()) {
	m := s.machine(broker)
	free = m.hangDisk()
	hang := *m.diskFault.Load()
	m.diskFault.Store(new(vfs.Hook(func(op vfs.Op) error {
		if op.Kind != vfs.OpWrite || !strings.HasPrefix(op.Path, "/a/t-0/") {
			return nil
		}
		return hang(op)
	})))
	return free
}

func TestAMovedLeaderDeletesItsLogOnceItIsDrained(t *testing.T) {
	runScenario(t, weakAcksPlan(1), func(s scenario) {
		topic := s.runAhead()
		s.assign("t", 0, []int32{2, 3})
		time.Sleep(time.Second)
		s.want(len(s.machine(1).segments("/a/t-0")) > 0, "the log went while the followers needed it")
		topic.awaitReadable(10*time.Second, 1+backlog)
		s.within(time.Second, "the log is deleted", func() bool { return len(s.machine(1).segments("/a/t-0")) == 0 })
	})
}

func TestAWriteWaitsForANewLeaderThatIsDraining(t *testing.T) {
	runScenario(t, weakAcksPlan(1), func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		s.assign("t", 0, []int32{2, 1, 3})
		s.net.SetDelay(hostOf(1), hostOf(2), 200*time.Millisecond)
		s.electPreferred()
		topic.awaitLeader(time.Second, 2)
		topic.write(1)
	})
}

// wantOnlyLoss allows records to be lost, and others to take their offsets.
func wantOnlyLoss(t *testing.T, findings []checker.Finding) {
	if t.Helper(); slices.ContainsFunc(findings, func(f checker.Finding) bool { return f.Kind != checker.Lost && f.Kind != checker.Conflict }) {
		t.Errorf("found %v, want nothing but lost records", findings)
	}
}

// awaitSetAside waits until broker 1 has cut its log, and kept what it cut.
func (s scenario) awaitSetAside() {
	s.t.Helper()
	s.awaitLog(10*time.Second, event.Truncation, "They are kept in /a/set-aside/t-0/")
	s.want(len(s.machine(1).segments("/a/set-aside")) > 0, "the records that were cut were not kept aside")
}

func TestAStuckFollowerDoesNotBlockAHandOver(t *testing.T) {
	wantOnlyLoss(t, findingsOf(t, weakAcksPlan(1), func(s scenario) {
		topic := s.runAhead()
		s.disconnect(1, 2, 3)
		start := time.Now()
		s.machine(1).stop()
		s.within(time.Second, "the new leader takes writes", func() bool { return topic.tryWrite(1) == nil })
		s.want(time.Since(start) < 3500*time.Millisecond, "the hand-over took %v", time.Since(start))
		s.awaitLog(0, event.Election, "for the last records of broker 1")
		s.healNetwork()
		s.machine(1).start()
		s.awaitSetAside()
	}))
}

func TestALeaderThatMayHaveBeenReplacedAcknowledgesNothing(t *testing.T) {
	combined := weakAcksPlan(1)
	combined.controllers = []int32{1, 2, 3}
	for name, tc := range map[string]struct {
		plan   plan
		cutOff func(testTopic)
	}{
		"cut off from all":           {weakAcksPlan(1), func(s testTopic) { s.disconnect(1, 2, 3, 4, 9) }},
		"cut off from its followers": {weakAcksPlan(1), func(s testTopic) { s.disconnect(1, 2, 3) }},
		"the controller too": {combined, func(s testTopic) {
			for s.image().ControllerID != 1 {
				m := s.machine(s.image().ControllerID)
				m.stop()
				s.want(s.recover(), "%s did not return", m.host)
			}
			s.disconnect(1, 2, 3, 4)
		}},
		"last in its ISR": {weakAcksPlan(1), func(s testTopic) {
			s.machine(3).stop()
			s.machine(2).stop()
			s.awaitISR(time.Second, 1)
			s.disconnect(1, 2, 3, 9)
			s.machine(2).start()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			wantOnlyLoss(t, findingsOf(t, tc.plan, func(s scenario) {
				topic := s.newTopic("t", 1, 2, 3)
				topic.write(1)
				p := &producer{client: s.client, route: topic.route()}
				defer p.hangUp()
				s.check(p.identify())
				tc.cutOff(topic)
				for ; p.send([]*pendingBatch{p.newBatch(1)}) == nil; time.Sleep(50 * time.Millisecond) {
					s.want(topic.state().Leader == 1, "broker 1 acknowledged a record although broker %d leads", topic.state().Leader)
				}
				topic.awaitLeader(5*time.Second, 2, 3)
				s.healNetwork()
				s.awaitSetAside()
			}))
		})
	}
}

func TestAcksOneKeepsItsMeaning(t *testing.T) {
	quick := func(s testTopic) {
		s.t.Helper()
		for range 20 {
			start := time.Now()
			s.check(s.tryWrite(1))
			s.want(time.Since(start) < 10*time.Millisecond, "a write took %v", time.Since(start))
			time.Sleep(200 * time.Millisecond)
		}
	}
	for name, fault := range map[string]func(scenario){
		"slow followers": func(s scenario) {
			s.net.SetDelay(hostOf(1), hostOf(2), 100*time.Millisecond)
			s.net.SetDelay(hostOf(1), hostOf(3), 100*time.Millisecond)
		},
		"a follower that is cut off": func(s scenario) { s.disconnect(1, 3) },
		"dead followers": func(s scenario) {
			s.machine(2).stop()
			s.machine(3).kill()
		},
		"no controller": func(s scenario) { s.machine(9).kill() },
	} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, weakAcksPlan(1), func(s scenario) {
				topic, sole := s.newTopic("t", 1, 2, 3), s.newTopic("sole", 1)
				topic.write(1)
				fault(s)
				quick(topic)
				quick(sole)
			})
		})
	}
}

func TestAConsumerThatIsAheadOfAReplacedLeaderLooksForAnother(t *testing.T) {
	runScenario(t, coordinatorPlan(), func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		topic.write(1)
		old := topic.route()
		old.epoch = -1 // Most clients name none.
		wantError := func(broker int32, offset int64, want error) {
			s.t.Helper()
			_, err := s.fetch(old, broker, checker.Uncommitted, offset, 0)
			s.want(errors.Is(err, want), "broker %d answered a fetch at offset %d with error %v, want %v", broker, offset, err, want)
		}
		wantError(1, 100, kerr.OffsetOutOfRange)
		cutOffFromAll(topic)
		topic.write(5)
		wantError(1, 6, kerr.NotLeaderForPartition)
		wantError(2, 6, nil)
		wantError(2, 100, kerr.OffsetOutOfRange)
		wantError(3, 100, kerr.NotLeaderForPartition)

		s.machine(3).stop() // Too few are left to confirm that broker 2 leads.
		wantError(2, 100, kerr.OffsetOutOfRange)
	})
}
