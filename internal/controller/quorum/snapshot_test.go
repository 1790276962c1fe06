package quorum_test

import (
	"fmt"
	"testing"
	"time"
)

func TestASnapshotLargerThanARequestReachesAController(t *testing.T) {
	const limit = 32 << 10
	simulate(t, 3, func(c *cluster) {
		c.settings["socket.request.max.bytes"] = fmt.Sprint(limit)
		c.startReady(1, 2, 3)
		c.kill(3)
		c.leader()
		for i := range 40 {
			c.create(1, fmt.Sprint("t", i), 300, 1)
		}
		if size := len(c.nodes[1].store.Image().EncodeSnapshot()); size < 2*limit {
			t.Fatalf("the snapshot has only %d bytes", size)
		}
		c.start(3)
		c.eventually(5*time.Second, "the snapshot arrives", func() bool { return c.nodes[3].store.Image().Topic("t39") != nil })
	})
}
