package quorum_test

import (
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/controller"
)

// The answers that are still on their way say nothing of the heartbeats sent since.
func TestLateAnswersDoNotExtendTheLeaseBesideTheController(t *testing.T) {
	running(t, 3, func(c *cluster) {
		time.Sleep(2 * time.Second)
		first := c.leader()
		n, others := c.nodes[first], c.others(first)
		for delay := 100 * time.Millisecond; delay <= 900*time.Millisecond; delay += 100 * time.Millisecond {
			for _, id := range others {
				c.net.SetDelay(c.nodes[id].host, n.host, delay)
			}
			time.Sleep(500 * time.Millisecond)
		}
		for _, id := range others {
			c.net.Block(n.host, c.nodes[id].host)
		}
		time.Sleep(750 * time.Millisecond)
		for range 200 {
			if n.client.Leased(time.Now()) {
				c.t.Fatal("the lease goes on more than 750 ms after the others last heard the controller")
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
}

// The controller has decided to fence the broker, and its disk is slow to commit that.
func TestAHeartbeatThatComesTooLateRenewsNoLease(t *testing.T) {
	running(t, 1, func(c *cluster) {
		n := c.define(2, "broker")
		c.startReady(2)
		time.Sleep(2 * time.Second)
		committing := make(chan struct{}, 1)
		c.nodes[1].disk.SetHook(func(op vfs.Op) error {
			if op.Kind == vfs.OpSync {
				c.nodes[1].disk.SetHook(nil)
				committing <- struct{}{}
				time.Sleep(500 * time.Millisecond)
			}
			return nil
		})
		c.net.Pause(n.host)
		<-committing
		c.net.Resume(n.host)
		time.Sleep(400 * time.Millisecond)
		c.net.Pause(n.host)
		time.Sleep(110 * time.Millisecond)
		if n.client.Leased(time.Now()) {
			c.t.Error("the broker has a lease, although its fencing is committed")
		}
	})
}

// The first commit fences the broker, and the second moves the rest of its leaderships.
func TestAFencingOfSeveralCommitsRenewsNoLeaseBetweenThem(t *testing.T) {
	running(t, 1, func(c *cluster) {
		n := c.define(2, "broker")
		c.startReady(2)
		c.create(1, "t", 3*controller.MaxGroup/2, 2)
		time.Sleep(2 * time.Second)
		c.nodes[1].disk.SetHook(func(op vfs.Op) error {
			if op.Kind == vfs.OpSync {
				time.Sleep(500 * time.Millisecond)
			}
			return nil
		})
		c.net.Pause(n.host)
		c.eventually(2*time.Second, "the first commit", c.seenBy([]int32{1}, fenced(2)))
		first := c.nodes[1].image.Load()
		c.net.Resume(n.host)
		time.Sleep(300 * time.Millisecond)
		c.net.Pause(n.host)
		c.eventually(time.Second, "the second commit", func() bool { return c.nodes[1].image.Load() != first })
		if n.client.Leased(time.Now()) {
			c.t.Error("the broker has a lease, although it has missed elections")
		}
		c.nodes[1].disk.SetHook(nil)
	})
}
