package quorum

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

// memoryTerm encodes and applies what it commits, as a store does, but has no disk.
type memoryTerm struct {
	Term
	image    *metadata.Image
	encoded  []byte
	commits  int
	onCommit func() error
	onHolds  func() // The controller calls Holds whenever it looks for dead brokers.
}

func (t *memoryTerm) Commit(_ context.Context, records []metadata.Record) (*metadata.Image, error) {
	t.encoded = metadata.Encode(records, metadata.MaxLevel)
	stored, err := metadata.Decode(t.encoded)
	if err != nil {
		return nil, err
	}
	t.image, _ = t.image.Apply(stored)
	t.commits++
	return t.image, t.onCommit()
}

func (t *memoryTerm) Encoded() []byte             { return t.encoded }
func (t *memoryTerm) Image() *metadata.Image      { return t.image }
func (t *memoryTerm) Holds(*metadata.Broker) bool { t.onHolds(); return true }
func (t *memoryTerm) Events() <-chan StoreEvent   { return nil }
func (t *memoryTerm) Done() <-chan struct{}       { return nil }

// loop is an active controller whose steps the test runs.
type loop struct {
	*activeController
	tb    testing.TB
	store *memoryTerm
}

// newLoop has three live brokers, and what the requests create.
func newLoop(tb testing.TB, requests ...kmsg.Request) *loop {
	settings, _, err := config.FromMap(map[string]string{"log.dirs": "/data"})
	if err != nil {
		tb.Fatal(err)
	}
	var brokers []metadata.Record
	for id := range int32(3) {
		brokers = append(brokers, &metadata.BrokerRecord{Broker: metadata.Broker{Registration: metadata.Registration{ID: id}, Epoch: 1}})
	}
	store := &memoryTerm{onCommit: func() error { return nil }, onHolds: func() {}}
	store.image, _ = metadata.Empty().Apply(brokers)
	server := &Server{config: func() *config.Node { return settings }, logger: slog.New(slog.DiscardHandler)}
	l := &loop{server.newActiveController(tb.Context(), store), tb, store}
	if err := l.takeOver(); err != nil {
		tb.Fatal(err)
	}
	for _, request := range requests {
		l.must(request)
	}
	return l
}

// run returns the request's outcome, and the error that ends the term, if any.
func (l *loop) run(request kmsg.Request) (o outcome, err error) {
	request.SetVersion(request.MaxVersion())
	l.requests <- task{decide: handling(controller.Admin{Request: request}), done: func(done outcome) { o = done }}
	err = l.step()
	return o, err
}

func (l *loop) must(request kmsg.Request) any {
	commits := l.store.commits
	o, err := l.run(request)
	if err != nil || o.err != nil || l.store.commits == commits {
		l.tb.Fatalf("%T changed nothing or failed: %v, %v", request, err, o.err)
	}
	return o.reply
}

func listOf[T any](n int, item func(name string, i int32) T) []T {
	items := make([]T, n)
	for i := range items {
		items[i] = item(fmt.Sprint("n", i), int32(i))
	}
	return items
}

func createTopics(topics, partitions int) kmsg.Request {
	return &kmsg.CreateTopicsRequest{Topics: listOf(topics, func(name string, _ int32) kmsg.CreateTopicsRequestTopic {
		return kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: 3}
	})}
}

func deleteTopics(n int) kmsg.Request {
	return &kmsg.DeleteTopicsRequest{TopicNames: listOf(n, func(name string, _ int32) string { return name })}
}

func createACLs(n int, prefix string) kmsg.Request {
	return &kmsg.CreateACLsRequest{Creations: listOf(n, func(name string, _ int32) kmsg.CreateACLsRequestCreation {
		return kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: prefix + name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: "User:" + name, Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
		}
	})}
}

// deleteACLs names a resource and a principal in turn.
func deleteACLs(n int) kmsg.Request {
	return &kmsg.DeleteACLsRequest{Filters: listOf(n, func(name string, i int32) kmsg.DeleteACLsRequestFilter {
		f := kmsg.DeleteACLsRequestFilter{
			ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeMatch,
			Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny, ResourceName: &name,
		}
		if i%2 == 1 {
			f.ResourceName, f.Principal = nil, new("User:"+name)
		}
		return f
	})}
}

