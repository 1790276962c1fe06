package replica

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// depose fences a broker that goes on running, and lets it back in.
func (b *broker) depose() {
	b.c.must(controller.Fence{Broker: b.id, Epoch: b.epoch, Reason: "the test says so"})
	synctest.Wait() // Followers that saw only both would drain it.
	b.c.must(controller.Unfence{Broker: b.id, Epoch: b.epoch})
}

func TestADeposedLeaderAcknowledgesNothingAndDropsItsTail(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p, old := c.orders(nil), c.brokers[1]
		p.write(AcksAll, "a")
		old.set(&old.metadataPaused, true)
		old.depose()
		synctest.Wait()
		zombie := send(p.on(1), AcksAll, batchOf(nil, "zombie"))
		late, err := p.on(1).Append(Write{Records: batchOf(nil, "late"), Acks: AcksAll})
		c.check(err)
		p.write(AcksAll, "b", "c", "d")
		expectWaiting(t, zombie)

		old.set(&old.metadataPaused, false)
		c.expect(<-zombie, kerr.NotLeaderForPartition)
		p.awaitCopies()
		c.expectLogged(event.Truncation, "Broker 1 truncated offsets 1 to 2")

		// Leading again, it must not take another record at that offset for its own.
		c.brokers[2].kill()
		p.expectVisible("a b c d")
		if leader := p.state().Leader; leader != old.id {
			t.Fatalf("broker %d leads, which is not the case to be tested", leader)
		}
		c.expect(<-outcomeOf(p.leader(), late, time.Minute), kerr.NotLeaderForPartition)
	})
}

// hearsLate makes a change of metadata, which reaches this broker after the others.
func (b *broker) hearsLate(change func()) {
	b.set(&b.metadataPaused, true)
	change()
	time.Sleep(3 * time.Millisecond)
	b.set(&b.metadataPaused, false)
	synctest.Wait()
}

func TestFailoverNeedsNoTimerWhoeverHearsFirst(t *testing.T) {
	for _, last := range []int32{2, 3} {
		simulate(t, 3, nil, func(t *testing.T, c *cluster) {
			p, slow := c.orders(nil), c.brokers[last]
			p.write(AcksAll, "a")
			slow.hearsLate(c.brokers[1].kill)
			if took := p.write(AcksAll, "b"); took != 0 {
				t.Errorf("when broker %d heard last, the first write took %v", last, took)
			}
		})
	}
}

func TestANewPartitionNeedsNoTimerWhoeverHearsFirst(t *testing.T) {
	for _, last := range []int32{1, 2} {
		simulate(t, 3, nil, func(t *testing.T, c *cluster) {
			c.orders(nil) // Its fetches are parked.
			var p part
			c.brokers[last].hearsLate(func() { p = c.create("later", 1, nil, 1, 2, 3)[0] })
			if took := p.write(AcksAll, "a"); took != 0 {
				t.Errorf("when broker %d heard last, the first write took %v", last, took)
			}
		})
	}
}

// Each leader writes what nobody copies, so the histories part more than once.
func TestTruncationAfterAlternatingLeaders(t *testing.T) {
	simulate(t, 2, nil, func(_ *testing.T, c *cluster) {
		p := c.create("orders", 1, settings{"min.insync.replicas": "1", "unclean.leader.election.enable": "true"}, 1, 2)[0]
		p.write(AcksAll, "shared")
		c.brokers[2].stop()
		for round, id := range []int32{1, 2, 1} {
			p.write(1, fmt.Sprint("r", round), fmt.Sprint("s", round))
			c.brokers[id].stop()
			c.brokers[3-id].start()
			c.await("the election", func() bool { c.must(controller.Tick{}); return p.state().Leader == 3-id })
		}
		p.write(1, "last")
		c.brokers[1].start()
		p.awaitCopies()
		p.expectVisible("shared r1 s1 last")
		c.expectLogged(event.PossibleLoss, "were committed, and are lost. They are kept in /a/")
	})
}

func TestAnEpochWithoutRecordsLeavesNoTrace(t *testing.T) {
	simulate(t, 3, nil, func(_ *testing.T, c *cluster) {
		p := c.orders(nil)
		p.write(AcksAll, "a")
		c.net.Isolate("b2")
		p.write(1, "b")
		synctest.Wait()
		c.brokers[1].kill()
		p.leader() // Broker 2 starts an epoch at offset 1, but nobody follows.
		c.brokers[2].depose()
		p.leader()
		c.net.Heal()
		c.brokers[1].start()
		p.awaitCopies()
		p.write(AcksAll, "c")
		c.brokers[3].kill()
		c.brokers[3].start()
		p.awaitCopies()
		p.expectVisible("a b c")
	})
}

