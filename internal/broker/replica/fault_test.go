package replica

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// hang stops every write under a directory, until the result is called.
func (b *broker) hang(dir string) (release func()) {
	released := make(chan struct{})
	b.disk.SetHook(func(op vfs.Op) error {
		if op.Kind.Mutates() && strings.HasPrefix(op.Path, dir) {
			<-released
		}
		return nil
	})
	return func() { close(released) }
}

func TestALeaderWithAStuckDiskHandsOver(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		p.write(AcksAll, "a")
		release, stuck := c.brokers[1].hang("/"), make(chan error)
		go func() { stuck <- <-send(p.on(1), 1, batchOf(nil, "stuck")) }()
		if took := p.awaitISR(2, 3); took > 3500*time.Millisecond {
			t.Errorf("it took %v", took)
		}
		p.write(AcksAll, "b")
		_, err := p.on(1).Read(fromStart(p.on(1)))
		c.expect(err, kerr.NotLeaderForPartition)
		release()
		c.expect(<-stuck, kerr.NotLeaderForPartition)
		p.awaitCopies()
		p.expectVisible("a b")
	})
}

func TestALeaderWithoutTimeoutsKeepsTheLead(t *testing.T) {
	endless := settings{"tidemark.replica.stall.timeout.ms": "-1", "replica.lag.time.max.ms": "9223372036854775807"}
	simulate(t, 3, endless, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		p.write(AcksAll, "a")
		epoch := p.state().LeaderEpoch
		c.brokers[1].disk.SetHook(func(op vfs.Op) error {
			if op.Kind == vfs.OpRead {
				time.Sleep(time.Second)
			}
			return nil
		})
		err := <-send(p.on(1), AcksAll, batchOf(nil, "b"))
		c.brokers[1].disk.SetHook(nil)
		if err != nil || p.state().LeaderEpoch != epoch {
			t.Errorf("after a slow read broker %d leads, and the write got error %v", p.state().Leader, err)
		}
	})
}

func TestALeaderCutOffFromItsFollowersHandsOver(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		c.net.Isolate("b1")
		start := time.Now()
		c.expect(<-send(p.leader(), AcksAll, batchOf(nil, "lost")), kerr.NotLeaderForPartition)
		p.write(AcksAll, "a")
		if took := time.Since(start); took > 6500*time.Millisecond || c.logged(event.ISRShrink, "") {
			t.Errorf("writes resumed after %v, with the ISR %v", took, p.state().ISR)
		}
		c.net.Heal()
		p.awaitCopies()
		p.expectVisible("a")
	})
}

// twoDirs returns two partitions that broker 2 keeps in /a and /b.
func twoDirs(c *cluster) (a, b part) {
	parts := c.create("orders", 2, nil, 1, 2, 3)
	for i, dir := range []string{"/a", "/b"} {
		parts[i].write(AcksAll, "a")
		c.check(parts[i].on(2).MoveTo(dir))
		c.await("the log is in place", func() bool { return parts[i].on(2).Status().MovingTo == "" })
	}
	synctest.Wait()
	return parts[0], parts[1]
}

func TestAStuckDirectoryDelaysOnlyItsOwnPartitions(t *testing.T) {
	simulate(t, 3, settings{"log.dirs": "/a,/b"}, func(t *testing.T, c *cluster) {
		bad, good := twoDirs(c)
		release := c.brokers[2].hang("/a")
		bad.write(1, "b")
		synctest.Wait()
		if took := good.write(AcksAll, "b"); took != 0 {
			t.Errorf("a write to the other disk took %v", took)
		}
		bad.awaitISR(1, 3)
		release()
		bad.awaitCopies()
	})
}

func TestAFailedDirectoryTakesOnlyItsOwnPartitionsOffline(t *testing.T) {
	simulate(t, 3, settings{"log.dirs": "/a,/b"}, func(t *testing.T, c *cluster) {
		bad, good := twoDirs(c)
		c.brokers[2].disk.SetHook(func(op vfs.Op) error {
			if strings.HasPrefix(op.Path, "/a") {
				return syscall.EIO
			}
			return nil
		})
		if took := bad.write(AcksAll, "b") + good.write(AcksAll, "b"); took != 0 {
			t.Errorf("the writes took %v", took)
		}
		if !slices.Contains(bad.state().Offline, 2) || len(good.state().ISR) != 3 {
			t.Errorf("the partitions are %+v and %+v", bad.state(), good.state())
		}
		_, err := bad.on(2).Read(fromStart(bad.on(2)))
		c.expect(err, kerr.KafkaStorageError)

		// Started without that directory, it has no log at all. The console may still ask for an offset by time.
		c.brokers[2].kill()
		c.brokers[2].start()
		synctest.Wait()
		if start, stable := bad.on(2).Stable(); start != 0 || stable != 0 {
			t.Errorf("a replica without a log is stable from %d to %d", start, stable)
		}

		c.brokers[2].kill()
		c.brokers[2].disk.SetHook(nil)
		c.brokers[2].start()
		bad.awaitCopies()
	})
}

