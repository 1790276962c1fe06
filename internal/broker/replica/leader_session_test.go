package replica

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/broker/replica/isr"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

func TestOnlyChangedPartitionsTravel(t *testing.T) {
	simulate(t, 2, nil, func(t *testing.T, c *cluster) {
		parts, leader := c.create("orders", 5000, nil, 1, 2), c.brokers[1]
		time.Sleep(time.Second)
		count := func(during func()) (requests, fetches int64) {
			requests, fetches = leader.requests.Load(), leader.fetches.Load()
			during()
			synctest.Wait()
			return leader.requests.Load() - requests, leader.fetches.Load() - fetches
		}
		if requests, fetches := count(func() { time.Sleep(time.Minute) }); requests > 61 || fetches != 0 {
			t.Errorf("an idle minute took %d requests with %d fetches", requests, fetches)
		}
		time.Sleep(time.Millisecond)
		if requests, fetches := count(func() { parts[4999].write(AcksAll, "a", "b", "c") }); requests != 3 || fetches != 3 {
			t.Errorf("three writes took %d requests with %d fetches", requests, fetches)
		}
		if took := c.await("the follower learns of the commit", func() bool { return parts[4999].on(2).Status().HighWatermark == 3 }); took > time.Second {
			t.Errorf("the follower learnt of the commit after %v", took)
		}
	})
}

func TestABusyPartitionIsQueuedOnceForItsHighWatermark(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		for range 20 {
			p.write(AcksAll, "a")
			synctest.Wait()
		}
		if queued := len(p.leader().remotes.list[0].session.lazy); queued != 1 {
			t.Errorf("it is queued %d times", queued)
		}
	})
}

func TestABacklogStarvesNoOtherPartition(t *testing.T) {
	small := settings{"replica.fetch.response.max.bytes": "1000", "replica.fetch.max.bytes": "1000"}
	simulate(t, 2, small, func(t *testing.T, c *cluster) {
		parts := c.create("orders", 3, nil, 1, 2)
		parts[0].awaitCopies()
		c.net.SetDelay("b1", "b2", time.Millisecond)
		for range 100 {
			parts[0].write(1, padded("backlog", 2000))
			parts[1].write(1, padded("backlog", 2000))
		}
		if took := parts[2].write(AcksAll, "urgent"); took > 4*time.Millisecond {
			t.Errorf("the write waited %v for its turn", took)
		}
		parts[0].awaitCopies()
	})
}

func TestCopyingResumesAfterALostConnection(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		for range 3 {
			time.Sleep(5 * time.Second)
			c.net.Cut("b1", "b2")
			if took := p.write(AcksAll, "a"); took > firstRedial {
				t.Errorf("the write took %v", took)
			}
		}
		p.awaitCopies()
	})
}

func TestCatchingUpKeepsToTheThrottle(t *testing.T) {
	for _, side := range []string{"leader", "follower"} {
		simulate(t, 3, nil, func(t *testing.T, c *cluster) {
			const rate, batches, size = 100_000, 50, 10_000
			throttledTopic := settings{"min.insync.replicas": "1", side + ".replication.throttled.replicas": "*"}
			parts := append(c.create("one", 2, throttledTopic, 1), c.create("two", 2, throttledTopic, 2)...)
			if side == "leader" {
				parts = append(parts[:2], c.create("three", 2, throttledTopic, 1)...)
			}
			c.alter(metadata.ClusterResource(), side+".replication.throttled.rate", "100000")
			for _, p := range parts {
				for range batches {
					p.write(1, padded("x", size))
				}
			}
			start := time.Now()
			for _, p := range parts {
				p.reassign(p.state().Leader, 3)
			}
			for _, p := range parts {
				p.awaitISR(p.state().Leader, 3)
			}
			got := float64(len(parts)*batches*size) / time.Since(start).Seconds()
			if got < 0.95*rate || got > 1.05*rate {
				t.Errorf("the %s's throttle of %d let %.0f bytes a second through", side, rate, got)
			}
			synctest.Wait()
			if took := parts[0].write(AcksAll, padded("x", 5*rate), "y"); took != 0 {
				t.Errorf("a follower in sync was throttled for %v", took)
			}
		})
	}
}

// fakeFollower speaks to broker 1 as broker 2 might.
type fakeFollower struct {
	c      *cluster
	conn   *wire.Duplex
	header requestHeader
}

