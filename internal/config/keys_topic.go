package config

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Milliseconds in the larger units of synonyms.
const (
	minute = 60_000
	hour   = 60 * minute
)

// Keys whose meaning depends on whether they are stated.
const (
	retentionKey         = "retention.ms"
	minISRKey            = "min.insync.replicas"
	flushMessagesKey     = "flush.messages"
	flushIntervalKey     = "flush.ms"
	nodeFlushMessagesKey = "log.flush.interval.messages"
)

// AddReplicasKey marks an internal topic that got few copies only because
// brokers were few.
const AddReplicasKey = "tidemark.add.replicas.enable"

func flushIntervalSynonyms() []synonym {
	return []synonym{{"log.flush.interval.ms", 1}, {"log.flush.scheduler.interval.ms", 1}}
}

func from(name string) []synonym { return []synonym{{name, 1}} }

// topicKeys returns the table of a topic's keys, bound to the fields of t.
func topicKeys(t *Topic) []topicKey {
	return slices.Concat(topicLifeKeys(t), topicWriteKeys(t), schemaValidationKeys(&t.SchemaValidation), tieringKeys(&t.Remote), inertTopicKeys())
}

func topicLifeKeys(t *Topic) []topicKey {
	return []topicKey{
		{"cleanup.policy", "delete", from("log.cleanup.policy"), cleanupPolicy(t),
			"`delete` drops old segments, `compact` keeps each key's last record; both may be given."},
		{retentionKey, "604800000", []synonym{{"log.retention.ms", 1}, {"log.retention.minutes", minute}, {"log.retention.hours", hour}},
			millis(&t.Retention, i64, -1), "Segments older than this are deleted. -1 keeps them forever. Left out, age counts from a record's arrival; stated, from its timestamp."},
		{"retention.bytes", "-1", from("log.retention.bytes"), limit(&t.RetentionBytes),
			"A partition's oldest segments are deleted beyond this size. -1 sets no limit."},
		{"segment.bytes", "1073741824", from("log.segment.bytes"), number(&t.SegmentBytes, i32, 1<<20),
			"A segment is closed at this size."},
		{"internal.segment.bytes", "", nil, number(&t.SegmentBytes, i32, 1),
			"For tests: `segment.bytes` without its minimum of 1 MiB."},
		{"segment.ms", "604800000", []synonym{{"log.roll.ms", 1}, {"log.roll.hours", hour}}, millis(&t.SegmentAge, i64, 1),
			"A segment is closed at this age."},
		{"segment.jitter.ms", "0", []synonym{{"log.roll.jitter.ms", 1}, {"log.roll.jitter.hours", hour}}, millis(&t.SegmentJitter, i64, 0),
			"Up to this much is taken off `segment.ms`, so that segments do not all close together."},
		{"index.interval.bytes", "4096", from("log.index.interval.bytes"), number(&t.IndexIntervalBytes, i32, 0),
			"The bytes between two index entries."},
		{"delete.retention.ms", "86400000", from("log.cleaner.delete.retention.ms"), millis(&t.DeleteRetention, i64, 0),
			"Compaction keeps a tombstone at least this long, and until every replica has compacted past it."},
		{"min.compaction.lag.ms", "0", from("log.cleaner.min.compaction.lag.ms"), millis(&t.MinCompactionLag, i64, 0),
			"A record younger than this is not compacted."},
		{"max.compaction.lag.ms", maxLong, from("log.cleaner.max.compaction.lag.ms"), millis(&t.MaxCompactionLag, i64, 1),
			"A record older than this makes its log due for compaction."},
		{"min.cleanable.dirty.ratio", "0.5", from("log.cleaner.min.cleanable.ratio"), decimal(0, 1, func(v float64) { t.MinCleanableRatio = v }),
			"A log is due for compaction once this share of it is new."},
	}
}