func createPartitions(n, count int) kmsg.Request {
	return &kmsg.CreatePartitionsRequest{Topics: listOf(n, func(name string, _ int32) kmsg.CreatePartitionsRequestTopic {
		return kmsg.CreatePartitionsRequestTopic{Topic: name, Count: int32(count)}
	})}
}

func setMinISR(n int) kmsg.Request {
	return &kmsg.AlterConfigsRequest{Resources: listOf(n, func(name string, _ int32) kmsg.AlterConfigsRequestResource {
		return kmsg.AlterConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name,
			Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: metadata.MinISRKey, Value: new("1")}},
		}
	})}
}

// reassign reorders the replicas of n topics of ten partitions.
func reassign(n int) kmsg.Request {
	partitions := listOf(10, func(_ string, i int32) kmsg.AlterPartitionAssignmentsRequestTopicPartition {
		return kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: i, Replicas: []int32{2, 1, 0}}
	})
	return &kmsg.AlterPartitionAssignmentsRequest{Topics: listOf(n, func(name string, _ int32) kmsg.AlterPartitionAssignmentsRequestTopic {
		return kmsg.AlterPartitionAssignmentsRequestTopic{Topic: name, Partitions: partitions}
	})}
}

func setQuotas(n int) kmsg.Request {
	return &kmsg.AlterClientQuotasRequest{Entries: listOf(n, func(name string, _ int32) kmsg.AlterClientQuotasRequestEntry {
		return kmsg.AlterClientQuotasRequestEntry{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: &name}},
			Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1}},
		}
	})}
}

func setCredentials(n int) kmsg.Request {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: listOf(n, func(name string, _ int32) kmsg.AlterUserSCRAMCredentialsRequestUpsertion {
		return kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			Name: name, Mechanism: metadata.ScramSHA256, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: []byte("salted"),
		}
	})}
}

// adminJob is a request, after those that prepare for it.
type adminJob struct {
	name     string
	usual    int
	oneStep  bool // It is atomic.
	requests func(n int) []kmsg.Request
}

func adminJobs() []adminJob {
	type list = []kmsg.Request
	return []adminJob{
		{"CreateTopics", 1000, false, func(n int) list { return list{createTopics(n, 10)} }},
		{"CreatePartitions", 1000, false, func(n int) list { return list{createTopics(n, 10), createPartitions(n, 20)} }},
		{"DeleteTopics", 1000, false, func(n int) list { return list{createTopics(n, 10), deleteTopics(n)} }},
		{"AlterConfigs", 1000, false, func(n int) list { return list{createTopics(n, 10), setMinISR(n)} }},
		{"Reassign", 1000, false, func(n int) list { return list{createTopics(n, 10), reassign(n)} }},
		{"ElectLeaders", 1000, false, func(n int) list { return list{createTopics(n, 10), reassign(n), &kmsg.ElectLeadersRequest{}} }},
		{"AlterQuotas", 1000, false, func(n int) list { return list{setQuotas(n)} }},
		{"AlterCredentials", 1000, false, func(n int) list { return list{setCredentials(n)} }},
		{"CreateACLs", 10_000, false, func(n int) list { return list{createACLs(n, "")} }},
		{"DeleteACLs", 500, false, func(n int) list { return list{createACLs(20*n, ""), deleteACLs(n)} }},
		{"OneMoreACL", 10_000, true, func(n int) list { return list{createACLs(n, ""), createACLs(1, "new")} }},
		{"CreateOneTopic", 10_000, true, func(n int) list { return list{createTopics(1, n)} }},
		{"GrowOneTopic", 10_000, true, func(n int) list { return list{createTopics(1, 1), createPartitions(1, n)} }},
		{"DeleteOneTopic", 10_000, true, func(n int) list { return list{createTopics(1, n), deleteTopics(1)} }},
	}
}

func (j adminJob) prepare(tb testing.TB, size int) (*loop, kmsg.Request) {
	requests := j.requests(size)
	return newLoop(tb, requests[:len(requests)-1]...), requests[len(requests)-1]
}

