package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

const queueHeartbeat = 500 * time.Millisecond

// queueProperties let members learn their assignments soon. No figure includes that time.
func queueProperties() map[string]string {
	millis := strconv.Itoa(int(queueHeartbeat.Milliseconds()))
	return map[string]string{"group.share.heartbeat.interval.ms": millis, "group.share.min.heartbeat.interval.ms": millis}
}

// queueLoad is share groups that each accept a backlog of 100-byte records in 16 KiB batches.
type queueLoad struct {
	name            string
	groups, workers int
	scale           float64 // Of --size.
	locks           int     // For each partition, if not the default. A fetch takes a quarter of them.
}

func (q queueLoad) measure(s *side, ctx context.Context) error { //nolint:revive // It has the shape of a method of side.
	return s.withTopic(ctx, topic{sync: byDefault}, func(t topic) error {
		if _, err := s.write(ctx, t, workload{text: true}, int(float64(s.size*mib)*q.scale)); err != nil {
			return err
		}
		ends, err := s.admin.ListEndOffsets(ctx, t.name)
		if err := errors.Join(err, ends.Error()); err != nil {
			return err
		}
		var records int64
		ends.Each(func(o kadm.ListedOffset) { records += o.Offset })

		var groups []*workers
		defer func() {
			var closing sync.WaitGroup
			for _, g := range groups {
				closing.Go(g.close)
			}
			closing.Wait()
		}()
		for i := range q.groups {
			g, err := s.startWorkers(ctx, t, fmt.Sprint(t.name, "-", i), q)
			if groups = append(groups, g); err != nil {
				return err
			}
		}
		if err := s.awaitWorkers(ctx, groups...); err != nil {
			return err
		}
		c, err := s.costOf(func() error {
			all, ctx := errgroup.WithContext(ctx)
			for _, g := range groups {
				all.Go(func() error { return g.accept(ctx, records) })
			}
			return all.Wait()
		})
		for _, g := range groups {
			err = cmp.Or(err, g.flush(ctx))
		}
		if err == nil {
			s.recordCost(q.name, c, float64(records)*float64(q.groups)/1e6)
		}
		return err
	})
}

// moreQueues takes its figures for each million records, so they should not grow at all.
func (s *side) moreQueues(ctx context.Context) error {
	for _, q := range []queueLoad{
		{name: "queue-groups", groups: 3, workers: 1, scale: 0.05}, {name: "queue-more-groups", groups: 30, workers: 1, scale: 0.05},
		{name: "queue-locks", groups: 1, workers: 4, scale: 0.25, locks: 400}, {name: "queue-more-locks", groups: 1, workers: 4, scale: 0.25, locks: 4000},
	} {
		if err := q.measure(s, ctx); err != nil {
			return err
		}
	}
	return nil
}

// workers is the members of one share group.
type workers struct {
	group   string
	clients []*kgo.Client
	refused atomic.Pointer[error] // The first acknowledgement that failed.
}

// startWorkers starts a group at the beginning of t. Close it, also after an error.
func (s *side) startWorkers(ctx context.Context, t topic, group string, q queueLoad, opts ...kgo.Opt) (*workers, error) {
	w := &workers{group: group}
	settings := []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "share.auto.offset.reset", Value: new("earliest")}}
	if q.locks > 0 {
		settings = append(settings, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: "share.partition.max.record.locks", Value: new(strconv.Itoa(q.locks))})
		opts = append(opts, kgo.ShareMaxRecords(int32(q.locks/4)))
	}
	if err := s.configureGroup(ctx, group, settings); err != nil {
		return w, err
	}
	for range q.workers {
		client, err := s.cluster.Client(append(slices.Clip(opts), kgo.ShareGroup(group), kgo.ConsumeTopics(t.name),
			kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
				if err := results.Error(); err != nil {
					w.refused.CompareAndSwap(nil, &err)
				}
			}))...)
		if err != nil {
			return w, err
		}
		w.clients = append(w.clients, client)
	}
	return w, nil
}

func (s *side) configureGroup(ctx context.Context, group string, settings []kmsg.IncrementalAlterConfigsRequestResourceConfig) error {
	client, err := s.cluster.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group, Configs: settings}}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Resources[0].ErrorCode)
}

