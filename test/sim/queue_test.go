package sim

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/broker/share"
	"github.com/tidemark-log/tidemark/internal/broker/share/inflight"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/test/checker"
)

// testQueue is a topic that broker 1 leads, and that the workers consume from offset 0.
// Broker 4 is their share coordinator, and leads the dead letters.
type testQueue struct {
	testTopic
	states testTopic
}

func queuePlan(settings ...string) plan {
	p := coordinatorPlan()
	maps.Copy(p.settings, statedPlan(append(settings, "share.coordinator.write.timeout.ms", "2000")...).settings)
	return p
}

func (s scenario) newQueue(records int) testQueue {
	s.newTopic(group.Topic, 2, 3, 4)
	s.newTopic(lettersTopic, 4, 2, 3)
	q := testQueue{s.newTopic(logTopic, 1, 2, 3), s.newTopic(share.Topic, 4, 2, 3)}
	s.check(s.configureWorkers())
	s.check(s.resetWorkers(logTopic, 0))
	q.write(records)
	return q
}

func runQueue(t *testing.T, records int, script func(testQueue)) {
	runScenario(t, queuePlan(), func(s scenario) { script(s.newQueue(records)) })
}

// worker returns one at the leader of the moment, with connections of its own.
func (q testQueue) worker() *worker {
	w := newWorker(q.newClient(), q.route())
	q.processes.Go(func() { <-q.ctx.Done(); w.close() })
	return w
}

// holdings lists what a worker holds, as offset×deliveries.
func (w *worker) holdings() string {
	var texts []string
	for _, h := range w.held {
		texts = append(texts, fmt.Sprintf("%d×%d", h.offset, h.deliveries))
	}
	return strings.Join(texts, " ")
}

// step has a worker give one verdict on all that it holds, and checks what it gets in return.
func (q testQueue) step(w *worker, verdict int8, want string) {
	q.t.Helper()
	q.check(w.exchange(100*time.Millisecond, always(verdict)))
	q.want(w.holdings() == want, "the worker got %q, want %q", w.holdings(), want)
}

func (q testQueue) awaitStart(limit time.Duration, start, lag int64) {
	q.t.Helper()
	q.within(limit, fmt.Sprintf("the start offset is %d and the lag %d", start, lag), func() bool {
		gotStart, gotLag, err := q.describeQueue(q.name)
		return err == nil && gotStart == start && gotLag == lag
	})
}

func (q testQueue) configureGroup(pairs ...string) {
	q.t.Helper()
	q.check(q.setKeys(kmsg.ConfigResourceTypeGroupConfig, workersGroup, pairs...))
	time.Sleep(10 * time.Millisecond)
}

// waiting starts a long fetch, and returns a function that waits for its end.
func (q testQueue) waiting(w *worker) (end func() (time.Duration, error)) {
	done := make(chan error, 1)
	q.processes.Go(func() { done <- w.exchange(4*time.Second, always(inflight.Accept)) })
	time.Sleep(100 * time.Millisecond)
	return func() (time.Duration, error) {
		start := time.Now()
		err := <-done
		return time.Since(start), err
	}
}

func TestAWaitingWorkerGetsARecordAsSoonAsItIsFree(t *testing.T) {
	for name, tc := range map[string]struct {
		free func(q testQueue, holder *worker)
		want string
	}{
		"written":         {func(q testQueue, _ *worker) { q.write(1) }, "1×1"},
		"released":        {func(q testQueue, w *worker) { w.maxRecords = 0; q.step(w, inflight.Release, "") }, "0×2"},
		"connection lost": {func(_ testQueue, w *worker) { w.hangUp() }, "0×2"},
		"lock expired":    {func(testQueue, *worker) { time.Sleep(lockDuration - 100*time.Millisecond) }, "0×2"},
		"session closed": {func(q testQueue, w *worker) {
			w.epoch = share.CloseEpoch
			_, err := w.send(w.request(0))
			q.check(err)
		}, "0×2"},
	} {
		t.Run(name, func(t *testing.T) {
			runQueue(t, 1, func(q testQueue) {
				holder, waiter := q.worker(), q.worker()
				q.step(holder, inflight.Accept, "0×1")
				end := q.waiting(waiter)
				tc.free(q, holder)
				took, err := end()
				q.want(err == nil && took < 50*time.Millisecond && waiter.holdings() == tc.want, "after %v it got %q and %v", took, waiter.holdings(), err)
			})
		})
	}
}

