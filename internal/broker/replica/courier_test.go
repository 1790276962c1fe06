package replica

import (
	"testing"
	"testing/synctest"
	"time"
)

// carried appends a batch for a courier to pass on, and returns where its outcome will come.
func carried(c *cluster, leader *Partition, courier *Courier, value string) <-chan error {
	w, err := leader.Append(Write{Records: batchOf(nil, value), Acks: AcksAll, Courier: courier})
	c.check(err)
	return outcomeOf(leader, w, time.Minute)
}

func TestACourierPassesOnABurst(t *testing.T) {
	for _, config := range []settings{nil, {"flush.messages": "1"}} {
		simulate(t, 3, nil, func(t *testing.T, c *cluster) {
			p := c.orders(config)
			p.write(AcksAll, "a")
			synctest.Wait()
			var courier Courier
			start := time.Now()
			first, second := carried(c, p.leader(), &courier, "b"), carried(c, p.leader(), &courier, "c")
			expectWaiting(t, first)
			courier.Deliver()
			c.check(<-first)
			c.check(<-second)
			// More than it can carry goes without it.
			c.check(<-carried(c, p.leader(), &courier, padded("d", maxCarried)))
			if took := time.Since(start); took != 0 {
				t.Errorf("with %v, the writes waited %v for a timer", config, took)
			}
		})
	}
}

func TestAStuckCourierDelaysOnlyItsOwnWrites(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p := c.orders(settings{"flush.messages": "1"})
		p.write(AcksAll, "a")
		synctest.Wait()
		c.check(<-carried(c, p.leader(), new(Courier), "b"))
		synctest.Wait()
		carried(c, p.leader(), new(Courier), "c")
		if took := p.write(AcksAll, "d"); took != 0 {
			t.Errorf("another's write waited %v", took)
		}
	})
}
