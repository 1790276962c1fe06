//go:build interop

package differential

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

var (
	seeds = flag.Uint64("seeds", 5, "how many request sequences to try")
	first = flag.Uint64("first", 1, "the first seed")
	steps = flag.Int("steps", 300, "requests in a sequence")
	trace = flag.Bool("trace", false, "log every request, and Kafka's reply")
)

func TestRepliesAgreeWithKafka(t *testing.T) {
	opts := testkit.Options{Nodes: 1, StateReplication: true, Properties: map[string]string{
		"log.flush.interval.messages":          "9223372036854775807", // The two differ when it is left out.
		"auto.create.topics.enable":            "false",
		"log.retention.ms":                     "-1",
		"offsets.topic.num.partitions":         "1",
		"transaction.state.log.num.partitions": "1",
		// Otherwise a member's assignment comes with some later heartbeat.
		"group.consumer.assignment.interval.ms":            "0",
		"group.consumer.assignor.offload.enable":           "false",
		"group.share.assignment.interval.ms":               "0",
		"group.share.assignor.offload.enable":              "false",
		"share.coordinator.state.topic.num.partitions":     "1",
		"share.coordinator.state.topic.replication.factor": "1",
		"share.coordinator.state.topic.min.isr":            "1",
		"group.share.record.lock.duration.ms":              "600000",
		"group.share.max.record.lock.duration.ms":          "600000",
		// Members here must not time out.
		"group.consumer.session.timeout.ms":     "600000",
		"group.consumer.max.session.timeout.ms": "600000",
		"group.share.session.timeout.ms":        "600000",
		"group.share.max.session.timeout.ms":    "600000",
	}}
	ours := connect(t, testkit.Start(t, opts))
	var err error
	opts.Program, err = testkit.Kafka(t.Context())
	testkit.Check(t, err)
	theirs := connect(t, testkit.Start(t, opts))
	for seed := *first; seed < *first+*seeds; seed++ {
		for name, mix := range map[string][]action{
			"records": recordActions(), "transactions": transactionActions(), "members": memberActions(),
			"share groups": shareGroupActions(), "queue": shareRecordActions(),
		} {
			t.Run(fmt.Sprint(name, seed), func(t *testing.T) {
				compare(t, mix, newScript(t, theirs, name, seed), newScript(t, ours, name, seed))
			})
		}
	}
}

// compare stops at the first difference after which the two brokers' states may
// differ too.
func compare(t *testing.T, mix []action, theirs, ours *script) {
	var weighted []action
	for _, a := range mix {
		for range a.weight {
			weighted = append(weighted, a)
		}
	}
	for step := range *steps {
		a := weighted[theirs.rng.IntN(len(weighted))]
		ours.rng.IntN(len(weighted))
		if step < 4 {
			a = action{request: (*script).createGoodTopic, effect: changesMetadata}
		}
		request, want := theirs.perform(a)
		_, got := ours.perform(a)
		if *trace {
			t.Logf("step %d, %s v%d %s\nKafka: %v", step, kmsg.NameForKey(request.Key()), request.GetVersion(), describe(request), want)
		}
		if diff := differences("", want, got); len(diff) > 0 {
			t.Errorf("step %d, %s v%d: %s\nrequest: %s",
				step, kmsg.NameForKey(request.Key()), request.GetVersion(), strings.Join(diff, "; "), describe(request))
			if a.effect != changesNothing {
				return
			}
		}
	}
}

type effect int

const (
	changesNothing effect = iota
	changesState
	changesMetadata
	changesTransaction
	changesShareGroup
)

// action is a kind of request, and how often to send it.
type action struct {
	request func(*script) kmsg.Request
	effect  effect
	weight  int
}

func recordActions() []action {
	return []action{
		{(*script).createTopic, changesMetadata, 2},
		{(*script).deleteTopic, changesMetadata, 1},
		{(*script).createPartitions, changesMetadata, 1},
		{(*script).alterConfigs, changesMetadata, 2},
		{(*script).describeConfigs, changesNothing, 2},
		{(*script).metadata, changesNothing, 2},
		{(*script).describePartitions, changesNothing, 1},
		{(*script).electLeaders, changesNothing, 1},
		{(*script).produce, changesState, 30},
		{(*script).fetch, changesNothing, 12},
		{(*script).listOffsets, changesNothing, 10},
		{(*script).endOfEpoch, changesNothing, 2},
		{(*script).deleteRecords, changesState, 2},
		{(*script).describeProducers, changesNothing, 1},
		{(*script).findCoordinator, changesNothing, 1},
		{(*script).join, changesState, 6},
		{(*script).sync, changesState, 6},
		{(*script).heartbeat, changesNothing, 3},
		{(*script).leave, changesState, 2},
		{(*script).commit, changesState, 8},
		{(*script).fetchOffsets, changesNothing, 4},
		{(*script).deleteOffsets, changesState, 2},
		{(*script).describeGroups, changesNothing, 3},
		{(*script).deleteGroups, changesState, 1},
	}
}

