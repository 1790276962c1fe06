package share

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/broker/share/inflight"
)

func jobs(partition int32) Key { return Key{Topic: [16]byte{1}, Partition: partition} }

// states is a coordinator whose group g has state on jobs(0).
type states struct {
	*stateMachine
	t *testing.T
}

func newStates(t *testing.T) states {
	s := states{newStateMachine(func([16]byte) bool { return false }), t}
	if err := s.change(changeRequest{"g", 1, []change{{Key: jobs(0)}}}); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s states) current() stored { return *s.groups["g"][jobs(0)] }

func (s states) claims(epoch int32, token int64, want error) {
	s.t.Helper()
	if err := kerr.ErrorForCode(s.claim(claimRequest{"g", token, []claim{{jobs(0), epoch}}})[0].Code); !errors.Is(err, want) {
		s.t.Fatalf("the claim in epoch %d got %v, want %v", epoch, err, want)
	}
}

func (s states) writes(f fence, start int64, want error) {
	s.t.Helper()
	w := write{jobs(0), f, inflight.Snapshot{Start: start, Runs: []byte{2, 4}, Totals: inflight.Totals{Redeliveries: 3, DeadLetters: 4}}}
	if err := kerr.ErrorForCode(s.write(writeRequest{"g", []write{w}})[0]); !errors.Is(err, want) {
		s.t.Fatalf("the write %v got %v, want %v", f, err, want)
	}
}

func (s states) startsAt(want int64) {
	s.t.Helper()
	if got := s.current().Start; got != want {
		s.t.Fatalf("the start offset is %d, want %d", got, want)
	}
}

func TestOnlyTheLatestClaimWritesAndOnlyForwards(t *testing.T) {
	s := newStates(t)
	s.claims(1, 10, nil)
	s.writes(fence{10, 2}, 20, nil)
	s.Changes()
	s.writes(fence{10, 1}, 10, nil) // It came late.
	s.writes(fence{10, 2}, 20, nil)
	if s.startsAt(20); len(s.Changes()) > 0 {
		t.Error("a write with nothing new was appended")
	}
	s.claims(2, 11, nil)
	s.claims(1, 12, kerr.FencedLeaderEpoch)
	s.writes(fence{10, 3}, 30, kerr.FencedStateEpoch)
	s.startsAt(20)
}

// KAFKA-20910.
func TestAResetFencesTheLeaderAndForgetsItsEpoch(t *testing.T) {
	s := newStates(t)
	s.claims(7, 10, nil)
	s.writes(fence{10, 1}, 20, nil)
	reset := changeRequest{"g", 2, []change{{Key: jobs(0), Seen: s.current().fence, Start: 5}}}
	if err := s.change(reset); err != nil {
		t.Fatal(err)
	}
	s.writes(fence{10, 2}, 30, kerr.FencedStateEpoch)
	if got := s.current(); got.Start != 5 || got.Runs != nil || got.LeaderEpoch != -1 || got.DeadLetters != 4 {
		t.Errorf("after the reset the state is %+v", got)
	}
	s.claims(7, 11, nil)
	s.writes(fence{11, 1}, 9, nil)
	if err := s.change(reset); !errors.Is(err, kerr.FencedStateEpoch) {
		t.Errorf("a late copy of the reset got %v", err)
	}
	s.startsAt(9)
}

// KAFKA-20742.
func TestAPartitionAddedToAKnownTopicStartsAtZero(t *testing.T) {
	other := Key{Topic: [16]byte{2}}
	got := missing(newStates(t).read("g"), map[Key]int64{jobs(0): Unset, jobs(1): Unset, other: Unset})
	if want := []change{{Key: jobs(1), Start: 0}, {Key: other, Start: Unset}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheLastRecordOfEachKeyIsTheWholeState(t *testing.T) {
	s := newStates(t)
	s.claims(3, 10, nil)
	s.writes(fence{10, 1}, 20, nil)
	records := s.Changes()
	loaded := newStateMachine(func(id [16]byte) bool { return id == jobs(0).Topic })
	if err := loaded.Apply(coordinator.NoProducer, records[len(records)-1]); err != nil || !reflect.DeepEqual(loaded.groups, s.groups) {
		t.Fatalf("loaded %+v and %v, want %+v", loaded.read("g"), err, s.read("g"))
	}
	loaded.forgetDeleted()
	if err := s.Apply(coordinator.NoProducer, loaded.Changes()[0]); err != nil || len(s.groups) > 0 {
		t.Errorf("a deleted topic leaves %+v and %v", s.read("g"), err)
	}
}

func FuzzApply(f *testing.F) {
	r := stateRecord("g", jobs(0), &stored{Snapshot: inflight.Snapshot{Runs: []byte{1, 1}}})
	f.Add(r.Key, r.Value)
	f.Fuzz(func(t *testing.T, key, value []byte) {
		m := newStateMachine(nil)
		if err := m.Apply(coordinator.NoProducer, coordinator.Record{Key: key, Value: value}); err != nil && len(m.groups) > 0 {
			t.Errorf("a record that was refused left state: %v", err)
		}
	})
}
