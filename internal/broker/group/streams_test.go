package group

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/broker/group/streams"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

func TestAStreamsGroupWaitsForItsTopicsAndTheInitialDelay(t *testing.T) {
	f := newFixture(t)
	f.dropTopic("a")
	first, second := f.thread("1", "p"), f.thread("2", "q")
	f.want(first.beat(), nil)
	f.wantState("streams NotReady")
	equal(t, "missing source", first.hasStatus(streams.MissingSourceTopics), true)
	equal(t, "interval", millis(first.last.HeartbeatIntervalMillis), 5*time.Second)

	f.setTopic("a", 2)
	f.want(second.beat(), nil)
	equal(t, "missing internal topics", second.hasStatus(streams.MissingInternalTopics), true)
	for _, topic := range second.last.Missing {
		f.setTopic(topic.Topic, topic.NumPartitions)
	}
	f.want(first.beat(), nil)
	f.wantState("streams Assigning")
	equal(t, "delayed", first.hasStatus(streams.AssignmentDelayed), true)

	f.pass(3 * time.Second)
	f.settleThreads(first, second)
	f.wantState("streams Stable")
	equal(t, "tasks, statuses and epoch", fmt.Sprint(len(first.running), len(second.running), first.last.Status, first.req.MemberEpoch), "2 2 [] 2")

	f.setTopic("a", 3)
	f.settleThreads(first, second)
	equal(t, "stopped by a grown source", first.hasStatus(streams.IncorrectlyPartitionedTopics) && len(first.running) == 0, true)
}

func TestAStatefulTaskMovesOnlyOnceItIsWarm(t *testing.T) {
	f := newStreamsFixture(t, 6)
	old, fresh := f.thread("1", "p"), f.thread("2", "q")
	fresh.lag = f.settings.Defaults.Streams.AcceptableRecoveryLag + 1
	f.settleThreads(old)
	f.settleThreads(old, fresh)
	equal(t, "active and warm-up tasks", fmt.Sprint(old.count(streams.Active), fresh.count(streams.Active), fresh.count(streams.Warmup)), "9 3 2")
	f.failOver()
	warming := maps.Clone(fresh.running)
	fresh.lag--
	for range 20 {
		f.want(errors.Join(fresh.beat(), old.beat()), nil)
		for task := range warming {
			equal(t, "the state is still open", fresh.running[task] != 0, true)
		}
	}
	equal(t, "active and warm-up tasks", fmt.Sprint(old.count(streams.Active), fresh.count(streams.Active), fresh.count(streams.Warmup)), "6 6 0")
}

func TestAMemberThatReportsNoLagStillGetsItsTasks(t *testing.T) {
	for version, wait := range []time.Duration{0, 2 * time.Minute} {
		f := newStreamsFixture(t, 2)
		old, fresh := f.thread("1", "p"), f.thread("2", "q")
		fresh.lag, fresh.req.Version = -1, int16(version)
		f.settleThreads(old)
		for end := f.clock.Add(wait); f.clock.Before(end); {
			equal(t, "moved early", fresh.count(streams.Active) == 2, false)
			f.want(errors.Join(old.beat(), fresh.beat()), nil)
			f.pass(time.Second)
		}
		for range 3 {
			f.settleThreads(old, fresh)
		}
		equal(t, "active tasks", fresh.count(streams.Active), 2)
	}
}

func TestAStandbyTakesOverFromAMemberThatTimedOut(t *testing.T) {
	f := newStreamsFixture(t, 6)
	threads := []*thread{f.thread("1", "p"), f.thread("2", "q"), f.thread("3", "r")}
	f.settleThreads(threads...)
	f.overrides = map[string]string{"streams.num.standby.replicas": "1"}
	f.settleThreads(threads...)
	lost, before := threads[2].running, []streams.Tasks{threads[0].running, threads[1].running}
	for f.groups["g"].kind.(*streamsGroup).members.len() == 3 {
		f.want(errors.Join(threads[0].beat(), threads[1].beat()), nil)
		f.pass(time.Second)
	}
	f.want(errors.Join(threads[0].beat(), threads[1].beat()), nil)
	taken := 0
	for task, role := range lost {
		for i, had := range before {
			if role == streams.Active && had[task] == streams.Standby && threads[i].running[task] == streams.Active {
				taken++
			}
		}
	}
	equal(t, "stateful tasks that went to their standbys", taken, 2)
}

