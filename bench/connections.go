package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/batch"
)

// sender is one connection that writes a record and awaits its ack. A thousand
// whole clients would cost more than the brokers do.
type sender struct {
	conn    net.Conn
	replies *bufio.Reader
	request []byte
}

const senderVersion = 8 // The last with a plain reply header.

func (s *side) newSender(t topic, partition int32, addr string) (*sender, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	var records batch.Builder
	records.Add(batch.Record{Timestamp: time.Now().UnixMilli(), Value: cut(s.payload.random, 0, textSize)})
	request := &kmsg.ProduceRequest{Version: senderVersion, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: t.name, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records.Build()}}},
	}}
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID("bench")).AppendRequest(nil, request, 1)
	return &sender{conn: conn, replies: bufio.NewReaderSize(conn, 256), request: frame}, nil
}

func (w *sender) send() error {
	if _, err := w.conn.Write(w.request); err != nil {
		return err
	}
	var head [8]byte // The size and the correlation id.
	if _, err := io.ReadFull(w.replies, head[:]); err != nil {
		return err
	}
	body := make([]byte, binary.BigEndian.Uint32(head[:])-4)
	if _, err := io.ReadFull(w.replies, body); err != nil {
		return err
	}
	reply := kmsg.ProduceResponse{Version: senderVersion}
	if err := reply.ReadFrom(body); err != nil {
		return err
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return errors.New("the reply is not about the one partition written to")
	}
	return kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode)
}

func (s *side) connections(ctx context.Context) error { return s.connect(ctx, "connections", s.conns) }

func (s *side) connect(ctx context.Context, name string, connections int) error {
	return s.withTopic(ctx, topic{}, func(t topic) error {
		topics, err := s.admin.ListTopics(ctx, t.name)
		if err = errors.Join(err, topics.Error()); err != nil {
			return err
		}
		senders := make([]*sender, connections)
		for i := range senders {
			p := topics[t.name].Partitions[int32(i%t.partitions)]
			if senders[i], err = s.newSender(t, p.Partition, s.cluster.Node(p.Leader).Addr); err != nil {
				return err
			}
			defer senders[i].conn.Close()
			defer context.AfterFunc(ctx, func() { senders[i].conn.Close() })()
		}
		if _, err := repeat(ctx, len(senders), 0, func(i int) error { return senders[i].send() }); err != nil {
			return err
		}
		var sent int64
		c, err := s.costOf(func() (err error) {
			sent, err = repeat(ctx, len(senders), s.duration, func(i int) error { return senders[i].send() })
			return err
		})
		u, usageErr := s.usage()
		if err = errors.Join(err, usageErr); err == nil {
			s.recordCost(name, c, float64(sent)/1e6)
			s.record(name+".memory", float64(u.Resident)/mib)
		}
		return err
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