func TestAFullWindowOpensWhenItsFirstRecordIsAccepted(t *testing.T) {
	runQueue(t, 101, func(q testQueue) {
		first, rest := q.worker(), q.worker()
		first.maxRecords = 1
		q.step(first, inflight.Accept, "0×1")
		q.within(time.Second, "99 records are accepted", func() bool { return rest.exchange(0, always(inflight.Accept)) == nil && len(rest.held) == 0 })
		q.awaitStart(0, 0, 2)
		end := q.waiting(rest)
		first.maxRecords = 0
		q.step(first, inflight.Accept, "")
		took, err := end()
		q.want(err == nil && took < 50*time.Millisecond && rest.holdings() == "100×1", "after %v it got %q and %v", took, rest.holdings(), err)
	})
}

func TestBadShareRequestsGetKafkasErrors(t *testing.T) {
	type request = kmsg.ShareFetchRequest
	acknowledge := func(first, last int64, types ...int8) func(*request) {
		return func(r *request) {
			r.Topics[0].Partitions[0].AcknowledgementBatches = []kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{
				{FirstOffset: first, LastOffset: last, AcknowledgeTypes: types},
			}
		}
	}
	runScenario(t, queuePlan("group.share.max.share.sessions", "2"), func(s scenario) {
		q := s.newQueue(2)
		other, w := q.worker(), q.worker()
		other.maxRecords = 1
		q.step(other, inflight.Accept, "0×1")
		q.step(w, inflight.Accept, "1×1")
		for _, tc := range []struct {
			name   string
			change func(*request)
			want   error
		}{
			{"no group", func(r *request) { r.GroupID = nil }, kerr.InvalidRequest},
			{"a long member id", func(r *request) { r.MemberID = new(strings.Repeat("m", 37)) }, kerr.InvalidRequest},
			{"no session", func(r *request) { r.MemberID = new("stranger") }, kerr.ShareSessionNotFound},
			{"a third session", func(r *request) { r.MemberID, r.ShareSessionEpoch = new("third"), 0 }, kerr.ShareSessionLimitReached},
			{"a wrong epoch", func(r *request) { r.ShareSessionEpoch++ }, kerr.InvalidShareSessionEpoch},
			{"opening with an acknowledgement", func(r *request) { r.ShareSessionEpoch = 0; acknowledge(1, 1, 1)(r) }, kerr.InvalidRequest},
			{"renewing and fetching", func(r *request) { r.IsRenewAck = true }, kerr.InvalidRequest},
			{"an unknown mode", func(r *request) { r.ShareAcquireMode = 2 }, kerr.InvalidRequest},
			{"another's record", acknowledge(0, 1, 1), kerr.InvalidRecordState},
			{"a record not delivered", acknowledge(1, 2, 1), kerr.InvalidRequest},
			{"an unknown type", acknowledge(1, 1, 9), kerr.InvalidRequest},
			{"its own record", acknowledge(1, 1, 1), nil},
			{"an unknown partition", func(r *request) { r.Topics[0].Partitions[0].Partition = -5 }, kerr.UnknownTopicOrPartition},
			{"an unknown topic", func(r *request) { r.Topics[0].TopicID = [16]byte{} }, kerr.UnknownTopicID},
		} {
			r := w.request(0)
			tc.change(r)
			answer, err := w.send(r)
			err = errors.Join(err, kerr.ErrorForCode(answer.ErrorCode), kerr.ErrorForCode(answer.AcknowledgeErrorCode))
			q.want(errors.Is(err, tc.want), "%s: got %v, want %v", tc.name, err, tc.want)
		}
		err := codeOf(ask[*kmsg.ShareAcknowledgeResponse](w.client, 1, 2, &kmsg.ShareAcknowledgeRequest{GroupID: new(workersGroup), MemberID: &w.id}))
		q.want(errors.Is(err, kerr.InvalidShareSessionEpoch), "ShareAcknowledge with epoch 0 got %v", err)
	})
}

