package quorum_test

import (
	"testing"
	"time"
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
