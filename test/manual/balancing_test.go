//go:build unix

package manual

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// balancing has one cluster of real processes gain a broker and lose another, under a producer.
func balancing(r *reader) {
	f := r.newFleet(4)
	for id := 1; id <= 4; id++ {
		f.edit(id, "process.roles=broker\nlisteners=PLAINTEXT://k1:9092\ncontroller.listener.names=CONTROLLER\n"+
			"controller.quorum.voters=1@k1:9093\nleader.imbalance.check.interval.seconds=1")
	}
	f.edit(1, "process.roles=broker,controller\nlisteners=PLAINTEXT://k1:9092,CONTROLLER://k1:9093")
	r.bootstrap = f.addresses(9092)[0]
	for _, node := range []*job{f.launch(1), f.launch(2), f.launch(3)} {
		node.await(ready)
	}
	p := r.produce("payments", f.addresses(9092))
	defer p.cancel()

	// The counts are even, and broker 3 has next to no bytes.
	r.run("tidemark topics --create --topic orders --replica-assignment 1:2,2:1,1:2,2:3,3:1,3:1,3:2,1:3,2:1")
	for _, partition := range []int{0, 1, 2} {
		r.run(fmt.Sprintf("seq -f %%01000g 1200 | tidemark produce --topic orders --compression-codec none --partition %d", partition))
	}
	r.until("tidemark rebalance --dry-run", " bytes\n")
	r.upTo("tidemark configs")
	r.until("tidemark rebalance --dry-run", "No replica needs to move")
	p.awaitWrite()

	r.run("tidemark topics --create --topic invoices --partitions 6")
	r.through("tidemark configs")
	f.launch(4).await(ready)
	r.awaitReplicas(4, "its share", func(count int) bool { return count >= 7 })
	p.awaitWrite()

	f.kill(3)
	r.awaitReplicas(3, "none", func(count int) bool { return count == 0 })
	f.nodes[1].await("automatic balancing replaces the replica of broker 3, which stays down")
	r.through("tidemark decommission")
	for len(r.left) > 0 {
		r.next()
	}
	r.run("tidemark status")
	p.stop()
	r.await("tidemark configs --describe --entity-type topics", func(result testkit.Result) error {
		if result.Exit != 0 || strings.Contains(result.Stdout, "throttled") {
			return errors.New("a throttle may be left")
		}
		return nil
	})
}

// awaitReplicas waits until a broker's number of replicas passes a test.
func (r *reader) awaitReplicas(id int32, want string, ok func(count int) bool) {
	r.await("tidemark status --json", func(result testkit.Result) error {
		var view cluster.View
		if err := json.Unmarshal([]byte(result.Stdout), &view); err != nil {
			return err
		}
		if b := view.Broker(id); b == nil || !ok(b.Replicas) {
			return fmt.Errorf("broker %d should have %s", id, want)
		}
		return nil
	})
}
