package group

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

const (
	session          = 10 * time.Second
	rebalanceTimeout = time.Minute
)

var anyone = Client{ID: "client", Host: "/127.0.0.1", MayDescribe: func(string) bool { return true }}

type fakeCatalog struct {
	topics map[string]topic
	rev    uint64
}

func (c *fakeCatalog) revision() uint64     { return c.rev + 1 }
func (c *fakeCatalog) all() iter.Seq[topic] { return maps.Values(c.topics) }

func (c *fakeCatalog) byName(name string) (topic, bool) {
	t, ok := c.topics[name]
	return t, ok
}

func (c *fakeCatalog) byID(id [16]byte) (topic, bool) {
	for _, t := range c.topics {
		if t.id == id {
			return t, true
		}
	}
	return topic{}, false
}

// logged is an entry of the fixture's log: a record, or a marker if it has no key.
type logged struct {
	coordinator.Record
	producerID int64
	commit     bool
}

// failer is what *testing.T, *testing.B and *rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// fixture drives a machine with group "g" as the runtime would, and keeps its log.
type fixture struct {
	overrides map[string]string // of every group
	t         failer
	*machine
	clock    time.Time
	settings config.Groups
	catalog  fakeCatalog
	log      []logged
	ids      int
}

func newFixture(t failer) *fixture {
	node, _, err := config.FromMap(map[string]string{"group.initial.rebalance.delay.ms": "0", "log.dirs": "/data"})
	if err != nil {
		t.Fatalf("%v", err)
	}
	f := &fixture{t: t, clock: time.UnixMilli(1_800_000_000_000), settings: node.Groups}
	f.catalog.topics = map[string]topic{}
	f.setTopic("a", 6)
	f.failOver()
	return f
}

func (f *fixture) setTopic(name string, partitions int32) {
	f.catalog.rev++
	t, ok := f.catalog.topics[name]
	if !ok {
		t = topic{id: [16]byte{1, byte(f.catalog.rev), byte(f.catalog.rev >> 8)}, name: name}
	}
	t.partitions = partitions
	f.catalog.topics[name] = t
}

func (f *fixture) dropTopic(name string) {
	f.catalog.rev++
	delete(f.catalog.topics, name)
}

// flush moves the machine's changes to the log, and returns how many there were.
func (f *fixture) flush() int {
	if f.machine == nil {
		return 0
	}
	changes := f.Changes()
	for _, r := range changes {
		f.log = append(f.log, logged{Record: r, producerID: coordinator.NoProducer})
	}
	return len(changes)
}

// pass lets time go by, and ticks only when the machine has asked for it.
func (f *fixture) pass(d time.Duration) {
	end := f.clock.Add(d)
	for next := f.Deadline(); coordinator.Passed(next, end); next = f.Deadline() {
		if next.After(f.clock) {
			f.clock = next
		}
		f.Tick(f.clock)
	}
	f.clock = end
	f.observe(end)
}

// failOver replaces the machine with one that has read the log.
func (f *fixture) failOver() {
	f.flush()
	f.machine = newMachine(environment{
		config:    func() *config.Groups { return &f.settings },
		topics:    func() catalog { return &f.catalog },
		overrides: func(string) map[string]string { return f.overrides },
		newID:     func() string { f.ids++; return fmt.Sprintf("%04d", f.ids) },
		note:      func(string, string) {},
	})
	for _, entry := range f.log {
		f.take(entry)
	}
	f.Resume(f.clock)
	f.Tick(f.clock)
}

func (f *fixture) take(entry logged) {
	if entry.Key == nil {
		f.EndTransaction(entry.producerID, entry.commit)
	} else if err := f.Apply(entry.producerID, entry.Record); err != nil {
		f.t.Fatalf("applying %x: %v", entry.Key, err)
	}
}

func (f *fixture) append(entry logged) {
	f.flush()
	f.log = append(f.log, entry)
	f.take(entry)
}

