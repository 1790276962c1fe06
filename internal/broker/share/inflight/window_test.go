package inflight

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// queue is a window over a log, as a partition's leader drives it.
type queue struct {
	*Window
	t     *testing.T
	log   []Batch
	exact bool
	now   time.Time
}

func defaultRules() Rules {
	return Rules{LockDuration: 30 * time.Second, DeliveryLimit: 5, MaxLocks: 2000, Renew: true}
}

// newQueue has a log of batches of these sizes.
func newQueue(t *testing.T, sizes ...int64) *queue {
	q := &queue{Window: &Window{Rules: defaultRules()}, t: t, now: time.Unix(1, 0)}
	var end int64
	for _, size := range sizes {
		q.log, end = append(q.log, Batch{First: end, End: end + size}), end+size
	}
	return q
}

func read(log []Batch, p Plan) (batches []Batch) {
	for _, b := range log {
		if b.End > p.First && (len(batches) == 0 || batches[len(batches)-1].End < p.End) {
			batches = append(batches, b)
		}
	}
	return batches
}

func (q *queue) acquire(member string, maxRecords int) []Acquired {
	for {
		p, ok := q.Plan(maxRecords, q.exact)
		batches := read(q.log, p)
		if !ok || len(batches) == 0 {
			return nil
		}
		if got := q.Acquire(member, p, batches, q.now); len(got) > 0 {
			return got
		}
	}
}

// fetch checks what a member gets, written as first-last×deliveries.
func (q *queue) fetch(member string, maxRecords int, want string) []Acquired {
	q.t.Helper()
	got := q.acquire(member, maxRecords)
	var texts []string
	for _, a := range got {
		texts = append(texts, fmt.Sprintf("%d-%d×%d", a.First, a.Last, a.Deliveries))
	}
	if text := strings.Join(texts, " "); text != want {
		q.t.Fatalf("%s got %q, want %q", member, text, want)
	}
	return got
}

func (q *queue) refuses(want error, member string, acks ...Ack) {
	q.t.Helper()
	if err := q.Acknowledge(member, acks, q.now); !errors.Is(err, want) {
		q.t.Fatalf("%s acknowledged %v with error %v, want %v", member, acks, err, want)
	}
}

func (q *queue) ack(member string, first, last int64, types ...int8) {
	q.t.Helper()
	q.refuses(nil, member, Ack{first, last, types})
}

func (q *queue) startsAt(want int64) {
	q.t.Helper()
	if q.Start() != want {
		q.t.Fatalf("the start offset is %d, want %d", q.Start(), want)
	}
}

func (q *queue) pass(d time.Duration) {
	q.now = q.now.Add(d)
	q.Expire(q.now)
}

// reload is a failover.
func (q *queue) reload() {
	q.t.Helper()
	w, err := Restore(q.Snapshot())
	if err != nil {
		q.t.Fatal(err)
	}
	w.Rules, q.Window = q.Rules, w
}

func TestEachTypeOfAcknowledgement(t *testing.T) {
	q := newQueue(t, 5)
	q.fetch("a", 10, "0-4×1")
	q.pass(20 * time.Second)
	q.ack("a", 0, 4, Accept, Release, Reject, Gap, Renew)
	q.startsAt(1)
	q.pass(20 * time.Second)
	q.fetch("b", 10, "1-1×2")
	if backlog, inFlight := q.Backlog(0, 5), q.InFlight(); backlog != 2 || inFlight != 2 {
		t.Errorf("backlog %d and %d in flight, want 2 of each", backlog, inFlight)
	}
	q.pass(10 * time.Second)
	q.fetch("b", 10, "4-4×2")
	q.refuses(nil, "b", Ack{1, 1, []int8{Accept}}, Ack{4, 4, []int8{Accept}})
	q.startsAt(5)
}

func TestTheAcquireModes(t *testing.T) {
	q := newQueue(t, 4, 4, 4, 50_000)
	q.fetch("a", 5, "0-7×1")
	q.exact = true
	q.fetch("b", 3, "8-10×1")
	q.exact = false
	q.fetch("c", 2, fmt.Sprintf("11-%d×1", 12+maxRounding))
}

