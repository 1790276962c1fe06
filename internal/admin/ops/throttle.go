package ops

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/config"
)

const (
	logDirRateKey = "replica.alter.log.dirs.io.max.bytes.per.second"
	// everyReplica is a list of throttled replicas that only an operator writes, and so is left alone.
	everyReplica = "*"
)

// Throttle holds each broker's sending and receiving for these moves to rate,
// in bytes per second. The throttles of other moves stay.
func (c *Client) Throttle(ctx context.Context, view *cluster.View, moves []Move, rate int64) error {
	edits := make(Edits)
	senders, receivers := make(map[string][]string), make(map[string][]string)
	text := strconv.FormatInt(rate, 10)
	for _, m := range moves {
		for _, id := range m.throttledBrokers() {
			lists := receivers
			if m.From.Has(id) {
				lists = senders
			}
			lists[m.Topic] = append(lists[m.Topic], fmt.Sprintf("%d:%d", m.Partition, id))
			if view.Broker(id) != nil {
				edits[BrokerResource(id)] = map[string]*string{cluster.LeaderRateKey: &text, cluster.FollowerRateKey: &text}
			}
		}
	}
	topics := view.TopicsWhere(func(t *cluster.Topic) bool { return receivers[t.Name] != nil })
	if err := c.LoadConfigs(ctx, topics, cluster.LeaderThrottledKey, cluster.FollowerThrottledKey); err != nil {
		return err
	}
	for _, t := range topics {
		sending := mergeList(t.Configs[cluster.LeaderThrottledKey], senders[t.Name])
		receiving := mergeList(t.Configs[cluster.FollowerThrottledKey], receivers[t.Name])
		if max(len(sending), len(receiving)) > math.MaxInt16 {
			return fmt.Errorf("too many replicas of %s move for a setting to list them; set the topic's %s and %s to *, and run this again",
				t.Name, cluster.LeaderThrottledKey, cluster.FollowerThrottledKey)
		}
		edits[Resource{kmsg.ConfigResourceTypeTopic, t.Name}] = map[string]*string{cluster.LeaderThrottledKey: &sending, cluster.FollowerThrottledKey: &receiving}
	}
	return c.AlterConfigs(ctx, edits)
}

// throttledBrokers returns the brokers that may send or receive a copy.
func (m Move) throttledBrokers() cluster.IDs {
	if len(m.Adding()) == 0 {
		return nil
	}
	return slices.Concat(m.From, m.Adding())
}

// listedBrokers returns those that the topics' lists of throttled replicas name.
func listedBrokers(topics []*cluster.Topic) map[int32]bool {
	listed := make(map[int32]bool)
	for _, t := range topics {
		for _, replica := range config.SplitList(t.Configs[cluster.LeaderThrottledKey] + "," + t.Configs[cluster.FollowerThrottledKey]) {
			_, broker, _ := strings.Cut(replica, ":")
			if id, err := strconv.ParseInt(broker, 10, 32); err == nil {
				listed[int32(id)] = true
			}
		}
	}
	return listed
}

// ownRates returns the replication throttles that are set on one broker, by key.
func (c *Client) ownRates(ctx context.Context, broker int32) (map[string]string, error) {
	entries, err := c.DescribeConfigs(ctx, BrokerResource(broker))
	own := make(map[string]string)
	for _, e := range entries {
		if e.Source == kmsg.ConfigSourceDynamicBrokerConfig && (e.Name == cluster.LeaderRateKey || e.Name == cluster.FollowerRateKey) && e.Value != nil {
			own[e.Name] = *e.Value
		}
	}
	return own, err
}

func mergeList(old string, more []string) string {
	if old == everyReplica {
		return old
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(append(config.SplitList(old), more...)))), ",")
}

// ThrottleLogDirs holds these brokers' copying between their own directories to rate.
func (c *Client) ThrottleLogDirs(ctx context.Context, brokers cluster.IDs, rate int64) error {
	edits := make(Edits)
	for _, id := range brokers {
		edits[BrokerResource(id)] = map[string]*string{logDirRateKey: new(strconv.FormatInt(rate, 10))}
	}
	return c.AlterConfigs(ctx, edits)
}

// Throttled returns the topics that still list throttled replicas, though none
// of their partitions is moving.
func (c *Client) Throttled(ctx context.Context, view *cluster.View) ([]*cluster.Topic, error) {
	if err := c.LoadConfigs(ctx, view.Topics, cluster.LeaderThrottledKey, cluster.FollowerThrottledKey); err != nil {
		return nil, err
	}
	return view.TopicsWhere(func(t *cluster.Topic) bool { return !t.Moving() && len(throttleLists(t)) > 0 }), nil
}

// throttleLists returns the edits that remove the lists written for a move.
func throttleLists(t *cluster.Topic) map[string]*string {
	lists := map[string]*string{cluster.LeaderThrottledKey: nil, cluster.FollowerThrottledKey: nil}
	maps.DeleteFunc(lists, func(key string, _ *string) bool { return t.Configs[key] == "" || t.Configs[key] == everyReplica })
	return lists
}

// Unthrottle removes the lists of topics that Throttled returned and, unless a
// replica is still moving, every broker's rates, as Kafka's tool does.
func (c *Client) Unthrottle(ctx context.Context, view *cluster.View, topics []*cluster.Topic) error {
	after := make(rates)
	if !view.Moving() {
		for _, b := range view.Brokers {
			after[b.ID] = map[string]*string{cluster.LeaderRateKey: nil, cluster.FollowerRateKey: nil, logDirRateKey: nil}
		}
	}
	return c.unthrottle(ctx, after, topics)
}

// unthrottle removes the lists last: they are what tells a later run that something is left to remove.
func (c *Client) unthrottle(ctx context.Context, after rates, topics []*cluster.Topic) error {
	brokers, lists := make(Edits), make(Edits)
	for id, edits := range after {
		brokers[BrokerResource(id)] = edits
	}
	for _, t := range topics {
		lists[Resource{kmsg.ConfigResourceTypeTopic, t.Name}] = throttleLists(t)
	}
	if err := c.AlterConfigs(ctx, brokers); err != nil {
		return err
	}
	return c.AlterConfigs(ctx, lists)
}
