package mirror_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func (c *cluster) factor(topic string) int {
	c.t.Helper()
	topics, err := c.ListTopics(c.ctx, topic)
	testkit.Check(c.t, err)
	return len(topics[topic].Partitions[0].Replicas)
}

// own returns those of the keys that a topic sets itself, as key=value.
func (c *cluster) own(topic string, keys ...string) (set []string) {
	c.t.Helper()
	described, err := c.DescribeTopicConfigs(c.ctx, topic)
	testkit.Check(c.t, err)
	for _, config := range described[0].Configs {
		if slices.Contains(keys, config.Key) && config.Source.String() == "DYNAMIC_TOPIC_CONFIG" {
			set = append(set, config.Key+"="+config.MaybeValue())
		}
	}
	slices.Sort(set)
	return set
}

func safetyKeys() []string {
	return []string{"flush.messages", "flush.ms", "min.insync.replicas", "retention.ms", "unclean.leader.election.enable"}
}

func TestSafetySettingsOfTheSourcesBrokersComeAlong(t *testing.T) {
	from := start(t, tidemarktest.Config{Settings: map[string]string{
		"default.replication.factor": "3", "min.insync.replicas": "2", "log.flush.interval.messages": "1", "log.retention.ms": "-1",
	}})
	to := start(t, tidemarktest.Config{Settings: map[string]string{
		"default.replication.factor": "1", "min.insync.replicas": "1", "unclean.leader.election.enable": "true",
	}})
	from.create("orders", 1)
	from.write("orders", 0, "x")
	mirror(from, to, "--cut-over").exits(0)
	expect(t, "copies", to.factor("orders"), 3)
	expect(t, "settings", to.own("orders", safetyKeys()...),
		"[flush.messages=1 min.insync.replicas=2 retention.ms=-1 unclean.leader.election.enable=false]")

	small := single(t)
	const fewer = "orders has a replication factor of 3 on the source, and of 1 on the target"
	mirror(from, small).exits(1, fewer)
	mirror(from, small, "--cut-over").exits(1, "nothing was cut over", fewer)
	expect(t, "a write is refused", errors.Is(small.send(small.plain, "orders", 0, "y"), kerr.PolicyViolation), true)
	mirror(from, small, "--cut-over", "--accept-differences").exits(0, fewer, "cut over")
	small.expectCopyOf(from, "orders", 0)
}

func TestOnlyATopicsOwnSettingsMakeItsCopyLessSafe(t *testing.T) {
	from := start(t, tidemarktest.Config{Brokers: 1, Settings: map[string]string{
		"min.insync.replicas": "1", "log.flush.interval.messages": "10000", "log.retention.hours": "1", "unclean.leader.election.enable": "true",
	}})
	to := start(t, tidemarktest.Config{Settings: map[string]string{"log.flush.interval.messages": "1"}})
	from.create("plain", 1)
	from.create("chosen", 1, "min.insync.replicas=1", "flush.ms=1000", "retention.ms=60000")
	mirror(from, to).exits(0)
	expect(t, "copies", to.factor("plain"), 3)
	expect(t, "settings of plain", to.own("plain", safetyKeys()...), "[]")
	expect(t, "settings of chosen", to.own("chosen", safetyKeys()...), "[flush.ms=1000 min.insync.replicas=1 retention.ms=60000]")
}

func TestARunningGroupIsCopiedAndHoldsUpTheCutOver(t *testing.T) {
	protocols := map[string][]kgo.Opt{
		"classic":  nil,
		"consumer": {kgo.Balancers(kgo.CooperativeStickyBalancer()), kgo.ServerSideBalancer()},
	}
	for name, opts := range protocols {
		t.Run(name, func(t *testing.T) {
			from, to := single(t), single(t)
			from.create("orders", 1)
			from.write("orders", 0, "a", "b", "c")
			join := func(c *cluster) (*kgo.Client, []*kgo.Record) {
				member := c.client(append(slices.Clone(opts), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())...)
				fetches := member.PollRecords(c.ctx, 1)
				testkit.Check(c.t, fetches.Err())
				return member, fetches.Records()
			}
			offset := func() string { return strings.Fields(to.committed("billing", "orders"))[0] }

			member, read := join(from)
			mirror(from, to, "--cut-over").exits(1, "nothing was cut over", "billing still has members on the source")
			testkit.Check(t, member.CommitRecords(from.ctx, read...))
			mirror(from, to).exits(0)
			expect(t, "the offset of the running group", offset(), 1)

			early, _ := join(to)
			testkit.Check(t, member.CommitRecords(from.ctx, member.PollRecords(from.ctx, 1).Records()...))
			member.Close()
			mirror(from, to, "--cut-over").exits(1, "nothing was cut over", "billing has members on the target")
			early.Close()
			mirror(from, to, "--cut-over").exits(0)
			expect(t, "its last offset", offset(), 2)
		})
	}
}

