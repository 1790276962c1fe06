//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/test/checker"
)

// send notes a record and hands it to the client. Its id is in a header too,
// since a tombstone has no value.
func (r *run) send(ctx context.Context, client *kgo.Client, w checker.Write, done func(error)) {
	w.Idempotent = true
	r.history.Send(w)
	record := &kgo.Record{Topic: w.Partition.Topic, Partition: w.Partition.Index, Headers: []kgo.RecordHeader{{Key: "id", Value: w.Value(0)}}}
	if w.Key != "" {
		record.Key = []byte(w.Key)
	}
	if !w.Tombstone {
		record.Value = w.Value(rand.IntN(200))
	}
	client.Produce(ctx, record, func(record *kgo.Record, err error) {
		if err == nil {
			r.history.Ack(w.ID, record.Offset)
		}
		done(err)
	})
}

// produce is an idempotent producer that never gives up, so no write may fail.
func (r *run) produce(topic string, every time.Duration) actor {
	return func(ctx context.Context, progress func()) {
		client := r.client(kgo.StopProducerOnDataLossDetected(), kgo.MaxBufferedRecords(500))
		defer client.Close()
		for id := r.newProducer(); wait.Sleep(ctx, every) == nil; id.Sequence++ {
			w := checker.Write{ID: id, Partition: checker.Partition{Topic: topic, Index: rand.Int32N(partitions)}}
			if topic == tableTopic {
				w.Key, w.Tombstone = fmt.Sprint("k", rand.IntN(1+rand.IntN(50))), rand.IntN(4) == 0
			}
			r.send(ctx, client, w, func(err error) {
				if err == nil {
					progress()
				} else if ctx.Err() == nil {
					r.history.Report(checker.Stuck, "%v: the client gave up on %v: %v", w.Partition, w.ID, err)
				}
			})
		}
	}
}

// bank moves money between partitions, in transactions. After any error it does
// as an application that restarts: it makes a new client with the same id.
func (r *run) bank(transactionalID string, versions *kversion.Versions) actor {
	return func(ctx context.Context, progress func()) {
		for ctx.Err() == nil {
			client := r.client(kgo.TransactionalID(transactionalID), kgo.MaxVersions(versions), kgo.TransactionTimeout(8*time.Second))
			var err error
			for id := r.newProducer(); err == nil && wait.Sleep(ctx, 250*time.Millisecond) == nil; id.Sequence += 2 {
				if err = r.transfer(ctx, client, id); err == nil {
					progress()
				}
			}
			client.Close()
			if ctx.Err() == nil {
				r.note("%s starts again: %v", transactionalID, err)
			}
		}
	}
}

// transfer writes the record id and the next, and aborts one time in five.
func (r *run) transfer(ctx context.Context, client *kgo.Client, id checker.ID) error {
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	transaction, amount, from := r.numbers.Add(1), 1+rand.Int64N(1000), rand.Int32N(partitions)
	results := make(chan error, 2)
	for i, amount := range []int64{-amount, amount} {
		r.send(ctx, client, checker.Write{
			ID:        checker.ID{Producer: id.Producer, Sequence: id.Sequence + int64(i)},
			Partition: checker.Partition{Topic: bankTopic, Index: (from + int32(i)) % partitions}, Transaction: transaction, Amount: amount,
		}, func(err error) { results <- err })
	}
	if err := client.Flush(ctx); err != nil {
		return err
	}
	if err := errors.Join(<-results, <-results); err != nil {
		return err
	}
	if rand.IntN(5) == 0 {
		return client.EndTransaction(ctx, kgo.TryAbort)
	}
	r.history.End(transaction, checker.InDoubt)
	err := client.EndTransaction(ctx, kgo.TryCommit)
	if err == nil {
		r.history.End(transaction, checker.Done)
	}
	return err
}
