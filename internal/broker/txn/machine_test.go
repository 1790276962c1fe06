package txn

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/config"
)

const timeout = time.Minute

var (
	noProducer = Producer{none, none}
	a0, b0     = []Partition{{"a", 0}}, []Partition{{"b", 0}}
)

// fixture drives the id "t". With failOver set, every step is taken by a new
// coordinator, which proves that the log holds all that matters.
type fixture struct {
	t        *testing.T
	m        *machine
	now      time.Time
	log      []coordinator.Record
	failOver bool
	lastID   int64
}

func eachWay(t *testing.T, test func(*fixture)) {
	for name, failOver := range map[string]bool{"one coordinator": false, "failing over": true} {
		t.Run(name, func(t *testing.T) { test(&fixture{t: t, now: time.UnixMilli(1_800_000_000_000), failOver: failOver}) })
	}
}

func (f *fixture) machine() *machine {
	if f.m != nil {
		f.log = append(f.log, f.m.Changes()...)
	}
	if f.m == nil || f.failOver {
		settings := &config.Transactions{MaxTimeout: time.Hour, IDExpiration: 24 * time.Hour, MaxIDs: 1}
		f.m = newMachine(func() *config.Transactions { return settings }, func(string, string) {})
		for _, r := range f.log {
			f.want(f.m.Apply(coordinator.NoProducer, r), nil)
		}
		f.m.Resume(f.now)
	}
	f.m.Tick(f.now)
	return f.m
}

func (f *fixture) want(got, want error) {
	f.t.Helper()
	if !errors.Is(got, want) {
		f.t.Fatalf("got %v, want %v", got, want)
	}
}

func (f *fixture) same(got, want Producer) {
	f.t.Helper()
	if got != want {
		f.t.Fatalf("got producer %v, want %v", got, want)
	}
}

func (f *fixture) withNewID(want error, op func(newID int64) (Producer, error)) Producer {
	f.t.Helper()
	p, err := op(none)
	if errors.Is(err, errNeedProducerID) {
		f.lastID++
		p, err = op(f.lastID)
	}
	f.want(err, want)
	return p
}

func (f *fixture) init(known Producer, want error) Producer {
	f.t.Helper()
	return f.withNewID(want, func(newID int64) (Producer, error) { return f.machine().initProducer("t", timeout, known, newID) })
}

func (f *fixture) renew(p Producer, commit bool, want error) Producer {
	f.t.Helper()
	return f.withNewID(want, func(newID int64) (Producer, error) { return f.machine().endAndBumpEpoch("t", p, commit, newID) })
}

func (f *fixture) add(p Producer, partitions []Partition) error {
	return f.machine().add("t", p, partitions, 0)
}

func (f *fixture) end(p Producer, commit bool) error { return f.machine().end("t", p, commit) }

// markers checks the one outcome that is due, and completes it.
func (f *fixture) markers(p Producer, commit bool, partitions []Partition) {
	f.t.Helper()
	got := f.machine().takePrepared()
	if len(got) != 1 || got[0].producer != p || got[0].commit != commit || !slices.Equal(got[0].partitions, partitions) {
		f.t.Fatalf("got outcomes %+v, want %v, %v, %v", got, p, commit, partitions)
	}
	f.m.complete("t")
}

// exhaust returns a producer at the last usable epoch.
func (f *fixture) exhaust() Producer {
	f.init(noProducer, nil)
	e := f.m.entries["t"]
	e.producer.Epoch = lastUsableEpoch
	f.m.store(e)
	return e.producer
}

func TestOlderProtocol(t *testing.T) {
	eachWay(t, func(f *fixture) {
		p := f.init(noProducer, nil)
		f.want(f.end(p, false), kerr.InvalidTxnState)
		f.want(f.add(p, b0), nil)
		f.want(f.add(p, slices.Concat(a0, b0, a0)), nil)
		if in, err := f.machine().verify("t", p, []Partition{{"a", 0}, {"a", 1}}); err != nil || !in[0] || in[1] {
			t.Fatalf("verified %v, %v", in, err)
		}
		f.want(f.end(p, true), nil)
		f.want(f.add(p, a0), kerr.ConcurrentTransactions)
		f.want(f.end(p, false), kerr.ConcurrentTransactions)
		f.markers(p, true, slices.Concat(a0, b0))
		f.want(f.end(p, true), nil)
		f.want(f.end(p, false), kerr.InvalidTxnState)
		if in, err := f.machine().verify("t", p, a0); err != nil || in[0] {
			t.Fatalf("a write after the end was verified: %v, %v", in, err)
		}
	})
}

func TestLateRequestsCannotTouchTheNextTransaction(t *testing.T) {
	eachWay(t, func(f *fixture) {
		first := f.init(noProducer, nil)
		f.want(f.add(first, a0), nil)
		second := f.renew(first, true, nil)
		f.same(second, Producer{first.ID, first.Epoch + 1})
		f.markers(second, true, a0)
		f.same(f.renew(first, true, nil), second) // a retry
		f.renew(first, false, kerr.InvalidTxnState)
		f.renew(second, true, kerr.InvalidTxnState)
		f.want(f.add(first, a0), kerr.ProducerFenced)

		f.want(f.add(second, b0), nil)
		f.renew(first, true, kerr.ProducerFenced)
		f.markers(f.renew(second, false, nil), false, b0)
	})
}