// compact keeps the last record of each key, and no tombstone. The log must
// hold no transactions.
func (f *fixture) compact() {
	f.flush()
	seen := map[string]bool{}
	var kept []logged
	for _, entry := range slices.Backward(f.log) {
		if !seen[string(entry.Key)] && entry.Value != nil {
			kept = append(kept, entry)
		}
		seen[string(entry.Key)] = true
	}
	slices.Reverse(kept)
	f.log = kept
}

func (f *fixture) want(got error, want *kerr.Error) {
	f.t.Helper()
	if want == nil && got != nil || want != nil && !errors.Is(got, want) {
		f.t.Fatalf("got error %v (code %d), want %v", got, errcode.Of(got), want)
	}
}

func (f *fixture) wantState(want string) {
	f.t.Helper()
	got := "absent"
	for _, g := range f.list() {
		got = g.GroupType + " " + g.GroupState
	}
	if got != want {
		f.t.Fatalf("the group is %s, want %s", got, want)
	}
}

func (f *fixture) commitAs(c Commit, producerID int64, name string, index int32, at int64) error {
	c.Group, c.Offsets = "g", []Offset{{Topic: name, TopicID: f.catalog.topics[name].id, Partition: index, Offset: at}}
	records, err := f.proposeCommit(&c, producerID != coordinator.NoProducer)
	for _, r := range records {
		f.append(logged{Record: r, producerID: producerID})
	}
	return err
}

// commit commits partition 0 of topic a.
func (f *fixture) commit(member string, epoch int32, at int64) error {
	return f.commitAs(Commit{MemberID: member, Epoch: epoch, KnowsEpochs: true}, coordinator.NoProducer, "a", 0, at)
}

func (f *fixture) fetch(name string, stable bool) kmsg.OffsetFetchResponseGroupTopicPartition {
	f.t.Helper()
	topics, err := f.fetchOffsets(&kmsg.OffsetFetchRequestGroup{
		Group: "g", MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: name, Partitions: []int32{0}}},
	}, stable)
	f.want(err, nil)
	return topics[0].Partitions[0]
}

func (f *fixture) wantOffset(name string, want int64) {
	f.t.Helper()
	if got := f.fetch(name, false).Offset; got != want {
		f.t.Fatalf("the offset of %s-0 is %d, want %d", name, got, want)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// oldClient speaks the classic protocol.
type oldClient struct {
	f             *fixture
	req           kmsg.JoinGroupRequest
	generation    int32
	groupOfMember *kmsg.JoinGroupResponse // nil while it waits
	synced        *kmsg.SyncGroupResponse
}

func (f *fixture) oldClient() *oldClient {
	c := &oldClient{f: f, req: kmsg.JoinGroupRequest{
		Version: 9, Group: "g", ProtocolType: consumerProtocolType,
		SessionTimeoutMillis: int32(session.Milliseconds()), RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
	}}
	return c.owning()
}

// owning sets a subscription to topic a, of which the client says it has these partitions.
func (c *oldClient) owning(indexes ...int32) *oldClient {
	sub := kmsg.ConsumerMemberMetadata{
		Version: 1, Topics: []string{"a"}, OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: "a", Partitions: indexes}},
	}
	c.req.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "sticky", Metadata: sub.AppendTo(nil)}}
	return c
}

func (c *oldClient) static(instance string) *oldClient {
	c.req.InstanceID = &instance
	return c
}

func (c *oldClient) joinOnce() *oldClient {
	req := c.req
	c.groupOfMember = nil
	c.f.join(anyone, &req, func(resp *kmsg.JoinGroupResponse) {
		c.groupOfMember, c.req.MemberID, c.generation = resp, resp.MemberID, resp.Generation
	})
	return c
}

func (c *oldClient) join() *oldClient {
	if c.joinOnce(); c.groupOfMember != nil && c.groupOfMember.ErrorCode == kerr.MemberIDRequired.Code {
		c.joinOnce()
	}
	return c
}

