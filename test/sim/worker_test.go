package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/broker/share/inflight"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/test/checker"
)

const (
	workersGroup = "workers"
	lettersTopic = "dlq.workers"
	lockDuration = 3 * time.Second
)

// worker is a share consumer of one partition. It has no need to join its group.
type worker struct {
	*client
	route *route

	id         string
	epoch      int32 // Of its session.
	maxRecords int32
	exact      bool
	held       []heldRecord
}

type heldRecord struct {
	offset     int64
	deliveries int16
	delivery   *checker.Delivery // Nil if the record could not be read.
	lockedTill time.Time         // At least.
}

func newWorker(c *client, r *route) *worker {
	w := &worker{client: c, route: r, maxRecords: 500}
	w.hangUp()
	return w
}

// hangUp makes it a new member.
func (w *worker) hangUp() {
	w.close()
	w.id, w.epoch, w.held = fmt.Sprint("w", w.rng.Uint32()), 0, nil
}

func queueOf(r *route) checker.Queue {
	return checker.Queue{Group: workersGroup, Partition: r.partition(), Isolation: checker.Committed}
}

// run mostly accepts, and now and then does each other thing that a worker can do to a record.
func (w *worker) run() {
	w.repeat(4*time.Second, func() {
		w.maxRecords, w.exact = 1+w.rng.Int32N(40), w.rng.IntN(2) == 0
		_ = w.attempt(w.route, func() error {
			if err := w.exchange(time.Second, w.anyVerdict); err != nil || len(w.held) == 0 {
				return err
			}
			w.idle(w.ctx, lockDuration/2)
			return w.exchange(0, w.anyVerdict)
		})
		if w.rng.IntN(20) == 0 {
			w.hangUp()
		}
	})
}

func (w *worker) anyVerdict() int8 {
	if w.rng.IntN(5) > 0 {
		return inflight.Accept
	}
	return pick(w.rng, []int8{inflight.Release, inflight.Release, inflight.Release, inflight.Reject})
}

func always(verdict int8) func() int8 { return func() int8 { return verdict } }

// exchange acknowledges all that the worker holds, and fetches more. After any failure it hangs up.
func (w *worker) exchange(wait time.Duration, verdict func() int8) error {
	request, acknowledged := w.request(wait), w.held
	asked := &request.Topics[0].Partitions[0]
	for _, h := range acknowledged {
		kind := inflight.Release
		if h.delivery != nil {
			kind = verdict()
			w.history.Acknowledge(h.delivery, kind == inflight.Accept)
		}
		asked.AcknowledgementBatches = append(asked.AcknowledgementBatches,
			kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{FirstOffset: h.offset, LastOffset: h.offset, AcknowledgeTypes: []int8{kind}})
	}
	moment, sent := w.history.Now(), time.Now()
	answer, err := w.send(request)
	if err == nil {
		err = kerr.ErrorForCode(answer.AcknowledgeErrorCode)
	}
	for i, h := range acknowledged {
		if err == nil && h.delivery != nil {
			w.history.Acknowledged(h.delivery, asked.AcknowledgementBatches[i].AcknowledgeTypes[0] == inflight.Accept, time.Now().Before(h.lockedTill))
			w.timeline.count("share-acknowledgement")
		}
	}
	w.take(answer, moment, sent)
	if errors.Is(err, kerr.InvalidRecordState) {
		err = nil // Its locks had expired.
	}
	if err = cmp.Or(err, kerr.ErrorForCode(answer.ErrorCode)); err != nil {
		w.hangUp()
	}
	return err
}

func (w *worker) request(wait time.Duration) *kmsg.ShareFetchRequest {
	request := &kmsg.ShareFetchRequest{
		GroupID: new(workersGroup), MemberID: &w.id, ShareSessionEpoch: w.epoch, MaxWaitMillis: millis(wait), MaxBytes: 1 << 20, MaxRecords: w.maxRecords,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: w.route.id, Partitions: []kmsg.ShareFetchRequestTopicPartition{{Partition: w.route.index}}}},
	}
	if w.exact {
		request.ShareAcquireMode = 1
	}
	return request
}

func (w *worker) send(request *kmsg.ShareFetchRequest) (answer kmsg.ShareFetchResponseTopicPartition, err error) {
	response, err := ask[*kmsg.ShareFetchResponse](w.client, w.route.leader, 2, request)
	if err := codeOf(response, err); err != nil {
		return answer, err
	}
	if w.epoch = request.ShareSessionEpoch + 1; len(response.Topics) > 0 {
		answer = response.Topics[0].Partitions[0]
	}
	return answer, nil
}

// take holds what a reply has acquired.
func (w *worker) take(answer kmsg.ShareFetchResponseTopicPartition, asked checker.Moment, sent time.Time) {
	w.held = nil
	got := fetched{FetchResponseTopicPartition: kmsg.FetchResponseTopicPartition{RecordBatches: answer.Records}}
	if len(answer.Records) > 0 && (got.decode(0) != nil || w.machine(w.route.leader).mayBeDamaged.Load()) {
		got.entries = nil // See readOn.
	}
	for _, a := range answer.AcquiredRecords {
		for offset := a.FirstOffset; offset <= a.LastOffset; offset++ {
			h := heldRecord{offset: offset, deliveries: a.DeliveryCount, lockedTill: sent.Add(lockDuration)}
			if i := slices.IndexFunc(got.entries, func(e checker.Entry) bool { return e.Offset == offset }); i >= 0 {
				h.delivery = w.history.Deliver(queueOf(w.route), w.id, asked, got.entries[i])
			}
			w.held = append(w.held, h)
		}
	}
}

