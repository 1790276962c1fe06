//go:build interop

package mirror_test

import (
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit/rig"
)

func TestMoveFromKafka(t *testing.T) {
	kafka, err := rig.Kafka(t.Context())
	rig.Check(t, err)
	properties := quickCleaner()
	properties["group.initial.rebalance.delay.ms"] = "0"
	properties["offsets.topic.num.partitions"], properties["transaction.state.log.num.partitions"] = "1", "1"
	from := at(t, rig.StartProgram(t, kafka, rig.Options{Nodes: 1, Properties: properties}).Addrs())
	move(t, from)
	mirror(single(t), from).exits(1, "the target is not a Tidemark cluster")
}
