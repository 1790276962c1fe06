package group

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
)

var outsider = Commit{Epoch: -1}

func TestCommitToAMissingGroup(t *testing.T) {
	f := newFixture(t)
	f.want(f.commit("m", 1, 5), kerr.GroupIDNotFound)
	f.want(f.commitAs(Commit{MemberID: "m", Epoch: 1}, coordinator.NoProducer, "a", 0, 5), kerr.IllegalGeneration)
	f.wantState("absent")
	f.want(f.commit("", -1, 5), nil)
	f.failOver()
	f.wantOffset("a", 5)
	f.wantState("classic Empty")
}

func TestOversizedMetadataFailsOnlyItsPartition(t *testing.T) {
	f := newFixture(t)
	c := Commit{Group: "g", Epoch: -1, Offsets: []Offset{{Topic: "a", Metadata: strings.Repeat("x", 4097)}, {Topic: "a", Partition: 1}}}
	records, err := f.proposeCommit(&c, false)
	f.want(err, nil)
	f.want(c.Offsets[0].Err, kerr.OffsetMetadataTooLarge)
	equal(t, "records", len(records), 1)
}

func TestTransactionalOffsetsCountOnlyOnceCommitted(t *testing.T) {
	for commit, want := range map[bool]int64{true: 9, false: 5} {
		f := newFixture(t)
		f.want(f.commit("", -1, 5), nil)
		f.want(f.commitAs(outsider, 7, "a", 0, 9), nil)
		f.append(logged{producerID: 8, commit: true}) // another's marker
		f.failOver()
		f.wantOffset("a", 5)
		equal(t, "stable fetch", f.fetch("a", true).ErrorCode, kerr.UnstableOffsetCommit.Code)
		f.append(logged{producerID: 7, commit: commit})
		equal(t, "stable fetch", f.fetch("a", true).Offset, want)
		f.failOver()
		f.wantOffset("a", want)
	}
}

func TestLaterRecordWinsWhateverTheOrderOfMarkers(t *testing.T) {
	f := newFixture(t)
	f.want(f.commitAs(outsider, 7, "a", 0, 1), nil)
	f.want(f.commit("", -1, 2), nil)
	f.append(logged{producerID: 7, commit: true})
	f.wantOffset("a", 2)
}

func TestOffsetsExpireOnlyAfterTheirReadersHaveGone(t *testing.T) {
	for _, modern := range []bool{false, true} {
		f := newFixture(t)
		f.settings.OffsetsRetention, f.settings.OffsetsRetentionCheck = 20*time.Second, time.Second
		f.settings.OffsetsRetentionStated = true
		f.setTopic("unread", 1)
		f.want(f.commit("", -1, 1), nil)
		f.want(f.commitAs(outsider, coordinator.NoProducer, "unread", 0, 2), nil)
		f.failOver()
		old, consumer := f.oldClient(), f.newClient("1")
		stay, leave := func() { f.settle(old) }, func() { f.want(old.leave(), nil) }
		if modern {
			stay, leave = func() { f.converge(consumer) }, func() { consumer.leave(epochLeave) }
		}
		for range 6 {
			stay()
			f.pass(5 * time.Second)
		}
		f.wantOffset("unread", -1)
		leave()
		f.failOver()
		f.pass(19 * time.Second)
		f.wantOffset("a", 1)
		f.pass(2 * time.Second)
		f.wantState("absent")
		f.compact()
		equal(t, "records left", len(f.log), 0)
		equal(t, "has a timer", !f.Deadline().IsZero(), false)
	}
}

func TestByDefaultAnOffsetStaysWhileItsRecordDoes(t *testing.T) {
	f := newFixture(t)
	first := partition{f.catalog.topics["a"].id, 0}
	f.want(f.commit("", -1, 5), nil)
	f.expireOffsets(map[partition]int64{first: 6})
	f.wantOffset("a", 5) // It is not a week old yet.

	f.pass(30 * 24 * time.Hour)
	_, asked := f.needLogStart[first]
	equal(t, "its log's start is asked for", asked, true)
	for _, starts := range []map[partition]int64{{}, {first: 0}, {first: 5}} {
		f.expireOffsets(starts)
		f.wantOffset("a", 5)
	}
	f.expireOffsets(map[partition]int64{first: 6})
	f.failOver()
	f.wantState("absent")
}

func TestRetentionThatAnOldClientChose(t *testing.T) {
	f := newFixture(t)
	f.want(f.commitAs(Commit{Epoch: -1, Retention: time.Hour}, coordinator.NoProducer, "a", 0, 1), nil)
	f.pass(59 * time.Minute)
	f.wantOffset("a", 1)
	f.pass(11 * time.Minute)
	f.wantOffset("a", -1)
}

func TestOffsetsDoNotOutliveTheirTopic(t *testing.T) {
	f := newFixture(t)
	f.want(f.commit("", -1, 5), nil)
	f.dropTopic("a")
	f.setTopic("a", 6)
	f.failOver() // to a coordinator that never saw the deletion
	f.wantOffset("a", -1)

	f.want(f.commitAs(outsider, 7, "a", 0, 1), nil)
	f.forgetTopics(map[string]bool{"a": true})
	f.append(logged{producerID: 7, commit: true})
	f.wantOffset("a", 1)

	f.dropTopic("a")
	f.forgetTopics(map[string]bool{"a": true})
	f.failOver()
	f.wantState("absent")
}

func TestDeletingSparesWhatIsInUse(t *testing.T) {
	f := newFixture(t)
	f.setTopic("b", 1)
	f.want(f.commit("", -1, 1), nil)
	f.want(f.commitAs(outsider, coordinator.NoProducer, "b", 0, 2), nil)
	c := f.oldClient()
	f.settle(c)
	first := []kmsg.OffsetDeleteRequestTopicPartition{{}}
	inUse, err := f.deleteOffsets("g", []kmsg.OffsetDeleteRequestTopic{{Topic: "a", Partitions: first}, {Topic: "b", Partitions: first}})
	f.want(err, nil)
	equal(t, "refused", [2]bool{inUse["a"], inUse["b"]}, [2]bool{true, false})
	f.failOver()
	f.wantOffset("a", 1)
	f.wantOffset("b", -1)

	f.want(f.deleteGroup("g"), kerr.NonEmptyGroup)
	f.want(c.leave(), nil)
	f.want(f.deleteGroup("g"), nil)
	f.failOver()
	f.want(f.deleteGroup("g"), kerr.GroupIDNotFound)
}

func TestRecordsOfANewerReleaseAreRefused(t *testing.T) {
	f := newFixture(t)
	for _, r := range []coordinator.Record{
		{Key: groupKey(99, "g"), Value: []byte{0, 0}},
		{Key: groupKey(keyConsumerGroup, "g"), Value: []byte{0, 1, 0, 0, 0, 1, 0}},
		{Key: []byte{0}},
	} {
		if f.Apply(coordinator.NoProducer, r) == nil {
			t.Errorf("record %x was accepted", r.Key)
		}
	}
}

func FuzzApply(fz *testing.F) {
	f := newFixture(fz)
	f.want(f.commit("", -1, 1), nil)
	f.settle(f.oldClient())
	f.converge(f.newClient("1"))
	f.flush()
	for _, entry := range f.log {
		fz.Add(entry.Key, entry.Value)
	}
	fz.Fuzz(func(_ *testing.T, key, value []byte) {
		m := newMachine(f.env)
		if m.Apply(coordinator.NoProducer, coordinator.Record{Key: key, Value: value}) == nil {
			m.Resume(f.clock)
		}
	})
}
