package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/doctor"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Facts is what the doctor is told of a cluster.
type Facts struct {
	doctor.Cluster
	// Unknown says which checks lack their facts, and why.
	Unknown []string

	mu sync.Mutex
}

func (f *Facts) lack(what string, why error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.Unknown = append(f.Unknown, fmt.Sprintf("%s: %v", what, why))
}

// TidemarkFacts starts from a survey, and so needs no controller.
func (c *Client) TidemarkFacts(ctx context.Context, s *Survey) (*Facts, error) {
	if s.Layout == nil {
		return nil, s.NoLayout
	}
	f := &Facts{Cluster: s.nodeFacts()}
	return f, c.addSettings(ctx, f, s.Layout)
}

// nodeFacts returns all but the topics and throttles.
func (s *Survey) nodeFacts() doctor.Cluster {
	f := doctor.Cluster{NoController: s.Controller < 0, WeakWriters: s.weakWriters, Level: s.Level, ReachableLevel: s.ReachableLevel()}
	f.DefaultMinISR, f.Disagreements = s.defaultMinISR, s.disagreements
	for _, b := range s.Brokers {
		f.Brokers = append(f.Brokers, doctor.Broker{ID: b.ID, Rack: b.Rack, Down: !s.serves(b.ID), Dirs: b.Dirs, MissingLogs: b.MissingLogs})
	}
	for _, m := range s.Controllers {
		if m.Voter && !s.ZooKeeper {
			f.Voters = append(f.Voters, doctor.Voter{ID: m.ID, Missing: m.Missing})
		}
	}
	return f
}

// KafkaFacts learns all that Kafka's protocol tells.
func (c *Client) KafkaFacts(ctx context.Context) (*Facts, error) {
	l, err := c.LayoutWithMoves(ctx)
	if err != nil {
		return nil, err
	}
	f := &Facts{Unknown: []string{"clients that write with acks 0 or 1: Kafka does not say who they are"}}
	f.Brokers = brokersOf(l)
	if c.serves(kmsg.DescribeQuorum) {
		c.addVoters(ctx, f)
	}
	c.eachLiveBroker(ctx, f, "the disks", func(ctx context.Context, b *doctor.Broker) (err error) {
		b.Dirs, err = c.dirsOf(ctx, b.ID)
		return err
	})
	return f, c.addSettings(ctx, f, l)
}

// brokersOf takes a broker that has replicas but is not listed to be down.
func brokersOf(l *Layout) (brokers []doctor.Broker) {
	for _, b := range l.Brokers {
		brokers = append(brokers, doctor.Broker{ID: b.NodeID, Rack: deref(b.Rack)})
	}
	for _, p := range l.Partitions {
		for _, id := range p.Replicas {
			if !slices.ContainsFunc(brokers, func(b doctor.Broker) bool { return b.ID == id }) {
				brokers = append(brokers, doctor.Broker{ID: id, Down: true})
			}
		}
	}
	slices.SortFunc(brokers, func(a, b doctor.Broker) int { return cmp.Compare(a.ID, b.ID) })
	return brokers
}

// voterSilenceMillis is how far a voter's last fetch may trail the leader's own.
const voterSilenceMillis = 10_000

func (c *Client) addVoters(ctx context.Context, f *Facts) {
	voters, _, err := c.describeQuorum(ctx)
	if err != nil {
		f.lack("the controllers", err)
	}
	var latest int64
	for _, v := range voters {
		latest = max(latest, v.LastFetchTimestamp)
	}
	for _, v := range voters {
		f.Voters = append(f.Voters, doctor.Voter{ID: v.ReplicaID, Missing: latest-v.LastFetchTimestamp > voterSilenceMillis})
	}
}

func (c *Client) dirsOf(ctx context.Context, broker int32) (dirs []status.Dir, err error) {
	req := &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{}}
	resp, err := req.RequestWith(ctx, c.broker(broker))
	if err != nil {
		return nil, err
	}
	for _, d := range resp.Dirs {
		dir := status.Dir{Path: d.Dir, Total: d.TotalBytes, Free: d.UsableBytes}
		if err := kerr.ErrorForCode(d.ErrorCode); err != nil {
			dir.Problem = err.Error()
		}
		dirs = append(dirs, dir)
	}
	return dirs, Refusal(resp.ErrorCode, nil)
}

func (c *Client) eachLiveBroker(ctx context.Context, f *Facts, what string, learn func(context.Context, *doctor.Broker) error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var wg sync.WaitGroup
	for i := range f.Brokers {
		if b := &f.Brokers[i]; !b.Down {
			wg.Go(func() {
				if err := learn(ctx, b); err != nil {
					f.lack(fmt.Sprintf("%s of broker %d", what, b.ID), err)
				}
			})
		}
	}
	wg.Wait()
}

func (c *Client) addSettings(ctx context.Context, f *Facts, l *Layout) error {
	c.eachLiveBroker(ctx, f, "the throttle", func(ctx context.Context, b *doctor.Broker) error {
		own, err := c.ownRates(ctx, b.ID)
		b.Throttled = len(own) > 0
		return err
	})
	err := c.LoadConfigs(ctx, l.Topics, minISRKey, metadata.UncleanElectionKey, doctor.LeaderThrottledKey, doctor.FollowerThrottledKey)
	f.Topics = topicFacts(l)
	return err
}

func topicFacts(l *Layout) (topics []*doctor.Topic) {
	for _, t := range l.Topics {
		topic := &doctor.Topic{
			Name: t.Name, Internal: t.Internal, MinISR: t.MinISR,
			UncleanElection: strings.EqualFold(t.Configs[metadata.UncleanElectionKey], "true"),
			Throttled:       t.Configs[doctor.LeaderThrottledKey] != "" || t.Configs[doctor.FollowerThrottledKey] != "",
		}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, p.facts())
		}
		topics = append(topics, topic)
	}
	return topics
}

func (p *Partition) facts() doctor.Partition {
	return doctor.Partition{Index: p.Partition, Leader: p.Leader, Replicas: p.Replicas, ISR: p.ISR, Adding: p.Adding, Removing: p.Removing}
}