func TestAFullDiskRefusesWritesAndRecovers(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		solo, p := c.create("solo", 1, nil, 1)[0], c.orders(nil)
		solo.write(AcksAll, "a")
		p.write(AcksAll, "a")
		c.brokers[1].disk.SetCapacity(1)
		c.expect(<-send(solo.leader(), AcksAll, batchOf(nil, "refused")), kerr.KafkaStorageError)
		solo.expectVisible("a")
		if took := c.await("another replica leads", func() bool { return <-send(p.leader(), 1, batchOf(nil, "b")) == nil }); took > 3500*time.Millisecond {
			t.Errorf("it took %v", took)
		}
		p.write(AcksAll, "c")

		c.brokers[1].disk.SetCapacity(1 << 30)
		solo.write(AcksAll, "b")
		solo.expectVisible("a b")
		p.awaitCopies()
		p.expectVisible("a b c")
	})
}

// spoil flips a bit in the second of the three batches that fill writes.
func (b *broker) spoil() {
	b.c.check(b.disk.FlipBit("/a/orders-0/00000000000000000000.log", 8*1500))
}

func (p part) fill() { p.write(AcksAll, padded("a", 1000), padded("b", 1000), padded("c", 1000)) }

func TestADamagedReplicaRepairsItself(t *testing.T) {
	for name, damage := range map[string]func(*cluster, part){
		"found by the scrub at start-up": func(c *cluster, _ part) {
			c.brokers[1].stop()
			c.brokers[1].spoil()
			c.brokers[1].start()
		},
		"found by recovery": func(c *cluster, p part) {
			c.check(p.on(1).log.Flush())
			c.brokers[1].kill()
			c.brokers[1].spoil()
			c.brokers[1].start()
		},
		"found by a later scrub on the leader": func(c *cluster, _ part) { c.brokers[1].spoil() },
		"found by a new follower": func(c *cluster, p part) {
			c.brokers[1].spoil()
			p.reassign(1, 2, 3, 4)
			time.Sleep(5 * time.Second)
			p.awaitISR(1, 2, 3, 4)
			if !c.logged(event.Repair, "") {
				c.t.Error("it was left to the scrub")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 4, settings{"tidemark.scrub.interval.ms": "120000"}, func(_ *testing.T, c *cluster) {
				p := c.orders(nil)
				time.Sleep(time.Second)
				p.fill()
				damage(c, p)
				c.expectLogged(event.Repair, "Broker 1 mended orders-0 at offset 1 from broker ")
				synctest.Wait() // A leader that mends its log before it has reported the damage may stay.
				p.awaitCopies()
				p.expectVisible("a b c")
			})
		})
	}
}

func TestADamagedLeaderThatCannotMendHandsOver(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		p.fill()
		c.net.Isolate("b1")
		c.brokers[1].spoil()
		p.on(1).Verify(t.Context(), 0, 3)
		if took := p.awaitISR(2, 3); took > time.Second || c.logged(event.Repair, "") {
			t.Errorf("it took %v, and the log was mended: %t", took, c.logged(event.Repair, ""))
		}
		c.net.Rejoin("b1")
		c.expectLogged(event.Repair, "Broker 1 mended orders-0 at offset 1 from broker ")
		p.awaitCopies()
		p.expectVisible("a b c")
	})
}

func TestACommittedBatchFromAnEpochThatHasNotBegunIsCopiedAgain(t *testing.T) {
	simulate(t, 3, nil, func(_ *testing.T, c *cluster) {
		p, b := c.orders(nil), c.brokers[2]
		p.write(AcksAll, "a")
		time.Sleep(10 * time.Second) // The high watermark reaches the disk.
		b.kill()
		c.check(b.disk.FlipBit("/a/orders-0/00000000000000000000.log", 8*15+6))
		b.start()
		p.write(AcksAll, "b")
		p.awaitCopies()
		p.expectVisible("a b")
	})
}

func TestTheOnlyCopyIsLeftAloneUntilTheOperatorDecides(t *testing.T) {
	simulate(t, 1, nil, func(t *testing.T, c *cluster) {
		p, b := c.create("orders", 1, nil, 1)[0], c.brokers[1]
		p.fill()
		b.stop()
		b.spoil()
		b.start()
		c.expectLogged(event.Damage, "No other replica of orders-0 is in sync")
		time.Sleep(time.Hour)
		if s := p.leader().Status(); s.End != 3 || s.Problem == "" || c.logged(event.Repair, "") {
			t.Fatalf("it is now %+v", s)
		}
		p.alter("unclean.leader.election.enable", "true")
		c.expectLogged(event.PossibleLoss, "dropped the damaged batches")
		p.write(AcksAll, "d")
		p.expectVisible("a c d")
	})
}
