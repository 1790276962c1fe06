package replica

import (
	"fmt"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// outlastAbsence lets the longest absence pass that tombstones wait for.
func (p part) outlastAbsence() {
	time.Sleep(minAbsence)
	p.churn()
}

// expectOnlyKept checks that a replica has the key "kept", and no trace of the deleted key "gone".
func (p part) expectOnlyKept(id int32) {
	p.c.t.Helper()
	if p.mentions(id, "gone") || !p.mentions(id, "kept=1") {
		p.c.t.Errorf("broker %d holds %q", id, p.values(p.bytes(p.on(id))))
	}
}

func TestTombstonesDoNotPileUpWhileAReplicaIsAway(t *testing.T) {
	simulate(t, 3, quiet(), func(t *testing.T, c *cluster) {
		p := c.orders(compacted())
		p.write(AcksAll, "gone=1", "kept=1")
		c.brokers[3].stop()
		p.write(AcksAll, "gone=")
		p.outlastAbsence()
		if p.mentions(1, "gone") || p.mentions(2, "gone") {
			t.Fatalf("after an hour the leader holds %q", p.values(p.bytes(p.on(1))))
		}
		c.brokers[3].start()
		p.awaitISR(1, 2, 3)
		c.expectLogged(event.Repair, "Broker 3 copies orders-0 anew")
		p.expectOnlyKept(3)
	})
}

func TestTombstonesWaitForAReplicaThatMayLead(t *testing.T) {
	simulate(t, 2, quiet(), func(t *testing.T, c *cluster) {
		s := compacted()
		s["min.insync.replicas"] = "2"
		p := c.create("orders", 1, s, 1, 2)[0]
		p.write(AcksAll, "gone=1", "gone=")
		time.Sleep(2 * time.Second)
		p.write(AcksAll, "next=1")
		c.brokers[2].stop()
		time.Sleep(2 * minAbsence)
		if p.mentions(1, "gone=1") || !p.mentions(1, "gone=") {
			t.Errorf("with eligible replicas %v, the leader holds %q", p.state().ELR, p.values(p.bytes(p.on(1))))
		}
	})
}

func TestAnElectableReplicaOnAnOlderVolumeRevivesNoKey(t *testing.T) {
	simulate(t, 2, quiet(), func(_ *testing.T, c *cluster) {
		p, b := c.create("orders", 1, compacted(), 1, 2)[0], c.brokers[2]
		p.write(AcksAll, "gone=1", "kept=1")
		older := b.disk.Clone()
		p.write(AcksAll, "gone=")
		p.churn()
		b.kill()
		b.disk = older
		b.start()
		p.awaitISR(1, 2)
		p.expectOnlyKept(2)
	})
}

func TestACopyRemembersThatTombstonesAreGone(t *testing.T) {
	simulate(t, 4, quiet(), func(t *testing.T, c *cluster) {
		p := c.create("orders", 1, compacted(), 1, 2, 3)[0]
		p.write(AcksAll, "gone=1", "kept=1")
		c.brokers[3].stop()
		p.write(AcksAll, "gone=")
		p.outlastAbsence()
		p.reassign(4, 1, 2, 3)
		p.awaitISR(1, 2, 4)
		purged := p.on(1).log.Purged()
		c.brokers[4].stop()
		c.brokers[4].start()
		if got := p.on(4).log.Purged(); purged == 0 || got < purged {
			t.Errorf("tombstones are gone below offset %d, and the restarted copy says %d", purged, got)
		}
	})
}

func TestARetryIsKnownToALeaderThatNeverHeldItsBatch(t *testing.T) {
	removals := map[string]struct {
		settings settings
		remove   func(part)
	}{
		"deleted": {nil, func(p part) {
			_, err := p.leader().DeleteRecords(p.c.t.Context(), 3)
			p.c.check(err)
		}},
		"deleted up to the middle of a batch": {nil, func(p part) {
			_, err := p.leader().DeleteRecords(p.c.t.Context(), 4)
			p.c.check(err)
		}},
		"compacted": {compacted(), part.churn},
	}
	for name, tc := range removals {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, quiet(), func(t *testing.T, c *cluster) {
				p := c.create("orders", 1, tc.settings, 1, 2)[0]
				numbered := func(sequence int32) []byte {
					return batchOf(&batch.Producer{ID: 7, Sequence: sequence}, fmt.Sprint("key=", sequence))
				}
				for sequence := range int32(3) {
					c.check(<-send(p.leader(), AcksAll, numbered(sequence)))
				}
				c.check(<-send(p.leader(), AcksAll, batchOf(nil, "key=later", "other=1")))
				tc.remove(p)
				p.reassign(3, 2)
				p.awaitISR(2, 3)
				c.brokers[3].stop()
				c.brokers[3].start()
				p.awaitISR(2, 3)
				c.brokers[2].stop()
				c.await("the new replica leads", func() bool { return p.on(3).Status().Role == status.Leader })
				for sequence := range int32(3) {
					if at, err := p.on(3).Append(Write{Records: numbered(sequence), Acks: 1}); err != nil || at.Base != int64(sequence) {
						t.Errorf("the retry of the batch at offset %d got offset %d and error %v", sequence, at.Base, err)
					}
				}
			})
		})
	}
}
