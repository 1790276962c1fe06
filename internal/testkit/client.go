package testkit

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Client returns a new franz-go client of the cluster.
func (c *Cluster) Client(opts ...kgo.Opt) (*kgo.Client, error) {
	return NewClient(c.Addrs(), c.clientOptions(opts)...)
}

// clientOptions keeps the clients of a cluster in memory off the real network.
func (c *Cluster) clientOptions(more []kgo.Opt) []kgo.Opt {
	var network []kgo.Opt
	if c.Net != nil {
		network = append(network, kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) {
			return c.Net.Host("client").Dial(ctx, address)
		}))
	}
	return slices.Concat(network, c.opts.ClientOptions, more)
}

// Connect is Client for a test, which closes the client at its end.
func (c *Cluster) Connect(t testing.TB, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	return Connect(t, c.Addrs(), c.clientOptions(opts)...)
}

// NewClient returns a franz-go client of the brokers at addrs.
func NewClient(addrs []string, opts ...kgo.Opt) (*kgo.Client, error) {
	// Otherwise a kill before the first reply on a connection is taken for missing SASL.
	return kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(addrs...), kgo.AlwaysRetryEOF()}, opts...)...)
}

// Connect is NewClient for a test, which closes the client at its end.
func Connect(t testing.TB, addrs []string, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := NewClient(addrs, opts...)
	Check(t, err)
	t.Cleanup(client.Close)
	return client
}

// Quick puts before opts those of a client that notices new topics and leaders at
// once, and writes each record to the partition that it names.
func Quick(opts ...kgo.Opt) []kgo.Opt {
	return append([]kgo.Opt{
		kgo.MetadataMinAge(20 * time.Millisecond), kgo.FetchMaxWait(100 * time.Millisecond), kgo.RetryBackoffFn(Backoff),
		kgo.UnknownTopicRetries(-1), kgo.RecordPartitioner(kgo.ManualPartitioner()),
	}, opts...)
}

// Backoff is for kgo.RetryBackoffFn. It starts short, so that a test goes on
// as soon as the cluster does. It grows, because franz-go gives up a request
// after twenty tries, and those must outlast a failover on a busy machine.
func Backoff(tries int) time.Duration {
	return min(time.Duration(2+tries*tries)*5*time.Millisecond, 2*time.Second)
}

// TopicSettings turns texts written key=value into what kadm takes.
func TopicSettings(pairs ...string) map[string]*string {
	settings := map[string]*string{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		settings[key] = &value
	}
	return settings
}

// CreateTopic creates a topic with settings written key=value. A factor of -1 is the default.
func CreateTopic(t testing.TB, admin *kadm.Client, name string, partitions int32, factor int16, settings ...string) {
	t.Helper()
	_, err := admin.CreateTopic(Context(t), partitions, factor, TopicSettings(settings...), name)
	Check(t, err)
}

// Write has a Quick client write values to partition 0, each in a batch of its own.
func Write(t testing.TB, client *kgo.Client, topic string, values ...string) {
	t.Helper()
	ctx := Context(t)
	for _, value := range values {
		Check(t, client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}
}

// FromStart makes a client consume one partition from its start.
func FromStart(topic string, partition int32) kgo.Opt {
	return kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}})
}

// Poll returns the values that a consumer gets until it has at least n, or ctx ends.
func Poll(ctx context.Context, consumer *kgo.Client, n int) (values []string) {
	for len(values) < n && ctx.Err() == nil {
		consumer.PollFetches(ctx).EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	return values
}

// ActiveController returns the id of the quorum's leader. Metadata cannot tell:
// there Kafka names a random broker.
func ActiveController(ctx context.Context, client kmsg.Requestor) (id int32, err error) {
	request := kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}}
	err = Await(ctx, func() error {
		reply, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 || reply.Topics[0].Partitions[0].LeaderID < 0 {
			return errors.Join(errors.New("the quorum names no leader"), kerr.ErrorForCode(reply.ErrorCode))
		}
		id = reply.Topics[0].Partitions[0].LeaderID
		return kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode)
	})
	return id, err
}