func TestARenewedLockOutlastsItsDurationAndANewSession(t *testing.T) {
	runQueue(t, 1, func(q testQueue) {
		w := q.worker()
		q.step(w, inflight.Accept, "0×1")
		for range 3 {
			time.Sleep(lockDuration / 2)
			response, err := ask[*kmsg.ShareAcknowledgeResponse](w.client, 1, 2, &kmsg.ShareAcknowledgeRequest{
				GroupID: new(workersGroup), MemberID: &w.id, ShareSessionEpoch: w.epoch, IsRenewAck: true,
				Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: w.route.id, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{
					AcknowledgementBatches: []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{{AcknowledgeTypes: []int8{inflight.Renew}}},
				}}}},
			})
			q.check(codeOf(response, err))
			q.check(kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode))
			q.want(response.AcquisitionLockTimeoutMillis == millis(lockDuration), "the lock lasts %d ms", response.AcquisitionLockTimeoutMillis)
			w.epoch = share.OpenEpoch
			_, err = w.send(w.request(0))
			q.check(err)
		}
		q.step(q.worker(), inflight.Accept, "")
		q.step(w, inflight.Accept, "")
		q.awaitStart(0, 1, 0)
	})
}

// failOver kills a broker while a worker has accepted one record and holds another.
func failOver(q testQueue, broker int32) (next *worker) {
	w := q.worker()
	w.maxRecords = 1
	q.step(w, inflight.Accept, "0×1")
	q.step(w, inflight.Accept, "1×1")
	q.machine(broker).kill()
	w.hangUp()
	q.within(time.Second, "deliveries resume", func() bool {
		next = q.worker()
		return next.exchange(200*time.Millisecond, nil) == nil && len(next.held) > 0
	})
	return next
}

func TestDeliveriesResumeWithinASecondOfAKill(t *testing.T) {
	for name, tc := range map[string]struct {
		broker int32
		want   string
	}{"the leader": {1, "1×1 2×1"}, "the share coordinator": {4, "1×2 2×1"}} {
		t.Run(name, func(t *testing.T) {
			runQueue(t, 3, func(q testQueue) {
				got := failOver(q, tc.broker).holdings()
				q.want(got == tc.want, "the next worker got %q, want %q", got, tc.want)
			})
		})
	}
}

func loseWhatWasHeld(s scenario) {
	q := s.newQueue(3)
	q.queues = []string{logTopic}
	failOver(q, 1).hangUp()
}

// fetchFromTheDeposed asks a leader for a record that has been accepted at its successor.
func fetchFromTheDeposed(s scenario) (old *worker, err error) {
	q := s.newQueue(1)
	old = q.worker()
	q.step(old, inflight.Accept, "0×1")
	q.step(old, inflight.Accept, "")
	q.write(1)
	q.depose(2, 3, 9)
	w := q.worker()
	q.step(w, inflight.Accept, "1×1")
	q.step(w, inflight.Accept, "")
	return old, old.exchange(0, nil)
}

func TestADeposedLeaderDeliversNothing(t *testing.T) {
	runScenario(t, queuePlan(), func(s scenario) {
		old, err := fetchFromTheDeposed(s)
		s.want(errors.Is(err, kerr.NotLeaderForPartition) && len(old.held) == 0, "the deposed leader gave %q and %v", old.holdings(), err)
	})
}

// KAFKA-19567.
func TestAWaitingShareFetchEndsWithItsLeadersEpoch(t *testing.T) {
	runQueue(t, 0, func(q testQueue) {
		end := q.waiting(q.worker())
		q.assign(logTopic, 0, []int32{2, 3, 4})
		q.awaitLeader(time.Second, 2)
		took, err := end()
		q.want(errors.Is(err, kerr.NotLeaderForPartition) && took < 50*time.Millisecond, "after %v it got %v", took, err)
	})
}