func TestEveryRunFailsUntilAGapIsAccepted(t *testing.T) {
	from, to := single(t), single(t)
	from.create("orders", 1)
	from.write("orders", 0, "copied")
	mirror(from, to).exits(0)
	from.write("orders", 0, "missed", "missed", "kept")
	deleted, err := from.DeleteRecords(from.ctx, kadm.OffsetsList{{Topic: "orders", At: 3}}.Offsets())
	testkit.Check(t, errors.Join(err, deleted.Error()))
	const gap = "deleted offsets 1 to 2 of orders-0 before they were copied"
	mirror(from, to).exits(1, gap)
	following := mirror(from, to, "--follow")
	testkit.Eventually(t, func() error {
		return differs("it has ended a round", strings.Contains(following.output.String(), "Lag:"), true)
	})
	following.kill()
	following.exits(1, gap)
	mirror(from, to, "--cut-over").exits(1, "nothing was cut over", gap)
	expect(t, "the copy", to.values("orders", 0), "[0:copied]")
	mirror(from, to, "--cut-over", "--accept-differences").exits(0, gap)
	to.expectCopyOf(from, "orders", 0)
}

func TestACopyThatMissedATombstoneIsNotCutOver(t *testing.T) {
	from, to := single(t), single(t)
	from.create("prices", 1, "cleanup.policy=compact", "segment.ms=1", "delete.retention.ms=1", "min.cleanable.dirty.ratio=0.01")
	from.write("prices", 0, "kept=1", "gone=1", "changed=1")
	mirror(from, to).exits(0)
	testkit.Check(t, from.plain.ProduceSync(from.ctx, &kgo.Record{Topic: "prices", Key: []byte("gone")}).FirstErr())
	from.write("prices", 0, "changed=2")
	ticks := 0
	testkit.Eventually(t, func() error {
		ticks++
		from.write("prices", 0, fmt.Sprint("tick=", ticks))
		return differs("the tombstone is left", slices.ContainsFunc(from.read("prices", 0), func(r *kgo.Record) bool { return string(r.Key) == "gone" }), false)
	})
	const revived = "prices-0 holds keys that the source has deleted, 1 in all"
	mirror(from, to).exits(1, revived)
	mirror(from, to, "--cut-over").exits(1, "nothing was cut over", revived)

	_, err := to.DeleteTopic(to.ctx, "prices")
	testkit.Check(t, err)
	mirror(from, to, "--cut-over").exits(0)
}

func TestACopyWithRecordsThatTheSourceLostAndReplacedFails(t *testing.T) {
	from, to := start(t, tidemarktest.Config{Brokers: 2, Controllers: 1}), single(t)
	from.run("topics", "--create", "--topic", "orders", "--replica-assignment", "1:2", "--config", "unclean.leader.election.enable=true",
		"--bootstrap-server", from.addrs[0]).exits(0)
	from.write("orders", 0, "both")
	from.nodes.Stop(2)
	from.write("orders", 0, "lost")
	mirror(from, to, "--accept-differences").exits(0)
	from.nodes.Stop(1)
	from.nodes.Restart(2)
	from.write("orders", 0, "in its place", "later")
	mirror(from, to, "--cut-over", "--accept-differences").exits(1, "orders-0 holds another record at offset 1 than its copy")
	expect(t, "the copy", to.values("orders", 0), "[0:both 1:lost]")
}