func topicWriteKeys(t *Topic) []topicKey {
	return []topicKey{
		{minISRKey, "2", from(minISRKey), number(&t.MinISR, i32, 1),
			"With fewer replicas in sync, `acks=all` writes are refused and nothing more is committed. Left out, 2 for a partition with three or more copies, else 1 (Kafka: 1)."},
		{"unclean.leader.election.enable", "false", from("unclean.leader.election.enable"), boolean(&t.UncleanElection),
			"A replica that may lack committed records can lead when no other is left."},
		{flushMessagesKey, "1", from(nodeFlushMessagesKey), number(&t.FlushMessages, i64, 1),
			"The log is synced to disk after this many records. With 1, acknowledged records survive power loss on every node. Left out, 1; or never, if `flush.ms` is stated (Kafka: never)."},
		{flushIntervalKey, maxLong, flushIntervalSynonyms(), millis(&t.FlushInterval, i64, 0),
			"The log is synced to disk after this long. Stating it lifts the default of `flush.messages`."},
		{"max.message.bytes", "1048588", from("message.max.bytes"), number(&t.MaxMessageBytes, i32, 0),
			"The largest batch, as compressed."},
		{"max.decompressed.message.bytes", "2147483639", from("max.decompressed.message.bytes"), number(&t.MaxDecompressedBytes, i32, 1),
			"The largest batch, as decompressed, within `tidemark.max.decompressed.bytes`."},
		{"compression.type", "producer", from("compression.type"), choice(&t.Compression, oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd")),
			"`producer` stores batches as they come; `uncompressed`, `gzip`, `snappy`, `lz4` and `zstd` convert them."},
		{"message.timestamp.type", "CreateTime", from("log.message.timestamp.type"), parsed(&t.LogAppendTime, kmsg.ConfigTypeString, parseTimestampType),
			"`CreateTime` keeps the producer's timestamps; `LogAppendTime` uses the leader's clock."},
		{"message.timestamp.before.max.ms", maxLong, from("log.message.timestamp.before.max.ms"), millis(&t.TimestampBeforeMax, i64, 0),
			"How far in the past a record's timestamp may be."},
		{"message.timestamp.after.max.ms", "3600000", from("log.message.timestamp.after.max.ms"), millis(&t.TimestampAfterMax, i64, 0),
			"How far in the future a record's timestamp may be."},
		{"leader.replication.throttled.replicas", "", nil, parsed(&t.LeaderThrottled, kmsg.ConfigTypeList, parseReplicas),
			"The replicas that `leader.replication.throttled.rate` applies to, each as `partition:broker`, or `*`."},
		{"follower.replication.throttled.replicas", "", nil, parsed(&t.FollowerThrottled, kmsg.ConfigTypeList, parseReplicas),
			"The same for `follower.replication.throttled.rate`."},
		{"errors.deadletterqueue.group.enable", "false", nil, boolean(&t.AcceptsDeadLetters),
			"Share groups may write their dead letters to this topic."},
		{MirrorKey, "", nil, parsed(&t.Mirror, kmsg.ConfigTypeString, ParseMirror),
			"Set by `tidemark mirror`, and keeps producers out until the cut-over. Deleting it gives the mirror up."},
		{AddReplicasKey, "", nil, rawFlag(),
			"Set on an internal topic that was created with fewer than three brokers. It gains copies as brokers join, until it has three or this is deleted."},
	}
}

const noEffect = "Accepted for Kafka's sake; it has no effect."

// inertTopicKeys are checked and stored, as clients and mirrored topics expect.
func inertTopicKeys() []topicKey {
	return []topicKey{
		{"segment.index.bytes", "10485760", from("log.index.size.max.bytes"), rawNumber(i32, 4), noEffect},
		{"preallocate", "false", from("log.preallocate"), rawFlag(), noEffect},
		{"file.delete.delay.ms", "60000", from("log.segment.delete.delay.ms"), rawNumber(i64, 0), noEffect},
		{"compression.gzip.level", "-1", from("compression.gzip.level"), rawNumber(i32, -1), noEffect},
		{"compression.lz4.level", "9", from("compression.lz4.level"), rawNumber(i32, 1), noEffect},
		{"compression.zstd.level", "3", from("compression.zstd.level"), rawNumber(i32, math.MinInt32), noEffect},
	}
}

func cleanupPolicy(t *Topic) field {
	var policies []string
	list := listOf(&policies, oneOf("delete", "compact"))
	return field{list.kind, func(text string) error {
		err := list.set(text)
		if err == nil {
			t.Delete, t.Compact = slices.Contains(policies, "delete"), slices.Contains(policies, "compact")
		}
		return err
	}}
}

func parseTimestampType(text string) (logAppendTime bool, err error) {
	_, err = oneOf("CreateTime", "LogAppendTime")(text)
	return text == "LogAppendTime", err
}

func parseReplicas(text string) (Replicas, error) {
	if text == "*" {
		return Replicas{all: true}, nil
	}
	var set Replicas
	for _, item := range SplitList(text) {
		left, right, _ := strings.Cut(item, ":")
		partition, err1 := strconv.ParseUint(left, 10, 31)
		broker, err2 := strconv.ParseUint(right, 10, 31)
		if err1 != nil || err2 != nil {
			return Replicas{}, fmt.Errorf("write %q as partition:broker, or a lone * for every replica", item)
		}
		set.pairs = append(set.pairs, replicaKey(int32(partition), int32(broker)))
	}
	slices.Sort(set.pairs)
	return set, nil
}
