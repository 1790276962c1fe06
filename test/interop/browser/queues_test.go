//go:build browser

package browser

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestShareAndStreamsGroupsAreShown(t *testing.T) {
	s := startSite(t, map[string]string{
		"share.coordinator.state.topic.num.partitions": "1", "group.share.max.record.lock.duration.ms": "600000",
		"group.streams.initial.rebalance.delay.ms": "0", "group.streams.max.session.timeout.ms": "600000", "group.streams.session.timeout.ms": "600000",
	})
	testkit.CreateTopic(t, s.admin, "jobs", 1, 3)
	testkit.CreateTopic(t, s.admin, "dlq.jobs", 1, 3, "errors.deadletterqueue.group.enable=true")
	for range 6 {
		s.write(&kgo.Record{Topic: "jobs", Value: []byte("job")})
	}
	b := openBrowser(t, s.console)

	// Of six jobs, one is done, one is a dead letter, one is done at its second delivery, and the worker holds three.
	s.tidemark("configs", "--alter", "--group", "workers", "--add-config",
		"share.auto.offset.reset=earliest,share.record.lock.duration.ms=600000,errors.deadletterqueue.topic.name=dlq.jobs")
	for _, outcome := range []string{"--raw", "--reject", "--release", "--raw"} {
		s.tidemark("consume", "--topic", "jobs", "--share", "workers", "--max-messages", "1", outcome)
	}
	worker := s.connect(kgo.ClientID("worker"), kgo.ShareGroup("workers"), kgo.ConsumeTopics("jobs"))
	testkit.Check(t, worker.PollFetches(testkit.Context(t)).Err())
	b.atEachWidth("a share group", func(b browser) {
		b.visit("groups", "share", "3 in flight, 1 redelivered, 1 dead letter")
		b.press("a[href$='group=workers']")
		b.await(cells(0, 1, 3, 4, 5, 6, 7), "jobs-0|3|3|1|1|3|worker")
		b.shoot("share")
	})

	joinStreams(s, "counter", "jobs")
	b.atEachWidth("a streams group", func(b browser) {
		b.visit("group?group=counter", "streams", "active 0_0")
		b.await(cells(0, 1, 5), "jobs-0|6 records wait|thread")
		b.shoot("streams")
	})
}

// joinStreams has one thread take the tasks of a topology that reads one topic.
func joinStreams(s site, group, topic string) {
	thread := s.connect(kgo.ClientID("thread"))
	req := kmsg.NewPtrStreamsGroupHeartbeatRequest()
	req.Group, req.MemberID, req.ProcessID, req.RebalanceTimeoutMillis = group, "member", new("process"), 60_000
	req.ActiveTasks, req.StandbyTasks, req.WarmupTasks = []kmsg.TaskIDs{}, []kmsg.TaskIDs{}, []kmsg.TaskIDs{}
	req.Topology = &kmsg.StreamsGroupHeartbeatRequestTopology{
		Subtopologies: []kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{{SubtopologyID: "0", SourceTopics: []string{topic}}},
	}
	testkit.Eventually(s.t, func() error {
		resp, err := req.RequestWith(s.ctx, thread.Broker(int(s.admin.FindGroupCoordinators(s.ctx, group)[group].NodeID)))
		if err != nil {
			return err
		}
		if err = kerr.ErrorForCode(resp.ErrorCode); err == nil && len(resp.ActiveTasks) == 0 {
			req.MemberEpoch, req.Topology, err = resp.MemberEpoch, nil, errors.New("it has no task yet")
		}
		return err
	})
}