func TestTheLockLimitBoundsASpan(t *testing.T) {
	q := newQueue(t, slices.Repeat([]int64{10}, 30)...)
	q.Rules.MaxLocks = 100
	q.fetch("a", 500, "0-99×1")
	q.ack("a", 1, 99, Accept)
	q.fetch("b", 500, "")
	q.ack("a", 0, 0, Accept)
	q.fetch("b", 500, "100-199×1")
}

func TestRecordsThatKeepFailingAreIsolatedAndThenArchived(t *testing.T) {
	q := newQueue(t, 8)
	releaseAll := func(ranges ...string) {
		t.Helper()
		for _, want := range ranges {
			q.fetch("a", 500, want)
		}
		q.ack("a", 0, 7, Release)
	}
	releaseAll("0-7×1")
	releaseAll("0-7×2")
	releaseAll("0-7×3")
	releaseAll("0-3×4", "4-7×4")
	releaseAll("0-0×5", "1-1×5", "2-2×5", "3-3×5", "4-4×5", "5-5×5", "6-6×5", "7-7×5")
	q.startsAt(8)
	if got := q.Snapshot().Totals; got != (Totals{Redeliveries: 32}) {
		t.Errorf("the totals are %+v", got)
	}
}

func TestARefusedAcknowledgementChangesNothing(t *testing.T) {
	q := newQueue(t, 2, 2, 2)
	accept := func(first, last int64) Ack { return Ack{first, last, []int8{Accept}} }
	q.refuses(kerr.InvalidRecordState, "a", accept(0, 0))
	q.fetch("a", 2, "0-1×1")
	q.fetch("b", 2, "2-3×1")
	q.refuses(kerr.InvalidRecordState, "a", accept(0, 0), accept(2, 2))
	q.refuses(kerr.InvalidRequest, "b", accept(2, 4))
	q.refuses(kerr.InvalidRequest, "b", accept(2, math.MaxInt64))
	q.ack("a", 1, 1, Accept)
	q.refuses(kerr.InvalidRecordState, "a", accept(1, 1))
	q.startsAt(0)
	q.ack("a", 0, 0, Accept)
	q.refuses(nil, "anybody", accept(0, 1))
	q.Rules.Renew = false
	q.refuses(kerr.InvalidRecordState, "b", Ack{2, 2, []int8{Renew}})
	q.pass(time.Minute)
	q.refuses(kerr.InvalidRecordState, "b", accept(2, 3))
}