// script makes one broker's requests. Its choices depend only on the seed and on
// replies that both brokers gave, but it fills in its own broker's ids.
type script struct {
	t      *testing.T
	broker *broker
	rng    *rand.Rand
	prefix string

	topicIDs  map[string][16]byte
	sequences map[string]int32
	members   map[string]member
	producers map[string]producer
	consumers map[string]consumer
	share     shareState
}

func newScript(t *testing.T, b *broker, name string, seed uint64) *script {
	return &script{
		t: t, broker: b, rng: rand.New(rand.NewPCG(seed, seed)), prefix: fmt.Sprint(name[:1], seed),
		topicIDs: map[string][16]byte{}, sequences: map[string]int32{}, members: map[string]member{},
		producers: map[string]producer{}, consumers: map[string]consumer{},
		share: shareState{epochs: map[string]int32{}, subscriptions: map[string][]string{}, sessions: map[string]int32{}},
	}
}

func (s *script) perform(a action) (kmsg.Request, any) {
	request := a.request(s)
	reply, err := s.broker.do(request)
	if err == nil && mayBeDelayed(request, reply) {
		reply, err = s.broker.do(request)
	}
	if err == nil && a.effect == changesTransaction {
		reply, err = s.settleTransactions(request, reply)
	}
	if err != nil {
		return request, "the connection was closed"
	}
	if a.effect == changesShareGroup {
		reply = s.settleShareGroup(request.(*kmsg.ShareGroupHeartbeatRequest), reply.(*kmsg.ShareGroupHeartbeatResponse))
	}
	s.learn(request, reply)
	s.learnShare(request, reply)
	if a.effect == changesMetadata {
		s.broker.settle(s.t)
		s.learnTopicIDs()
	}
	return request, normalize(reply)
}

// mayBeDelayed reports the refusal of a transaction's first write or offset commit after
// an abort, which docs/compatibility.md lists. Clients send it again.
func mayBeDelayed(request kmsg.Request, reply kmsg.Response) bool {
	switch reply := reply.(type) {
	case *kmsg.ProduceResponse:
		return request.(*kmsg.ProduceRequest).TransactionID != nil && reply.Topics[0].Partitions[0].ErrorCode == kerr.NotEnoughReplicas.Code
	case *kmsg.TxnOffsetCommitResponse:
		return reply.Topics[0].Partitions[0].ErrorCode == kerr.CoordinatorLoadInProgress.Code
	}
	return false
}

// one returns any of the choices.
func one[T any](s *script, choices ...T) T { return choices[s.rng.IntN(len(choices))] }

// mostly returns usual, or now and then one of the others.
func mostly[T any](s *script, usual T, others ...T) T {
	if other := one(s, others...); s.rng.IntN(8) == 0 {
		return other
	}
	return usual
}

func (s *script) version(oldest, newest int16) int16 {
	return oldest + int16(s.rng.IntN(int(newest-oldest+1)))
}

func (s *script) topic() string    { return s.prefix + mostly(s, one(s, "a", "b"), "c", "d") }
func (s *script) partition() int32 { return mostly[int32](s, 0, 1, 1, 2, 9, -1) }

// topicID returns an id that no topic has if the named one does not exist.
func (s *script) topicID(name string) [16]byte {
	if id, ok := s.topicIDs[name]; ok {
		return id
	}
	return [16]byte{0: 9, 15: 9}
}

func (s *script) learnTopicIDs() {
	reply, err := s.broker.do(&kmsg.MetadataRequest{Version: 12})
	testkit.Check(s.t, err)
	clear(s.topicIDs)
	for _, t := range reply.(*kmsg.MetadataResponse).Topics {
		s.topicIDs[*t.Topic] = t.TopicID
	}
}
