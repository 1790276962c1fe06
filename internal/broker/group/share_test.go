package group

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
)

// worker is a member of share group "g", as a client sees itself.
type worker struct {
	f     *fixture
	id    string
	epoch int32
	has   []int32 // the partitions of all its topics
}

func (f *fixture) worker(id string, topics ...string) *worker {
	w := &worker{f: f, id: id}
	if err := w.send(topics); err != nil {
		f.t.Fatalf("%s cannot join: %v", id, err)
	}
	return w
}

func (w *worker) send(topics []string) error {
	resp, err := w.f.shareHeartbeat(anyone, &kmsg.ShareGroupHeartbeatRequest{GroupID: "g", MemberID: w.id, MemberEpoch: w.epoch, SubscribedTopicNames: topics})
	if err != nil {
		return err
	}
	if w.epoch = resp.MemberEpoch; resp.Assignment != nil {
		w.has = nil
		for _, t := range resp.Assignment.TopicPartitions {
			w.has = append(w.has, t.Partitions...)
		}
	}
	return nil
}

// expect sends a heartbeat, and checks how many partitions the worker then has.
func (w *worker) expect(partitions int) {
	w.f.t.Helper()
	if err := w.send(nil); err != nil || len(w.has) != partitions {
		w.f.t.Fatalf("%s has %v, and should have %d partitions: %v", w.id, w.has, partitions, err)
	}
}

func (w *worker) leave() {
	w.epoch = epochLeave
	if err := w.send(nil); err != nil {
		w.f.t.Fatalf("%s cannot leave: %v", w.id, err)
	}
}

// answerShareState ends the requests for share state, and returns the topics that they were for.
func (f *fixture) answerShareState(ok bool) (asked []topic) {
	requests := f.needShareState
	f.needShareState = nil
	for _, r := range requests {
		asked = append(asked, r.topics...)
		r.done(ok)
	}
	return asked
}

func wantShareError(t *testing.T, what string, err error, want *kerr.Error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %s", what, err, want.Message)
	}
}

func TestAPartitionIsAssignedOnlyOnceItHasShareState(t *testing.T) {
	f := newFixture(t)
	w := f.worker("w", "a", "later")
	w.expect(0)
	f.answerShareState(false)
	w.expect(0) // This heartbeat asks again.
	f.answerShareState(true)
	w.expect(6)

	// The share coordinator starts added partitions at 0 only if it is asked for the whole topic (KAFKA-20742).
	f.setTopic("a", 8)
	f.setTopic("later", 1)
	w.expect(6)
	if asked := f.answerShareState(true); len(asked) != 2 || asked[0].partitions != 8 {
		t.Errorf("state was asked for in %v", asked)
	}
	w.expect(9)

	f.dropTopic("a")
	f.setTopic("a", 2)
	w.expect(1) // The new topic of that name has no state yet.
	f.answerShareState(true)
	w.expect(3)
}

func TestAShareGroupCarriesOnUnderANewCoordinator(t *testing.T) {
	f := newFixture(t)
	one, two := f.worker("one", "a"), f.worker("two", "a")
	f.answerShareState(true)
	one.expect(3)
	two.expect(3)
	before, _ := f.describeShare("g")

	f.failOver()
	one.expect(3)
	if after, _ := f.describeShare("g"); !reflect.DeepEqual(before, after) || f.flush() > 0 || len(f.needShareState) > 0 {
		t.Errorf("the group changed from %+v to %+v", before, after)
	}
	f.pass(30 * time.Second)
	one.expect(3)
	f.pass(30 * time.Second)
	one.expect(6)
	wantShareError(t, "the silent member", two.send(nil), kerr.UnknownMemberID)
}

// Compaction keeps each key's last record, in any order relative to other keys (KAFKA-20254, KAFKA-19862).
func TestAShareGroupLoadsFromACompactedLog(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := newFixture(t)
		workers := map[string]*worker{}
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			id := rapid.SampledFrom([]string{"x", "y", "z"}).Draw(t, "member")
			switch w, action := workers[id], rapid.IntRange(0, 4).Draw(t, "action"); {
			case action == 0 && len(workers) == 0: // The id passes to a consumer group, and back.
				if g := f.groups["g"]; g != nil {
					f.eraseGroup(g)
				}
				join := &heartbeatRequest{Version: 1, Group: "g", MemberID: id, SubscribedTopicNames: []string{"a"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{}}
				if _, err := f.consumerHeartbeat(anyone, join); err != nil {
					t.Fatal(err)
				}
				f.eraseGroup(f.groups["g"])
			case w == nil:
				workers[id] = f.worker(id, "a")
			case action == 1:
				w.leave()
				delete(workers, id)
			default:
				if err := w.send(nil); err != nil {
					t.Fatal(err)
				}
			}
			f.answerShareState(true)
		}
		before, _ := f.describeShare("g")
		f.flush()
		upTo, last := rapid.IntRange(0, len(f.log)).Draw(t, "compacted"), map[string]int{}
		for i, entry := range f.log[:upTo] {
			last[string(entry.Key)] = i
		}
		var kept []logged
		for i, entry := range f.log {
			if i >= upTo || last[string(entry.Key)] == i {
				kept = append(kept, entry)
			}
		}
		f.log = kept
		f.failOver()
		if after, _ := f.describeShare("g"); !reflect.DeepEqual(before, after) {
			t.Fatalf("%+v was loaded as %+v", before, after)
		}
	})
}

