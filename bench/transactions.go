package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// transactions has a few producers each commit one record to each of two
// partitions, again and again.
func (s *side) transactions(ctx context.Context) error {
	return s.withTopic(ctx, topic{}, func(t topic) (err error) {
		clients := make([]*kgo.Client, 4)
		for i := range clients {
			if clients[i], err = s.producer(t, kgo.TransactionalID(fmt.Sprint("bench", i)), kgo.ProducerLinger(0)); err != nil {
				return err
			}
			defer clients[i].Close()
		}
		commit := func(i int) error {
			if err := clients[i].BeginTransaction(); err != nil {
				return err
			}
			err := produce(ctx, clients[i], 2, func(r int) *kgo.Record {
				return &kgo.Record{Partition: int32((i + r) % t.partitions), Value: cut(s.payload.random, r, textSize)}
			})
			if err != nil {
				return err
			}
			return clients[i].EndTransaction(ctx, kgo.TryCommit)
		}
		if _, err := repeat(ctx, len(clients), 0, commit); err != nil {
			return err
		}
		var commits int64
		c, err := s.costOf(func() (err error) {
			commits, err = repeat(ctx, len(clients), s.duration, commit)
			return err
		})
		if err == nil {
			s.record("transactions.time", c.wall.Seconds()/float64(commits)*1000)
		}
		return err
	})
}
