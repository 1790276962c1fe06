package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/test/checker"
)

// lineage checks a tiered log through unclean elections. They may lose records, but what is left
// must be one history: each record comes after the one that it was written after.
type lineage struct {
	testTopic
	after map[checker.ID]checker.ID
}

const uncleanRetention = 20_000

// electUncleanlyWithAFaultyBucket lets one broker run at a time, so each lacks what the last one wrote.
func electUncleanlyWithAFaultyBucket(s scenario) {
	l := lineage{s.newTopic(logTopic, 1, 2, 3), map[checker.ID]checker.ID{}}
	s.check(l.tryConfigure("retention.bytes", fmt.Sprint(uncleanRetention), "unclean.leader.election.enable", "true", "min.insync.replicas", "1"))
	l.write(20)
	for range 8 {
		l.elect(pick(s.rng, slices.DeleteFunc([]int32{1, 2, 3}, func(id int32) bool { return id == l.state().Leader })))
		count := 1 + s.rng.IntN(60)
		l.write(count)
		time.Sleep(upTo(s.rng, 30*time.Second))
		if s.rng.IntN(3) == 0 {
			s.recover()
		}
		if s.rng.IntN(4) > 0 {
			s.bucket.SetFaults(nil)
			l.verify(count)
		}
	}
	s.bucket.SetFaults(nil)
	s.recover()
	l.write(200)
	l.verify(0)
	l.verifyRetention()
	l.drop()
}

// elect leaves one broker running. With a working bucket, that one must not lose what was uploaded.
func (l lineage) elect(id int32) {
	uploaded, percent := l.remote().End, pick(l.rng, []int{0, 20, 100})
	l.timeline.note("", "only broker %d runs, and the bucket mishandles %d%% of requests", id, percent)
	for _, other := range l.plan.brokers {
		l.machine(other).kill()
	}
	l.close()
	if m := l.machine(id); l.rng.IntN(5) == 0 {
		m.destroy(m.disk.Wipe)
	}
	l.bucket.SetFaults(bucketFaults(l.rng.Uint64(), percent))
	l.startAlone(id)
	var own status.Replica
	l.within(time.Minute, "it leads", func() bool { own = l.replica(id, l.route()); return own.Role == status.Leader })
	if percent == 0 && own.End < uploaded && !l.timeline.mentions(event.PossibleLoss, "without the records that the bucket") {
		l.history.Report(checker.Skipped, "broker %d leads from offset %d, and the bucket had %d", id, own.End, uploaded)
	}
}

// verify reads the whole log, which must end with the records just written.
func (l lineage) verify(written int) {
	l.awaitRemote("the bucket is up to date", func(r status.Remote) bool { return r.End >= 0 && r.PendingSince.IsZero() && r.Problem == "" })
	time.Sleep(3 * time.Second) // Retention has its turn.
	_, entries := l.batches()
	newest := 0
	for i, e := range entries {
		if e.Producer > l.producers.Load()-int32(written) && e.Offset > entries[len(entries)-1].Offset-int64(written) {
			newest++
		}
		switch known, seen := l.after[e.ID]; {
		case i == 0:
		case entries[i-1].Offset+1 != e.Offset:
			if !l.timeline.mentions(event.PossibleLoss, fmt.Sprintf(" to %d of log-0 are neither", e.Offset-1)) {
				l.history.Report(checker.Skipped, "nothing explains the gap from offset %d to %d", entries[i-1].Offset, e.Offset)
			}
		case seen && known != entries[i-1].ID || e.Sequence > 1 && entries[i-1].ID != checker.ID{Producer: e.Producer, Sequence: e.Sequence - 1}:
			l.history.Report(checker.Diverged, "%v at offset %d comes after %v, which is of another history", e.ID, e.Offset, entries[i-1].ID)
		default:
			l.after[e.ID] = entries[i-1].ID
		}
	}
	if newest != written {
		l.history.Report(checker.Diverged, "the log ends with %d of the %d records just written", newest, written)
	}
}

// verifyRetention wants about retention.bytes to be left, and no other object.
func (l lineage) verifyRetention() {
	batches, _ := l.batches()
	size := 0
	for _, b := range batches {
		size += len(b)
	}
	start, err := l.offset(replica.Earliest)
	l.want(err == nil && size >= uncleanRetention && size < uncleanRetention+4096, "%d bytes are left from offset %d on: %v", size, start, err)
	time.Sleep(deletedLifetime + time.Minute)
	live := 0
	for _, key := range l.objects(".segment") {
		o, err := l.bucket.Stat(l.ctx, key)
		l.check(err)
		live += int(o.Size)
	}
	l.want(live < size*3/2, "the bucket has %d bytes for a log of %d: %v", live, size, l.objects(".segment"))
}

// wantOneHistory runs a script whose unclean elections may give an offset to a second record.
func wantOneHistory(t *testing.T, p plan, script func(scenario)) {
	for _, f := range findingsOf(t, p, script) {
		if f.Kind != checker.Conflict {
			t.Error(f)
		}
	}
}

func TestUncleanElectionsLeaveOneHistoryInTheBucket(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+max(*seedCount, 2); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			p := bucketPlan()
			p.seed = seed
			wantOneHistory(t, p, electUncleanlyWithAFaultyBucket)
		})
	}
}

// overwriteTheBucket elects a stale replica while the bucket is down, and has it write beyond the bucket's end.
func overwriteTheBucket(s scenario) {
	l := lineage{s.newTopic(logTopic, 1, 2, 3), map[checker.ID]checker.ID{}}
	s.check(l.tryConfigure("unclean.leader.election.enable", "true", "min.insync.replicas", "1"))
	l.write(10)
	s.machine(3).kill()
	l.awaitISR(15*time.Second, 1, 2)
	l.write(40)
	l.awaitOffloaded(50)
	s.machine(1).kill()
	s.machine(2).kill()
	s.bucket.SetFaults(everyRequest(bucket.Fault{Stall: true}))
	l.startAlone(3)
	s.awaitLog(6*time.Second, event.PossibleLoss, "without the records that the bucket may have")
	l.write(60)
	s.bucket.SetFaults(nil)
	l.awaitOffloaded(70)
	l.verify(60)
	s.recover()
	l.drop()
}

func TestBucketGivesWayToAnUncleanLeadersHistory(t *testing.T) {
	wantOneHistory(t, bucketPlan(), overwriteTheBucket)
}
