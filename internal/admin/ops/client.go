// Package ops is what the operator's commands know and do, without their flags
// and printing: it fills in a cluster.View, reads groups and transactions, changes
// settings, ACLs and leaders, and plans and executes reassignments.
//
// A Client speaks Kafka's protocol, and Nodes sends Tidemark's own NodeStatus request.
// Between calls a Client keeps only which broker answers, in an atomic. A value
// that is returned belongs to the caller.
package ops

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
)

// Client is a way to reach a cluster, Tidemark or Kafka. Close it.
type Client struct {
	// Any takes the requests that any broker can answer or pass on.
	Any kmsg.Requestor
	// Kafka and Admin find the leader or coordinator that a request is for.
	Kafka *kgo.Client
	Admin *kadm.Client
	// Timeout goes into the requests that have a field for it.
	Timeout time.Duration

	versions *kversion.Versions // what the brokers serve
}

// Close closes the connections.
func (c *Client) Close() { c.Kafka.Close() }

func (c *Client) broker(id int32) kmsg.Requestor { return c.Kafka.Broker(int(id)) }

func (c *Client) serves(key kmsg.Key) bool { return c.versions.HasKey(key.Int16()) }

// TimeoutMillis is Timeout as requests take it.
func (c *Client) TimeoutMillis() int32 { return int32(c.Timeout.Milliseconds()) }

// ByTopic returns the partitions as the client library takes them.
func ByTopic(ids []cluster.PartitionID) kadm.TopicsSet {
	set := make(kadm.TopicsSet)
	for _, id := range ids {
		set.Add(id.Topic, id.Partition)
	}
	return set
}

func sortedPartitions(set kadm.TopicsSet) []cluster.PartitionID {
	ids := []cluster.PartitionID{}
	set.Each(func(topic string, partition int32) {
		ids = append(ids, partitionID(topic, partition))
	})
	slices.SortFunc(ids, cluster.PartitionID.Compare)
	return ids
}

func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
