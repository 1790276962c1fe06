//go:build interop

package interop

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// cluster is a running cluster, with an admin client.
type cluster struct {
	*testkit.Cluster
	t      *testing.T
	direct *kgo.Client
	admin  *kadm.Client
}

// smallInternalTopics saves most of the work of starting a cluster and of each failover.
func smallInternalTopics() map[string]string {
	return map[string]string{"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3"}
}

func start(t *testing.T, opts testkit.Options) *cluster {
	c := &cluster{Cluster: testkit.Start(t, opts), t: t}
	c.direct = c.Connect(c.t, kgo.MetadataMinAge(10*time.Millisecond))
	c.admin = kadm.NewClient(c.direct)
	return c
}

func (c *cluster) createTopic(name string, partitions int32) {
	testkit.CreateTopic(c.t, c.admin, name, partitions, -1)
	testkit.Check(c.t, c.AwaitInSync(testkit.Context(c.t), name))
}

// in returns the cluster for a subtest, which may not fail its parent.
func (c cluster) in(t *testing.T) *cluster {
	c.t = t
	return &c
}

// leader returns the node that leads a topic's first partition.
func (c *cluster) leader(topic string) (leader *testkit.Node) {
	request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
	testkit.Eventually(c.t, func() error {
		reply, err := request.RequestWith(c.t.Context(), c.direct)
		if err != nil {
			return err
		}
		for _, p := range reply.Topics[0].Partitions {
			if p.Partition == 0 && p.Leader > 0 {
				leader = c.Node(p.Leader)
				return nil
			}
		}
		return errors.New(topic + " has no leader")
	})
	return leader
}

func (c *cluster) restart(n *testkit.Node) {
	testkit.Check(c.t, n.Start())
	testkit.Check(c.t, c.AwaitInSync(testkit.Context(c.t)))
}

// records returns all that a topic holds.
func (c *cluster) records(topic string) (all []*kgo.Record) {
	ctx, client := testkit.Context(c.t), c.Connect(c.t, kgo.ConsumeTopics(topic))
	for want := c.size(topic); int64(len(all)) < want; {
		fetches := client.PollFetches(ctx)
		testkit.Check(c.t, fetches.Err())
		all = append(all, fetches.Records()...)
	}
	return all
}

// size returns the sum of a topic's end offsets.
func (c *cluster) size(topic string) (sum int64) {
	testkit.Eventually(c.t, func() error {
		ends, err := c.admin.ListEndOffsets(c.t.Context(), topic)
		sum = 0
		ends.Each(func(end kadm.ListedOffset) { sum += end.Offset })
		return errors.Join(err, ends.Error())
	})
	return sum
}
