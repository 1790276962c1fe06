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

func TestASlowFlushHoldsUpNoOtherPartitionOfItsFetcher(t *testing.T) {
	simulate(t, 2, nil, func(t *testing.T, c *cluster) {
		const fsync = 20 * time.Millisecond
		synced := c.create("synced", 1, settings{"flush.messages": "1"}, 1, 2)[0]
		unsynced := c.create("unsynced", 1, settings{"flush.messages": "9223372036854775807"}, 1, 2)[0]
		synced.write(AcksAll, "first")
		unsynced.write(AcksAll, "first")
		c.brokers[2].slowSyncs(fsync)
		synced.write(AcksAll, "This shows that the disk is slow.")

		outcome := send(synced.on(1), AcksAll, batchOf(nil, "a"))
		time.Sleep(fsync / 2)
		if took := unsynced.write(AcksAll, "b"); took != 0 {
			t.Errorf("the write waited %v", took)
		}
		c.check(<-outcome)
	})
}

func TestALeaderThatDoesNotReadHoldsUpNoFlush(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		const fsync = 20 * time.Millisecond
		stuck := c.create("stuck", 1, settings{"flush.messages": "1"}, 1, 3)[0]
		other := c.create("other", 1, settings{"flush.messages": "1"}, 2, 3)[0]
		stuck.write(AcksAll, "first")
		other.write(AcksAll, "first")
		c.brokers[3].slowSyncs(fsync)
		other.write(AcksAll, "This shows that the disk is slow.")

		outcome := send(stuck.on(1), AcksAll, batchOf(nil, "a"))
		time.Sleep(fsync / 2)
		replica := stuck.on(3)
		replica.mu.Lock()
		fetcher := replica.follower.fetcher
		replica.mu.Unlock()
		fetcher.mu.Lock()
		conn := fetcher.serving
		fetcher.mu.Unlock()
		conn.sending.Lock() // As a sender does that waits for room in the socket.
		if took := other.write(AcksAll, "b"); took > 2*fsync {
			t.Errorf("the write took %v", took)
		}
		expectWaiting(t, outcome)
		conn.sending.Unlock()
		if start := time.Now(); <-outcome != nil || time.Since(start) != 0 {
			t.Error("the acknowledgement was not sent as soon as it could be")
		}
	})
}