// KAFKA-19476.
func TestFailedWritesAndExpiredLocksDoNotEscapeTheDeliveryLimit(t *testing.T) {
	runQueue(t, 1, func(q testQueue) {
		q.configureGroup("share.delivery.count.limit", "2")
		w := q.worker()
		q.step(w, inflight.Accept, "0×1")
		q.disconnect(1, 4)
		err := w.exchange(0, always(inflight.Release))
		q.want(errors.Is(err, kerr.CoordinatorNotAvailable), "a release that could not be stored got %v", err)
		for range 3 {
			q.step(w, inflight.Accept, "")
		}
		q.healNetwork()
		q.within(5*time.Second, "the second delivery", func() bool { return w.exchange(time.Second, nil) == nil && len(w.held) > 0 })
		q.want(w.holdings() == "0×2", "the worker got %q", w.holdings())
		q.disconnect(1, 4)
		time.Sleep(2 * lockDuration)
		q.healNetwork()
		q.step(q.worker(), inflight.Accept, "")
		q.awaitStart(5*time.Second, 1, 0)
	})
}

// closeBesideAHolder has one worker leave while another holds a record.
func closeBesideAHolder(s scenario) {
	q := s.newQueue(1)
	holder, leaver, third := q.worker(), q.worker(), q.worker()
	q.step(holder, inflight.Accept, "0×1")
	q.step(leaver, inflight.Accept, "")
	leaver.hangUp()
	for _, w := range []*worker{third, third, holder} {
		q.check(w.exchange(100*time.Millisecond, always(inflight.Accept)))
	}
}

func TestAWorkerThatLeavesFreesOnlyItsOwnRecords(t *testing.T) {
	runScenario(t, queuePlan(), closeBesideAHolder)
}

// rejectWithNowhereToWrite rejects a record while its dead-letter topic takes none.
func rejectWithNowhereToWrite(s scenario) testQueue {
	q := s.newQueue(1)
	q.queues = []string{logTopic}
	accept := func(value string) {
		q.check(q.setKeys(kmsg.ConfigResourceTypeTopic, lettersTopic, "errors.deadletterqueue.group.enable", value))
		time.Sleep(10 * time.Millisecond)
	}
	accept("false")
	w := q.worker()
	q.step(w, inflight.Accept, "0×1")
	q.step(w, inflight.Reject, "")
	time.Sleep(10 * time.Second)
	q.machine(1).kill()
	q.awaitLeader(time.Second, 2)
	q.machine(1).start()
	q.within(5*time.Second, "broker 1 is back", func() bool { return q.checkHealthy() == nil })
	q.close()
	q.step(q.worker(), inflight.Accept, "")
	accept("true")
	return q
}

// Kafka archives the record all the same: KAFKA-20672.
func TestARecordIsArchivedOnlyOnceItsLetterIsWritten(t *testing.T) {
	runScenario(t, queuePlan(), func(s scenario) {
		q := rejectWithNowhereToWrite(s)
		q.want(strings.Contains(q.timeline.String(), "set its errors.deadletterqueue.group.enable=true"), "the log does not name the cure")
		q.awaitStart(time.Second, 1, 0)
		letters, err := q.readLetters()
		q.want(err == nil && len(letters) == 1 && checker.ParseValue([]byte(letters[0].value)).Producer > 0, "the letters are %v, with error %v", letters, err)
		for key, want := range map[string]string{
			"topic": logTopic, "partition": "0", "offset": "0", "group": workersGroup, "delivery.count": "1", "message": "Offset rejected by client.",
		} {
			q.want(letters[0].headers["__dlq.errors."+key] == want, "the letter's %s is not %q: %v", key, want, letters[0].headers)
		}
	})
}

