package sim

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/test/checker"
)

// scenario is a run that follows a script. Its times are simulated, and so exact.
// All that it writes and reads goes to the checker, as in a seeded run.
type scenario struct {
	*client
	t *testing.T
}

// statedPlan is three brokers, and a controller that outlives them. They state min ISR 2
// and do not sync. Further settings come in pairs of key and value.
func statedPlan(settings ...string) plan {
	p := plan{
		controllers: []int32{9}, brokers: []int32{1, 2, 3}, logDirs: []string{"/a"}, stated: true,
		latency: time.Millisecond, fetchBytes: 1 << 20, acks: -1,
		settings: map[string]string{"auto.leader.rebalance.enable": "false"},
	}
	for pair := range slices.Chunk(settings, 2) {
		p.settings[pair[0]] = pair[1]
	}
	return p
}

func findingsOf(t *testing.T, p plan, script func(scenario)) []checker.Finding {
	return simulate(t, p, func(t *testing.T, w *world) {
		c := w.newClient()
		defer c.close()
		script(scenario{c, t})
	}).findings
}

// runScenario runs a script in which no promise may be broken.
func runScenario(t *testing.T, p plan, script func(scenario)) {
	for _, f := range findingsOf(t, p, script) {
		t.Error(f)
	}
}

func (s scenario) check(err error) {
	if s.t.Helper(); err != nil {
		s.t.Fatal(err)
	}
}

func (s scenario) want(ok bool, format string, args ...any) {
	if s.t.Helper(); !ok {
		s.t.Fatalf(format, args...)
	}
}

// within waits for something that must not take longer than limit.
func (s scenario) within(limit time.Duration, what string, done func() bool) {
	s.t.Helper()
	for start := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		s.want(time.Since(start) < limit, "not within %v: %s", limit, what)
	}
}

func (s scenario) awaitLog(limit time.Duration, kind event.Kind, text string) {
	s.t.Helper()
	s.within(limit, fmt.Sprintf("a %s event that says %q", kind, text), func() bool { return s.timeline.mentions(kind, text) })
}

// testTopic is a topic of one partition.
type testTopic struct {
	scenario
	name string
}

// newTopic creates a topic that the first of the replicas leads.
func (s scenario) newTopic(name string, replicas ...int32) testTopic {
	s.createAssigned(name, replicas)
	return testTopic{s, name}
}

// createAssigned creates a topic with these replicas for each partition.
func (s scenario) createAssigned(name string, partitions ...[]int32) {
	topic := s.plan.topic(name)
	topic.NumPartitions, topic.ReplicationFactor = -1, -1
	for i, replicas := range partitions {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: replicas})
	}
	s.check(s.tryCreate(topic))
	s.within(time.Second, "all brokers know "+name, func() bool { return s.checkHealthy() == nil })
}

func (s testTopic) state() *metadata.Partition { return s.image().Topic(s.name).Partition(0) }

func (s testTopic) awaitLeader(limit time.Duration, leaders ...int32) {
	s.t.Helper()
	s.within(limit, fmt.Sprintf("one of %v leads %s", leaders, s.name), func() bool { return slices.Contains(leaders, s.state().Leader) })
}

func (s testTopic) awaitISR(limit time.Duration, isr ...int32) {
	s.t.Helper()
	s.within(limit, fmt.Sprintf("the ISR of %s is %v", s.name, isr), func() bool { return slices.Equal(slices.Sorted(slices.Values(s.state().ISR)), isr) })
}

// route leads to the leader, whichever other brokers are down.
func (s testTopic) route() *route {
	state := s.state()
	return &route{topic: s.name, id: s.image().Topic(s.name).ID, leader: state.Leader, epoch: state.LeaderEpoch, replicas: state.Replicas}
}

// tryWrite sends so many batches of one record, each once, until one fails.
func (s testTopic) tryWrite(count int) error {
	p := &producer{client: s.client, route: s.route()}
	defer p.hangUp()
	err := p.identify()
	for i := 0; i < count && err == nil; i++ {
		err = p.send([]*pendingBatch{p.newBatch(1)})
	}
	return err
}

func (s testTopic) write(count int) {
	s.t.Helper()
	time.Sleep(10 * time.Millisecond) // The leader may be the last to learn that it leads.
	s.check(s.tryWrite(count))
}

// read returns how many records a broker gives a consumer before any error.
func (s testTopic) read(broker int32) (count int, err error) {
	s.close() // The broker may have restarted since it was last asked.
	r := s.route()
	for from := int64(0); ; {
		got, err := s.fetch(r, broker, checker.Uncommitted, from, 0)
		if errors.Is(err, kerr.OffsetOutOfRange) && from < got.LogStartOffset {
			from = got.LogStartOffset
			continue
		}
		s.history.Read(r.partition(), checker.Uncommitted, from, got.entries)
		if count += len(got.entries); err != nil || got.next == from {
			return count, err
		}
		from = got.next
	}
}

func (s testTopic) wantReadable(broker int32, want int) {
	s.t.Helper()
	count, err := s.read(broker)
	s.want(err == nil && count == want, "broker %d gave %d records of %s and error %v, want %d", broker, count, s.name, err, want)
}

// segments returns the content of every segment file below a folder, by path.
func (m *machine) segments(folder string) map[string]string {
	all := map[string]string{}
	entries, _ := m.disk.ReadDir(folder)
	for _, e := range entries {
		if name := path.Join(folder, e.Name()); e.IsDir() {
			maps.Copy(all, m.segments(name))
		} else if data, err := vfs.ReadFile(m.disk, name); err == nil && path.Ext(name) == ".log" {
			all[name] = string(data)
		}
	}
	return all
}

// disconnect blocks the links between one node and some others, both ways.
func (s scenario) disconnect(id int32, others ...int32) {
	for _, other := range others {
		s.net.Block(hostOf(id), hostOf(other))
		s.net.Block(hostOf(other), hostOf(id))
	}
}
