//go:build interop

package interop

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// franz-go fails a write if its connection is closed, and not reset, before the first reply.
func TestStockFranzGoOutlastsABrokerThatDiesBeforeItsFirstReply(t *testing.T) {
	t.Parallel()
	// A frozen follower holds the reply up for as long as the test needs.
	c := start(t, testkit.Options{Properties: map[string]string{"broker.session.timeout.ms": "60000", "tidemark.replica.stall.timeout.ms": "30000"}})
	c.createTopic(topic, 1)
	leader := c.leader(topic)
	follower := c.Node(leader.ID%3 + 1)
	producer, err := kgo.NewClient(kgo.SeedBrokers(leader.Addr))
	testkit.Check(t, err)
	defer producer.Close()
	_, _, err = producer.ProducerID(testkit.Context(t))
	testkit.Check(t, err)
	producer.AddConsumeTopics(topic) // It must know the topic before a broker stops answering.
	testkit.Eventually(c.t, func() error {
		if id, _, _ := producer.PartitionLeader(topic, 0); id != leader.ID {
			return errors.New("the producer does not know the leader")
		}
		return nil
	})

	testkit.Check(t, follower.Freeze())
	outcome := make(chan error, 1)
	producer.Produce(testkit.Context(t), &kgo.Record{Topic: topic, Value: []byte("first")}, func(_ *kgo.Record, err error) { outcome <- err })
	testkit.Eventually(c.t, func() error {
		if len(c.segments(leader, topic+"-0")) == 0 {
			return errors.New("the leader has not written the record")
		}
		return nil
	})
	leader.Kill()
	testkit.Check(t, follower.Thaw())
	testkit.Check(t, <-outcome)
}
