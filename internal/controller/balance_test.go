package controller

import (
	"testing"
)

func TestAPlanFromTheBackgroundMovesOnlyWhatHasNotChanged(t *testing.T) {
	for name, tc := range map[string]struct {
		meanwhile func(*cluster)
		moves     bool
	}{
		"nothing happens":      {func(*cluster) {}, true},
		"the new broker dies":  {func(c *cluster) { c.handle(Fence{2, c.epoch(2), "it died"}) }, false},
		"the topic is deleted": {func(c *cluster) { c.image, _ = c.image.Apply(c.image.RemoveTopic(c.image.Topic("t").ID)) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, map[string]string{"tidemark.auto.replica.rebalance.enable": "true"})
			var plans []Event
			c.controller.options.Background = func(compute func() Event) { plans = append(plans, compute()) }
			c.start(1)
			c.create("t", 4, 1)
			c.start(2)
			for range 2 {
				c.now = c.now.Add(c.settings.Replication.ImbalanceCheckInterval)
				c.handle(Tick{})
			}
			if len(plans) != 1 || c.image.NumReplicas(2) > 0 {
				t.Fatalf("%d plans were begun, and %d replicas moved before any ended", len(plans), c.image.NumReplicas(2))
			}
			tc.meanwhile(c)
			c.handle(plans[0])
			if moved := c.image.NumReplicas(2); moved > 0 != tc.moves {
				t.Errorf("%d replicas moved", moved)
			}
		})
	}
}
