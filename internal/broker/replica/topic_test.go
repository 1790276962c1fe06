package replica

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// part is a test's handle on one partition.
type part struct {
	c     *cluster
	topic string
	id    metadata.PartitionID
}

// create makes a topic of n partitions, all led by the first replica, with min
// ISR 2 unless the settings differ.
func (c *cluster) create(name string, n int32, s settings, replicas ...int32) []part {
	c.t.Helper()
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	if s[metadata.MinISRKey] == "" {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: metadata.MinISRKey, Value: new("2")})
	}
	for key, value := range s {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	for i := range n {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: i, Replicas: replicas})
	}
	created := c.admin(&kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{topic}}).(*kmsg.CreateTopicsResponse).Topics[0]
	c.check(kerr.ErrorForCode(created.ErrorCode))
	parts := make([]part, n)
	for i := range n {
		parts[i] = part{c, name, metadata.PartitionID{TopicID: created.TopicID, Index: i}}
	}
	return parts
}

// orders makes the usual partition: three replicas, led by broker 1.
func (c *cluster) orders(s settings) part {
	p := c.create("orders", 1, s, 1, 2, 3)[0]
	p.awaitCopies()
	return p
}

func (c *cluster) admin(req kmsg.Request) any { return c.must(controller.Admin{Request: req}) }

func (c *cluster) alter(r metadata.Resource, key, value string) {
	c.t.Helper()
	resp := c.admin(&kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: r.Type, ResourceName: r.Name,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
	}}}).(*kmsg.IncrementalAlterConfigsResponse)
	c.check(kerr.ErrorForCode(resp.Resources[0].ErrorCode))
}

func (p part) alter(key, value string) { p.c.alter(metadata.TopicResource(p.topic), key, value) }

func (p part) reassign(replicas ...int32) {
	resp := p.c.admin(&kmsg.AlterPartitionAssignmentsRequest{Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: p.topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: p.id.Index, Replicas: replicas}},
	}}}).(*kmsg.AlterPartitionAssignmentsResponse)
	p.c.check(kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))
}

func (p part) state() *metadata.Partition { return p.c.metadata().Partition(p.id) }

// on returns a broker's replica, once it has one.
func (p part) on(id int32) (r *Partition) {
	p.c.t.Helper()
	p.c.await(fmt.Sprintf("broker %d has a replica", id), func() bool { r = p.c.brokers[id].lookup(p.id); return r != nil })
	return r
}

// leader returns the leader's replica, once there is one that knows it.
func (p part) leader() (r *Partition) {
	p.c.t.Helper()
	p.c.await("there is a leader", func() bool {
		state := p.state()
		if state.Leader == metadata.NoBroker {
			return false
		}
		r = p.on(state.Leader)
		s := r.Status()
		return s.Role == status.Leader && s.LeaderEpoch == state.LeaderEpoch
	})
	return r
}

func (p part) awaitISR(ids ...int32) time.Duration {
	p.c.t.Helper()
	return p.c.await(fmt.Sprint("the ISR is ", ids), func() bool { return slices.Equal(slices.Sorted(slices.Values(p.state().ISR)), ids) })
}

// awaitCopies waits until all replicas are in sync, and hold the same bytes.
func (p part) awaitCopies() {
	p.c.t.Helper()
	p.c.await("every replica is in sync", func() bool {
		s := p.leader().Status()
		return s.HighWatermark == s.End && !slices.ContainsFunc(s.Followers, func(f status.FollowerProgress) bool { return f.Lag != 0 || !f.InSync })
	})
	want := p.bytes(p.leader())
	for _, id := range p.state().Replicas {
		if got := p.bytes(p.on(id)); !bytes.Equal(got, want) {
			p.c.t.Fatalf("broker %d holds %q, but the leader %q", id, p.values(got), p.values(want))
		}
	}
}

