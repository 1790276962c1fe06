package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage"
)

func TestReadChecksOffsetRoleAndEpoch(t *testing.T) {
	simulate(t, 4, nil, func(t *testing.T, c *cluster) {
		p := c.create("orders", 1, nil, 4, 1, 2, 3)[0]
		p.write(AcksAll, "a")
		c.brokers[4].kill()
		p.write(AcksAll, "b")
		c.blockReplication(1, 3)
		p.write(1, "c")
		for name, tc := range map[string]struct {
			broker int32
			change func(*Read)
			want   error
		}{
			"at the log's end":   {1, func(r *Read) { r.Offset = 3 }, nil},
			"beyond it":          {1, func(r *Read) { r.Offset = 4 }, kerr.OffsetOutOfRange},
			"before the start":   {1, func(r *Read) { r.Offset = -1 }, kerr.OffsetOutOfRange},
			"an older epoch":     {1, func(r *Read) { r.CurrentLeaderEpoch = 0 }, kerr.FencedLeaderEpoch},
			"a newer epoch":      {1, func(r *Read) { r.CurrentLeaderEpoch = 2 }, kerr.UnknownLeaderEpoch},
			"from a follower":    {2, func(*Read) {}, kerr.NotLeaderForPartition},
			"by a tool, from it": {2, func(r *Read) { r.Debug, r.Offset = true, 2 }, nil},
		} {
			q := fromStart(p.on(tc.broker))
			tc.change(&q)
			if f, err := p.on(tc.broker).Read(q); err != tc.want || f.Span.Length != 0 { //nolint:errorlint // They are bare.
				t.Errorf("%s: got %d bytes and %v, want %v", name, f.Span.Length, err, tc.want)
			}
		}
		q := fromStart(p.leader())
		q.Offset, q.LastFetchedEpoch = 2, 0
		if f, err := p.leader().Read(q); err != nil || f.Diverging == nil || *f.Diverging != (EpochEnd{0, 1}) {
			t.Errorf("a reader of a lost history got %+v, %v", f, err)
		}
		for epoch, want := range map[int32]EpochEnd{0: {0, 1}, 1: {1, 3}, 2: {-1, -1}} {
			if got, err := p.leader().EndOfEpoch(AnyEpoch, epoch); err != nil || got != want {
				t.Errorf("epoch %d ends at %v, %v; want %v", epoch, got, err, want)
			}
		}
	})
}

func TestTheLatestOffsetNeverGoesBack(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		p.write(AcksAll, "a", "b") // The followers have not heard that b is committed.
		c.net.Isolate("b3")
		c.brokers[1].kill()
		_, err := p.leader().ListOffset(Latest, AnyEpoch, false)
		c.expect(err, kerr.OffsetNotAvailable)
		_, err = p.leader().ListOffset(Earliest, AnyEpoch, false)
		c.check(err)
		c.net.Heal()
		tail, err := p.leader().Tail(AnyEpoch)
		c.check(err)
		c.check(<-outcomeOf(p.leader(), tail, time.Minute))
		if found, err := p.leader().ListOffset(Latest, AnyEpoch, false); err != nil || found.Offset != 2 {
			t.Errorf("got %+v, %v", found, err)
		}
	})
}

func TestConsumersReadFromTheirRack(t *testing.T) {
	selector := settings{"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector"}
	simulate(t, 3, selector, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		p.write(AcksAll, "a")
		synctest.Wait()
		q := fromStart(p.leader())
		q.AllowFollower = true
		expectSentTo := func(rack string, want int32) {
			t.Helper()
			q.Rack = rack
			f, err := p.leader().Read(q)
			f.Span.Release()
			if err != nil || f.PreferredReplica != want {
				t.Errorf("%s is sent to %d, %v; want %d", rack, f.PreferredReplica, err, want)
			}
		}
		expectSentTo("rack1", -1)
		expectSentTo("elsewhere", -1)
		expectSentTo("rack3", 3)

		c.blockReplication(1, 2)
		p.write(1, "uncommitted")
		synctest.Wait()
		if got := p.read(p.on(3), q); got != "a" {
			t.Errorf("the follower shows %q", got)
		}
		p.awaitISR(1, 3)
		synctest.Wait()
		expectSentTo("rack2", -1)
		_, err := p.on(2).Read(q)
		c.expect(err, kerr.NotLeaderForPartition)
	})
}

func TestReadCommittedStopsAtAnOpenTransaction(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		p := c.orders(nil)
		p.write(AcksAll, "plain")
		guard, err := p.leader().BeginVerification(7, 0, 0)
		c.check(err)
		_, err = p.leader().Append(Write{Records: batchOf(&batch.Producer{ID: 7, Transactional: true}, "open"), Guard: guard})
		c.check(err)
		p.write(AcksAll, "after")
		c.brokers[1].kill()
		synctest.Wait()
		q := fromStart(p.leader())
		q.Committed = true
		if got := p.read(p.leader(), q); got != "plain" {
			t.Errorf("while it is open, consumers see %q", got)
		}
		_, err = p.leader().Append(Write{Records: batch.Marker{ProducerID: 7}.Batch(1), Origin: storage.FromCoordinator, LeaderEpoch: AnyEpoch})
		c.check(err)
		synctest.Wait()
		f, err := p.leader().Read(q)
		defer f.Span.Release()
		if err != nil || f.LastStable != 4 || len(f.Aborted) != 1 || f.Aborted[0].First != 1 {
			t.Errorf("once it is aborted, they get %+v, %v", f, err)
		}
	})
}

func TestAWatcherHearsOnlyOfWhatChanged(t *testing.T) {
	simulate(t, 3, nil, func(t *testing.T, c *cluster) {
		parts := c.create("orders", 3, nil, 1, 2, 3)
		w := NewWatcher()
		defer w.Close()
		for _, p := range parts {
			w.Add(p.leader())
		}
		expect := func(why string, want int) {
			t.Helper()
			synctest.Wait()
			if ready, got := len(w.Ready()) > 0, len(w.Drain()); got != want || want > 0 && !ready {
				t.Errorf("%s: %d partitions changed, want %d", why, got, want)
			}
		}
		c.blockReplication(1, 3)
		parts[1].write(1, "a", "b")
		expect("after an append", 0)
		c.net.Heal()
		expect("after its commit", 1)
		w.Remove(parts[0].leader())
		c.brokers[1].depose()
		expect("after an election", 2)
	})
}