// setKeys sets keys of a resource, given in pairs of key and value.
func (c *client) setKeys(kind kmsg.ConfigResourceType, name string, pairs ...string) error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for pair := range slices.Chunk(pairs, 2) {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: pair[0], Value: &pair[1]})
	}
	response, err := ask[*kmsg.IncrementalAlterConfigsResponse](c, c.anyBroker(), 1,
		&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}})
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Resources[0].ErrorCode)
}

// configureWorkers has the group read committed records, and write dead letters.
func (c *client) configureWorkers() error {
	return errors.Join(
		c.setKeys(kmsg.ConfigResourceTypeTopic, lettersTopic, "errors.deadletterqueue.group.enable", "true"),
		c.setKeys(kmsg.ConfigResourceTypeGroupConfig, workersGroup, "share.isolation.level", "read_committed", "share.partition.max.record.locks", "100",
			"errors.deadletterqueue.topic.name", lettersTopic, "errors.deadletterqueue.copy.record.enable", "true"))
}

// resetWorkers moves the group to an offset of a topic's first partition.
func (c *client) resetWorkers(topic string, offset int64) error {
	coordinator := newRoute(group.Topic, 0)
	if err := c.resolve(coordinator); err != nil {
		return err
	}
	response, err := ask[*kmsg.AlterShareGroupOffsetsResponse](c, coordinator.leader, 0, &kmsg.AlterShareGroupOffsetsRequest{
		GroupID: workersGroup,
		Topics:  []kmsg.AlterShareGroupOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{StartOffset: offset}}}},
	})
	if err := codeOf(response, err); err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

// describeQueue returns the group's start offset and lag in a topic's first partition.
func (c *client) describeQueue(topic string) (start, lag int64, err error) {
	coordinator := c.image().Topic(group.Topic).Partition(0).Leader
	response, err := ask[*kmsg.DescribeShareGroupOffsetsResponse](c, coordinator, 1, &kmsg.DescribeShareGroupOffsetsRequest{
		Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{
			GroupID: workersGroup, Topics: []kmsg.DescribeShareGroupOffsetsRequestGroupTopic{{Topic: topic, Partitions: []int32{0}}},
		}},
	})
	if err == nil {
		err = kerr.ErrorForCode(response.Groups[0].ErrorCode)
	}
	if err != nil {
		return 0, 0, err
	}
	p := response.Groups[0].Topics[0].Partitions[0]
	return p.StartOffset, p.Lag, kerr.ErrorForCode(p.ErrorCode)
}

// startWorkers starts two on the first partition of the log, and two on that of the bank.
func (w *world) startWorkers(c *client) bool {
	topics := []string{logTopic}
	if w.plan.bank {
		topics = append(topics, bankTopic)
	}
	if !w.await("the share group could not be set up", func() error {
		err := c.configureWorkers()
		for _, topic := range topics {
			err = cmp.Or(err, c.resetWorkers(topic, 0))
		}
		return err
	}) {
		return false
	}
	time.Sleep(time.Second) // Every broker learns the settings.
	w.queues = topics
	for _, topic := range slices.Repeat(topics, 2) {
		w.goClient(func(c *client) { newWorker(c, newRoute(topic, 0)).run() })
	}
	return true
}

// drainQueues accepts what is left once all other clients have ended, and then reads the dead letters.
func (w *world) drainQueues() {
	c := w.newClient()
	defer c.close()
	for _, topic := range w.queues {
		last := newWorker(c, newRoute(topic, 0))
		if w.await("the queue "+topic+" was not drained", last.drain) &&
			w.await("the dead letters could not be read", func() error { return c.noteLetters(last.route) }) {
			w.history.Drained(queueOf(last.route))
		}
	}
}

func (w *worker) drain() error {
	for more := true; more; more = len(w.held) > 0 {
		if err := w.attempt(w.route, func() error { return w.exchange(250*time.Millisecond, always(inflight.Accept)) }); err != nil {
			return err
		}
	}
	start, lag, err := w.describeQueue(w.route.topic)
	if err == nil && lag != 0 {
		return fmt.Errorf("the lag is %d from offset %d", lag, start)
	}
	return err
}

// letter is a dead letter, with its headers as text.
type letter struct {
	value   string
	headers map[string]string
}

func (c *client) readLetters() (letters []letter, err error) {
	r := newRoute(lettersTopic, 0)
	if err := c.resolve(r); err != nil {
		return nil, err
	}
	for from := int64(0); ; {
		got, err := c.fetch(r, r.leader, checker.Uncommitted, from, time.Second)
		if err != nil || from >= got.HighWatermark {
			return letters, err
		} else if got.next == from {
			return nil, fmt.Errorf("nothing can be read from offset %d, below the end at %d", from, got.HighWatermark)
		}
		for data := got.RecordBatches; len(data) > 0; {
			var b batch.Batch
			b, data, _ = batch.Next(data) // fetch has decoded them.
			for record := range b.Records() {
				l := letter{string(record.Value), map[string]string{}}
				for key, value := range record.Headers.All() {
					l.headers[string(key)] = string(value)
				}
				letters = append(letters, l)
			}
		}
		from = got.next
	}
}

func (c *client) noteLetters(source *route) error {
	letters, err := c.readLetters()
	for _, l := range letters {
		if offset, err := strconv.ParseInt(l.headers["__dlq.errors.offset"], 10, 64); err == nil && l.headers["__dlq.errors.topic"] == source.topic {
			c.history.DeadLetter(queueOf(source), offset)
			c.timeline.count("dead-letter")
		}
	}
	return err
}
