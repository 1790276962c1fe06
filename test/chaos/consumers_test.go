//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/test/checker"
)

// group is a consumer group. Its members may repeat records, but between them
// must leave none out.
type group struct {
	name, topic string
	isolation   checker.Isolation
	protocol    kgo.Opt

	mu      sync.Mutex
	reached [partitions]int64
}

func (g *group) offsetName(partition int32) string {
	return fmt.Sprintf("the offset of group %s in %s-%d", g.name, g.topic, partition)
}

// advance notes a read, and returns the offset from which it had to be complete.
func (g *group) advance(partition int32, entries []checker.Entry) (from int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	from = min(g.reached[partition], entries[0].Offset)
	g.reached[partition] = max(g.reached[partition], entries[len(entries)-1].Offset+1)
	return from
}

func isolationLevel(isolation checker.Isolation) kgo.IsolationLevel {
	if isolation == checker.Committed {
		return kgo.ReadCommitted()
	}
	return kgo.ReadUncommitted()
}

func entriesOf(records []*kgo.Record) (entries []checker.Entry) {
	for _, record := range records {
		id := checker.ParseValue(record.Value)
		if record.Value == nil && len(record.Headers) == 1 {
			id = checker.ParseValue(record.Headers[0].Value)
		}
		entries = append(entries, checker.Entry{Offset: record.Offset, ID: id, Sum: uint64(record.LeaderEpoch)<<44 ^ uint64(record.Timestamp.UnixMilli())})
	}
	return entries
}

// unanswered notices commits that got no reply, also those that the client retries by itself.
type unanswered struct{ atomic.Bool }

func (u *unanswered) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if key == kmsg.OffsetCommit.Int16() && e2e.Err() != nil {
		u.Store(true)
	}
}

// member reads and commits.
func (r *run) member(g *group) actor {
	return func(ctx context.Context, progress func()) {
		var doubtful unanswered
		client := r.client(kgo.ConsumerGroup(g.name), kgo.ConsumeTopics(g.topic), g.protocol, kgo.WithHooks(&doubtful),
			kgo.FetchIsolationLevel(isolationLevel(g.isolation)), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
			kgo.SessionTimeout(6*time.Second), kgo.HeartbeatInterval(time.Second), kgo.RebalanceTimeout(10*time.Second))
		defer client.CloseAllowingRebalance()
		for ; wait.Sleep(ctx, 500*time.Millisecond) == nil; client.AllowRebalance() {
			fetches := client.PollFetches(ctx)
			ends := r.noteReads(g, fetches)
			err := client.CommitRecords(ctx, fetches.Records()...)
			doubt := doubtful.Swap(false)
			for partition, end := range ends {
				if doubt {
					r.history.Doubt(g.offsetName(partition), end)
				}
				if err == nil {
					r.history.Raise(g.offsetName(partition), end)
					progress()
				}
			}
		}
	}
}

// noteReads returns the offset after the last record of each partition.
func (r *run) noteReads(g *group, fetches kgo.Fetches) map[int32]int64 {
	ends := map[int32]int64{}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		partition := checker.Partition{Topic: p.Topic, Index: p.Partition}
		if _, truncated := errors.AsType[*kgo.ErrDataLoss](p.Err); truncated || errors.Is(p.Err, kerr.OffsetOutOfRange) {
			r.history.Report(checker.Withdrawn, "%v: group %s was told: %v", partition, g.name, p.Err)
		}
		if entries := entriesOf(p.Records); len(entries) > 0 {
			r.history.Read(partition, g.isolation, g.advance(p.Partition, entries), entries)
			ends[p.Partition] = entries[len(entries)-1].Offset + 1
		}
	})
	return ends
}

// audit asks for a group's offsets again and again.
func (r *run) audit(g *group) actor {
	return func(ctx context.Context, progress func()) {
		admin := kadm.NewClient(r.client())
		defer admin.Close()
		for wait.Sleep(ctx, 500*time.Millisecond) == nil {
			var answered [partitions]func(int64)
			for partition := range answered {
				answered[partition] = r.history.Ask(g.offsetName(int32(partition)))
			}
			offsets, err := admin.FetchOffsets(ctx, g.name)
			if errors.Join(err, offsets.Error()) != nil {
				continue
			}
			for partition, answer := range answered {
				if o, ok := offsets.Lookup(g.topic, int32(partition)); ok {
					answer(o.At)
				} else {
					answer(-1)
				}
			}
			progress()
		}
	}
}
