package inspect

import (
	"testing"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func TestAGroupForEachPartitionDoesNotCostTheirSquare(t *testing.T) {
	topic := &cluster.Topic{Name: "orders"}
	var groups []status.Group
	for i := range int32(100) {
		topic.Partitions = append(topic.Partitions, &cluster.Partition{PartitionID: cluster.PartitionID{Topic: "orders", Partition: i}})
		groups = append(groups, status.Group{Commits: []status.Commit{{Topic: "orders", Partition: i}}})
	}
	addUncommitted(&cluster.View{Topics: []*cluster.Topic{topic}}, groups, 150)
	for i, g := range groups {
		if whole := i < 2; whole != (g.Problem == "") || len(g.Commits) != map[bool]int{true: 100, false: 1}[whole] {
			t.Fatalf("group %d has %d partitions, and the problem %q", i, len(g.Commits), g.Problem)
		}
	}
}
