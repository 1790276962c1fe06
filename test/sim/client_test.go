package sim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/test/checker"
)

const (
	// serverTimeout is what requests allow a broker, and clientTimeout is how
	// long a client waits before it hangs up.
	serverTimeout = 4 * time.Second
	clientTimeout = 5 * time.Second
)

// client speaks Kafka's protocol for one goroutine. It is written out, where a
// library would hide retries, so that the history knows the fate of each attempt.
type client struct {
	*world
	rng    *rand.Rand
	dialer wire.Dialer
	peers  map[int32]*wire.Peer
	last   error // The last failure, for a client that never finishes.
}

// route is what a client believes about one partition. Like Kafka's clients, it
// never goes back to an older leader epoch.
type route struct {
	topic    string
	index    int32
	id       [16]byte
	leader   int32
	epoch    int32
	replicas []int32
	stale    bool
}

func newRoute(topic string, index int32) *route {
	return &route{topic: topic, index: index, epoch: -1, stale: true}
}

func (r *route) partition() checker.Partition { return partitionOf(r.topic, r.id, r.index) }

// partitionOf tells apart the lives of the topic that is deleted and created.
func partitionOf(topic string, id [16]byte, index int32) checker.Partition {
	if topic == tempTopic {
		topic = fmt.Sprintf("%s.%x", topic, id[:4])
	}
	return checker.Partition{Topic: topic, Index: index}
}

// newClient is for the main goroutine of the run.
func (w *world) newClient() *client { return w.seededClient(w.rng.Uint64()) }

// newClient is for a fault's goroutine, which must not draw from the world's source.
func (s *injection) newClient() *client { return s.seededClient(s.rng.Uint64()) }

func (w *world) seededClient(seed uint64) *client {
	return &client{
		world: w, rng: rand.New(rand.NewPCG(seed, 0)),
		dialer: wire.Dialer{Network: w.net.Host(clientHost), ClientID: "sim"}, peers: map[int32]*wire.Peer{},
	}
}

func (c *client) close() {
	for _, p := range c.peers {
		p.Close()
	}
	clear(c.peers)
}

func (c *client) peer(broker int32) *wire.Peer {
	if c.peers[broker] == nil {
		c.peers[broker] = wire.NewPeer(c.dialer, brokerAt(broker))
	}
	return c.peers[broker]
}

func ask[Resp kmsg.Response](c *client, broker int32, version int16, request kmsg.Request) (Resp, error) {
	ctx, cancel := context.WithTimeout(c.ctx, clientTimeout)
	defer cancel()
	request.SetVersion(version)
	response, err := c.peer(broker).Do(ctx, request)
	typed, _ := response.(Resp)
	return typed, err
}

// codeOf returns the failure of a request, or else the ErrorCode of its response.
func codeOf(response kmsg.Response, err error) error {
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(int16(reflect.ValueOf(response).Elem().FieldByName("ErrorCode").Int()))
}

func millis(d time.Duration) int32 { return int32(d.Milliseconds()) }

func (c *client) anyBroker() int32 { return pick(c.rng, c.plan.brokers) }

// resolve refreshes a stale route from any broker, which may itself be behind.
func (c *client) resolve(r *route) error {
	if !r.stale {
		return nil
	}
	response, err := ask[*kmsg.MetadataResponse](c, c.anyBroker(), 12, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &r.topic}}})
	if err != nil {
		return err
	}
	topic := response.Topics[0]
	for _, p := range topic.Partitions {
		if p.Partition == r.index && p.Leader >= 0 && (topic.TopicID != r.id || p.LeaderEpoch >= r.epoch) {
			*r = route{topic: r.topic, index: r.index, id: topic.TopicID, leader: p.Leader, epoch: p.LeaderEpoch, replicas: p.Replicas}
			return nil
		}
	}
	return errors.Join(kerr.LeaderNotAvailable, kerr.ErrorForCode(topic.ErrorCode))
}

// attempt runs f on a fresh enough route. After a failure it backs off.
func (c *client) attempt(r *route, f func() error) error {
	err := c.resolve(r)
	if err == nil {
		err = f()
	}
	if err != nil {
		r.stale, c.last = true, fmt.Errorf("%s-%d: %w", r.topic, r.index, err)
		c.idle(c.ctx, 2*time.Second)
	}
	return err
}

// retryUntilDone repeats an attempt until it succeeds, or the run is over.
func (c *client) retryUntilDone(r *route, f func() error) bool {
	for c.ctx.Err() == nil {
		if c.attempt(r, f) == nil {
			return true
		}
		if c.ctx.Err() != nil {
			c.timeline.note("", "a client never got past: %v", c.last)
		}
	}
	return false
}

// idle waits a while, or until a fault is about to begin.
func (c *client) idle(ctx context.Context, limit time.Duration) {
	timer := time.NewTimer(between(c.rng, limit/20, limit))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-*c.wakeUp.Load():
		time.Sleep(upTo(c.rng, 2*c.plan.latency))
	case <-ctx.Done():
	}
}

// repeat runs step now and then while the workload lasts, and once more after,
// which shows that the cluster works again.
func (c *client) repeat(pause time.Duration, step func()) {
	for c.working.Err() == nil {
		step()
		c.idle(c.working, pause)
	}
	step()
}

func (c *client) describeQuorum(broker int32) (quorum kmsg.DescribeQuorumResponseTopicPartition, err error) {
	response, err := ask[*kmsg.DescribeQuorumResponse](c, broker, 2, &kmsg.DescribeQuorumRequest{
		Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}}},
	})
	if err := codeOf(response, err); err != nil {
		return quorum, err
	}
	quorum = response.Topics[0].Partitions[0]
	return quorum, kerr.ErrorForCode(quorum.ErrorCode)
}

// noteReplicas puts the state of every replica in the timeline.
func (c *client) noteReplicas() {
	for _, id := range c.plan.brokers {
		ctx, cancel := context.WithTimeout(c.ctx, clientTimeout)
		node, _ := status.Ask(ctx, c.peer(id), status.Request{Replicas: true}) // A broker that is down has none.
		cancel()
		for _, r := range node.Replicas {
			text, _ := json.Marshal(r) // Plain values cannot fail.
			c.timeline.note("", "%s has %s", hostOf(id), text)
		}
	}
}

// checkVoters returns an error unless all controllers vote and have caught up.
func (c *client) checkVoters() error {
	quorum, err := c.describeQuorum(c.anyBroker())
	missing := len(c.plan.controllers)
	for _, v := range quorum.CurrentVoters {
		if v.LogEndOffset >= quorum.HighWatermark && time.Since(time.UnixMilli(v.LastFetchTimestamp)) < 300*time.Millisecond {
			missing--
		}
	}
	if err == nil && missing != 0 {
		return fmt.Errorf("the quorum is %+v", quorum)
	}
	return err
}
