package replica

import (
	"testing"
	"testing/synctest"
	"time"
)

// appendBatched appends a batch for a batcher to dispatch, and returns where its outcome will come.
func appendBatched(c *cluster, leader *Partition, batcher *AppendBatcher, value string) <-chan error {
	w, err := leader.Append(Write{Records: batchOf(nil, value), Acks: AcksAll, Batcher: batcher})
	c.check(err)
	return outcomeOf(leader, w, time.Minute)
}

func TestABatcherSendsABurstTogether(t *testing.T) {
	for _, config := range []settings{nil, {"flush.messages": "1"}} {
		simulate(t, 3, nil, func(t *testing.T, c *cluster) {
			p := c.orders(config)
			p.write(AcksAll, "a")
			synctest.Wait()
			var batcher AppendBatcher
			start := time.Now()
			first, second := appendBatched(c, p.leader(), &batcher, "b"), appendBatched(c, p.leader(), &batcher, "c")
			expectWaiting(t, first)
			batcher.Dispatch()
			c.check(<-first)
			c.check(<-second)
			// More than it can take goes without it.
			c.check(<-appendBatched(c, p.leader(), &batcher, padded("d", maxBatcherLoad)))
			if took := time.Since(start); took != 0 {
				t.Errorf("with %v, the writes waited %v for a timer", config, took)
			}
		})
	}
}

func TestAStuckBatcherDelaysOnlyItsOwnWrites(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p := c.orders(settings{"flush.messages": "1"})
		p.write(AcksAll, "a")
		synctest.Wait()
		c.check(<-appendBatched(c, p.leader(), new(AppendBatcher), "b"))
		synctest.Wait()
		appendBatched(c, p.leader(), new(AppendBatcher), "c")
		if took := p.write(AcksAll, "d"); took != 0 {
			t.Errorf("another's write waited %v", took)
		}
	})
}
