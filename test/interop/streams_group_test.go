//go:build interop

package interop

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

const (
	wordCountGroup     = "word-count"
	wordCountChangelog = "word-count-KSTREAM-AGGREGATE-STATE-STORE-0000000003-changelog"
	streamsGroupsTool  = "org.apache.kafka.tools.streams.StreamsGroupCommand"
)

// awaitStreamsGroup waits for the group to be in a state, with each member's active, standby
// and warm-up tasks of the subtopology that counts as in want. It returns the coordinator.
func (c *cluster) awaitStreamsGroup(state string, want ...string) (coordinator *testkit.Node) {
	counting := func(tasks []kmsg.TaskIDs) (n int) {
		for _, ids := range tasks {
			if ids.SubtopologyID == "1" {
				n += len(ids.Partitions)
			}
		}
		return n
	}
	testkit.Eventually(c.t, func() (errs error) {
		for _, n := range c.Nodes {
			request := kmsg.StreamsGroupDescribeRequest{Groups: []string{wordCountGroup}}
			reply, err := request.RequestWith(c.t.Context(), c.direct.Broker(int(n.ID)))
			if err == nil {
				var got []string
				for _, m := range reply.Groups[0].Members {
					a := m.Assignment
					got = append(got, fmt.Sprint(counting(a.ActiveTasks), counting(a.StandbyTasks), counting(a.WarmupTasks)))
				}
				if coordinator = n; reply.Groups[0].State == state && slices.Equal(got, want) {
					return nil
				}
				err = fmt.Errorf("node %d has the group %q, with %q", n.ID, reply.Groups[0].State, got)
			}
			errs = errors.Join(errs, err)
		}
		return errs
	})
	return coordinator
}

func TestAStreamsGroupCountsExactlyThroughWarmUpsAndFailovers(t *testing.T) {
	t.Parallel()
	java, properties := javaCommand(t, "streams", "test", "kafka", "pom.xml"), smallInternalTopics()
	properties["group.streams.num.standby.replicas"] = "1"
	properties["group.streams.initial.rebalance.delay.ms"] = "0"
	properties["group.streams.heartbeat.interval.ms"] = "500"
	properties["group.streams.session.timeout.ms"] = "10000"
	// Only a lag that the client reports can end a warm-up within the test's time.
	properties["group.streams.task.offset.interval.ms"] = "600000"
	c := start(t, testkit.Options{Properties: properties})
	w := newWordCount(c)
	launch := func(port string) (kill func()) {
		return background(t, testkit.Command(t.Context(), append(java, c.Bootstrap(), t.TempDir(), "streams", port)...))
	}

	killFirst := launch("1")
	w.flow()
	if p := c.partitionsOf(wordCountChangelog); len(p) != 2 || len(p[0].Replicas) != 3 {
		t.Errorf("the changelog's partitions are %+v", p)
	}
	killSecond := launch("2")
	c.awaitStreamsGroup("Stable", "1 1 0", "1 1 0")
	if !slices.ContainsFunc(c.Nodes, func(n *testkit.Node) bool { return strings.Contains(n.LogTail(1000), "has warmed up task") }) {
		t.Error("the task moved without a warm-up")
	}
	mustContain(t, c.RunTool(t, streamsGroupsTool, "--describe", "--group", wordCountGroup, "--members").OK(t), "ACTIVE: 0:[0]", "STANDBY: 1:[1]")

	coordinator := func() *testkit.Node { return c.awaitStreamsGroup("Stable", "1 1 0", "1 1 0") }
	for _, victim := range []func() *testkit.Node{coordinator, func() *testkit.Node { return c.leader(wordCountChangelog) }} {
		n := victim()
		w.flow()
		n.Kill()
		w.flow()
		c.restart(n)
	}
	killFirst()
	w.flow()
	c.awaitStreamsGroup("Stable", "2 0 0")
	w.drain()
	mustContain(t, c.RunTool(t, streamsGroupsTool, "--describe", "--group", wordCountGroup).OK(t), "OFFSET-LAG", "lines", "-repartition")

	killSecond()
	c.awaitStreamsGroup("Empty")
	mustContain(t, c.RunTool(t, streamsGroupsTool, "--delete", "--group", wordCountGroup, "--delete-all-internal-topics").OK(t),
		"Deletion of requested streams groups ('word-count') was successful", "Deletion of associated internal topics")
}

// partitionsOf returns a topic's partitions, once the broker that is asked knows it.
func (c *cluster) partitionsOf(topic string) (partitions []kmsg.MetadataResponseTopicPartition) {
	request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
	testkit.Eventually(c.t, func() error {
		reply, err := request.RequestWith(c.t.Context(), c.direct)
		if err != nil {
			return err
		}
		if partitions = reply.Topics[0].Partitions; len(partitions) == 0 {
			return errors.New(topic + " does not exist")
		}
		return nil
	})
	return partitions
}