func TestAbortBeforeTheFirstWriteArrivesShutsItOut(t *testing.T) {
	eachWay(t, func(f *fixture) {
		p := f.init(noProducer, nil)
		f.markers(f.renew(p, false, nil), false, nil)
		f.want(f.add(p, a0), kerr.ProducerFenced)
	})
}

func TestNewInstanceAbortsAndFencesTheOld(t *testing.T) {
	eachWay(t, func(f *fixture) {
		zombie := f.init(noProducer, nil)
		f.want(f.add(zombie, a0), nil)
		f.init(noProducer, kerr.ConcurrentTransactions)
		f.markers(Producer{zombie.ID, zombie.Epoch + 1}, false, a0)
		f.init(zombie, kerr.ProducerFenced)
		f.renew(zombie, false, kerr.ProducerFenced)
		p := f.init(noProducer, nil)
		f.want(f.add(p, b0), nil)
		f.init(zombie, kerr.ProducerFenced)
		f.want(f.add(zombie, a0), kerr.ProducerFenced)
		f.want(f.end(zombie, true), kerr.ProducerFenced)
		f.want(f.end(Producer{99, p.Epoch}, true), kerr.InvalidProducerIDMapping)
		f.want(f.end(p, true), nil)
		f.markers(p, true, b0)
	})
}

func TestProducerRenewsItsOwnEpochAndMayRetry(t *testing.T) {
	eachWay(t, func(f *fixture) {
		old := f.init(noProducer, nil)
		f.want(f.add(old, a0), nil)
		f.init(old, kerr.ConcurrentTransactions)
		next := Producer{old.ID, old.Epoch + 1}
		f.markers(next, false, a0)
		f.same(f.init(old, nil), next)
		f.same(f.init(old, nil), next)
	})
}

func TestTimeoutAbortsAndIdleIDExpires(t *testing.T) {
	eachWay(t, func(f *fixture) {
		p := f.init(noProducer, nil)
		f.want(f.add(p, a0), nil)
		f.now = f.now.Add(timeout - time.Millisecond)
		f.want(f.add(p, b0), nil)
		f.now = f.machine().Deadline()
		next := Producer{p.ID, p.Epoch + 1}
		f.markers(next, false, slices.Concat(a0, b0))
		f.want(f.end(p, true), kerr.ProducerFenced)
		f.renew(p, true, kerr.InvalidTxnState)
		f.same(f.renew(p, false, nil), next)

		f.now = f.now.Add(24 * time.Hour)
		f.want(f.add(next, a0), kerr.InvalidProducerIDMapping)
		if n := len(f.machine().entries); n != 0 || !f.m.Deadline().IsZero() {
			t.Fatalf("%d ids or a timer are left", n)
		}
	})
}

func TestPreparedTransactionNeitherTimesOutNorExpires(t *testing.T) {
	eachWay(t, func(f *fixture) {
		p := f.init(noProducer, nil)
		f.want(f.add(p, a0), nil)
		f.want(f.end(p, true), nil)
		f.now = f.now.Add(1000 * time.Hour)
		f.init(noProducer, kerr.ConcurrentTransactions)
		f.markers(p, true, a0)
	})
}

func TestExhaustedEpochsBringANewProducerID(t *testing.T) {
	eachWay(t, func(f *fixture) {
		old := f.exhaust()
		next := f.init(old, nil)
		f.same(next, Producer{old.ID + 1, 0})
		f.same(f.init(old, nil), next)

		old = f.exhaust()
		f.want(f.add(old, a0), nil)
		next = f.renew(old, true, nil)
		f.same(next, Producer{old.ID + 1, 0})
		f.markers(Producer{old.ID, lastUsableEpoch + 1}, true, a0)
		f.same(f.renew(old, true, nil), next)
		f.want(f.add(next, a0), nil)
		f.markers(f.renew(next, true, nil), true, a0)

		old = f.exhaust()
		f.want(f.add(old, a0), nil)
		f.now = f.now.Add(timeout)
		f.markers(Producer{old.ID, lastUsableEpoch + 1}, false, a0)
		f.renew(old, false, kerr.ProducerFenced)
		f.same(f.init(old, nil), Producer{old.ID + 1, 0})
	})
}

func TestLimits(t *testing.T) {
	eachWay(t, func(f *fixture) {
		for _, bad := range []time.Duration{0, -1, time.Hour + 1} {
			_, err := f.machine().initProducer("t", bad, noProducer, 1)
			f.want(err, kerr.InvalidTransactionTimeout)
		}
		f.init(noProducer, nil)
		_, err := f.machine().initProducer("another", timeout, noProducer, 2)
		f.want(err, kerr.PolicyViolation)
	})
}
