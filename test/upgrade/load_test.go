//go:build upgrade

package upgrade

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

const (
	partitions = 3
	// pace keeps the load from taking the processors that the nodes need.
	pace = 20 * time.Millisecond
)

// place is where a record lies.
type place struct {
	topic     string
	partition int32
	offset    int64
}

func placeOf(r *kgo.Record) place { return place{r.Topic, r.Partition, r.Offset} }

func textOf(r *kgo.Record) string { return fmt.Sprintf("%s=%s", r.Key, r.Value) }

// transaction is what its producer knows of one.
type transaction struct {
	records         map[place]string // Those that were acknowledged.
	commit, settled bool
}

// load is the clients that run through an upgrade, and all that they were told.
type load struct {
	*cluster
	stopping atomic.Bool
	writers  sync.WaitGroup
	readers  sync.WaitGroup
	stopRead context.CancelFunc

	mu           sync.Mutex
	rounds       map[string]int              // by client
	acked        map[string]map[place]string // by topic
	transactions map[string]*transaction     // by the key of its records
	consumed     map[string]map[place]string // by group
}

var groups = []string{"classic", "modern"}

func (c *cluster) startLoad() *load {
	c.createTopic("plain", partitions, 3, "internal.segment.bytes=16384", "retention.ms=-1")
	c.createTopic("compacted", partitions, 3, "internal.segment.bytes=4096", "cleanup.policy=compact", "min.cleanable.dirty.ratio=0.01")
	c.createTopic("payments", partitions, 3, "internal.segment.bytes=16384")
	l := &load{
		cluster: c, rounds: map[string]int{}, transactions: map[string]*transaction{},
		acked: map[string]map[place]string{"plain": {}, "compacted": {}}, consumed: map[string]map[place]string{},
	}
	for _, topic := range []string{"plain", "compacted"} {
		producer := c.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1))
		l.repeat(topic, func(round int) error { return l.write(producer, topic, round) })
	}
	payer := &payer{load: l}
	l.repeat("payments", payer.transact)
	var reading context.Context
	reading, l.stopRead = context.WithCancel(c.t.Context())
	for _, group := range groups {
		l.consume(reading, group)
	}
	c.t.Cleanup(func() { l.stopping.Store(true); l.writers.Wait(); l.readers.Wait(); payer.close() })
	return l
}

func (l *load) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

// repeat runs a writer's rounds until the load stops.
func (l *load) repeat(name string, round func(int) error) {
	l.writers.Go(func() {
		for i := 0; !l.stopping.Load() && l.t.Context().Err() == nil; i++ {
			if err := round(i); err != nil && l.t.Context().Err() == nil {
				l.t.Errorf("%s: %v", name, err)
				return
			}
			time.Sleep(pace)
		}
	})
}

// write sends two records to each partition. An idempotent producer must get all through.
func (l *load) write(producer *kgo.Client, topic string, round int) error {
	var records []*kgo.Record
	for i := range 2 * partitions {
		r := &kgo.Record{Topic: topic, Partition: int32(i % partitions), Key: fmt.Appendf(nil, "%d-%d", i, round%10)}
		if topic == "plain" || round%7 != 0 { // The rest are tombstones.
			r.Value = fmt.Appendf(nil, "%d-%s", round, strings.Repeat("x", round%100))
		}
		records = append(records, r)
	}
	if err := producer.ProduceSync(l.t.Context(), records...).FirstErr(); err != nil {
		return err
	}
	l.locked(func() {
		l.rounds[topic]++
		for _, r := range records {
			l.acked[topic][placeOf(r)] = textOf(r)
		}
	})
	return nil
}

// payer commits two transactions of three, each over all partitions.
type payer struct {
	*load
	producer *kgo.Client
}

func (p *payer) close() {
	if p.producer != nil {
		p.producer.Close()
		p.producer = nil
	}
}

