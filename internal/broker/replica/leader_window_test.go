package replica

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/broker/replica/isr"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

const (
	mib       = 1 << 20
	roundTrip = 60 * time.Millisecond
)

// separate puts brokers 1 and 2 a round trip apart, on a link that carries so many bytes in one.
func (c *cluster) separate(linkSize int) {
	c.net.SetDelay("b1", "b2", roundTrip/2)
	c.net.SetDelay("b2", "b1", roundTrip/2)
	c.net.SetBandwidth("b1", "b2", int(int64(linkSize)*int64(time.Second)/int64(roundTrip)))
}

// distant makes partitions that broker 1 leads, and broker 2 has fetched.
func (c *cluster) distant(name string, n int32, s settings) []part {
	parts := c.create(name, n, s, 1, 2)
	for _, p := range parts {
		p.write(AcksAll, "first")
	}
	return parts
}

// pour appends batches of 16 KiB and waits for none.
func (p part) pour(bytes int) {
	for leader := p.leader(); bytes > 0; bytes -= 16 << 10 {
		_, err := leader.Append(Write{Records: batchOf(nil, padded("x", 16<<10))})
		p.c.check(err)
	}
}

func roundTrips(d time.Duration) float64 { return float64(d) / float64(roundTrip) }

func TestACommitTakesOneRoundTripUnderLoad(t *testing.T) {
	simulate(t, 2, settings{"log.flush.interval.messages": "1"}, func(t *testing.T, c *cluster) {
		c.separate(8 * mib)
		parts := c.distant("orders", 3, nil)
		const writes = 600
		took := make(chan time.Duration, 2*writes)
		for i := range writes { // 16 MiB a second, with a leadership check beside each write
			p := parts[i%len(parts)]
			p.pour(32 << 10)
			start := time.Now()
			done := func(err error) {
				if took <- time.Since(start); err != nil {
					t.Error(err)
				}
			}
			w, err := p.leader().Append(Write{Records: batchOf(nil, "a"), Acks: AcksAll})
			c.check(err)
			p.leader().AwaitCommit(w, start.Add(time.Minute), done)
			p.leader().Confirm(AnyEpoch, start.Add(time.Minute), done)
			time.Sleep(2 * time.Millisecond)
		}
		for range 2 * writes {
			if got := roundTrips(<-took); got < 1 || got > 1.05 {
				t.Fatalf("a commit or a check took %.2f round trips", got)
			}
		}
		parts[0].awaitCopies()
	})
}

func TestACatchUpFillsTheLinkAndHoldsUpNoCommit(t *testing.T) {
	for _, linkSize := range []int{3 * mib / 2, 5 * mib} {
		t.Run(fmt.Sprint(linkSize), func(t *testing.T) {
			simulate(t, 2, nil, func(t *testing.T, c *cluster) {
				c.separate(linkSize)
				backlog := c.create("backlog", 1, settings{"min.insync.replicas": "1"}, 1)[0]
				live := c.distant("live", 1, nil)[0]
				backlog.pour(25 * linkSize)
				backlog.reassign(1, 2)
				copied := backlog.on(2).log
				time.Sleep(12 * roundTrip) // The window finds its size.

				before, start, commits := copied.End(), time.Now(), 10
				for range commits {
					if got := roundTrips(live.write(AcksAll, "a")); got > 1.2 {
						t.Errorf("a commit took %.2f round trips", got)
					}
				}
				got := float64(copied.End()-before) * (16 << 10) / roundTrips(time.Since(start))
				t.Logf("%.2f MiB a round trip, and %.2f round trips a commit", got/mib, roundTrips(time.Since(start))/float64(commits))
				if got < 0.9*float64(linkSize) {
					t.Errorf("it copied %.2f MiB a round trip", got/mib)
				}
				backlog.awaitISR(1, 2)
			})
		})
	}
}

func TestTheWindowGrowsThroughJitter(t *testing.T) {
	for seed := range uint64(20) {
		w, rng, now := newWindow(), rand.New(rand.NewPCG(seed, 0)), time.Unix(0, 0)
		for _, late := range []time.Duration{0, 30, 10, 40, 20} {
			w.sent(liveLane, 0, now)
			now = now.Add(roundTrip + late*time.Millisecond)
			w.acked(receipt{responses: w.received + 1}, now)
		}
		for range 10 { // Every round trip is late by 5 to 45 ms, as between very busy brokers.
			for w.hasRoom(backlogLane) {
				w.sent(backlogLane, w.responseBytes(), now)
			}
			late := make([]time.Duration, len(w.flights))
			for i := range late {
				late[i] = time.Duration(5+rng.IntN(40)) * time.Millisecond
			}
			slices.Sort(late)
			for _, by := range late {
				w.acked(receipt{responses: w.received + 1}, now.Add(roundTrip+by))
			}
			now = now.Add(roundTrip + slices.Max(late))
		}
		if w.size < 4*mib {
			t.Errorf("seed %d: the window is %d bytes", seed, w.size)
		}
	}
}

