//go:build unix

package manual

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// producer writes to a topic of its own while a story changes the cluster.
type producer struct {
	r      *reader
	client *kgo.Client
	acked  atomic.Int64
	cancel context.CancelFunc
	failed chan error
}

// produce creates a topic, and writes numbered records to it until stop.
func (r *reader) produce(topic string, addrs []string, opts ...kgo.Opt) *producer {
	r.run("tidemark topics --create --partitions 1 --replication-factor 3 --topic " + topic)
	opts = testkit.Quick(append(opts, kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0))...)
	ctx, cancel := context.WithCancel(r.t.Context())
	p := &producer{r: r, client: testkit.Connect(r.t, addrs, opts...), cancel: cancel, failed: make(chan error, 1)}
	go func() {
		var err error
		for err == nil && wait.Sleep(ctx, 20*time.Millisecond) == nil {
			record := kgo.StringRecord(fmt.Sprint(p.acked.Load()))
			if err = p.client.ProduceSync(r.t.Context(), record).FirstErr(); err == nil && record.Offset != p.acked.Load() {
				err = fmt.Errorf("record %s got offset %d", record.Value, record.Offset)
			}
			p.acked.Add(1)
		}
		p.failed <- err
	}()
	p.awaitWrite()
	return p
}

// awaitWrite returns once a write that began after the call has succeeded.
func (p *producer) awaitWrite() {
	p.r.t.Helper()
	before := p.acked.Load()
	testkit.Eventually(p.r.t, func() error {
		select {
		case err := <-p.failed:
			return testkit.Fatal(fmt.Errorf("a write failed: %w", err))
		default:
		}
		if p.acked.Load() < before+2 {
			return errors.New("writes have stalled")
		}
		return nil
	})
}

// stop wants every write to have succeeded, once and in order.
func (p *producer) stop() {
	p.r.t.Helper()
	p.awaitWrite()
	p.cancel()
	testkit.Check(p.r.t, <-p.failed)
	p.client.Close()
}
