package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/test/checker"
)

// fetched is one reply to Fetch, as a consumer would hand it to an application.
type fetched struct {
	kmsg.FetchResponseTopicPartition
	entries []checker.Entry
	next    int64
}

// consume follows a partition, mostly at its leader and sometimes at a follower.
// Now and then it starts again from the beginning, or asks where the end is.
func (c *client) consume(r *route, isolation checker.Isolation) {
	var position int64
	var reading checker.Partition
	c.repeat(6*time.Second, func() {
		_ = c.attempt(r, func() (err error) {
			if reading != r.partition() || c.rng.IntN(50) == 0 {
				reading, position = r.partition(), 0
			}
			if c.rng.IntN(2) == 0 {
				err = c.checkEnd(r)
			}
			if err == nil {
				position, err = c.readOn(r, isolation, position)
			}
			return err
		})
	})
}

func (c *client) readOn(r *route, isolation checker.Isolation, position int64) (int64, error) {
	broker := r.leader
	if c.rng.IntN(5) == 0 {
		broker = pick(c.rng, r.replicas)
	}
	got, err := c.fetch(r, broker, isolation, position, 2*time.Second)
	if errors.Is(err, kerr.OffsetOutOfRange) {
		start, err := c.listOffset(r, -2)
		return max(position, start), errors.Join(err, kerr.OffsetOutOfRange)
	}
	// A batch's offset is outside its checksum, so until a broker has found its
	// damage, a consumer of it can be misled.
	if err != nil || c.machine(broker).mayBeDamaged.Load() {
		return position, err
	}
	c.history.Read(r.partition(), isolation, position, got.entries)
	return got.next, nil
}

func (c *client) checkEnd(r *route) error {
	// Only one client's own questions are ordered: another may know an older leader.
	answered := c.history.Ask(fmt.Sprintf("the end of %v, as client %p saw it,", r.partition(), c))
	end, err := c.listOffset(r, -1)
	if err == nil {
		answered(end)
	}
	return err
}

func (c *client) listOffset(r *route, timestamp int64) (int64, error) {
	if r.topic == tempTopic {
		return 0, nil // The request names no topic id, so it may reach the next topic of that name.
	}
	response, err := ask[*kmsg.ListOffsetsResponse](c, r.leader, 7, &kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: r.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: r.index, CurrentLeaderEpoch: r.epoch, Timestamp: timestamp}},
	}}})
	if err != nil {
		return 0, err
	}
	answer := response.Topics[0].Partitions[0]
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}

