package formats

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// joinStreams has a thread join a streams group, and gives the group time to assign.
func (b *broker) joinStreams() error {
	none := []kmsg.TaskIDs{}
	req := &kmsg.StreamsGroupHeartbeatRequest{
		Group: "application", MemberID: "thread", ProcessID: new("process"), RebalanceTimeoutMillis: 60_000,
		UserEndpoint: &kmsg.StreamsGroupHeartbeatRequestUserEndpoint{Host: "host", Port: 80},
		ActiveTasks:  none, StandbyTasks: none, WarmupTasks: none,
		Topology: &kmsg.StreamsGroupHeartbeatRequestTopology{Subtopologies: []kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{
			{SubtopologyID: "0", SourceTopics: []string{"events"}, StateChangelogTopics: []kmsg.TopicInfo{{Topic: "prices"}}},
		}},
	}
	defer time.Sleep(5 * time.Second)
	return kerr.ErrorForCode(must(req.RequestWith(b.ctx, b.client().Broker(1))).ErrorCode)
}

func TestOpensAStoredStreamsGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, load(t, directory(metadata.Level2)), slog.New(slog.DiscardHandler))
		g := must((&kmsg.StreamsGroupDescribeRequest{Groups: []string{"application"}}).RequestWith(b.ctx, b.client().Broker(1))).Groups[0]
		testkit.Check(t, kerr.ErrorForCode(g.ErrorCode))
		m, active := g.Members[0], g.Members[0].Assignment.ActiveTasks[0]
		b.expect("group", []any{g.State, g.Topology.Subtopologies[0].StateChangelogTopics[0].Topic}, "[Stable prices]")
		b.expect("member", []any{m.ProcessID, m.UserEndpoint.Host, active.SubtopologyID, active.Partitions}, "[process host 0 [0]]")
	})
}

func TestStreamsGroupsBeginAtLevel2(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, load(t, directory(metadata.Level1)), slog.New(slog.DiscardHandler))
		b.expect("at level 1", b.joinStreams(), kerr.UnsupportedVersion.Error())
		testkit.Check(t, (&ops.Client{Any: b.client(), Timeout: time.Minute}).RaiseLevel(b.ctx, metadata.Level2, false))
		b.expect("at level 2", b.joinStreams(), "<nil>")
	})
}
