//go:build interop

package mirror_test

import (
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestMoveFromKafka(t *testing.T) {
	kafka, err := testkit.Kafka(t.Context())
	testkit.Check(t, err)
	properties := quickCleaner()
	properties["group.initial.rebalance.delay.ms"] = "0"
	properties["offsets.topic.num.partitions"], properties["transaction.state.log.num.partitions"] = "1", "1"
	from := at(t, testkit.Start(t, testkit.Options{Program: kafka, Nodes: 1, Properties: properties}).Addrs())
	move(t, from)
	mirror(single(t), from).exits(1, "the target is not a Tidemark cluster")
}