func (p *payer) transact(round int) (err error) {
	if p.producer == nil {
		p.producer, err = p.Client(kgo.TransactionalID("payer"), kgo.RecordPartitioner(kgo.ManualPartitioner()),
			kgo.RetryBackoffFn(testkit.Backoff), kgo.MetadataMinAge(50*time.Millisecond))
		if err != nil {
			return err
		}
	}
	key, txn := fmt.Sprint(round), &transaction{records: map[place]string{}}
	var records []*kgo.Record
	for i := range int32(partitions) {
		records = append(records, &kgo.Record{Topic: "payments", Partition: i, Key: []byte(key), Value: fmt.Append(nil, i)})
	}
	if err = p.producer.BeginTransaction(); err == nil {
		err = p.producer.ProduceSync(p.t.Context(), records...).FirstErr()
	}
	if err == nil {
		for _, r := range records {
			txn.records[placeOf(r)] = textOf(r)
		}
		txn.commit = round%3 != 0
		err = p.producer.EndTransaction(p.t.Context(), kgo.TransactionEndTry(txn.commit))
	}
	if txn.settled = err == nil; !txn.settled {
		p.close() // Its successor ends the transaction, one way or the other.
	}
	p.locked(func() {
		if p.transactions[key] = txn; txn.settled {
			p.rounds["payments"]++
		}
	})
	return nil
}

// consume runs a group's only member, which commits whatever it has read.
func (l *load) consume(ctx context.Context, group string) {
	opts := []kgo.Opt{kgo.ConsumerGroup(group), kgo.ConsumeTopics("plain"), kgo.DisableAutoCommit(), kgo.HeartbeatInterval(200 * time.Millisecond)}
	if group == "modern" {
		opts = append(opts, kgo.ServerSideBalancer())
	}
	member := l.client(opts...)
	l.locked(func() { l.consumed[group] = map[place]string{} })
	l.readers.Go(func() {
		defer member.Close()
		for ; ctx.Err() == nil; time.Sleep(pace) {
			poll, cancel := context.WithTimeout(ctx, time.Second)
			fetches := member.PollFetches(poll)
			cancel()
			fetches.EachError(func(_ string, _ int32, err error) {
				if _, lost := errors.AsType[*kgo.ErrDataLoss](err); lost {
					l.t.Errorf("group %s: %v", group, err)
				}
			})
			l.locked(func() { fetches.EachRecord(func(r *kgo.Record) { l.consumed[group][placeOf(r)] = textOf(r) }) })
			if member.CommitUncommittedOffsets(ctx) == nil && fetches.NumRecords() > 0 {
				l.locked(func() { l.rounds[group]++ })
			}
		}
	})
}

// advance waits until every client has finished more rounds.
func (l *load) advance(rounds int) {
	l.t.Helper()
	want := map[string]int{}
	l.locked(func() {
		for _, name := range append([]string{"plain", "compacted", "payments"}, groups...) {
			want[name] = l.rounds[name] + rounds
		}
	})
	l.eventually(func(context.Context) (err error) {
		if l.t.Failed() {
			return testkit.Fatal(errors.New("a client has failed"))
		}
		l.locked(func() {
			for name := range want {
				if l.rounds[name] < want[name] {
					err = fmt.Errorf("client %s is stuck after %d rounds", name, l.rounds[name])
				}
			}
		})
		return err
	})
}

// stop ends the writers, and then the groups once they have committed everything.
func (l *load) stop() {
	l.t.Helper()
	l.advance(1)
	l.stopping.Store(true)
	l.writers.Wait()
	l.eventually(l.checkGroupOffsets)
	l.stopRead()
	l.readers.Wait()
}

// checkGroupOffsets wants each group just past the last acknowledged records.
func (l *load) checkGroupOffsets(ctx context.Context) error {
	want := kadm.Offsets{}
	for at := range l.acked["plain"] {
		want.Add(kadm.Offset{Topic: at.topic, Partition: at.partition, At: at.offset + 1}) // Keeps the highest.
	}
	for _, group := range groups {
		got, err := l.admin.FetchOffsets(ctx, group)
		if err != nil {
			return err
		}
		for _, end := range want.Sorted() {
			if committed, _ := got.Lookup(end.Topic, end.Partition); committed.At != end.At {
				return fmt.Errorf("group %s is at %d in partition %d, not at %d", group, committed.At, end.Partition, end.At)
			}
		}
	}
	return nil
}
