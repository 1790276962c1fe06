package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// Leased holds until the test ends it. The simulation in test/sim has the real lease.
func (b *broker) Leased(now time.Time) bool {
	end := b.leaseEnd.Load()
	return end == nil || now.Before(*end)
}

func TestAWriteThatOutlastsTheLeaseIsNotAcknowledged(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p, old := c.orders(nil), c.brokers[1]
		p.write(AcksAll, "a")
		old.leaseEnd.Store(new(time.Now().Add(time.Second)))
		release, outcome := old.hang("/"), make(chan error, 1)
		go func() { outcome <- <-send(p.on(1), 1, batchOf(nil, "slow")) }()
		synctest.Wait()
		old.set(&old.metadataPaused, true)
		old.depose()
		time.Sleep(2 * time.Second)
		p.write(AcksAll, "b")

		release()
		expectWaiting(t, outcome)
		old.set(&old.metadataPaused, false)
		c.expect(<-outcome, kerr.NotLeaderForPartition)
		p.awaitCopies()
		p.expectVisible("a b")
	})
}

func TestAReplacedLeaderReportsNoGapInASequence(t *testing.T) {
	simulate(t, 3, nil, func(_ *testing.T, c *cluster) {
		p, old := c.orders(nil), c.brokers[1]
		write := func(to *Partition, sequence int32) error {
			return <-send(to, AcksAll, batchOf(&batch.Producer{ID: 7, Sequence: sequence}, "a"))
		}
		c.check(write(p.on(1), 0))
		c.expect(write(p.on(1), 2), kerr.OutOfOrderSequenceNumber)

		old.leaseEnd.Store(new(time.Now()))
		old.set(&old.metadataPaused, true)
		old.depose()
		time.Sleep(2 * time.Second)
		c.check(write(p.leader(), 1))
		c.expect(write(p.on(1), 2), kerr.NotLeaderForPartition)
		c.check(write(p.leader(), 2))
	})
}