func TestABrokerIsFencedInTheMiddleOfALongRequest(t *testing.T) {
	for _, job := range slices.DeleteFunc(adminJobs(), func(j adminJob) bool { return j.oneStep }) {
		t.Run(job.name, func(t *testing.T) {
			l, request := job.prepare(t, 1500)
			fencedAt := 0
			l.store.onCommit = func() error {
				dying := l.store.image.Broker(0)
				if l.sessions.markDead(dying, 0, probeReplaced); dying.Fenced && fencedAt == 0 {
					fencedAt = l.store.commits
				}
				return nil
			}
			start := l.store.commits
			l.must(request)
			// A step that has just passed MaxGroup records takes two commits.
			if fencedAt == 0 || fencedAt > start+3 {
				t.Errorf("the request began after commit %d, and the broker was fenced in %d", start, fencedAt)
			}
			for topic := range l.store.image.Topics() {
				for index, p := range topic.Partitions() {
					if slices.Contains(p.ISR, 0) {
						t.Fatalf("the fenced broker is in the ISR of %s-%d", topic.Name, index)
					}
				}
			}
		})
	}
}

func TestABrokerIsFencedWhileALargeTopicIsPlaced(t *testing.T) {
	for _, job := range slices.DeleteFunc(adminJobs(), func(j adminJob) bool { return j.name != "CreateOneTopic" && j.name != "GrowOneTopic" }) {
		t.Run(job.name, func(t *testing.T) {
			l, request := job.prepare(t, 1500)
			before, looks := l.store.image.NumPartitions(), 0
			l.store.onHolds = func() { // It runs under the sessions' lock, once for each broker.
				if looks++; looks == 3 { // The request is taken up next.
					l.sessions.byID[0].deadReason = "it has died"
				}
			}
			l.store.onCommit = func() error {
				image := l.store.image
				if n := image.NumPartitions(); n != before && (n != 1500 || !image.Broker(0).Fenced) {
					t.Errorf("a commit left %d partitions, and the broker %+v", n, image.Broker(0))
				}
				return nil
			}
			l.must(request)
			topic := l.store.image.Topic("n0")
			for index := int32(before); index < 1500; index++ {
				if p := topic.Partition(index); p == nil || slices.Contains(p.ISR, 0) || p.PartitionEpoch != 0 {
					t.Fatalf("partition %d began as %+v", index, p)
				}
			}
		})
	}
}

func TestAFailedCommitEndsTheRequestAndTheTerm(t *testing.T) {
	l := newLoop(t)
	start := l.store.commits
	l.store.onCommit = func() error { return errDeposed }
	o, err := l.run(setQuotas(3000))
	if !errors.Is(err, errDeposed) || o.reply != nil || o.err != nil || l.store.commits != start+1 {
		t.Errorf("after %d commits the loop returned %v, and answered %v", l.store.commits-start, err, o.err)
	}
}

// smallStore holds 1,500 topics.
type smallStore struct{ *memoryTerm }

func (smallStore) Admit(image *metadata.Image, _ []metadata.Record) error {
	if image.NumTopics() > 1500 {
		return kerr.PolicyViolation
	}
	return nil
}

func TestARefusalSaysThatEarlierStepsStand(t *testing.T) {
	l := newLoop(t)
	l.term = smallStore{l.store}
	o, err := l.run(createTopics(2000, 1))
	if err != nil || !errors.Is(o.err, kerr.PolicyViolation) || !strings.Contains(o.err.Error(), "has been carried out") {
		t.Errorf("the loop returned %v, and answered %v", err, o.err)
	}
}

// BenchmarkGrowth also reports the longest time between two looks for dead brokers, which
// is what a request can add to a failover. The processor time of a step depends less on the
// machine's other work, but includes what the garbage collector does on other cores.
func BenchmarkGrowth(b *testing.B) {
	cpu := func() time.Duration { usage, _ := testutil.Measure(os.Getpid()); return usage.CPU }
	for _, job := range adminJobs() {
		testutil.BenchmarkGrowth(b, job.name, job.usual, func(b *testing.B, size int) {
			l, request := job.prepare(b, size)
			before := l.store.image
			var last, longest, longestWait time.Duration
			var lastLook time.Time
			l.store.onHolds = func() {
				now := cpu()
				longest, last = max(longest, now-last), now
				longestWait, lastLook = max(longestWait, time.Since(lastLook)), time.Now()
			}
			testutil.Benchmark(b, func() {
				l.store.image, l.feed.image, last, lastLook = before, before, cpu(), time.Now()
				l.must(request)
				l.store.onHolds()
			})
			b.ReportMetric(float64(longest), "cpu-ns/step")
			b.ReportMetric(float64(longestWait), "ns/step")
		})
	}
}
