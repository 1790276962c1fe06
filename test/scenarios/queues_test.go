package scenarios

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// A group's settings outlast the loss of every node. A partition that is added while a
// share group is away starts at its first record, though the group starts at the end (KAFKA-20742).
func TestAQueueKeepsItsSettingsAndSkipsNoAddedPartition(t *testing.T) {
	config := coordinated()
	config.Settings["share.coordinator.state.topic.num.partitions"] = "1"
	s := begin(t, config)
	s.createWide("jobs", 1)
	workers := ops.GroupResource("workers")
	testkit.Check(t, (&ops.Client{Any: s.client()}).AlterConfigs(s.ctx, ops.Edits{workers: {"share.delivery.count.limit": new("3")}}))
	first := s.client(kgo.ShareGroup("workers"), kgo.ConsumeTopics("jobs"))
	testkit.Eventually(t, func() error {
		described, _ := s.admin.DescribeShareGroupOffsets(s.ctx, "workers")
		at, known := described["workers"].Offsets.Lookup("jobs", 0)
		return differs("has started", []bool{known && at.StartOffset == 0}, true)
	})
	first.Close()

	grown, err := s.admin.UpdatePartitions(s.ctx, 2, "jobs")
	testkit.Check(t, errors.Join(err, grown.Error()))
	testkit.Eventually(t, func() error {
		// A client keeps its first metadata, which may come from a broker that is yet to hear of the partition.
		producer := s.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
		return producer.ProduceSync(s.ctx, &kgo.Record{Topic: "jobs", Partition: 1, Value: []byte("added")}).FirstErr()
	})
	s.Kill(1, 2, 3)
	s.Restart(1, 2, 3)

	second := s.client(kgo.ShareGroup("workers"), kgo.ConsumeTopics("jobs"))
	testkit.Check(t, differs("delivered", testkit.Poll(s.ctx, second, 1), "added"))
	entries, err := (&ops.Client{Any: second}).DescribeConfigs(s.ctx, workers)
	testkit.Check(t, err)
	if !slices.ContainsFunc(entries, func(e kmsg.DescribeConfigsResponseResourceConfig) bool {
		return e.Name == "share.delivery.count.limit" && *e.Value == "3"
	}) {
		t.Errorf("the group has lost its setting: %+v", entries)
	}
}
