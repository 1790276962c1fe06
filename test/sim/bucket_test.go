package sim

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/test/checker"
)

const (
	bucketURL       = "s3://sim/shared"
	uploadInterval  = 4 * time.Second
	deletedLifetime = time.Minute
)

// withBucket gives every broker the run's bucket. The workload's topics are then tiered, or backed up if compacted.
func (p plan) withBucket() plan {
	settings := map[string]string{
		config.RemoteURLKey: bucketURL, config.UploadIntervalKey: fmt.Sprint(uploadInterval.Milliseconds()), config.BackupKey: "true",
		"remote.log.manager.task.interval.ms": "1000", "log.local.retention.ms": "1000",
		"tidemark.remote.deleted.retention.ms": fmt.Sprint(deletedLifetime.Milliseconds()),
	}
	maps.Copy(settings, p.settings)
	p.settings = settings
	return p
}

func (p plan) hasBucket() bool { return p.settings[config.RemoteURLKey] != "" }

// bucketFaults returns faults for a share of the requests. One that is only slow may outlast an election.
func bucketFaults(seed uint64, percent int) func(bucket.Op, string) bucket.Fault {
	var mu sync.Mutex
	rng := rand.New(rand.NewPCG(seed, 2))
	return func(bucket.Op, string) bucket.Fault {
		mu.Lock()
		defer mu.Unlock()
		f := bucket.Fault{Delay: upTo(rng, 50*time.Millisecond)}
		if rng.IntN(100) < percent {
			f = pick(rng, []bucket.Fault{
				{Fail: true}, {Fail: true}, {LoseReply: true}, {LoseReply: true}, {LoseReply: true}, {Delay: upTo(rng, 20*time.Second)},
				{Delay: upTo(rng, 20*time.Second), LoseReply: true}, {Stall: rng.IntN(4) == 0},
			})
		}
		return f
	}
}

// troubleBucket changes how well the bucket works, now and then, until ctx ends.
func (c *client) troubleBucket(ctx context.Context) {
	for ; ctx.Err() == nil; c.idle(ctx, 15*time.Second) {
		percent := pick(c.rng, []int{0, 0, 5, 30, 100})
		c.timeline.note("bucket-faults", "the bucket mishandles %d%% of requests", percent)
		c.bucket.SetFaults(bucketFaults(c.rng.Uint64(), percent))
	}
	c.bucket.SetFaults(nil)
}

// replica returns a broker's state of a partition, which is zero if the broker does not answer.
func (c *client) replica(broker int32, r *route) (found status.Replica) {
	ctx, cancel := context.WithTimeout(c.ctx, clientTimeout)
	defer cancel()
	node, _ := status.Ask(ctx, c.peer(broker), status.Request{Replicas: true})
	for _, replica := range node.Replicas {
		if replica.Topic == r.topic && replica.Partition == r.index {
			found = replica
		}
	}
	return found
}

// readTiered returns a follower's copy of a tiered partition: the leader's records up to the
// follower's local start, and then its own.
func (c *client) readTiered(r *route, broker int32, leader checker.Copy, end *int64) (one checker.Copy, err error) {
	start := c.replica(broker, r).Start
	below := func(entries []checker.Entry) []checker.Entry {
		return slices.DeleteFunc(slices.Clone(entries), func(e checker.Entry) bool { return e.Offset >= start })
	}
	one = checker.Copy{Broker: broker, Start: min(start, leader.Start)}
	own, err := c.readWhole(r, broker, checker.Uncommitted, start, end)
	if one.Entries = append(below(leader.Entries), own...); err == nil && r.topic == bankTopic {
		own, err = c.readWhole(r, broker, checker.Committed, start, end)
		one.Committed = append(below(leader.Committed), own...)
	}
	if start > leader.Start {
		c.timeline.count("copies that begin in the bucket")
	}
	return one, err
}

// objects returns the keys in the bucket that hold some text.
func (w *world) objects(text string) (keys []string) {
	for o := range w.bucket.List(w.ctx, "", "") {
		if strings.Contains(o.Key, text) {
			keys = append(keys, o.Key)
		}
	}
	return keys
}

// TestSeedsWithABucket is TestSeeds with tiered topics, and a bucket that has faults of its own.
func TestSeedsWithABucket(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+max(*seedCount, 2); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := simulate(t, newPlan(seed).withBucket(), func(_ *testing.T, w *world) { injectRandomFaults(w) })
			for _, f := range r.findings {
				t.Error(f)
			}
			if r.counts["acknowledged"] == 0 || r.counts["copies that begin in the bucket"] == 0 {
				t.Errorf("no record was left to the bucket alone: %v", r.counts)
			}
		})
	}
}