func TestAStaticThreadGetsItsTasksBack(t *testing.T) {
	f := newStreamsFixture(t, 4)
	old, reborn, other := f.thread("1", "p"), f.thread("2", "p"), f.thread("3", "q")
	old.req.InstanceID, reborn.req.InstanceID = new("i"), new("i")
	f.settleThreads(old, other)
	had, epoch := old.running, other.req.MemberEpoch
	f.want(reborn.beat(), kerr.UnreleasedInstanceID)
	old.leave(epochStaticLeave)
	f.failOver()
	f.settleThreads(other, reborn)
	equal(t, "same tasks and epoch", maps.Equal(reborn.running, had) && other.req.MemberEpoch == epoch, true)
	old.req.MemberEpoch = epoch
	f.want(old.beat(), kerr.FencedInstanceID)
}

func TestStreamsCommitsAreFencedByTask(t *testing.T) {
	f := newStreamsFixture(t, 2)
	c, other := f.thread("1", "p"), f.thread("2", "q")
	f.settleThreads(c)
	then := c.req.MemberEpoch
	f.settleThreads(c, other)
	commit := func(epoch int32, knows bool, producer int64, topic string, index int32) error {
		return f.commitAs(Commit{MemberID: "1", Epoch: epoch, KnowsEpochs: knows}, producer, topic, index, 1)
	}
	for _, producer := range []int64{coordinator.NoProducer, 7} {
		f.want(commit(then, true, producer, "shuffle", 0), nil)
		f.want(commit(then, true, producer, "shuffle", 1), kerr.StaleMemberEpoch)
		f.want(commit(then, true, producer, "counts", 0), kerr.StaleMemberEpoch)
		f.want(commit(c.req.MemberEpoch+1, true, producer, "a", 0), kerr.StaleMemberEpoch)
	}
	f.want(commit(then, false, 7, "a", 1), kerr.IllegalGeneration)
	f.want(commit(c.req.MemberEpoch, false, coordinator.NoProducer, "a", 0), kerr.UnsupportedVersion)
	f.want(f.commit("", -1, 1), kerr.UnknownMemberID)

	other.leave(epochLeave)
	f.settleThreads(c)
	f.failOver()
	f.want(commit(then, true, 7, "a", 0), nil)
	f.want(commit(then, true, 7, "a", 1), kerr.StaleMemberEpoch) // It has that task again, but another had it since.
	inUse, err := f.deleteOffsets("g", nil)
	equal(t, "topics in use", fmt.Sprint(inUse, err), "map[a:true shuffle:true] <nil>")
}

func TestOnlyAnEmptyGroupChangesProtocolAndItKeepsItsOffsets(t *testing.T) {
	f := newStreamsFixture(t, 6)
	reload := func(state string) {
		f.failOver()
		f.wantState(state)
		f.compact()
		f.failOver()
		f.wantState(state)
		f.wantOffset("a", 42)
	}
	f.want(f.commit("", -1, 42), nil)
	for range 2 {
		classic, c := f.oldClient(), f.thread("1", "p")
		f.settle(classic)
		reload("classic Stable")
		f.want(c.beat(), kerr.GroupIDNotFound)
		f.want(classic.leave(), nil)
		f.settleThreads(c)
		reload("streams Stable")
		f.want(f.oldClient().join().joinErr(), kerr.InconsistentGroupProtocol)
		f.want(f.newClient("2").beat(), kerr.GroupIDNotFound)
		f.want(f.deleteGroup("g"), kerr.NonEmptyGroup)
		c.leave(epochLeave)
		reload("streams Empty")
	}
	f.want(f.deleteGroup("g"), nil)
	f.failOver()
	f.wantState("absent")
	f.compact()
	equal(t, "records left", len(f.log), 0)
}