// awaitWorkers waits until every member has partitions, and has heard of them.
func (s *side) awaitWorkers(ctx context.Context, groups ...*workers) error {
	for _, w := range groups {
		err := testkit.Await(ctx, func() error {
			described, err := s.admin.DescribeShareGroups(ctx, w.group)
			members := described[w.group].Members
			if err == nil && (len(members) < len(w.clients) || slices.ContainsFunc(members, func(m kadm.ShareGroupMember) bool { return len(m.Assignment) == 0 })) {
				return fmt.Errorf("not all members of %s have partitions", w.group)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return wait.Sleep(ctx, 4*queueHeartbeat)
}

// accept returns once so many records have been delivered. Each poll accepts those of the one before.
func (w *workers) accept(ctx context.Context, records int64) error {
	polling, stop := context.WithCancel(ctx)
	defer stop()
	var got atomic.Int64
	var all sync.WaitGroup
	for _, client := range w.clients {
		all.Go(func() {
			for polling.Err() == nil {
				if got.Add(int64(client.PollFetches(polling).NumRecords())) >= records {
					stop()
				}
			}
		})
	}
	if all.Wait(); got.Load() != records {
		return errors.Join(ctx.Err(), fmt.Errorf("%d records were delivered, not %d", got.Load(), records))
	}
	return nil
}

// flush accepts the last records, and checks that every acceptance succeeded. It is not
// timed, because the client sends them only once its fetch has waited in vain.
func (w *workers) flush(ctx context.Context) error {
	var all errgroup.Group
	for _, client := range w.clients {
		client.MarkAcks(kgo.AckAccept)
		all.Go(func() error { return client.FlushAcks(ctx) })
	}
	err := all.Wait()
	if refused := w.refused.Load(); refused != nil {
		return fmt.Errorf("an acknowledgement failed: %w", *refused)
	}
	return err
}

func (w *workers) close() {
	var closing sync.WaitGroup
	for _, client := range w.clients {
		closing.Go(client.Close)
	}
	closing.Wait()
}

// killUnderQueue records the longest that a record took from its producer to a worker, around
// kill -9 of each node in turn. So each partition's leader dies, and the share coordinator.
func (s *side) killUnderQueue(ctx context.Context) error {
	var worst time.Duration
	for _, n := range s.cluster.Nodes {
		err := s.withTopic(ctx, topic{sync: byDefault}, func(t topic) error {
			longest, err := s.deliveryPause(ctx, t, n)
			worst = max(worst, longest)
			return errors.Join(err, n.Start(), s.cluster.AwaitInSync(ctx))
		})
		if err != nil {
			return err
		}
	}
	s.record("queue-kill.worst", milliseconds(worst))
	return nil
}

func (s *side) deliveryPause(ctx context.Context, t topic, n *testkit.Node) (longest time.Duration, err error) {
	w, err := s.startWorkers(ctx, t, t.name, queueLoad{workers: 1}, append(quickRetries(), kgo.FetchMaxWait(queueHeartbeat))...)
	defer w.close()
	if err == nil {
		err = s.awaitWorkers(ctx, w)
	}
	if err != nil {
		return 0, err
	}
	polling, stop := context.WithCancel(ctx)
	var worker sync.WaitGroup
	began, newest := time.Now(), make([]atomic.Int64, t.partitions) // The latest timestamp delivered.
	worker.Go(func() {
		for polling.Err() == nil {
			for r := range w.clients[0].PollFetches(polling).RecordsAll() {
				if at := r.Timestamp.UnixMilli(); at > newest[r.Partition].Load() && r.Timestamp.Sub(began) > leadIn/2 {
					longest = max(longest, time.Since(r.Timestamp))
					newest[r.Partition].Store(at)
				}
			}
		}
	})
	_, err = s.writeSteadily(ctx, t, scattered, quickRetries(), func(*kgo.Client) error {
		n.Kill()
		settled := time.Now().Add(time.Second).UnixMilli()
		return testkit.Await(ctx, func() error {
			for p := range newest {
				if newest[p].Load() < settled {
					return fmt.Errorf("partition %d delivers nothing", p)
				}
			}
			return nil
		})
	})
	stop()
	worker.Wait()
	return longest, err
}