func TestOnlyALongLinkAtLevel2Streams(t *testing.T) {
	for _, test := range []struct {
		level   int16
		delay   time.Duration
		version version
		streams bool
	}{
		{1, roundTrip / 2, lockstep, false},
		{metadata.Level2, 200 * time.Microsecond, streaming, false},
		{metadata.Level2, roundTrip / 2, streaming, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t, 2, nil, test.level)
			p := c.distant("orders", 1, nil)[0]
			c.net.SetDelay("b1", "b2", test.delay)
			time.Sleep(5 * time.Second) // Heartbeats show that the link has changed.
			p.write(AcksAll, "a", "b")
			synctest.Wait()
			spoken, streams := version(c.brokers[1].version.Load()), p.leader().remotes.list[0].streaming
			if spoken != test.version || streams != test.streams {
				t.Errorf("%+v: it speaks version %d, and streams: %t", test, spoken, streams)
			}
		})
	}
}

func TestAStreamAcknowledgesOnlyWhatIsSynced(t *testing.T) {
	simulate(t, 2, settings{"log.flush.interval.messages": "1"}, func(t *testing.T, c *cluster) {
		c.separate(mib)
		p, synced := c.distant("orders", 1, nil)[0], make(chan struct{})
		c.brokers[2].disk.SetHook(func(op vfs.Op) error {
			if op.Kind == vfs.OpSync {
				<-synced
			}
			return nil
		})
		outcome := send(p.leader(), AcksAll, batchOf(nil, "a"))
		time.Sleep(roundTrip)
		p.pour(1)
		time.Sleep(5 * roundTrip)
		expectWaiting(t, outcome)
		close(synced)
		c.check(<-outcome)
	})
}

func TestAFailedAppendEndsTheStream(t *testing.T) {
	simulate(t, 2, nil, func(t *testing.T, c *cluster) {
		c.separate(mib)
		p := c.distant("orders", 1, nil)[0]
		var failed atomic.Bool
		c.brokers[2].disk.SetHook(func(op vfs.Op) error {
			if op.Kind == vfs.OpWrite && strings.HasSuffix(op.Path, ".log") && !failed.Swap(true) {
				return syscall.ENOSPC
			}
			return nil
		})
		for range 30 {
			p.pour(1)
			time.Sleep(roundTrip / 10)
		}
		synctest.Wait()
		if r := p.leader().remotes.list[0]; !failed.Load() || r.open || r.told.end > 13 || p.on(2).log.End() != 1 {
			t.Errorf("the follower ends at %d, and the leader keeps %+v", p.on(2).log.End(), r)
		}
		p.awaitCopies()
	})
}

func TestBatchesInFlightDoNotOutliveTheirEpoch(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		c.separate(mib)
		p := c.create("orders", 1, nil, 1, 3, 2)[0]
		p.write(AcksAll, "a", "b")
		c.blockReplication(1, 3)
		for _, value := range []string{"copied", "late", "later"} {
			send(p.leader(), AcksAll, batchOf(nil, value))
			time.Sleep(roundTrip / 5)
		}
		c.brokers[1].kill()
		p.write(AcksAll, "c")
		time.Sleep(roundTrip)
		p.write(AcksAll, "d")
		if got := []string{p.values(p.bytes(p.on(2))), p.values(p.bytes(p.on(3)))}; !slices.Equal(got, []string{"a b c d", "a b c d"}) {
			t.Errorf("the replicas hold %q", got)
		}
	})
}

// Retention can pass a follower's acknowledged offset while later batches are on their way to it.
func TestAFollowerThatIsToEmptyItsLogAcknowledgesNoMore(t *testing.T) {
	simulate(t, 2, nil, func(t *testing.T, c *cluster) {
		c.brokers[2].set(&c.brokers[2].metadataPaused, true)
		p := c.create("orders", 1, settings{"min.insync.replicas": "1"}, 1)[0]
		p.write(AcksAll, "a", "b")
		_, err := p.leader().DeleteRecords(t.Context(), 1)
		c.check(err)
		p.reassign(1, 2)

		f := c.fakeFollower()
		for _, end := range []int64{0, 2} {
			f.fetch(fetchRequest{id: p.id, serial: 7, leaderEpoch: p.state().LeaderEpoch, Position: isr.Position{End: end}})
		}
		if got := p.state().ISR; len(got) != 1 {
			t.Errorf("the ISR is %v", got)
		}
		f.fetch(fetchRequest{id: p.id, serial: 8, leaderEpoch: p.state().LeaderEpoch, Position: isr.Position{End: 2}})
		p.awaitISR(1, 2)
	})
}

// The controller may accept a proposal that the leader made before it resigned to repair its log.
func TestALeaderThatLeadsAnewInOneEpochStillWaitsForItsJoiner(t *testing.T) {
	simulate(t, 2, nil, func(t *testing.T, c *cluster) {
		c.separate(mib)
		p := c.create("orders", 1, settings{"min.insync.replicas": "1"}, 1)[0]
		p.write(AcksAll, "a")
		c.down.Store(true)
		p.reassign(1, 2)
		time.Sleep(time.Second)
		c.blockReplication(1, 2)
		time.Sleep(time.Second)

		leader := p.leader()
		leader.mu.Lock()
		proposed := leader.leader.isr.Pending() != nil
		leader.resign()
		leader.updateRole(time.Now())
		leader.unlock()
		if !proposed {
			t.Fatal("the leader has made no proposal")
		}
		outcome := send(leader, AcksAll, batchOf(nil, "b"))
		time.Sleep(time.Second)
		expectWaiting(t, outcome)

		c.down.Store(false)
		c.net.Heal()
		c.check(<-outcome)
		p.awaitISR(1, 2)
		p.awaitCopies()
	})
}