// bytes returns all of a replica's log, committed or not.
func (p part) bytes(r *Partition) (data []byte) {
	p.c.t.Helper()
	for offset := r.log.Start(); offset < r.log.End(); {
		slice, err := r.log.Read(offset, r.log.End(), 1<<20, true)
		p.c.check(err)
		data, err = slice.AppendTo(data)
		slice.Release()
		p.c.check(err)
		offset = max(slice.Next, offset+1)
	}
	return data
}

// values lists the records in some batches, as "value" or "key=value".
func (p part) values(data []byte) string {
	var values []string
	for len(data) > 0 {
		b, rest, err := batch.Next(data)
		p.c.check(err)
		for r, err := range b.Records() {
			p.c.check(err)
			if value := string(bytes.TrimRight(r.Value, " ")); b.Control() {
				values = append(values, "|")
			} else if r.Key != nil {
				values = append(values, string(r.Key)+"="+value)
			} else {
				values = append(values, value)
			}
		}
		data = rest
	}
	return strings.Join(values, " ")
}

// fromStart is a consumer's usual read.
func fromStart(r *Partition) Read {
	return Read{Offset: r.Status().Start, MaxBytes: 1 << 20, AtLeastOne: true, CurrentLeaderEpoch: AnyEpoch, LastFetchedEpoch: AnyEpoch}
}

// read returns all that a consumer can see.
func (p part) read(r *Partition, q Read) string {
	p.c.t.Helper()
	var data []byte
	for more := true; more; {
		f, err := r.Read(q)
		p.c.check(err)
		data, err = f.Span.AppendTo(data)
		f.Span.Release()
		p.c.check(err)
		q.Offset, more = f.Next, f.More
	}
	return p.values(data)
}

func (p part) expectVisible(want string) {
	p.c.t.Helper()
	if got := p.read(p.leader(), fromStart(p.leader())); got != want {
		p.c.t.Fatalf("consumers see %q, want %q", got, want)
	}
}

// batchOf builds a batch of "value", "key=value" or, for a tombstone, "key=".
func batchOf(producer *batch.Producer, values ...string) []byte {
	b := batch.Builder{Producer: producer}
	for _, v := range values {
		r := batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(v)}
		if key, value, keyed := strings.Cut(v, "="); keyed {
			if r.Key, r.Value = []byte(key), []byte(value); value == "" {
				r.Value = nil
			}
		}
		b.Add(r)
	}
	return b.Build()
}

// padded returns a value of that many bytes that reads as name.
func padded(name string, size int) string { return name + strings.Repeat(" ", size-len(name)) }

// send starts a write, and returns where its outcome will arrive.
func send(r *Partition, acks int16, records []byte) <-chan error {
	w, err := r.Append(Write{Records: records, Acks: acks})
	if err == nil && w.Pending {
		return outcomeOf(r, w, time.Minute)
	}
	outcome := make(chan error, 1)
	outcome <- err
	return outcome
}

// outcomeOf returns where the outcome of an appended write will arrive.
func outcomeOf(r *Partition, w Written, timeout time.Duration) <-chan error {
	outcome := make(chan error, 1)
	r.AwaitCommit(w, time.Now().Add(timeout), func(err error) { outcome <- err })
	return outcome
}

// write writes one batch for each value, and waits for each acknowledgement.
func (p part) write(acks int16, values ...string) time.Duration {
	p.c.t.Helper()
	leader, start := p.leader(), time.Now()
	for _, v := range values {
		p.c.check(<-send(leader, acks, batchOf(nil, v)))
	}
	return time.Since(start)
}

func (c *cluster) expect(got, want error) {
	c.t.Helper()
	if !errors.Is(got, want) {
		c.t.Fatalf("got %v, want %v", got, want)
	}
}

// blockReplication stops what the leader sends from reaching these followers.
func (c *cluster) blockReplication(leader int32, followers ...int32) {
	for _, id := range followers {
		c.net.Block(c.brokers[leader].name(), c.brokers[id].name())
	}
}
