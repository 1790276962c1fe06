package ops

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// ViewWithLogDirs is ViewWithMoves with every registered broker, fenced or not
// (KIP-1073), and the logs in its directories.
func (c *Client) ViewWithLogDirs(ctx context.Context) (*cluster.View, error) {
	view, err := c.ViewWithMoves(ctx)
	if err != nil {
		return nil, err
	}
	req := kmsg.NewPtrDescribeClusterRequest()
	req.IncludeFencedBrokers = true
	resp, err := req.RequestWith(ctx, c.Any)
	if err = cmp.Or(err, ReplyError(deref(resp).ErrorCode, deref(resp).ErrorMessage)); err != nil {
		return nil, err
	}
	view.Brokers = nil
	for _, b := range resp.Brokers {
		state := cluster.Up
		if b.IsFenced {
			state = cluster.Stopped
		}
		view.Brokers = append(view.Brokers, &cluster.Broker{ID: b.NodeID, Address: net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))), Rack: deref(b.Rack), State: state})
	}
	slices.SortFunc(view.Brokers, byID)
	c.eachLiveBroker(ctx, view, func(ctx context.Context, b *cluster.Broker) error {
		if c.loadLogDirs(ctx, b, nil) != nil {
			b.State = cluster.Silent
		}
		return nil
	})
	return view, ctx.Err()
}

// eachLiveBroker calls load for all at once, and returns the failures by broker.
func (c *Client) eachLiveBroker(ctx context.Context, view *cluster.View, load func(context.Context, *cluster.Broker) error) map[int32]error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var mu sync.Mutex
	var wg sync.WaitGroup
	failures := map[int32]error{}
	for _, b := range view.Brokers {
		if b.Down() {
			continue
		}
		wg.Go(func() {
			if err := load(ctx, b); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures[b.ID] = err
			}
		})
	}
	wg.Wait()
	return failures
}

// loadLogDirs asks a broker for its directories, and the logs of these partitions. Nil means all.
func (c *Client) loadLogDirs(ctx context.Context, b *cluster.Broker, only []cluster.PartitionID) error {
	req := kmsg.NewPtrDescribeLogDirsRequest()
	if only != nil {
		req.Topics = []kmsg.DescribeLogDirsRequestTopic{}
	}
	for _, t := range ByTopic(only).Sorted() {
		req.Topics = append(req.Topics, kmsg.DescribeLogDirsRequestTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	resp, err := req.RequestWith(ctx, c.broker(b.ID))
	if err != nil {
		return err
	}
	b.Cordoned, b.Logs = len(resp.Dirs) > 0, make(map[cluster.PartitionID]cluster.Log)
	for _, d := range resp.Dirs {
		dir := status.Dir{Path: d.Dir, Total: d.TotalBytes, Free: d.UsableBytes}
		if err := kerr.ErrorForCode(d.ErrorCode); err != nil {
			dir.Problem = err.Error()
		}
		b.Cordoned, b.Dirs = b.Cordoned && d.IsCordoned, append(b.Dirs, dir)
		for _, t := range d.Topics {
			for _, p := range t.Partitions {
				id := partitionID(t.Topic, p.Partition)
				log := b.Logs[id]
				if p.IsFuture {
					log.MovingTo = d.Dir
				} else {
					log.Bytes, log.Dir = p.Size, d.Dir
				}
				b.Logs[id] = log
			}
		}
	}
	return ReplyError(resp.ErrorCode, nil)
}

// LoadSafetyConfigs adds the settings that the doctor checks. It returns what could
// not be loaded, and why.
func (c *Client) LoadSafetyConfigs(ctx context.Context, view *cluster.View) (unchecked []string, err error) {
	for id, err := range c.eachLiveBroker(ctx, view, func(ctx context.Context, b *cluster.Broker) error {
		own, err := c.ownRates(ctx, b.ID)
		b.Throttled = len(own) > 0
		return err
	}) {
		unchecked = append(unchecked, fmt.Sprintf("the throttle of broker %d: %v", id, err))
	}
	return unchecked, c.LoadConfigs(ctx, view.Topics, minISRKey, metadata.UncleanElectionKey, cluster.LeaderThrottledKey, cluster.FollowerThrottledKey)
}

// voterTimeoutMillis is how far a Kafka voter's last fetch may trail the latest before it is missing.
const voterTimeoutMillis = 10_000

// KafkaView is Nodes.View for Apache Kafka, which has no NodeStatus request. It also
// returns what could not be loaded, and why.
func (c *Client) KafkaView(ctx context.Context) (view *cluster.View, unchecked []string, err error) {
	if view, err = c.ViewWithMoves(ctx); err != nil {
		return nil, nil, err
	}
	unchecked = []string{"clients that write with acks 0 or 1: Kafka does not say who they are"}
	if c.serves(kmsg.DescribeQuorum) {
		voters, _, err := c.describeQuorum(ctx)
		if err != nil {
			unchecked = append(unchecked, fmt.Sprintf("the controllers: %v", err))
		}
		var latest int64
		for _, v := range voters {
			latest = max(latest, v.LastFetchTimestamp)
		}
		for _, v := range voters {
			view.Controllers = append(view.Controllers, cluster.Controller{ID: v.ReplicaID, Voter: true, Missing: latest-v.LastFetchTimestamp > voterTimeoutMillis})
		}
	}
	for id, err := range c.eachLiveBroker(ctx, view, func(ctx context.Context, b *cluster.Broker) error {
		return c.loadLogDirs(ctx, b, []cluster.PartitionID{})
	}) {
		unchecked = append(unchecked, fmt.Sprintf("the disks of broker %d: %v", id, err))
	}
	return view, unchecked, nil
}