func (c *cluster) fakeFollower() *fakeFollower {
	client, err := wire.Dialer{Network: c.net.Host("fakeFollower")}.Dial(c.t.Context(), "b1:9092")
	c.check(err)
	c.t.Cleanup(client.Close)
	return &fakeFollower{c, client.Duplex(), requestHeader{
		broker: 2, brokerEpoch: c.brokers[2].epoch, maxWait: time.Hour, maxBytes: 1, partitionBytes: 1, throttleBytes: 1,
	}}
}

func (i *fakeFollower) send(v version, body []byte) {
	i.conn.BeginSend(replicateKey, int16(v), body)
	i.c.check(i.conn.Finish())
}

func (i *fakeFollower) fetch(a fetchRequest) {
	i.send(lockstep, a.appendTo(i.header.appendTo(nil, lockstep), lockstep))
	synctest.Wait()
}

func TestOnlyASoundFetchAcknowledges(t *testing.T) {
	simulate(t, 2, nil, func(t *testing.T, c *cluster) {
		p := c.create("orders", 1, nil, 1, 2)[0]
		p.awaitCopies()
		c.blockReplication(1, 2)
		outcome := send(p.leader(), AcksAll, batchOf(nil, "a"))
		c.fakeFollower().fetch(fetchRequest{id: p.id, serial: 500})
		sound := fetchRequest{id: p.id, serial: 1000, Position: isr.Position{End: 1}}
		for _, spoil := range []func(*requestHeader, *fetchRequest){
			func(_ *requestHeader, a *fetchRequest) { a.serial = 1 },
			func(t *requestHeader, _ *fetchRequest) { t.brokerEpoch-- },
			func(t *requestHeader, _ *fetchRequest) { t.broker = 9 },
			func(_ *requestHeader, a *fetchRequest) { a.leaderEpoch++ },
			func(_ *requestHeader, a *fetchRequest) { a.lastEpoch++ },
			func(_ *requestHeader, a *fetchRequest) { a.End++ },
		} {
			i, a := c.fakeFollower(), sound
			spoil(&i.header, &a)
			i.fetch(a)
			expectWaiting(t, outcome)
		}
		c.fakeFollower().fetch(sound)
		c.check(<-outcome)
	})
}

func TestResponsesKeepToTheClusterLevel(t *testing.T) {
	for _, level := range []int16{1, metadata.Level2} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t, 2, nil, level)
			p := c.create("orders", 1, nil, 1, 2)[0]
			c.check(<-send(p.leader(), AcksAll, batchOf(&batch.Producer{ID: 7}, "a")))
			p.write(AcksAll, "b")
			_, err := p.leader().DeleteRecords(t.Context(), 1)
			c.check(err)
			fetchFrom := func(offset int64) fetchResponse {
				f := c.fakeFollower()
				f.fetch(fetchRequest{id: p.id, serial: uint64(1000 + offset), lastEpoch: -1, Position: isr.Position{End: offset}})
				_, rest, body, err := f.conn.Receive()
				c.check(err)
				header := make([]byte, lockstep.fetchResponseSize())
				_, err = io.ReadFull(body, header)
				c.check(err)
				resp, err := readFetchResponse(header, rest-len(header), lockstep)
				c.check(err)
				return resp
			}
			producers, epoch := fetchFrom(0).length > 0, fetchFrom(1).flags&oneEpoch != 0
			if want := level == metadata.Level2; producers != want || epoch != want {
				t.Errorf("at level %d, producer state is sent: %t; the batches' epoch: %t", level, producers, epoch)
			}
		})
	}
}

func TestAMalformedRequestClosesOnlyItsConnection(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		size := streaming.headerSize() // The last body is a receipt for responses that were never sent.
		for _, body := range [][]byte{nil, make([]byte, size), bytes.Repeat([]byte{1}, size+1), bytes.Repeat([]byte{1}, size)} {
			i := c.fakeFollower()
			i.send(streaming, body)
			if _, _, _, err := i.conn.Receive(); err == nil {
				t.Errorf("a request of %d bytes was answered", len(body))
			}
		}
		p.write(AcksAll, "a")
	})
}

// A partition that moves to another directory changes to that one's connection,
// which may be the older.
func TestTheLatestFetchWinsOnWhicheverConnection(t *testing.T) {
	older, newer := &fetchSession{broker: 2}, &fetchSession{broker: 2}
	list, _ := recordFetch(nil, newer, 1, fetchRequest{serial: 7})
	list, _ = recordFetch(list, older, 1, fetchRequest{serial: 9})
	list, _ = recordFetch(list, newer, 1, fetchRequest{serial: 8})
	list, _ = recordFetch(list, newer, 1, fetchRequest{})
	if len(list) != 1 || list[0].session != older || list[0].fetch.serial != 9 {
		t.Errorf("the leader keeps %+v", list)
	}
}