func TestALetterIsWrittenWhateverItsSizeAndToATopicThatIsCreatedForIt(t *testing.T) {
	runScenario(t, queuePlan("errors.deadletterqueue.auto.create.topics.enable", "true", "message.max.bytes", "300"), func(s scenario) {
		q := s.newQueue(0)
		q.check(q.deleteTopic(q.image().Topic(lettersTopic).ID))
		write := checker.Write{ID: checker.ID{Producer: q.producers.Add(1)}, Partition: q.route().partition()}
		var builder batch.Builder
		builder.Add(recordOf(write, 200))
		q.history.Send(write)
		_, err := ask[*kmsg.ProduceResponse](q.client, 1, 13, produceRequest(q.route(), 13, -1, builder.Build()))
		q.check(err)
		w := q.worker()
		for attempt := range 5 {
			q.step(w, inflight.Release, fmt.Sprint("0×", attempt+1))
		}
		q.step(w, inflight.Release, "")
		q.awaitStart(time.Second, 1, 0)
		letters, err := q.readLetters()
		q.want(err == nil && len(letters) == 1 && len(letters[0].value) == 200 && letters[0].headers["__dlq.errors.delivery.count"] == "5",
			"the letters are %v, with error %v", letters, err)
	})
}

// KAFKA-20910.
func TestAResetReachesALeaderThatStillHasTheOldState(t *testing.T) {
	runQueue(t, 2, func(q testQueue) {
		lingering := q.worker()
		q.step(lingering, inflight.Accept, "0×1 1×1")
		q.step(lingering, inflight.Reject, "")
		q.awaitStart(time.Second, 2, 0)
		q.check(q.resetWorkers(logTopic, 1))
		w := q.worker()
		q.within(time.Second, "the record is delivered again", func() bool { return w.exchange(time.Second, nil) == nil && len(w.held) > 0 })
		q.want(w.holdings() == "1×1", "the worker got %q", w.holdings())
	})
}

func TestWhereAGroupStartsIsFixedByItsFirstFetch(t *testing.T) {
	for reset, want := range map[string]string{"latest": "2×1", "earliest": "0×1 1×1 2×1", "by_duration:PT30S": "1×1 2×1"} {
		t.Run(reset, func(t *testing.T) {
			runQueue(t, 0, func(q testQueue) {
				q.name = q.newTopic("jobs", 1, 2, 3).name
				q.configureGroup("share.auto.offset.reset", reset)
				q.write(1)
				time.Sleep(time.Minute)
				q.write(1)
				q.check(codeOf(ask[*kmsg.ShareGroupHeartbeatResponse](q.client, 2, 1,
					&kmsg.ShareGroupHeartbeatRequest{GroupID: workersGroup, MemberID: "m", SubscribedTopicNames: []string{q.name}})))
				time.Sleep(100 * time.Millisecond)
				q.awaitStart(0, -1, -1)
				q.check(q.worker().exchange(100*time.Millisecond, nil))
				q.machine(1).kill()
				q.awaitLeader(time.Second, 2)
				time.Sleep(time.Minute)
				q.write(1)
				q.step(q.worker(), inflight.Accept, want)
			})
		})
	}
}

func TestAQueueMovesPastDeletedRecordsAndAbortedTransactions(t *testing.T) {
	runScenario(t, queuePlan(), func(s scenario) {
		producer, _, _ := s.startTxnProducer(true) // One transfer is committed, and one open.
		s.newTopic(lettersTopic, 4, 2, 3)
		q := testQueue{testTopic{s, bankTopic}, s.newTopic(share.Topic, 1, 2, 3)}
		s.check(errors.Join(s.configureWorkers(), s.resetWorkers(bankTopic, 0), s.resetWorkers(logTopic, 0)))
		w := q.worker()
		s.check(w.exchange(time.Second, nil))
		s.want(len(w.held) > 0, "the committed transfer was not delivered")
		q.step(w, inflight.Accept, "")
		s.check(producer.tryEnd(false))
		q.step(w, inflight.Accept, "")
		end, err := s.listOffset(q.route(), -1)
		s.check(err)
		q.awaitStart(time.Second, end, 0)

		q.name = logTopic
		q.write(3)
		s.check(s.deleteRecords(q.route(), 2))
		q.awaitStart(0, 0, 1)
		q.step(q.worker(), inflight.Accept, "2×1")
	})
}
