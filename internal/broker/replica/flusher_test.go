package replica

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAFollowerOnAFastDiskSendsOneRequestForAWrite(t *testing.T) {
	simulate(t, 2, nil, func(t *testing.T, c *cluster) {
		p := c.create("orders", 1, settings{"flush.messages": "1"}, 1, 2)[0]
		p.write(AcksAll, "first")
		c.brokers[2].slowSyncs(fastFlush / 2)
		synctest.Wait()
		before := c.brokers[1].requests.Load()
		for range 10 {
			p.write(AcksAll, "next")
		}
		if got := c.brokers[1].requests.Load() - before; got != 10 {
			t.Errorf("ten writes took %d requests", got)
		}
	})
}

const slowFsync = 20 * time.Millisecond

// midFlush returns a write to p that broker 3, whose disk it makes slow, has half flushed.
func midFlush(p, other part) <-chan error {
	p.write(AcksAll, "first")
	other.write(AcksAll, "first")
	p.c.brokers[3].slowSyncs(slowFsync)
	p.write(AcksAll, "This shows that the disk is slow.")
	outcome := send(p.leader(), AcksAll, batchOf(nil, "a"))
	time.Sleep(slowFsync / 2)
	return outcome
}

func TestASlowFlushHoldsUpNoOtherPartitionOfItsFetcher(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		unsynced := c.create("unsynced", 1, settings{"flush.messages": "9223372036854775807"}, 1, 3)[0]
		outcome := midFlush(c.create("synced", 1, settings{"flush.messages": "1"}, 1, 3)[0], unsynced)
		if took := unsynced.write(AcksAll, "b"); took != 0 {
			t.Errorf("the write waited %v", took)
		}
		c.check(<-outcome)
	})
}

func TestALeaderThatDoesNotReadHoldsUpNoFlush(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		stuck := c.create("stuck", 1, settings{"flush.messages": "1"}, 1, 3)[0]
		other := c.create("other", 1, settings{"flush.messages": "1"}, 2, 3)[0]
		outcome := midFlush(stuck, other)
		replica := stuck.on(3)
		replica.mu.Lock()
		fetcher := replica.follower.fetcher
		replica.mu.Unlock()
		fetcher.mu.Lock()
		conn := fetcher.serving
		fetcher.mu.Unlock()
		conn.sending.Lock() // As a sender does that waits for room in the socket.
		if took := other.write(AcksAll, "b"); took > 2*slowFsync {
			t.Errorf("the write took %v", took)
		}
		expectWaiting(t, outcome)
		conn.sending.Unlock()
		if start := time.Now(); <-outcome != nil || time.Since(start) != 0 {
			t.Error("the acknowledgement was not sent as soon as it could be")
		}
	})
}
