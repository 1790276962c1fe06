package inspect

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/base/wait"
)

// A group or a topic is measured from when somebody first looks at it, until nobody has for trendSpan.
// So a cluster that nobody watches pays nothing.
const (
	// TrendInterval is the pause between two Points.
	TrendInterval = 5 * time.Second
	trendSpan     = 30 * time.Minute
	maxTrends     = 32
)

// Point is one measurement. Values is nil if it could not be taken.
type Point struct {
	Time   time.Time
	Values map[string]int64
}

// trends owns a goroutine for each thing that is measured.
type trends struct {
	mu      sync.Mutex // never held across I/O
	closed  bool
	byName  map[string]*trend
	running sync.WaitGroup
}

type trend struct {
	points []Point
	looked time.Time
	stop   context.CancelFunc
}

// GroupTrend returns a group's lag over time, by topic.
func (c *Client) GroupTrend(id string) []Point {
	return c.trends.look("group "+id, func(ctx context.Context) map[string]int64 {
		groups, _ := c.Groups(ctx, new(cluster.View), id)
		if len(groups) == 0 || groups[0].Problem != "" {
			return nil
		}
		lags := map[string]int64{}
		for _, commit := range groups[0].Commits {
			if commit.Offset >= 0 && commit.Lag < 0 {
				return nil
			} else if commit.Offset >= 0 {
				lags[commit.Topic] += commit.Lag
			}
		}
		return lags
	})
}

// TopicTrend returns TopicLoad over time.
func (c *Client) TopicTrend(name string) []Point {
	return c.trends.look("topic "+name, func(ctx context.Context) map[string]int64 { return c.TopicLoad(ctx, name) })
}

// TopicLoad returns a topic's "bytes" in one copy and "allBytes" in all, and per second its "in" and
// "out" in bytes and its "recordsIn" and "recordsOut". It returns nil unless every leader answers.
func (c *Client) TopicLoad(ctx context.Context, name string) map[string]int64 {
	image, view, topic := c.Image(), new(cluster.View), new(cluster.Topic)
	if image.Topic(name) == nil {
		return nil
	}
	for b := range image.Brokers() {
		view.Brokers = append(view.Brokers, &cluster.Broker{ID: b.ID})
	}
	view = c.WithLoads(ctx, view, name)
	for i, p := range image.Topic(name).Partitions() {
		if leader := view.Broker(p.Leader); leader == nil || leader.Logs == nil {
			return nil
		}
		topic.Partitions = append(topic.Partitions, &cluster.Partition{PartitionID: cluster.PartitionID{Topic: name, Partition: i}, Replicas: p.Replicas})
	}
	load := view.TopicLoad(topic)
	return map[string]int64{
		"bytes": load.Bytes, "allBytes": load.AllBytes, "in": load.Rate.BytesIn, "out": load.Rate.BytesOut,
		"recordsIn": load.Rate.RecordsIn, "recordsOut": load.Rate.RecordsOut,
	}
}

// look returns the points so far, and has more taken.
func (ts *trends) look(name string, measure func(context.Context) map[string]int64) []Point {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.byName[name]; t != nil {
		t.looked = time.Now()
		return slices.Clone(t.points)
	}
	if ts.closed {
		return nil
	}
	ts.makeRoom()
	ctx, stop := context.WithCancel(context.Background())
	t := &trend{looked: time.Now(), stop: stop}
	ts.byName[name] = t
	ts.running.Go(func() {
		defer stop()
		for ts.add(name, t, Point{time.Now(), measure(ctx)}) && wait.Sleep(ctx, TrendInterval) == nil {
			continue
		}
	})
	return nil
}

// makeRoom gives up the trend that was looked at longest ago.
func (ts *trends) makeRoom() {
	if ts.byName == nil {
		ts.byName = map[string]*trend{}
	}
	if len(ts.byName) < maxTrends {
		return
	}
	oldest := slices.MinFunc(slices.Collect(maps.Keys(ts.byName)), func(a, b string) int { return ts.byName[a].looked.Compare(ts.byName[b].looked) })
	ts.byName[oldest].stop()
	delete(ts.byName, oldest)
}

// add reports whether the trend is still wanted.
func (ts *trends) add(name string, t *trend, p Point) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t.points = append(slices.DeleteFunc(t.points, func(old Point) bool { return time.Since(old.Time) > trendSpan }), p)
	if ts.byName[name] == t && time.Since(t.looked) > trendSpan {
		delete(ts.byName, name)
	}
	return ts.byName[name] == t
}

func (ts *trends) close() {
	ts.mu.Lock()
	ts.closed = true
	for _, t := range ts.byName {
		t.stop()
	}
	ts.mu.Unlock()
	ts.running.Wait()
}