func TestAfterEveryReplicaCrashedTheLongestLogLeads(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		c.brokers[3].kill()
		p.write(AcksAll, "a", "b")
		c.brokers[2].kill()
		c.brokers[1].kill()
		c.brokers[1].disk.PowerLoss(0)
		c.brokers[1].start()
		c.brokers[3].start()
		time.Sleep(time.Minute)
		if leader := p.state().Leader; leader != metadata.NoBroker {
			t.Fatalf("broker %d leads before the best log is known", leader)
		}
		c.brokers[2].start()
		p.awaitCopies()
		p.expectVisible("a b")
	})
}

func TestAFollowerWillNotTruncateCommittedRecordsWithoutCause(t *testing.T) {
	simulate(t, 2, nil, func(t *testing.T, c *cluster) {
		p := c.create("orders", 1, nil, 1, 2)[0]
		p.write(AcksAll, "a", "b")
		time.Sleep(time.Second)
		c.brokers[2].stop()
		b := c.brokers[1]
		b.halt(func() { // as a disk that lies about its flushes would leave it
			_, err := b.store.Logs()[0].TruncateTo(0, false)
			c.check(errors.Join(err, b.store.Close(b.epoch)))
		})
		c.brokers[1].start()
		p.leader()
		c.brokers[2].start()
		c.expectLogged(event.PossibleLoss, "Broker 2 will not follow")
		if got := p.values(p.bytes(p.on(2))); got != "a b" {
			t.Fatalf("the last copy holds %q", got)
		}
		p.alter("unclean.leader.election.enable", "true")
		p.awaitCopies()
	})
}

func TestWritesOutliveAnEpochOfTheSameLeader(t *testing.T) {
	simulate(t, 3, nil, func(_ *testing.T, c *cluster) {
		p := c.orders(nil)
		c.blockReplication(1, 3)
		outcome := send(p.leader(), AcksAll, batchOf(nil, "a"))
		p.reassign(1, 2)
		c.check(<-outcome)
	})
}

func TestCoordinatorsHearOfLeadershipInOrder(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		var heard []string
		b := c.brokers[1]
		b.stop()
		b.onStart = func(m *Manager) {
			m.OnLeadership("orders", func(_, epoch int32, leading bool) { heard = append(heard, fmt.Sprint(epoch, leading)) })
		}
		b.start()
		p := c.orders(nil)
		c.create("other", 1, nil, 1)
		p.reassign(1, 2)
		_, err := p.leader().Append(Write{Records: batchOf(nil, "stale"), Origin: storage.FromCoordinator, LeaderEpoch: 0})
		c.expect(err, kerr.NotLeaderForPartition)
		b.depose()
		synctest.Wait()
		if want := []string{"0 true", "1 true", "2 false"}; !slices.Equal(heard, want) {
			t.Errorf("heard %q, want %q", heard, want)
		}
	})
}

func (c *cluster) deleteTopic(name string) {
	c.admin(&kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{name}})
}

func TestLogsAreDeletedWithTheirTopicOrAssignment(t *testing.T) {
	simulate(t, 4, nil, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		p.write(AcksAll, "old")
		p.reassign(2, 3, 4)
		c.await("the old copy is gone", func() bool { return len(c.brokers[1].store.Logs()) == 0 })
		p.awaitCopies()

		c.brokers[3].stop()
		c.deleteTopic("orders")
		p = c.create("orders", 1, nil, 2, 3, 4)[0]
		c.brokers[3].start()
		p.write(AcksAll, "new")
		p.awaitCopies()
		p.expectVisible("new")
		if logs := c.brokers[3].store.Logs(); len(logs) != 1 {
			t.Errorf("broker 3 has %d logs", len(logs))
		}
	})
}

func TestMetadataFromBeforeTheRegistrationIsNotActedOn(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		before := c.metadata()
		p, b := c.orders(nil), c.brokers[1]
		p.write(AcksAll, "a")
		leading := c.metadata()
		b.stop()
		b.set(&b.metadataPaused, true)
		b.start()
		b.Apply(before, metadata.Diff(metadata.Empty(), before))
		b.Apply(leading, metadata.Diff(before, leading))
		if logs, replicas := len(b.store.Logs()), len(b.Status()); logs != 1 || replicas != 0 {
			t.Errorf("it has %d logs and has taken up %d of them", logs, replicas)
		}
	})
}