func TestShareHeartbeatsAreChecked(t *testing.T) {
	f := newFixture(t)
	f.settings.ShareMaxSize = 1
	wantShareError(t, "no subscription", (&worker{f: f, id: "w"}).send(nil), kerr.InvalidRequest)
	wantShareError(t, "no group", (&worker{f: f, id: "w", epoch: 2}).send(nil), kerr.GroupIDNotFound)
	w := f.worker("w", "a")
	wantShareError(t, "a second member", (&worker{f: f, id: "v"}).send([]string{"a"}), kerr.GroupMaxSizeReached)
	wantShareError(t, "a later epoch", (&worker{f: f, id: "w", epoch: w.epoch + 1}).send(nil), kerr.FencedMemberEpoch)
	wantShareError(t, "a static leave", (&worker{f: f, id: "w", epoch: epochStaticLeave}).send(nil), kerr.InvalidRequest)

	f.answerShareState(true)
	lost := *w
	w.expect(6)
	lost.expect(6) // The reply that it missed is repeated.
}

func TestAShareGroupsIDIsItsOwn(t *testing.T) {
	f := newFixture(t)
	f.worker("w", "a").leave()
	_, err := f.consumerHeartbeat(anyone, &heartbeatRequest{
		Version: 1, Group: "g", MemberID: "c", SubscribedTopicNames: []string{"a"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	})
	wantShareError(t, "a consumer", err, kerr.GroupIDNotFound)
	_, err = f.proposeCommit(&Commit{Group: "g", Epoch: -1, Offsets: []Offset{{Topic: "a"}}}, false)
	wantShareError(t, "a commit", err, kerr.GroupIDNotFound)
	_, err = f.deleteOffsets("g", nil)
	wantShareError(t, "OffsetDelete", err, kerr.GroupIDNotFound)

	f.pass(30 * 24 * time.Hour) // Its share state would be orphaned if it expired.
	if _, err := f.describeShare("g"); err != nil {
		t.Errorf("an empty share group expired: %v", err)
	}
}

func TestMembersAndOperatorsTakeTurnsOnShareState(t *testing.T) {
	f := newFixture(t)
	w := f.worker("w", "a")
	_, err := f.beginShareChange("g", false)
	wantShareError(t, "with a member", err, kerr.NonEmptyGroup)
	w.leave()
	_, err = f.beginShareChange("g", false)
	wantShareError(t, "while state is created", err, kerr.CoordinatorLoadInProgress)
	f.answerShareState(true)

	s, err := f.beginShareChange("g", false)
	if err != nil {
		t.Fatal(err)
	}
	wantShareError(t, "a join during the change", (&worker{f: f, id: "w"}).send([]string{"a"}), kerr.CoordinatorLoadInProgress)
	s.endChange(false)

	// The change may have deleted the state.
	w = f.worker("w", "a")
	w.expect(0)
	f.answerShareState(true)
	w.expect(6)
}

func TestAGroupsOwnTimersApply(t *testing.T) {
	f := newFixture(t)
	f.overrides = map[string]string{"share.session.timeout.ms": "60000", "share.assignment.interval.ms": "2000"}
	w := f.worker("w", "a")
	f.answerShareState(true)
	w.expect(0)
	f.pass(59 * time.Second)
	w.expect(6)
}

func TestSharedAssignmentsAreEvenAndSticky(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		queue := topic{id: [16]byte{1}}
		var subscribers []subscriber
		for range 3 {
			queue.partitions = max(queue.partitions, rapid.Int32Range(1, 24).Draw(t, "partitions"))
			subscribers = subscribers[min(len(subscribers), rapid.IntRange(0, 5).Draw(t, "leave")):]
			for range rapid.IntRange(1, 20).Draw(t, "join") {
				subscribers = append(subscribers, subscriber{topics: []int{0}})
			}
			holders, counts := map[partition]int{}, []int{}
			for i, target := range assignShared([]topic{queue}, subscribers) {
				subscribers[i].previous, counts = target, append(counts, len(target))
				for p := range target {
					holders[p]++
				}
			}
			shares := slices.Collect(maps.Values(holders))
			if len(holders) != int(queue.partitions) || slices.Min(shares) != slices.Max(shares) || slices.Min(counts) == 0 || slices.Max(counts) > slices.Min(counts)+1 {
				t.Fatalf("%d partitions have %v members, which have %v partitions", queue.partitions, shares, counts)
			}
			for i, again := range assignShared([]topic{queue}, subscribers) {
				if !again.same(subscribers[i].previous) {
					t.Fatalf("with no change, %v became %v", subscribers[i].previous, again)
				}
			}
		}
	})
}

func FuzzShareRecords(f *testing.F) {
	seed := newFixture(f)
	w := seed.worker("w", "a")
	seed.answerShareState(true)
	w.expect(6)
	for _, r := range seed.Changes() {
		f.Add(r.Key, r.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		fix := newFixture(t)
		if fix.Apply(coordinator.NoProducer, coordinator.Record{Key: key, Value: value}) == nil {
			fix.Resume(fix.clock)
			fix.pass(time.Hour)
		}
	})
}
