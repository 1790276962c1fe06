package controller

import (
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

// cluster is a controller whose every decision is committed at once.
type cluster struct {
	testing.TB
	settings     *config.Node
	random       *rand.ChaCha8
	controller   *Controller
	image        *metadata.Image
	now          time.Time
	incarnations byte
	notes        []Note
}

func newCluster(tb testing.TB, settings map[string]string) *cluster {
	file := map[string]string{"log.dirs": "/data"}
	maps.Copy(file, settings)
	node, _, err := config.FromMap(file)
	if err != nil {
		tb.Fatal(err)
	}
	c := &cluster{TB: tb, settings: node, random: rand.NewChaCha8([32]byte{}), image: metadata.Empty(), now: time.Unix(1e9, 0)}
	c.takeOver()
	return c
}

func (c *cluster) takeOver() {
	c.controller = New(Options{Config: func() *config.Node { return c.settings }, Random: c.random})
	c.handle(TakeOver{ClusterID: "test"})
}

func (c *cluster) handle(e Event) Result {
	result := c.controller.Handle(c.image, e, c.now)
	for _, group := range result.Groups {
		c.image, _ = c.image.Apply(group)
	}
	c.notes = append(c.notes, result.Notes...)
	return result
}

func (c *cluster) admin(req kmsg.Request) kmsg.Response {
	req.SetVersion(req.MaxVersion())
	result := c.handle(Admin{Request: req})
	if result.Err != nil {
		c.Fatal(result.Err)
	}
	return result.Reply.(kmsg.Response)
}

func (c *cluster) epoch(broker int32) int64 {
	if b := c.image.Broker(broker); b != nil {
		return b.Epoch
	}
	return -1
}

// registration is what a new process of the broker sends after a crash.
func (c *cluster) registration(id int32) Register {
	e := Register{Registration: metadata.Registration{ID: id, MaxLevel: metadata.MaxLevel, Directories: map[string]string{"/data": "disk"}}, CleanEpoch: -1, Epoch: 1}
	e.InterBrokerListener, e.Endpoints = "IN", []metadata.Endpoint{{Listener: "IN", Host: "host", Port: 9090 + id}}
	if old := c.image.Broker(id); old != nil {
		e.Registration = old.Registration
	}
	c.incarnations++
	e.Incarnation[0] = c.incarnations
	return e
}

func (c *cluster) start(ids ...int32) {
	for _, id := range ids {
		c.handle(c.registration(id))
		c.handle(Unfence{id, c.epoch(id)})
	}
}

func (c *cluster) create(name string, partitions int32, factor int16) kmsg.CreateTopicsResponseTopic {
	req := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: partitions, ReplicationFactor: factor}}}
	return c.admin(req).(*kmsg.CreateTopicsResponse).Topics[0]
}

// proposal is the request that a partition's leader would send for a new ISR.
func (c *cluster) proposal(id metadata.PartitionID, isr []int32) *kmsg.AlterPartitionRequest {
	p := c.image.Partition(id)
	proposal := kmsg.AlterPartitionRequestTopicPartition{Partition: id.Index, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch}
	for _, member := range isr {
		proposal.NewEpochISR = append(proposal.NewEpochISR, kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{BrokerID: member, BrokerEpoch: c.epoch(member)})
	}
	return &kmsg.AlterPartitionRequest{BrokerID: p.Leader, BrokerEpoch: c.epoch(p.Leader), Topics: []kmsg.AlterPartitionRequestTopic{
		{TopicID: id.TopicID, Partitions: []kmsg.AlterPartitionRequestTopicPartition{proposal}},
	}}
}

func reassignment(topic string, index int32, target []int32) *kmsg.AlterPartitionAssignmentsRequest {
	return &kmsg.AlterPartitionAssignmentsRequest{AllowReplicationFactorChange: true, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
		{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: index, Replicas: target}}},
	}}
}

// setting sets one key, or deletes it if the value is empty.
func setting(r metadata.Resource, key, value string) *kmsg.IncrementalAlterConfigsRequest {
	op := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value}
	if value == "" {
		op.Op, op.Value = kmsg.IncrementalAlterConfigOpDelete, nil
	}
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: r.Type, ResourceName: r.Name, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{op}},
	}}
}

func TestAClusterThatHasOnlyItsIDIsFounded(t *testing.T) {
	c := newCluster(t, map[string]string{"min.insync.replicas": "2"})
	c.image, _ = metadata.Empty().Apply([]metadata.Record{&metadata.ClusterRecord{ID: "given"}})
	c.takeOver()
	if m := c.image; m.ClusterID != "given" || m.Level() != metadata.MaxLevel || m.DefaultMinISR() != 2 {
		t.Errorf("cluster %s is at level %d with min ISR %d", m.ClusterID, m.Level(), m.DefaultMinISR())
	}
}

// BenchmarkBrokerDeath fences one of 100 brokers that hold a million replicas,
// and includes encoding and applying the records.
func BenchmarkBrokerDeath(b *testing.B) {
	c := newCluster(b, map[string]string{})
	for id := range int32(100) {
		c.start(id)
	}
	for i := range 334 {
		if result := c.create("topic-"+list([]int32{int32(i)}), 1000, 3); result.ErrorCode != 0 {
			b.Fatal(*result.ErrorMessage)
		}
	}
	testutil.Benchmark(b, func() {
		image := c.image
		for _, group := range c.controller.Handle(image, Fence{7, c.epoch(7), "it died"}, c.now).Groups {
			metadata.Encode(group, metadata.MaxLevel)
			image, _ = image.Apply(group)
		}
	})
}
