package main

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// sender is one connection that writes a record and awaits its ack. A thousand
// whole clients would cost more than the brokers do. It allocates nothing, or the
// client's collector would be what grows with the connections.
type sender struct {
	conn    net.Conn
	request []byte
	reply   []byte // Room for an ack, which has a known size.
	codeAt  int    // Where an ack has its error code.
}

const senderVersion = 8 // The last with a plain reply header.

// newSender returns one that is yet to connect.
func newSender(topic string, partition int32) *sender {
	var records batch.Builder
	records.Add(batch.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, textSize)})
	request := &kmsg.ProduceRequest{Version: senderVersion, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records.Build()}}},
	}}
	ack := &kmsg.ProduceResponse{Version: senderVersion, Topics: []kmsg.ProduceResponseTopic{
		{Topic: topic, Partitions: []kmsg.ProduceResponseTopicPartition{{Partition: partition}}},
	}}
	const header = 4 + 4 // The size and the correlation id.
	return &sender{
		request: kmsg.NewRequestFormatter(kmsg.FormatterClientID("bench")).AppendRequest(nil, request, 1),
		reply:   ack.AppendTo(make([]byte, header)),
		codeAt:  header + 4 + 2 + len(topic) + 4 + 4, // After the topics' count and name, and the partitions' count and index.
	}
}

func (w *sender) send() error {
	if _, err := w.conn.Write(w.request); err != nil {
		return err
	}
	if _, err := io.ReadFull(w.conn, w.reply); err != nil {
		return err
	}
	return kerr.ErrorForCode(int16(binary.BigEndian.Uint16(w.reply[w.codeAt:])))
}

// withSenders runs a round on so many connections, which take turns among the
// partitions' addresses. Each has had one ack by then.
func withSenders(ctx context.Context, count int, topic string, addrs []string, round func(send func(int) error) error) (err error) {
	senders := make([]*sender, count)
	for i := range senders {
		w := newSender(topic, int32(i%len(addrs)))
		if w.conn, err = net.Dial("tcp", addrs[i%len(addrs)]); err != nil {
			return err
		}
		defer w.conn.Close()
		defer context.AfterFunc(ctx, func() { w.conn.Close() })()
		senders[i] = w
	}
	send := func(i int) error { return senders[i].send() }
	if _, err := repeat(ctx, count, 0, send); err != nil {
		return err
	}
	runtime.GC() // of what connecting left, which would otherwise fall into the round
	return round(send)
}

func (s *side) connections(ctx context.Context) error { return s.connect(ctx, "connections", s.conns) }

func (s *side) connect(ctx context.Context, name string, connections int) error {
	return s.withTopic(ctx, topic{}, func(t topic) error {
		topics, err := s.admin.ListTopics(ctx, t.name)
		if err = errors.Join(err, topics.Error()); err != nil {
			return err
		}
		var leaders []string
		for _, p := range topics[t.name].Partitions.Sorted() {
			leaders = append(leaders, s.cluster.Node(p.Leader).Addr)
		}
		return withSenders(ctx, connections, t.name, leaders, func(send func(int) error) error {
			var sent int64
			c, err := s.costOf(func() (err error) {
				sent, err = repeat(ctx, connections, s.duration, send)
				return err
			})
			u, usageErr := s.usage()
			if err = errors.Join(err, usageErr); err == nil {
				s.recordCost(name, c, float64(sent)/1e6)
				s.record(name+".memory", float64(u.Resident)/mib)
			}
			return err
		})
	})
}

// repeat has each worker take steps for a time, and at least one. It returns
// how many they took in all.
func repeat(ctx context.Context, workers int, length time.Duration, step func(worker int) error) (int64, error) {
	group, ctx := errgroup.WithContext(ctx)
	var steps atomic.Int64
	end := time.Now().Add(length)
	for i := range workers {
		group.Go(func() error {
			for ctx.Err() == nil {
				err := step(i)
				if steps.Add(1); err != nil || time.Now().After(end) {
					return err
				}
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	return steps.Load(), err
}
