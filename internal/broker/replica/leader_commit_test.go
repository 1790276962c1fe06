package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

func expectWaiting(t *testing.T, outcome <-chan error) {
	t.Helper()
	synctest.Wait()
	if len(outcome) > 0 {
		t.Fatalf("the write was answered early, with %v", <-outcome)
	}
}

func TestAWriteCommitsWhenTheWholeISRHasIt(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		if took := p.write(AcksAll, "a"); took != 0 {
			t.Errorf("the write waited %v for a timer", took)
		}
		c.blockReplication(1, 3)
		outcome := send(p.leader(), AcksAll, batchOf(nil, "b"))
		p.write(1, "c")
		expectWaiting(t, outcome)
		p.expectVisible("a")
		c.net.Heal()
		c.check(<-outcome)
		p.awaitCopies()
		p.expectVisible("a b c")
	})
}

func TestAWriteTimesOut(t *testing.T) {
	simulate(t, 3, nil, func(_ *testing.T, c *cluster) {
		p := c.orders(nil)
		c.blockReplication(1, 3)
		w, err := p.leader().Append(Write{Records: batchOf(nil, "a"), Acks: AcksAll})
		c.check(err)
		c.expect(<-outcomeOf(p.leader(), w, time.Second), kerr.RequestTimedOut)
	})
}

func TestARetryWaitsLikeTheOriginal(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		c.blockReplication(1, 3)
		producer := &batch.Producer{ID: 7}
		send(p.leader(), AcksAll, batchOf(producer, "a"))
		retry := send(p.leader(), AcksAll, batchOf(producer, "a"))
		expectWaiting(t, retry)
		c.net.Heal()
		c.check(<-retry)

		c.brokers[1].kill()
		c.check(<-send(p.leader(), AcksAll, batchOf(producer, "a")))
		p.expectVisible("a")
	})
}

func TestBelowMinISRNothingIsAcknowledgedOrShown(t *testing.T) {
	simulate(t, 3, nil, func(_ *testing.T, c *cluster) {
		p := c.orders(nil)
		p.write(AcksAll, "a")
		c.brokers[2].kill()
		c.brokers[3].kill()
		synctest.Wait()
		c.expect(<-send(p.leader(), AcksAll, batchOf(nil, "refused")), kerr.NotEnoughReplicas)
		p.write(1, "b")
		p.expectVisible("a")
		c.brokers[2].start()
		p.awaitISR(1, 2)
		synctest.Wait()
		p.write(AcksAll, "c")
		p.expectVisible("a b c")
	})
}

func TestAShrinkThatCannotBeCommittedRefusesWritesAtOnce(t *testing.T) {
	simulate(t, 3, nil, func(_ *testing.T, c *cluster) {
		p := c.orders(nil)
		c.down.Store(true)
		c.blockReplication(1, 2, 3)
		p.write(1, "a")
		time.Sleep(31 * time.Second)
		c.expect(<-send(p.leader(), AcksAll, batchOf(nil, "refused")), kerr.NotEnoughReplicas)
		c.down.Store(false)
		c.net.Heal()
		time.Sleep(controllerTimeout)
		p.awaitCopies()
		p.write(AcksAll, "b")
		p.expectVisible("a b")
	})
}

func TestAStalledFollowerHoldsUpCommitsOnlyBriefly(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		time.Sleep(time.Hour)
		c.blockReplication(1, 3)
		if took := p.write(AcksAll, "a"); took < 2500*time.Millisecond || took > 3*time.Second {
			t.Errorf("the write took %v", took)
		}
		c.expectLogged(event.ISRShrink, "Broker 3 left the ISR of orders-0: it has copied nothing for 2.6s")
		c.net.Heal()
		p.awaitCopies()
		c.expectLogged(event.ISRExpand, "Broker 3 joined")
	})
}

// slowSyncs makes each fsync on a broker take that long.
func (b *broker) slowSyncs(d time.Duration) {
	b.disk.SetHook(func(op vfs.Op) error {
		if op.Kind == vfs.OpSync {
			time.Sleep(d)
		}
		return nil
	})
}

