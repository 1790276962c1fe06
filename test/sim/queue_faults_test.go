package sim

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/share/inflight"
	"github.com/tidemark-log/tidemark/internal/node"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// join has a member subscribe, so that the group gets state on the queue's topic.
func (q testQueue) join() {
	q.t.Helper()
	q.check(codeOf(ask[*kmsg.ShareGroupHeartbeatResponse](q.client, 2, 1,
		&kmsg.ShareGroupHeartbeatRequest{GroupID: workersGroup, MemberID: "m", SubscribedTopicNames: []string{q.name}})))
	time.Sleep(100 * time.Millisecond)
}

// resume returns a new worker, once one has got these records.
func (q testQueue) resume(want string) (w *worker) {
	q.t.Helper()
	q.within(30*time.Second, "deliveries resume", func() bool {
		w = q.worker()
		return w.exchange(time.Second, nil) == nil && len(w.held) > 0
	})
	q.want(w.holdings() == want, "the worker got %q, want %q", w.holdings(), want)
	return w
}

func tieredQueuePlan() plan {
	p := bucketPlan()
	p.brokers = queuePlan().brokers
	p.settings["share.coordinator.write.timeout.ms"] = "1000"
	return p
}

func TestAQueueDeliversFromTheBucketAndCopiesLettersFromIt(t *testing.T) {
	runScenario(t, tieredQueuePlan(), func(s scenario) {
		q := s.newQueue(150)
		q.awaitOffloaded(150)
		q.check(q.deleteRecords(q.route(), 30))
		q.failOver(2)
		w, next := q.worker(), int64(30)
		w.maxRecords, w.exact = 7, true
		verdict := inflight.Reject
		q.within(30*time.Second, "all is delivered", func() bool {
			q.check(w.exchange(time.Second, always(verdict)))
			for _, h := range w.held {
				q.want(h.offset == next && h.delivery != nil, "after offset %d came %s", next-1, w.holdings())
				next++
			}
			if next > 100 {
				verdict = inflight.Accept
			}
			return next == 150 && len(w.held) == 0
		})
		q.awaitStart(5*time.Second, 150, 0)
		letters, err := q.readLetters()
		q.want(err == nil && len(letters) > 0 && letters[0].value != "" && letters[0].headers["__dlq.errors.offset"] == "30", "the letters are %v, with error %v", letters, err)
	})
}

func TestAStalledBucketHoldsUpOnlyTheQueueThatReadsFromIt(t *testing.T) {
	runScenario(t, tieredQueuePlan(), func(s scenario) {
		q := s.newQueue(0)
		old := testQueue{s.newTopic("old", 1, 2, 3), q.states}
		q.configureGroup("share.auto.offset.reset", "earliest")
		old.write(100)
		old.awaitOffloaded(100)
		old.join()
		s.bucket.SetFaults(everyRequest(bucket.Fault{Stall: true}))
		q.failOver(2)
		q.within(time.Minute, "broker 2 leads both", func() bool {
			return s.replica(2, q.route()).Role == status.Leader && s.replica(2, old.route()).Role == status.Leader
		})
		q.write(1)
		waiter := old.worker()
		waiter.maxRecords, waiter.exact = 1, true
		end := old.waiting(waiter)
		q.step(q.worker(), inflight.Accept, "0×1")
		_, err := end()
		q.check(err)
		waiter.hangUp()
		s.bucket.SetFaults(nil)
		q.within(3*time.Minute, "the old records come", func() bool { return waiter.exchange(time.Second, nil) == nil && len(waiter.held) > 0 })
		q.want(waiter.holdings() == "0×1", "the worker got %q", waiter.holdings())
	})
}

func TestOffsetsThatAnUncleanElectionGivesToOtherRecordsAreDelivered(t *testing.T) {
	findingsOf(t, queuePlan(), func(s scenario) { // The checker rightly finds the loss.
		q := s.newQueue(0)
		q.name = s.newTopic("jobs", 1, 3).name
		q.check(q.tryConfigure("unclean.leader.election.enable", "true", "min.insync.replicas", "1"))
		q.check(q.resetWorkers(q.name, 0))
		q.write(1)
		q.machine(3).stop()
		q.awaitISR(15*time.Second, 1)
		q.write(2)
		w := q.resume("0×1 1×1 2×1")
		q.step(w, inflight.Accept, "")
		q.machine(1).kill()
		q.close()
		q.startAlone(3)
		q.within(time.Minute, "it takes writes", func() bool { return q.tryWrite(3) == nil })
		q.resume("1×1 2×1 3×1")
	})
}

func TestAQueueGoesOnAfterItsMetadataIsRecovered(t *testing.T) {
	runQueue(t, 1, func(q testQueue) {
		backup := q.backUpMetadata()
		q.failOver(2)
		q.want(q.recover(), "broker 1 did not come back")
		q.close()
		q.step(q.resume("0×1"), inflight.Accept, "") // The state now has a leader epoch that the backup lacks.
		q.each((*machine).stop)
		q.check(backup.restore())
		q.each((*machine).start)
		time.Sleep(20 * time.Second)
		q.recoverOn(9, node.RecoveryOptions{})
		q.write(1)
		q.resume("1×1")
	})
}

func TestATopicThatIsCreatedAgainIsANewQueue(t *testing.T) {
	findingsOf(t, queuePlan(), func(s scenario) { // The checker knows topics by name, and takes the two for one.
		q := s.newQueue(0)
		q.configureGroup("share.auto.offset.reset", "earliest")
		q.name = q.newTopic("jobs", 1, 2, 3).name
		q.write(2)
		q.join()
		w := q.resume("0×1 1×1")
		q.step(w, inflight.Accept, "")
		end := q.waiting(w)
		q.check(q.deleteTopic(q.route().id))
		took, err := end()
		q.want(err != nil && took < time.Second, "the fetch from the deleted topic got %v after %v", err, took)
		q.newTopic("jobs", 1, 2, 3).write(1)
		q.join()
		q.resume("0×1")
	})
}

func TestARefusedAcknowledgementIsNotHiddenByAnotherOfItsPartition(t *testing.T) {
	runQueue(t, 2, func(q testQueue) {
		w, other := q.worker(), q.worker()
		w.maxRecords = 1
		q.step(w, inflight.Accept, "0×1")
		q.step(other, inflight.Accept, "1×1")
		request := w.request(0)
		request.Topics[0].Partitions = make([]kmsg.ShareFetchRequestTopicPartition, 2)
		for i := range int64(2) {
			request.Topics[0].Partitions[i].AcknowledgementBatches = []kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{
				{FirstOffset: i, LastOffset: i, AcknowledgeTypes: []int8{inflight.Accept}},
			}
		}
		answer, err := w.send(request)
		err = errors.Join(err, kerr.ErrorForCode(answer.AcknowledgeErrorCode))
		q.want(errors.Is(err, kerr.InvalidRecordState), "accepting another's record got %v", err)
	})
}