func TestATopologyChangesOnlyWhileTheGroupIsEmpty(t *testing.T) {
	f := newStreamsFixture(t, 2)
	first, changed, stale := f.thread("1", "p"), f.thread("2", "q"), f.thread("3", "r")
	changed.topology.Epoch, changed.topology.Subtopologies = 1, changed.topology.Subtopologies[:1]
	f.settleThreads(first)
	f.want(changed.beat(), kerr.InvalidRequest)
	first.leave(epochLeave)
	f.settleThreads(changed, stale)
	equal(t, "tasks", fmt.Sprint(len(changed.running), len(stale.running), stale.hasStatus(streams.StaleTopology)), "2 0 true")

	f.dropTopic("a")
	f.want(changed.beat(), nil)
	f.want(stale.beat(), nil)
	equal(t, "told of the group's topics", fmt.Sprint(changed.hasStatus(streams.MissingSourceTopics), stale.hasStatus(streams.MissingSourceTopics)), "true false")
}

func TestAShutdownReachesEveryMemberAndEndsWithTheLast(t *testing.T) {
	f := newStreamsFixture(t, 2)
	failed, other := f.thread("1", "p"), f.thread("2", "q")
	f.settleThreads(failed, other)
	failed.req.ShutdownApplication = true
	failed.leave(epochLeave)
	f.settleThreads(other)
	equal(t, "told to stop", other.hasStatus(streams.ShutdownApplication), true)
	other.leave(epochLeave)
	f.settleThreads(other)
	equal(t, "told to stop", other.hasStatus(streams.ShutdownApplication), false)
}

func TestEndpointsAreSentWhenTheyChange(t *testing.T) {
	f := newStreamsFixture(t, 1)
	server, other := f.thread("1", "p"), f.thread("2", "q")
	server.req.UserEndpoint = &kmsg.StreamsGroupHeartbeatRequestUserEndpoint{Host: "h", Port: 80}
	f.settleThreads(server, other)
	f.failOver()
	f.want(other.beat(), nil)
	equal(t, "sent again", other.last.PartitionsByUserEndpoint != nil, false)
	other.req.EndpointInformationEpoch = -1
	f.want(other.beat(), nil)
	want := []endpointPartitions{{UserEndpoint: kmsg.Endpoint{Host: "h", Port: 80}, ActivePartitions: []activePartitions{{Topic: "shuffle", Partitions: []int32{0}}}}}
	equal(t, "endpoints", fmt.Sprint(other.last.PartitionsByUserEndpoint), fmt.Sprint(want))
	server.leave(epochLeave)
	f.want(other.beat(), nil)
	equal(t, "told that none is left", reflect.DeepEqual(other.last.PartitionsByUserEndpoint, []endpointPartitions{}), true)
}

func TestARefusedStreamsJoinLeavesNothing(t *testing.T) {
	huge := strings.Repeat("x", maxNameBytes)
	tags := slices.Repeat([]kmsg.StreamsGroupHeartbeatRequestClientTag{{Value: huge}}, 600)
	configs := slices.Repeat([]kmsg.TopicInfoConfig{{Value: huge}}, 150)
	for name, tc := range map[string]struct {
		change func(*thread)
		want   *kerr.Error
	}{
		"no member id":   {func(c *thread) { c.req.MemberID = " " }, kerr.InvalidRequest},
		"no timeout":     {func(c *thread) { c.req.RebalanceTimeoutMillis = -1 }, kerr.InvalidRequest},
		"no topology":    {func(c *thread) { c.topology = nil }, kerr.InvalidRequest},
		"owns tasks":     {func(c *thread) { c.running[streams.Task{}] = streams.Standby }, kerr.InvalidRequest},
		"many tags":      {func(c *thread) { c.req.ClientTags = tags }, kerr.GroupMaxSizeReached},
		"large topology": {func(c *thread) { c.topology.Subtopologies[1].StateChangelogTopics[0].Configs = configs }, kerr.StreamsInvalidTopology},
		"hidden topic":   {func(c *thread) { c.client.MayDescribe = func(t string) bool { return t != "counts" } }, kerr.TopicAuthorizationFailed},
		"full":           {func(c *thread) { c.f.settings.StreamsMaxSize = 0 }, kerr.GroupMaxSizeReached},
		"many groups":    {func(c *thread) { c.f.settings.MaxGroups = 0 }, kerr.PolicyViolation},
		"turned off":     {func(c *thread) { c.f.settings.Protocols = []string{"classic"} }, kerr.UnsupportedVersion},
		"never joined":   {func(c *thread) { c.req.MemberEpoch = 3 }, kerr.GroupIDNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			f := newStreamsFixture(t, 1)
			c := f.thread("1", "p")
			tc.change(c)
			f.want(c.beat(), tc.want)
			f.wantState("absent")
			equal(t, "records", f.flush(), 0)
		})
	}
}

