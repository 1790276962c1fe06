package config

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// DeadLetterTopicKey is the group's setting that names its dead-letter topic.
const DeadLetterTopicKey = "errors.deadletterqueue.topic.name"

// groupKey is one row of the table of a group's settings.
type groupKey struct {
	name  string
	def   string
	field field
	doc   string

	inherits  bool         // the node's key "group." + name gives the default
	internal  bool         // as in Kafka, it is described only where it is set
	number    func() int64 // reads the field, if that is a number
	low, high bound
}

// bound is a node's key that limits what a group may set.
type bound struct{ name, def string }

func timeKey(name, def string, p *time.Duration, least int64, doc string) groupKey {
	return groupKey{name: name, def: def, field: millis(p, i32, least), doc: doc, inherits: true, number: func() int64 { return p.Milliseconds() }}
}

func countKey[T int | int64](name, def string, p *T, kind kmsg.ConfigType, least int64, doc string) groupKey {
	return groupKey{name: name, def: def, field: number(p, kind, least), doc: doc, inherits: true, number: func() int64 { return int64(*p) }}
}

// between bounds the key type.x by the node's group.type.min.x and group.type.max.x. An
// empty default means that there is no such bound.
func (k groupKey) between(low, high string) groupKey {
	kind, rest, _ := strings.Cut(k.name, ".")
	rest = strings.TrimPrefix(rest, "num.")
	if low != "" {
		k.low = bound{"group." + kind + ".min." + rest, low}
	}
	if high != "" {
		k.high = bound{"group." + kind + ".max." + rest, high}
	}
	return k
}

func (k groupKey) hidden() groupKey {
	k.internal = true
	return k
}

// groupSettingKeys returns the table of a group's keys, bound to the fields of g.
func groupSettingKeys(g *Group) []groupKey {
	return slices.Concat(
		timerKeys("consumer", &g.Consumer),
		timerKeys("share", &g.Share.GroupTimers), shareKeys(&g.Share, &g.DeadLetters),
		timerKeys("streams", &g.Streams.GroupTimers), streamsKeys(&g.Streams))
}

func timerKeys(kind string, t *GroupTimers) []groupKey {
	return []groupKey{
		timeKey(kind+".session.timeout.ms", "45000", &t.SessionTimeout, 1,
			"A member that sends no heartbeat for this long is removed.").between("45000", "60000"),
		timeKey(kind+".heartbeat.interval.ms", "5000", &t.HeartbeatInterval, 1,
			"The time between a member's heartbeats, once the group has settled.").between("5000", "15000"),
		timeKey(kind+".assignment.interval.ms", "0", &t.AssignmentInterval, 0,
			"The least time between two assignments. A large group waits up to a second in any case (Kafka: 1000).").between("0", "15000"),
		{name: kind + ".assignor.offload.enable", def: "true", field: rawFlag(), doc: noEffect, internal: true},
	}
}

func shareKeys(s *ShareGroup, d *DeadLetters) []groupKey {
	return []groupKey{
		{name: "share.auto.offset.reset", def: "latest", field: parsed(&s.Reset, kmsg.ConfigTypeString, parseOffsetReset),
			doc: "Where the group starts in a topic that is new to it: `latest`, `earliest`, or a time ago, as in `by_duration:PT1H`."},
		{name: "share.isolation.level", def: "read_uncommitted", field: parsed(&s.ReadCommitted, kmsg.ConfigTypeString, parseIsolation),
			doc: "`read_committed` delivers a transaction's records only once it commits."},
		timeKey("share.record.lock.duration.ms", "30000", &s.LockDuration, 1000,
			"How long a member may hold a record before it is delivered again.").between("15000", "60000"),
		countKey("share.delivery.count.limit", "5", &s.DeliveryLimit, i32, 2,
			"A record that has failed this many deliveries is given up.").between("2", "10"),
		countKey("share.partition.max.record.locks", "2000", &s.MaxRecordLocks, i32, 100,
			"How far delivery in a partition may run ahead of its first unfinished record.").between("100", "4000"),
		{name: "share.renew.acknowledge.enable", def: "true", field: boolean(&s.Renew),
			doc: "A member may renew its lock on a record."},
		{name: DeadLetterTopicKey, field: parsed(&d.Topic, kmsg.ConfigTypeString, plain),
			doc: "The topic that gets a dead letter for each record that is rejected or given up."},
		{name: "errors.deadletterqueue.copy.record.enable", def: "false", field: boolean(&d.CopyRecord),
			doc: "A dead letter includes the record's key, value and headers."},
	}
}

func streamsKeys(s *StreamsGroup) []groupKey {
	return []groupKey{
		timeKey("streams.initial.rebalance.delay.ms", "3000", &s.InitialRebalanceDelay, 0,
			"How long a new group waits for more members."),
		countKey("streams.num.standby.replicas", "0", &s.StandbyReplicas, i32, 0,
			"The standby copies of each task that has state.").between("", "2"),
		countKey("streams.num.warmup.replicas", "2", &s.WarmupReplicas, i32, 0,
			"The most tasks that warm up on another member before they move there.").between("", "20").hidden(),
		countKey("streams.acceptable.recovery.lag", "10000", &s.AcceptableRecoveryLag, i64, 0,
			"A warm-up task within this many records of its changelog's end has caught up.").hidden(),
		timeKey("streams.task.offset.interval.ms", "60000", &s.TaskOffsetInterval, 1,
			"How often members report their tasks' offsets.").between("15000", "").hidden(),
		{name: "streams.rack.aware.assignment.tags", field: parsed(&s.RackAwareTags, kmsg.ConfigTypeList, parseTags), inherits: true,
			doc: "The client tags that every member should have. One that lacks any is told so. Tasks are not placed by them."},
		{name: "streams.assignor.name", def: "sticky", field: choice(new(string), oneOf("sticky")),
			doc: "The assignor. There is only `sticky`."},
	}
}

// groupDefaultKeys derives the node's keys that give groups their defaults and bounds.
func groupDefaultKeys(g *Groups) []key {
	var keys []key
	lows, highs := groupSettingKeys(&g.lowest), groupSettingKeys(&g.highest)
	for i, k := range groupSettingKeys(&g.Defaults) {
		if k.inherits {
			keys = append(keys, key{"group." + k.name, k.def, static, k.field, "The default for a group's `" + k.name + "`. " + k.doc})
		} else if k.def != "" {
			_ = k.field.parse(k.def) // No key of the node would fill it in.
		}
		if k.low.name != "" {
			keys = append(keys, key{k.low.name, k.low.def, static, lows[i].field, "The least that a group may set `" + k.name + "` to."})
		}
		if k.high.name != "" {
			keys = append(keys, key{k.high.name, k.high.def, static, highs[i].field, "The most that a group may set `" + k.name + "` to."})
		}
	}
	return keys
}

func parseIsolation(text string) (readCommitted bool, err error) {
	_, err = oneOf("read_uncommitted", "read_committed")(text)
	return text == "read_committed", err
}

func parseTags(text string) ([]string, error) {
	tags := SplitList(text)
	if len(slices.Compact(slices.Sorted(slices.Values(tags)))) < len(tags) {
		return nil, errors.New("name each tag once")
	}
	return tags, nil
}
