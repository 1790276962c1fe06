package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group/streams"
)

// counting reads topic a, repartitions it, and counts into a store.
func counting() *kmsg.StreamsGroupHeartbeatRequestTopology {
	return &kmsg.StreamsGroupHeartbeatRequestTopology{Subtopologies: []streams.Subtopology{
		{SubtopologyID: "0", SourceTopics: []string{"a"}, RepartitionSinkTopics: []string{"shuffle"}},
		{
			SubtopologyID: "1", RepartitionSourceTopics: []kmsg.TopicInfo{{Topic: "shuffle"}},
			StateChangelogTopics: []kmsg.TopicInfo{{Topic: "counts", ReplicationFactor: 2, Configs: []kmsg.TopicInfoConfig{{Key: "cleanup.policy", Value: "compact"}}}},
			CopartitionGroups:    []copartitionGroup{{RepartitionSourceTopics: []int16{0}}},
		},
	}}
}

// newStreamsFixture has the topics of counting, and assigns without delay.
func newStreamsFixture(t failer, partitions int32) *fixture {
	f := newFixture(t)
	settings := &f.settings.Defaults.Streams
	settings.InitialRebalanceDelay, settings.AssignmentInterval = 0, 0
	f.sizeCounting(partitions)
	return f
}

func (f *fixture) sizeCounting(partitions int32) {
	for _, name := range []string{"a", "shuffle", "counts"} {
		f.setTopic(name, partitions)
	}
}

// thread is a member of a streams group. Like the Java client, it acts on an
// assignment some time after it came, and lists its tasks only when they have changed.
type thread struct {
	f        *fixture
	req      kmsg.StreamsGroupHeartbeatRequest
	topology *kmsg.StreamsGroupHeartbeatRequestTopology
	client   Client
	lag      int64 // that it reports for its copies; negative for none

	running, given streams.Tasks
	listed         bool // the coordinator has been told what it runs
	full           bool // it may have missed a reply
	last           StreamsReply
}

func (f *fixture) thread(id, process string) *thread {
	return &thread{f: f, client: anyone, topology: counting(), running: streams.Tasks{}, req: kmsg.StreamsGroupHeartbeatRequest{
		Version: 1, Group: "g", MemberID: id, ProcessID: &process, RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
	}}
}

// send sends a heartbeat without acting on the reply.
func (c *thread) send() (StreamsReply, error) {
	sent := c.req
	if sent.MemberEpoch == epochJoin {
		sent.Topology, c.full = c.topology, true
	}
	if c.full || c.given == nil && !c.listed {
		c.apply()
		c.listed, c.full = true, false
		sent.ActiveTasks, sent.StandbyTasks, sent.WarmupTasks = c.running.List(streams.Active), c.running.List(streams.Standby), c.running.List(streams.Warmup)
	}
	sent.TaskOffsets, sent.TaskEndOffsets = []kmsg.TaskOffset{}, []kmsg.TaskOffset{}
	for task, role := range c.running {
		if role != streams.Active && c.lag >= 0 {
			o := kmsg.TaskOffset{SubtopologyID: task.Subtopology, Partition: task.Partition, Offset: 5}
			sent.TaskOffsets = append(sent.TaskOffsets, o)
			o.Offset += c.lag
			sent.TaskEndOffsets = append(sent.TaskEndOffsets, o)
		}
	}
	req, err := checkStreamsRequest(c.client, &sent)
	if err != nil {
		return StreamsReply{}, err
	}
	return c.f.streamsHeartbeat(c.client, req)
}

// hear sends a heartbeat and keeps the reply.
func (c *thread) hear() error {
	reply, err := c.send()
	if err != nil {
		return err
	}
	c.last, c.req.MemberEpoch, c.req.EndpointInformationEpoch = reply, reply.MemberEpoch, reply.EndpointInformationEpoch
	if reply.ActiveTasks != nil {
		c.apply() // It never skips one.
		c.given = streams.TasksOf(reply.ActiveTasks, reply.StandbyTasks, reply.WarmupTasks)
	}
	return nil
}

func (c *thread) apply() {
	if c.given != nil {
		c.listed = c.listed && maps.Equal(c.running, c.given)
		c.running, c.given = c.given, nil
	}
}

func (c *thread) beat() error {
	defer c.apply()
	return c.hear()
}

// stop closes its tasks. Its next heartbeat joins.
func (c *thread) stop() { c.req.MemberEpoch, c.running, c.given = epochJoin, streams.Tasks{}, nil }

func (c *thread) leave(epoch int32) {
	c.stop()
	c.req.MemberEpoch = epoch
	c.f.want(c.hear(), nil)
	c.stop()
}

func (c *thread) count(role streams.Role) (n int) {
	for _, r := range c.running {
		if r == role {
			n++
		}
	}
	return n
}

func (c *thread) hasStatus(code int8) bool {
	return slices.ContainsFunc(c.last.Status, func(s streams.Status) bool { return s.StatusCode == code })
}

// settleThreads has the threads heartbeat until the group has nothing more to write.
func (f *fixture) settleThreads(threads ...*thread) {
	f.t.Helper()
	for round, quiet := 0, 0; quiet < 2; round++ {
		for _, c := range threads {
			f.want(c.beat(), nil)
		}
		f.pass(time.Second)
		if quiet++; f.flush() > 0 {
			quiet = 0
		}
		if round > 100 {
			f.t.Fatalf("the group does not settle")
		}
	}
}
