package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

type kv = map[string]string

func TestTopicDefaults(t *testing.T) {
	got := DefaultTopic()
	want := &Topic{
		Delete: true, Retention: 168 * time.Hour, RetentionBytes: Unlimited, SegmentBytes: 1 << 30, SegmentAge: 168 * time.Hour,
		IndexIntervalBytes: 4096, FlushMessages: 1, FlushInterval: Forever, DeleteRetention: 24 * time.Hour,
		MaxCompactionLag: Forever, MinCleanableRatio: 0.5, MaxMessageBytes: 1048588, MaxDecompressedBytes: 64 << 20,
		Compression: "producer", TimestampBeforeMax: Forever, TimestampAfterMax: time.Hour, MinISR: 2, RetentionByArrival: true,
		Remote: Tiering{localAge: -2, localBytes: -2, lagBytes: -1},
	}
	equal(t, "defaults", fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
}

func TestLayersOfATopicSetting(t *testing.T) {
	n, _ := mustLoad(t, "log.retention.hours=1\nlog.retention.minutes=2")
	equal(t, "minutes beat hours", n.Topic(nil).Retention, 2*time.Minute)
	cluster := n.WithDynamic(kv{"log.retention.ms": "3000"}, nil)
	equal(t, "cluster default", cluster.Topic(nil).Retention, 3*time.Second)
	broker := cluster.WithDynamic(kv{"log.retention.ms": "3000"}, kv{"log.retention.ms": "4000"})
	equal(t, "broker override", broker.Topic(nil).Retention, 4*time.Second)
	equal(t, "topic override", broker.Topic(kv{"retention.ms": "-1"}).Retention, Forever)
	equal(t, "invalid override", broker.Topic(kv{"retention.ms": "1d", "new.key": "1"}).Retention, 4*time.Second)
	equal(t, "all removed", broker.WithDynamic(nil, nil).Topic(nil).Retention, 2*time.Minute)
	equal(t, "the original", n.Topic(nil).Retention, 2*time.Minute)

	equal(t, "description", show(broker.DescribeTopic(kv{"retention.ms": "5"}, 1), "retention.ms"),
		"5 DYNAMIC_TOPIC_CONFIG: retention.ms=5 log.retention.ms=4000 log.retention.ms=3000 log.retention.minutes=2 log.retention.hours=1 log.retention.hours=168")
	equal(t, "inherited", show(n.DescribeTopic(nil, 1), "retention.ms"),
		"120000 STATIC_BROKER_CONFIG: log.retention.minutes=2 log.retention.hours=1 log.retention.hours=168")
	equal(t, "broker", show(cluster.DescribeBroker(), "log.retention.ms"), "3000 DYNAMIC_DEFAULT_BROKER_CONFIG: log.retention.ms=3000")
	equal(t, "defaults", show(DescribeDefaults(kv{"min.insync.replicas": "2"}), "min.insync.replicas"),
		"2 DYNAMIC_DEFAULT_BROKER_CONFIG: min.insync.replicas=2 min.insync.replicas=2")

	forever, _ := mustLoad(t, "log.retention.hours=-1")
	equal(t, "-1 hours", forever.Topic(nil).Retention, Forever)
}

func show(entries []Entry, name string) string {
	e := entries[slices.IndexFunc(entries, func(e Entry) bool { return e.Name == name })]
	text := fmt.Sprintf("%s %s:", *e.Value, e.Source)
	for _, s := range e.Synonyms {
		text += " " + s.Name + "=" + *s.Value
	}
	return text
}

func TestDynamicNodeSettings(t *testing.T) {
	n, _ := mustLoad(t, "max.connections=10\nlog.dirs=/a")
	next := n.WithDynamic(kv{"max.connections": "x", "log.dirs": "/b"}, kv{"leader.replication.throttled.rate": "5", "cordoned.log.dirs": "*"})
	equal(t, "throttle", next.Replication.LeaderThrottle, 5)
	equal(t, "cordoned", strings.Join(next.CordonedLogDirs, ","), "*")
	equal(t, "invalid value", next.Network.MaxConnections, 10)
	equal(t, "static key", next.LogDirs[0], "/a")
	cleared := next.WithDynamic(nil, nil)
	equal(t, "throttle", cleared.Replication.LeaderThrottle, Unlimited)
	equal(t, "cordoned", len(cleared.CordonedLogDirs), 0)
}

func TestThrottledReplicas(t *testing.T) {
	topic := new(Node).Topic(kv{"leader.replication.throttled.replicas": "1:2, 0:3", "follower.replication.throttled.replicas": "*"})
	equal(t, "listed", topic.LeaderThrottled.Has(0, 3) && topic.LeaderThrottled.Has(1, 2), true)
	equal(t, "unlisted", topic.LeaderThrottled.Has(0, 2), false)
	equal(t, "all", topic.FollowerThrottled.Has(9, 9), true)
}

func TestValidation(t *testing.T) {
	for _, c := range []struct {
		err  error
		code *kerr.Error
		text string
	}{
		{ValidateTopic(kv{"retention.ms": "1d"}), kerr.InvalidConfig, "Invalid value 1d for configuration retention.ms"},
		{ValidateTopic(kv{"retenton.ms": "1"}), kerr.InvalidConfig, "Did you mean retention.ms?"},
		{ValidateTopic(kv{"log.roll.ms": "1"}), kerr.InvalidConfig, "a topic's is segment.ms"},
		{ValidateTopic(kv{"segment.bytes": "1024"}), kerr.InvalidConfig, "at least 1048576"},
		{ValidateTopic(kv{"cleanup.policy": "compact,keep"}), kerr.InvalidConfig, "one of delete, compact"},
		{ValidateTopic(kv{RestoreKey: "done:00:.."}), kerr.InvalidConfig, "only `tidemark restore`"},
		{ValidateTopic(kv{"leader.replication.throttled.replicas": "*,0:1"}), kerr.InvalidConfig, "partition:broker"},
		{ValidateTopic(kv{"min.compaction.lag.ms": "5", "max.compaction.lag.ms": "4"}), kerr.InvalidConfig, "above"},
		{ValidateBroker(kv{"log.dirs": "/x"}, true), kerr.InvalidRequest, "Cannot update these configs dynamically: log.dirs"},
		{ValidateBroker(kv{"min.insync.replicas": "2"}, true), kerr.InvalidConfig, "--entity-default"},
		{ValidateBroker(kv{"cordoned.log.dirs": "*"}, false), kerr.InvalidRequest, "one broker"},
		{ValidateBroker(kv{"log.retention.ms": "x"}, false), kerr.InvalidRequest, "whole number"},
		{ValidateBroker(kv{"log.retention.mss": "1"}, false), kerr.InvalidConfig, "Did you mean log.retention.ms?"},
	} {
		if errcode.Of(c.err) != c.code.Code {
			t.Fatalf("got %v, want %s with %q", c.err, c.code.Message, c.text)
		}
		contains(t, c.err.Error(), c.text)
	}
	equal(t, "valid topic", ValidateTopic(kv{"cleanup.policy": " compact , delete", "preallocate": "TRUE", "min.compaction.lag.ms": "5"}), nil)
	equal(t, "valid defaults", ValidateBroker(kv{"min.insync.replicas": "2", "num.io.threads": "16"}, false), nil)
}

func TestPatch(t *testing.T) {
	settings := kv{}
	patch := func(name string, op kmsg.IncrementalAlterConfigOp, value *string) int16 {
		return errcode.Of(Patch(kmsg.ConfigResourceTypeTopic, settings, name, op, value))
	}
	patch("cleanup.policy", kmsg.IncrementalAlterConfigOpAppend, new("compact,delete"))
	equal(t, "append to the default", settings["cleanup.policy"], "delete,compact")
	patch("cleanup.policy", kmsg.IncrementalAlterConfigOpSubtract, new("delete"))
	equal(t, "subtract", settings["cleanup.policy"], "compact")
	patch("cleanup.policy", kmsg.IncrementalAlterConfigOpDelete, nil)
	equal(t, "append to a number", patch("retention.ms", kmsg.IncrementalAlterConfigOpAppend, new("1")), kerr.InvalidConfig.Code)
	equal(t, "null", patch("retention.ms", kmsg.IncrementalAlterConfigOpSet, nil), kerr.InvalidRequest.Code)
	equal(t, "unknown operation", patch("retention.ms", 9, new("1")), kerr.InvalidRequest.Code)
	equal(t, "settings left", len(settings), 0)
}