// Threads come, go, restart in other processes, lose replies and are slow to act, while
// settings and topics change and coordinators fail over to compacted logs.
func TestNoTaskIsActiveTwiceOrHeldTwiceByAProcess(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := newStreamsFixture(t, rapid.Int32Range(1, 4).Draw(t, "partitions"))
		settings := &f.settings.Defaults.Streams
		settings.StandbyReplicas, settings.SessionTimeout = rapid.IntRange(0, 2).Draw(t, "standbys"), time.Hour
		threads := make([]*thread, 5)
		for i := range threads {
			threads[i] = f.thread(fmt.Sprint(i), fmt.Sprint(i/2))
			threads[i].req.InstanceID, threads[i].req.RebalanceTimeoutMillis = new(fmt.Sprint("i", i)), 3_600_000
			f.want(threads[i].beat(), nil)
		}
		actions := threadActions(f, threads)
		actions[""] = func(*rapid.T) { f.checkTasksAreExclusive(threads) }
		t.Repeat(actions)

		for _, c := range threads {
			c.lag = 0
		}
		f.settleThreads(threads...)
		f.wantState("streams Stable")
		f.checkTasksAreExclusive(threads)
		var active []int
		total, standbys, processes, partitions := 0, 0, map[string]bool{}, int(f.catalog.topics["a"].partitions)
		for _, c := range threads {
			active, processes[*c.req.ProcessID] = append(active, c.count(streams.Active)), true
			total, standbys = total+c.count(streams.Active), standbys+c.count(streams.Standby)
		}
		if total != 2*partitions || slices.Max(active)-slices.Min(active) > 1 {
			t.Fatalf("%d active tasks are assigned as %v", 2*partitions, active)
		}
		if want := partitions * min(settings.StandbyReplicas, len(processes)-1); standbys != want {
			t.Fatalf("there are %d standby tasks, want %d", standbys, want)
		}
	})
}

func threadActions(f *fixture, threads []*thread) map[string]func(*rapid.T) {
	settings := &f.settings.Defaults.Streams
	pick := func(t *rapid.T) *thread { return rapid.SampledFrom(threads).Draw(t, "thread") }
	return map[string]func(*rapid.T){
		"beat":       func(t *rapid.T) { f.want(pick(t).beat(), nil) },
		"beat again": func(t *rapid.T) { f.want(pick(t).beat(), nil) },
		"hear":       func(t *rapid.T) { f.want(pick(t).hear(), nil) },
		"settle":     func(*rapid.T) { f.settleThreads(threads...) },
		"lose reply": func(t *rapid.T) {
			c := pick(t)
			c.apply()
			_, _ = c.send()
			c.full = true
			f.want(c.beat(), nil)
		},
		"restart": func(t *rapid.T) {
			c := pick(t)
			if c.req.MemberEpoch > 0 {
				c.leave(rapid.Int32Range(epochStaticLeave, epochLeave).Draw(t, "epoch"))
				c.req.MemberID, c.req.ProcessID = c.req.MemberID+"'", new(fmt.Sprint(rapid.IntRange(0, 3).Draw(t, "process")))
			}
		},
		"rejoin": func(t *rapid.T) { pick(t).stop() },
		"lag":    func(t *rapid.T) { pick(t).lag = rapid.SampledFrom([]int64{-1, 0, 1 << 20}).Draw(t, "lag") },
		"configure": func(t *rapid.T) {
			settings.StandbyReplicas, settings.WarmupReplicas = rapid.IntRange(0, 2).Draw(t, "standbys"), rapid.IntRange(0, 2).Draw(t, "warm-ups")
			settings.AssignmentInterval = time.Duration(rapid.IntRange(0, 1).Draw(t, "interval")) * time.Second
		},
		"resize": func(t *rapid.T) { f.sizeCounting(rapid.Int32Range(1, 6).Draw(t, "partitions")) },
		"fail over": func(t *rapid.T) {
			f.pass(time.Second)
			before := f.storedStreams()
			if rapid.Bool().Draw(t, "compact") {
				f.compact()
			}
			f.failOver()
			if diff := cmp.Diff(before, f.storedStreams(), cmp.Exporter(func(reflect.Type) bool { return true })); diff != "" {
				t.Fatalf("the log does not match the state:\n%s", diff)
			}
		},
	}
}