func TestFlushesOverlapAndAreShared(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		const fsync = 10 * time.Millisecond
		parts := c.create("orders", 8, settings{"flush.messages": "1"}, 1, 2, 3)
		for _, p := range parts {
			p.write(AcksAll, "first")
		}
		for _, b := range c.brokers {
			b.slowSyncs(fsync)
		}
		for _, acks := range []int16{AcksAll, 1} {
			if took := parts[0].write(acks, "one"); took != fsync {
				t.Errorf("acks=%d took %v, want the time of one fsync", acks, took)
			}
		}
		start := time.Now()
		var outcomes []<-chan error
		for range 50 {
			for _, p := range parts {
				outcomes = append(outcomes, send(p.on(1), AcksAll, batchOf(nil, "many")))
			}
		}
		for _, outcome := range outcomes {
			c.check(<-outcome)
		}
		// A follower gets a partition's writes in two responses. The flush of each may
		// find a write to the write-ahead log under way, and shares the next.
		if took := time.Since(start); took > 4*fsync {
			t.Errorf("400 writes to 8 partitions took %v", took)
		}
	})
}

func TestWithFlushEveryReplicaCountsOnlyWhatIsOnDisk(t *testing.T) {
	for slow := int32(1); slow <= 3; slow++ {
		simulate(t, 3, nil, func(t *testing.T, c *cluster) {
			p := c.orders(settings{"flush.messages": "1"})
			p.write(AcksAll, "a")
			c.brokers[slow].slowSyncs(time.Second)
			if took := p.write(AcksAll, "b"); took < time.Second {
				t.Errorf("the write was acknowledged after %v, before broker %d had flushed it", took, slow)
			}
			for _, b := range c.brokers {
				b.disk.SetHook(nil)
				b.disk.PowerLoss(0)
			}
			for _, b := range c.brokers {
				b.kill()
			}
			for _, b := range c.brokers {
				b.start()
			}
			p.awaitCopies()
			p.expectVisible("a b")
		})
	}
}

// After a full disk a flush is put off, and a checkpoint may come first.
func TestAFlushByAnotherCallerCounts(t *testing.T) {
	for id := int32(1); id <= 2; id++ {
		simulate(t, 3, nil, func(t *testing.T, c *cluster) {
			p := c.orders(settings{"flush.messages": "1"})
			p.write(AcksAll, "a")
			replica := p.on(id)
			replica.mu.Lock()
			replica.fullSince = time.Now()
			replica.mu.Unlock()
			start, done := time.Now(), send(p.on(1), AcksAll, batchOf(nil, "b"))
			time.Sleep(tickInterval / 10)
			c.check(replica.log.Flush())
			if c.check(<-done); time.Since(start) > 2*tickInterval {
				t.Errorf("broker %d held the write up for %v", id, time.Since(start))
			}
		})
	}
}

func TestFlushByTimeAndByCount(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		timed := c.create("timed", 1, settings{"flush.ms": "500"}, 1, 2)[0]
		counted := c.create("counted", 1, settings{"flush.messages": "3"}, 1, 2)[0]
		expect := func(p part, want int64) {
			t.Helper()
			synctest.Wait()
			if leader, follower := p.on(1).Status().Flushed, p.on(2).Status().Flushed; leader != want || follower != want {
				t.Errorf("%s is flushed to %d and %d, want %d", p.topic, leader, follower, want)
			}
		}
		timed.write(AcksAll, "a")
		counted.write(AcksAll, "a", "b")
		expect(timed, 0)
		time.Sleep(600 * time.Millisecond)
		expect(timed, 1)
		expect(counted, 0)
		counted.write(AcksAll, "c")
		expect(counted, 3)
	})
}

func TestAskingALogForItsOffsetsAllocatesNothing(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		log := c.orders(nil).leader().log
		synctest.Wait()
		if n := testing.AllocsPerRun(1000, func() {
			_, _, _, _ = log.Start(), log.End(), log.Flushed(), log.HighWatermark()
			_, _, _, _ = log.LastStable(), log.LastEpoch(), log.GapsEnd(), log.Compacted()
		}); n > 0 {
			t.Errorf("%v allocations; a commit asks a dozen times", n)
		}
	})
}
