package cli

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestStreamsGroups(t *testing.T) {
	t.Parallel()
	sh, c := startCluster(t, tidemarktest.Config{Brokers: 1, Settings: map[string]string{
		"offsets.topic.num.partitions": "1", "group.streams.initial.rebalance.delay.ms": "0", "group.streams.session.timeout.ms": "600000",
	}})
	sh.piping(numbered(10, 2)).run("produce --topic orders").ok()
	const reset = "groups --reset-offsets --group app --topic orders --to-offset 4 --execute"
	sh.run(reset).ok()

	client, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs()...))
	testkit.Check(t, err)
	defer client.Close()
	send := func(req *kmsg.StreamsGroupHeartbeatRequest) {
		resp, err := req.RequestWith(testkit.Context(t), client.SeedBrokers()[0])
		testkit.Check(t, err)
		testkit.Check(t, kerr.ErrorForCode(resp.ErrorCode))
	}
	none := []kmsg.TaskIDs{}
	send(&kmsg.StreamsGroupHeartbeatRequest{
		Group: "app", MemberID: "thread", ProcessID: new("process"), ActiveTasks: none, StandbyTasks: none, WarmupTasks: none,
		Topology: &kmsg.StreamsGroupHeartbeatRequestTopology{Subtopologies: []kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{
			{SubtopologyID: "7", SourceTopics: []string{"orders"}},
		}},
	})
	sh.run("groups --list --type streams --state").ok("app Streams Stable")
	sh.run("groups --describe --group app").ok("app orders 0 4 10 6 thread")
	sh.run("groups --describe --group app --state").ok("sticky Stable 1")
	sh.run("groups --describe --group app --members").ok("ACTIVE STANDBY WARM-UP", "app thread process", "7_0 - -")
	sh.run("groups --describe --group app --json").ok(`"type":"streams"`, `"activeTasks":["7_0"]`)
	sh.run(reset).exits(exitFailed, "stop its consumers")

	send(&kmsg.StreamsGroupHeartbeatRequest{Group: "app", MemberID: "thread", MemberEpoch: -1})
	sh.run(reset).ok()
	sh.run("groups --describe --group app").ok("Streams group 'app' has no active members")
	sh.run("groups --delete --group app --yes").ok()
	sh.run("groups --describe --group app").exits(exitFailed, "'app' does not exist")
}