func TestMalformedAcknowledgements(t *testing.T) {
	one := []int8{Accept}
	for name, acks := range map[string][]Ack{
		"backwards":         {{2, 1, one}},
		"negative":          {{math.MinInt64, 1, one}},
		"overlapping":       {{0, 1, one}, {1, 2, one}},
		"no type":           {{0, 0, nil}},
		"too few types":     {{0, 2, []int8{Accept, Accept}}},
		"unknown type":      {{0, 0, []int8{5}}},
		"negative type":     {{0, 0, []int8{-1}}},
		"renew unannounced": {{0, 0, []int8{Renew}}},
	} {
		if err := Validate(acks, false); !errors.Is(err, kerr.InvalidRequest) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestGapsMarkersAndAbortedBatchesAreNeverDelivered(t *testing.T) {
	q := newQueue(t)
	q.log = []Batch{{1_000_000, 1_000_002, false}, {1_000_002, 1_000_004, true}, {1_000_009, 1_000_010, false}}
	q.fetch("a", 500, "1000000-1000001×1 1000009-1000009×1")
	q.ack("a", 1_000_000, 1_000_001, Accept)
	q.startsAt(1_000_009)
}

// KAFKA-19954 and KAFKA-18494.
func TestAReloadWithGapsAndAStartInsideABatch(t *testing.T) {
	q := newQueue(t, 10, 10, 10)
	q.fetch("a", 20, "0-19×1")
	q.refuses(nil, "a", Ack{0, 2, []int8{Accept}}, Ack{5, 6, []int8{Accept, Release}}, Ack{12, 14, []int8{Reject}})
	q.reload()
	q.startsAt(3)
	q.fetch("b", 500, "3-4×1 6-6×2 7-11×1 15-29×1")
	q.ack("b", 3, 4, Accept)
	q.startsAt(6)
}

// KAFKA-19953.
func TestReleasingAMembersRecordsGoesPastAnothersInTheSameBatch(t *testing.T) {
	q := newQueue(t, 6)
	q.fetch("a", 6, "0-5×1")
	q.ack("a", 2, 3, Release)
	q.fetch("b", 6, "2-3×2")
	q.ReleaseAll("a")
	q.fetch("c", 6, "0-1×2 4-5×2")
}

func TestRetentionSparesWhatIsHeldOrOwedALetter(t *testing.T) {
	q := newQueue(t, 3, 7, 5)
	q.Rules.DeadLetters = true
	q.fetch("a", 3, "0-2×1")
	q.ack("a", 0, 1, Release, Reject)
	q.Retain(10)
	q.fetch("b", 500, "10-14×1")
	q.ack("a", 2, 2, Accept)
	q.reload()
	q.startsAt(1)
	owed := q.Archiving()
	if !slices.Equal(owed, []Failed{{First: 1, End: 2, Deliveries: 1, Rejected: true}}) {
		t.Fatalf("letters are owed for %v", owed)
	}
	q.Archived(owed, 2, true)
	q.startsAt(10)
}

func TestOffsetsThatAnUncleanElectionReusesAreDeliveredAgain(t *testing.T) {
	q := newQueue(t, 10)
	q.fetch("a", 10, "0-9×1")
	q.refuses(nil, "a", Ack{0, 3, []int8{Accept}}, Ack{6, 9, []int8{Accept}})
	q.reload()
	q.Truncate(8)
	q.fetch("a", 10, "4-5×1 8-9×1")
	q.reload()
	q.Truncate(2)
	q.fetch("a", 10, "2-9×1")
}

func TestAnAcquisitionThatIsTakenBackDoesNotCount(t *testing.T) {
	q := newQueue(t, 4)
	q.fetch("a", 4, "0-3×1")
	q.ack("a", 0, 3, Release)
	q.Unacquire("b", q.fetch("b", 4, "0-3×2"))
	q.fetch("c", 4, "0-3×2")
	if got := q.Snapshot().Redeliveries; got != 4 {
		t.Errorf("%d redeliveries, want 4", got)
	}
}

func FuzzRestore(f *testing.F) {
	f.Add(int64(7), []byte{3, 4, 2, 1, 1, 22})
	f.Fuzz(func(t *testing.T, start int64, runs []byte) {
		w, err := Restore(Snapshot{Start: start, Runs: runs})
		if err != nil {
			return
		}
		w.Rules = defaultRules()
		if p, ok := w.Plan(10, false); ok && (p.First < w.Start() || p.End <= p.First) {
			t.Fatalf("the plan is %+v", p)
		}
		again, err := Restore(w.Snapshot())
		if err != nil || again.Backlog(0, math.MaxInt64) != w.Backlog(0, math.MaxInt64) {
			t.Fatalf("it does not survive being stored again: %v", err)
		}
	})
}

// BenchmarkAcceptAndAcquire has 20 members that each hold a twentieth of the records in flight.
func BenchmarkAcceptAndAcquire(b *testing.B) {
	for _, inFlight := range []int{400, 4000} {
		b.Run(fmt.Sprint(inFlight), func(b *testing.B) {
			w, now, accept := &Window{Rules: defaultRules()}, time.Unix(1, 0), []int8{Accept}
			w.Rules.MaxLocks = inFlight
			var held [20][]Acquired
			for i := 0; b.Loop(); i = (i + 1) % len(held) {
				member := string(rune('a' + i))
				for _, a := range held[i] {
					_ = w.Acknowledge(member, []Ack{{a.First, a.Last, accept}}, now)
				}
				p, _ := w.Plan(inFlight/len(held), false)
				held[i] = w.Acquire(member, p, []Batch{{First: p.First, End: p.End}}, now)
				w.Snapshot()
			}
		})
	}
}

func TestARedeliveryIsStoredAtOnceAndAFirstDeliveryIsNot(t *testing.T) {
	q := newQueue(t, 1)
	if q.fetch("a", 1, "0-0×1"); q.Changes() != 0 {
		t.Error("a first delivery asks for a write")
	}
	q.ReleaseAll("a")
	before := q.Changes()
	if q.fetch("a", 1, "0-0×2"); q.Changes() == before {
		t.Error("the count of redeliveries would not be stored")
	}
}
