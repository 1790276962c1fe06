package console

import (
	"errors"
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// queueMetrics returns the metrics of a broker with a share group at work.
func queueMetrics(t *testing.T) string {
	addr := testutil.Address(t)
	cluster := tidemarktest.Start(t, tidemarktest.Config{Brokers: 1, Settings: map[string]string{
		"offsets.topic.num.partitions": "1", "share.coordinator.state.topic.num.partitions": "1", "tidemark.http.listen": addr,
	}})
	site := site{t: t, base: "http://" + addr, client: new(http.Client)}
	u := connect(t, cluster.Addrs())
	testkit.CreateTopic(t, u.admin, "orders", 1, 1)
	u.write(&kgo.Record{Topic: "orders"}, &kgo.Record{Topic: "orders"}, &kgo.Record{Topic: "orders"})
	workOnOrders(t, cluster.Addrs())
	const labels = `{group="workers",topic="orders"} `
	return site.await("/metrics", ok, "tidemark_queue_backlog_records"+labels+"2", "tidemark_queue_in_flight_records"+labels+"1",
		"tidemark_queue_redeliveries_total"+labels+"1", "tidemark_queue_dead_letters_total"+labels+"1").body
}

// workOnOrders has a share group reject the first of three records, and hold the second for the second time.
func workOnOrders(t *testing.T, addrs []string) {
	client, ctx := testkit.Connect(t, addrs, testkit.Quick()...), testkit.Context(t)
	admin := kadm.NewClient(client)
	testkit.CreateTopic(t, admin, "dlq.workers", 1, 1, "errors.deadletterqueue.group.enable=true")
	_, err := client.Request(ctx, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "workers",
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "errors.deadletterqueue.topic.name", Value: new("dlq.workers")}},
	}}})
	testkit.Check(t, err)
	testkit.Eventually(t, func() error {
		altered, err := admin.AlterShareGroupOffsets(ctx, "workers", kadm.OffsetsList{{Topic: "orders"}}.Offsets())
		return errors.Join(err, altered.Error())
	})
	topics, err := admin.ListTopics(ctx, "orders")
	testkit.Check(t, err)
	fetch := &kmsg.ShareFetchRequest{
		GroupID: new("workers"), MemberID: new("m"), MaxWaitMillis: 30_000, MaxBytes: 1 << 20, MaxRecords: 2, ShareAcquireMode: 1,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: topics["orders"].ID, Partitions: make([]kmsg.ShareFetchRequestTopicPartition, 1)}},
	}
	for range 2 {
		reply, err := fetch.RequestWith(ctx, client.Broker(1))
		testkit.Check(t, err)
		testkit.Check(t, kerr.ErrorForCode(reply.ErrorCode))
		fetch.ShareSessionEpoch, fetch.MaxRecords = 1, 1
		fetch.Topics[0].Partitions[0].AcknowledgementBatches = []kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{
			{LastOffset: 1, AcknowledgeTypes: []int8{int8(kgo.AckReject), int8(kgo.AckRelease)}},
		}
	}
}
