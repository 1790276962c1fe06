//go:build interop

package interop

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit/rig"
)

// cluster is a running cluster, with an admin client.
type cluster struct {
	*rig.Cluster
	t      *testing.T
	direct *kgo.Client
	admin  *kadm.Client
}

// smallInternalTopics saves most of the work of starting a cluster and of each failover.
func smallInternalTopics() map[string]string {
	return map[string]string{"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3"}
}

func start(t *testing.T, opts rig.Options) *cluster {
	c := &cluster{Cluster: rig.Start(t, opts), t: t}
	c.direct = c.client(kgo.MetadataMinAge(10 * time.Millisecond))
	c.admin = kadm.NewClient(c.direct)
	return c
}

func (c *cluster) client(opts ...kgo.Opt) *kgo.Client {
	client, err := c.Client(opts...)
	rig.Check(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

func (c *cluster) await(condition func() error) {
	c.t.Helper()
	rig.Check(c.t, rig.Await(rig.Context(c.t), condition))
}

func (c *cluster) createTopic(name string, partitions int32) {
	_, err := c.admin.CreateTopic(rig.Context(c.t), partitions, -1, nil, name)
	rig.Check(c.t, err)
	rig.Check(c.t, c.AwaitInSync(rig.Context(c.t), name))
}

// in returns the cluster for a subtest, which may not fail its parent.
func (c cluster) in(t *testing.T) *cluster {
	c.t = t
	return &c
}

// leader returns the node that leads a topic's first partition.
func (c *cluster) leader(topic string) (leader *rig.Node) {
	request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
	c.await(func() error {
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

func (c *cluster) restart(n *rig.Node) {
	rig.Check(c.t, n.Start())
	rig.Check(c.t, c.AwaitInSync(rig.Context(c.t)))
}

// records returns all that a topic holds.
func (c *cluster) records(topic string) (all []*kgo.Record) {
	ctx, client := rig.Context(c.t), c.client(kgo.ConsumeTopics(topic))
	for want := c.size(topic); int64(len(all)) < want; {
		fetches := client.PollFetches(ctx)
		rig.Check(c.t, fetches.Err())
		all = append(all, fetches.Records()...)
	}
	return all
}

// size returns the sum of a topic's end offsets.
func (c *cluster) size(topic string) (sum int64) {
	c.await(func() error {
		ends, err := c.admin.ListEndOffsets(c.t.Context(), topic)
		sum = 0
		ends.Each(func(end kadm.ListedOffset) { sum += end.Offset })
		return errors.Join(err, ends.Error())
	})
	return sum
}