func (c *oldClient) joinErr() error { return kerr.ErrorForCode(c.groupOfMember.ErrorCode) }

// sync deals the six partitions of topic a out in turn, if the client leads.
func (c *oldClient) sync() *oldClient {
	req := &kmsg.SyncGroupRequest{Group: "g", MemberID: c.req.MemberID, InstanceID: c.req.InstanceID, Generation: c.generation}
	for i, mem := range c.groupOfMember.Members {
		allocation := kmsg.ConsumerMemberAssignmentTopic{Topic: "a"}
		for index := i; index < 6; index += len(c.groupOfMember.Members) {
			allocation.Partitions = append(allocation.Partitions, int32(index))
		}
		given := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{allocation}}
		req.GroupAssignment = append(req.GroupAssignment,
			kmsg.SyncGroupRequestGroupAssignment{MemberID: mem.MemberID, MemberAssignment: given.AppendTo(nil)})
	}
	c.synced = nil
	c.f.sync(req, func(resp *kmsg.SyncGroupResponse) { c.synced = resp })
	return c
}

func (c *oldClient) partitions() (indexes []int32) {
	var given kmsg.ConsumerMemberAssignment
	c.f.want(kerr.ErrorForCode(c.synced.ErrorCode), nil)
	c.f.want(given.ReadFrom(c.synced.MemberAssignment), nil)
	for _, t := range given.Topics {
		indexes = append(indexes, t.Partitions...)
	}
	return indexes
}

func (c *oldClient) heartbeat() error {
	return c.f.heartbeat(&kmsg.HeartbeatRequest{Group: "g", MemberID: c.req.MemberID, InstanceID: c.req.InstanceID, Generation: c.generation})
}

func (c *oldClient) leave() error {
	return kerr.ErrorForCode(c.f.leave("g", []kmsg.LeaveGroupRequestMember{{MemberID: c.req.MemberID}})[0].ErrorCode)
}

// settle brings the clients into one stable generation. The first one leads.
func (f *fixture) settle(clients ...*oldClient) {
	for _, c := range clients {
		c.join()
	}
	for _, c := range clients {
		if c.groupOfMember != nil && c.heartbeat() != nil {
			c.join()
		}
	}
	for _, c := range clients {
		c.sync()
	}
	f.wantState("classic Stable")
}

// newClient speaks the consumer protocol.
type newClient struct {
	f        *fixture
	req      heartbeatRequest
	client   Client
	owned    assignment
	interval time.Duration
}

func (f *fixture) newClient(id string) *newClient {
	return &newClient{f: f, client: anyone, req: heartbeatRequest{
		Version: 1, Group: "g", MemberID: id, SubscribedTopicNames: []string{"a"},
		RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
	}}
}

// send sends a heartbeat without acting on the reply.
func (c *newClient) send() (*heartbeatResponse, error) {
	req := c.req
	req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	for _, t := range c.owned.byTopic() {
		req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.topic, Partitions: t.indexes})
	}
	return c.f.consumerHeartbeat(c.client, &req)
}

func (c *newClient) beat() error {
	resp, err := c.send()
	if err != nil {
		return err
	}
	c.req.MemberEpoch, c.interval = resp.MemberEpoch, millis(resp.HeartbeatIntervalMillis)
	if resp.Assignment != nil {
		c.owned = assignment{}
		for _, t := range resp.Assignment.Topics {
			c.owned.add(t.TopicID, t.Partitions, 0)
		}
	}
	return nil
}

func (c *newClient) leave(epoch int32) {
	c.req.MemberEpoch, c.owned = epoch, nil
	c.f.want(c.beat(), nil)
}

// converge has the clients heartbeat often enough for any rebalance.
func (f *fixture) converge(clients ...*newClient) {
	f.t.Helper()
	for range 4 {
		for _, c := range clients {
			f.want(c.beat(), nil)
		}
	}
}