// storedStreams is what a new coordinator must know of the group.
func (f *fixture) storedStreams() []any {
	described, err := f.describeStreams(anyone, "g")
	f.want(err, nil)
	all := []any{described}
	for i, mem := range described.Members {
		described.Members[i].TaskOffsets, described.Members[i].TaskEndOffsets = nil, nil
		all = append(all, fmt.Sprint(f.groups["g"].kind.(*streamsGroup).members.byID[mem.MemberID].currentTasks))
	}
	return all
}

// checkTasksAreExclusive counts both what a thread runs and what it has been told to run.
func (f *fixture) checkTasksAreExclusive(threads []*thread) {
	active, open := map[streams.Task]*thread{}, map[processTask]*thread{}
	for _, c := range threads {
		for _, tasks := range []streams.Tasks{c.running, c.given} {
			for task, role := range tasks {
				here := processTask{*c.req.ProcessID, task}
				if other := open[here]; other != nil && other != c {
					f.t.Fatalf("process %s has task %v open in two threads", here.process, task)
				}
				if open[here] = c; role != streams.Active {
					continue
				}
				if other := active[task]; other != nil && other != c {
					f.t.Fatalf("task %v is active in two threads", task)
				}
				active[task] = c
			}
		}
	}
}

// joinThreads has processes of two threads join a millisecond apart.
func (f *fixture) joinThreads(n int) []*thread {
	f.settings.Defaults.Streams.StandbyReplicas, f.settings.Defaults.Streams.WarmupReplicas = 1, 0
	threads := make([]*thread, n)
	for i := range threads {
		threads[i] = f.thread(fmt.Sprint(i), fmt.Sprint(i/2))
		threads[i].req.UserEndpoint = &kmsg.StreamsGroupHeartbeatRequestUserEndpoint{Host: fmt.Sprint("host-", i/2)}
		f.want(threads[i].beat(), nil)
		f.pass(time.Millisecond)
	}
	return threads
}

func TestJoinsOfALargeStreamsGroupShareEpochs(t *testing.T) {
	f := newStreamsFixture(t, 500)
	threads := f.joinThreads(500)
	f.settleThreads(threads...)
	for _, c := range threads {
		equal(t, "active tasks", c.count(streams.Active), 2)
	}
	if epoch := threads[0].req.MemberEpoch; epoch > 12 {
		t.Errorf("the group is at epoch %d", epoch)
	}
}

func BenchmarkStreamsGrowth(b *testing.B) {
	testutil.BenchmarkGrowth(b, "ThreadsJoin", 200, func(b *testing.B, n int) {
		testutil.Benchmark(b, func() {
			f := newStreamsFixture(b, int32(n))
			f.settleThreads(f.joinThreads(n)...)
		})
	})
}

func FuzzStreamsRecords(f *testing.F) {
	seed := newStreamsFixture(f, 2)
	seed.settleThreads(seed.joinThreads(3)...)
	seed.compact()
	for _, entry := range seed.log {
		f.Add(entry.Key, entry.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		g := newStreamsFixture(t, 2)
		for _, entry := range seed.log {
			g.take(entry)
		}
		if g.Apply(coordinator.NoProducer, coordinator.Record{Key: key, Value: value}) == nil {
			g.Resume(g.clock)
			_, _ = g.describeStreams(anyone, "g")
			_ = g.thread("new", "0").beat()
		}
	})
}
