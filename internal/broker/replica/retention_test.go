package replica

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// quiet makes hours of simulated time cheap.
func quiet() settings { return settings{"replica.fetch.wait.max.ms": "7000"} }

func TestRetentionTrimsEveryReplica(t *testing.T) {
	simulate(t, 3, quiet(), func(t *testing.T, c *cluster) {
		p := c.orders(settings{"retention.ms": "600000"})
		p.write(AcksAll, "old")
		c.brokers[3].stop()
		p.write(AcksAll, "older than it looks")
		time.Sleep(20 * time.Minute)
		p.write(AcksAll, "new")
		p.expectVisible("new")
		c.brokers[3].start()
		p.awaitCopies()
		if start := p.on(3).Status().Start; start != 2 {
			t.Errorf("the replica that was away starts at %d", start)
		}
	})
}

func TestRetentionSparesWhatIsNotCommitted(t *testing.T) {
	simulate(t, 2, quiet(), func(_ *testing.T, c *cluster) {
		p := c.create("orders", 1, settings{"retention.ms": "1000"}, 1, 2)[0]
		c.brokers[2].stop()
		synctest.Wait()
		p.write(1, "a")
		time.Sleep(11 * time.Minute)
		c.brokers[2].start()
		p.awaitCopies()
		p.expectVisible("a")
	})
}

func TestDeleteRecordsWaitsForLiveReplicas(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		p.write(AcksAll, "a", "b", "c")
		_, err := p.leader().DeleteRecords(t.Context(), 4)
		c.expect(err, kerr.OffsetOutOfRange)
		_, err = p.on(2).DeleteRecords(t.Context(), 1)
		c.expect(err, kerr.NotLeaderForPartition)

		c.blockReplication(1, 3)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = p.leader().DeleteRecords(ctx, 1)
		c.expect(err, kerr.RequestTimedOut)
		c.brokers[3].kill()
		if low, err := p.leader().DeleteRecords(t.Context(), 2); low != 2 || err != nil {
			t.Errorf("got %d, %v", low, err)
		}
		c.brokers[1].kill()
		synctest.Wait()
		p.expectVisible("c")

		p.alter("cleanup.policy", "compact")
		synctest.Wait()
		_, err = p.leader().DeleteRecords(t.Context(), Latest)
		c.expect(err, kerr.PolicyViolation)
	})
}

func compacted() settings {
	return settings{"cleanup.policy": "compact", "segment.ms": "1000", "delete.retention.ms": "1000", "min.cleanable.dirty.ratio": "0.01"}
}

// churn keeps the cleaner busy for a few minutes.
func (p part) churn() {
	for i := range 12 {
		time.Sleep(20 * time.Second)
		p.write(AcksAll, fmt.Sprint("tick=", i))
	}
}

func (p part) mentions(id int32, text string) bool {
	return strings.Contains(p.values(p.bytes(p.on(id))), text)
}

func TestATombstoneWaitsForEveryAssignedReplica(t *testing.T) {
	simulate(t, 3, quiet(), func(t *testing.T, c *cluster) {
		p := c.orders(compacted())
		p.write(AcksAll, "gone=1", "kept=1")
		c.brokers[3].stop()
		p.write(AcksAll, "gone=")
		p.churn()
		if p.mentions(1, "gone=1") || !p.mentions(1, "gone=") {
			t.Fatalf("while a replica is away, the leader holds %q", p.values(p.bytes(p.on(1))))
		}
		c.brokers[3].start()
		p.churn()
		for id := range c.brokers {
			p.expectOnlyKept(id)
		}
	})
}

func TestAReplicaThatMissedATombstoneIsRebuilt(t *testing.T) {
	simulate(t, 3, quiet(), func(_ *testing.T, c *cluster) {
		p := c.orders(compacted())
		p.write(AcksAll, "gone=1", "kept=1")
		c.brokers[3].stop()
		p.reassign(1, 2)
		p.write(AcksAll, "gone=")
		p.churn()
		p.reassign(1, 2, 3)
		c.brokers[3].start()
		p.awaitISR(1, 2, 3)
		c.expectLogged(event.Repair, "Broker 3 copies orders-0 anew")
		p.expectOnlyKept(3)
	})
}

func TestALogMovesBetweenDirectoriesWhileInUse(t *testing.T) {
	simulate(t, 3, settings{"log.dirs": "/a,/b"}, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		c.alter(metadata.ClusterResource(), "replica.alter.log.dirs.io.max.bytes.per.second", "100000")
		synctest.Wait() // Until every broker has the rate.
		for range 20 {
			p.write(AcksAll, padded("x", 10_000))
		}
		c.expect(p.on(1).MoveTo("/c"), kerr.LogDirNotFound)
		for _, id := range []int32{1, 2} {
			target := map[string]string{"/a": "/b", "/b": "/a"}[p.on(id).Status().Dir]
			c.check(p.on(id).MoveTo(target))
			took := c.await("the move is done", func() bool {
				p.write(AcksAll, "y")
				return p.on(id).Status().MovingTo == ""
			})
			if dir := p.on(id).Status().Dir; dir != target || took < 1500*time.Millisecond {
				t.Errorf("after %v broker %d's log is in %s, want %s", took, id, dir, target)
			}
			p.write(AcksAll, "z")
		}
		p.awaitCopies()
	})
}