func (c *client) fetch(r *route, broker int32, isolation checker.Isolation, from int64, wait time.Duration) (fetched, error) {
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes = int32(wait.Milliseconds()), 1
	if isolation == checker.Committed {
		request.IsolationLevel = 1
	}
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.CurrentLeaderEpoch, p.FetchOffset, p.PartitionMaxBytes = r.index, r.epoch, from, 1<<20
	request.Topics = []kmsg.FetchRequestTopic{{TopicID: r.id, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	response, err := ask[*kmsg.FetchResponse](c, broker, 13, request)
	if err != nil {
		return fetched{}, err
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return fetched{}, err
	}
	got := fetched{FetchResponseTopicPartition: response.Topics[0].Partitions[0], next: from}
	if err := kerr.ErrorForCode(got.ErrorCode); err != nil {
		return got, err
	}
	return got, got.decode(from)
}

// decode drops aborted records as Kafka's consumers do.
func (f *fetched) decode(from int64) error {
	pending, aborted := f.AbortedTransactions, map[int64]bool{}
	for data := f.RecordBatches; len(data) > 0; {
		b, rest, err := batch.Next(data)
		if errors.Is(err, batch.ErrShort) && f.next > from {
			return nil
		} else if err != nil {
			return err
		}
		if err := b.CheckCRC(); err != nil {
			return err
		}
		pending = slices.DeleteFunc(pending, func(t kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
			begun := t.FirstOffset <= b.LastOffset()
			aborted[t.ProducerID] = aborted[t.ProducerID] || begun
			return begun
		})
		if marker, err := b.Marker(); err == nil && !marker.Commit {
			delete(aborted, b.ProducerID())
		}
		if !b.Control() && (!b.Transactional() || !aborted[b.ProducerID()]) {
			if err := f.take(b, from); err != nil {
				return err
			}
		}
		data, f.next = rest, b.NextOffset()
	}
	return nil
}

func (f *fetched) take(b batch.Batch, from int64) error {
	for r, err := range b.Records() {
		if err != nil {
			return err
		}
		if r.Offset >= from {
			f.entries = append(f.entries, checker.Entry{Offset: r.Offset, ID: idOf(r), Sum: uint64(b.LeaderEpoch())<<32 | uint64(b.CRC())})
		}
	}
	return nil
}

// readBack returns every copy of every partition that clients wrote to. Of a
// cluster that is not whole it reads the leaders, as a loss may be the cause.
func (w *world) readBack(whole bool) map[checker.Partition][]checker.Copy {
	c := w.newClient()
	defer c.close()
	var logs map[checker.Partition][]checker.Copy
	readAll := func() (err error) {
		logs = map[checker.Partition][]checker.Copy{}
		for topic := range w.image().Topics() {
			for index := int32(0); err == nil && !topic.Internal() && topic.Name != lettersTopic && index < topic.NumPartitions(); index++ {
				logs[partitionOf(topic.Name, topic.ID, index)], err = c.readCopies(newRoute(topic.Name, index), whole)
			}
		}
		return err
	}
	if !w.await("the logs could not be read back", func() error {
		time.Sleep(time.Second) // Followers hear of the last commit with their next fetch.
		if err := w.checkHealthy(); err != nil && whole {
			return err
		}
		return readAll()
	}) {
		return nil
	}
	return logs
}

func (c *client) readCopies(r *route, all bool) (copies []checker.Copy, err error) {
	if err := c.resolve(r); err != nil {
		return nil, err
	}
	followers := slices.DeleteFunc(slices.Clone(r.replicas), func(id int32) bool { return id == r.leader || !all })
	var end int64
	for _, broker := range append([]int32{r.leader}, followers...) {
		if broker != r.leader && c.image().Topic(r.topic).Config[config.TieredKey] == "true" {
			one, err := c.readTiered(r, broker, copies[0], &end)
			if err != nil {
				return nil, fmt.Errorf("%v on broker %d: %w", r.partition(), broker, err)
			}
			copies = append(copies, one)
			continue
		}
		// A deletion that was cut short may have reached only some of the copies.
		first, err := c.fetch(r, broker, checker.Uncommitted, 0, 0)
		one := checker.Copy{Broker: broker, Start: first.LogStartOffset}
		if err == nil || errors.Is(err, kerr.OffsetOutOfRange) {
			one.Entries, err = c.readWhole(r, broker, checker.Uncommitted, one.Start, &end)
		}
		if err == nil && r.topic == bankTopic {
			one.Committed, err = c.readWhole(r, broker, checker.Committed, one.Start, &end)
		}
		if err != nil {
			return nil, fmt.Errorf("%v on broker %d: %w", r.partition(), broker, err)
		}
		copies = append(copies, one)
	}
	return copies, nil
}

// readWhole fails unless the copy ends at end, which the leader's read sets.
func (c *client) readWhole(r *route, broker int32, isolation checker.Isolation, from int64, end *int64) (entries []checker.Entry, err error) {
	for {
		got, err := c.fetch(r, broker, isolation, from, 0)
		if err != nil {
			return nil, err
		}
		if broker == r.leader && isolation == checker.Uncommitted {
			*end = got.HighWatermark
		}
		if got.HighWatermark != *end || got.LastStableOffset != *end {
			return nil, fmt.Errorf("high watermark %d and last stable offset %d, while the leader is at %d", got.HighWatermark, got.LastStableOffset, *end)
		}
		if entries = append(entries, got.entries...); got.next >= *end {
			return entries, nil
		}
		if got.next == from {
			return nil, fmt.Errorf("nothing can be read from offset %d, below the end at %d", from, *end)
		}
		from = got.next
	}
}
