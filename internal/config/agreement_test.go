package config

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

const day = 24 * time.Hour

func TestAStatedKeyHasKafkasMeaning(t *testing.T) {
	for _, c := range []struct {
		file      string
		topic     kv
		flush     int64
		byArrival bool
	}{
		{"", nil, 1, true},
		{"log.flush.interval.messages=50", nil, 50, true},
		{"log.flush.interval.ms=1000", nil, Unlimited, true},
		{"log.flush.interval.ms=1000", kv{"flush.messages": "1"}, 1, true},
		{"log.flush.interval.messages=1", kv{"flush.ms": "1000"}, 1, true},
		{"", kv{"flush.ms": "1000"}, Unlimited, true},
		{"log.retention.hours=168", nil, 1, false},
		{"", kv{"retention.ms": "604800000"}, 1, false},
	} {
		n, _ := mustLoad(t, c.file)
		what := fmt.Sprint(c.file, c.topic)
		equal(t, "flush count with "+what, n.Topic(c.topic).FlushMessages, c.flush)
		equal(t, "retention by arrival with "+what, n.Topic(c.topic).RetentionByArrival, c.byArrival)
		equal(t, "described with "+what, valueOf(n.DescribeTopic(c.topic, 1), "flush.messages"), fmt.Sprint(c.flush))
	}
}

func valueOf(entries []Entry, name string) string {
	return *entries[slices.IndexFunc(entries, func(e Entry) bool { return e.Name == name })].Value
}

// agreed returns the configuration that brokers with these files share.
func agreed(t *testing.T, cluster kv, statements ...Statement) *Node {
	t.Helper()
	var first *Node
	for _, s := range statements {
		text := ""
		for name, value := range s.File {
			text += name + "=" + value + "\n"
		}
		n, _ := mustLoad(t, text)
		if n = n.WithDynamic(cluster, s.Dynamic).WithStatements(statements); first == nil {
			first = n
		}
		summary := func(n *Node) string {
			return fmt.Sprint(*n.Topic(nil), n.Groups.OffsetsRetention, n.Log.ProducerIDExpiration, n.Transactions.IDExpiration)
		}
		equal(t, fmt.Sprint("the settings of broker ", s.Broker), summary(n), summary(first))
	}
	return first
}

func TestTheSafestStatementAppliesOnEveryBroker(t *testing.T) {
	for _, c := range []struct {
		a, b      kv
		key, want string
	}{
		{kv{"log.retention.ms": "-1"}, nil, "retention.ms", "-1"},
		{kv{"log.retention.ms": "1000"}, nil, "retention.ms", "604800000"},
		{kv{"log.retention.hours": "1"}, kv{"log.retention.minutes": "61"}, "retention.ms", "3660000"},
		{kv{"log.retention.bytes": "5"}, kv{"log.retention.bytes": "9"}, "retention.bytes", "9"},
		{kv{"log.retention.bytes": "5"}, nil, "retention.bytes", "-1"},
		{kv{"log.cleanup.policy": "compact"}, kv{"log.cleanup.policy": "delete,compact"}, "cleanup.policy", "compact"},
		{kv{"log.cleanup.policy": "compact"}, nil, "cleanup.policy", ""},
		{kv{"log.cleaner.delete.retention.ms": "1"}, nil, "delete.retention.ms", "86400000"},
		{kv{"log.cleaner.min.compaction.lag.ms": "7"}, nil, "min.compaction.lag.ms", "7"},
		{kv{"log.cleaner.max.compaction.lag.ms": "7"}, nil, "max.compaction.lag.ms", maxLong},
		{kv{"log.flush.interval.messages": "100"}, nil, "flush.messages", "1"},
		{kv{"log.flush.interval.ms": "100"}, nil, "flush.messages", "1"},
		{kv{"log.flush.interval.ms": "100"}, kv{"log.flush.interval.ms": "50"}, "flush.ms", "50"},
		{kv{"unclean.leader.election.enable": "true"}, nil, "unclean.leader.election.enable", "false"},
	} {
		for _, statements := range [][]Statement{{{Broker: 1, File: c.a}, {Broker: 2, File: c.b}}, {{Broker: 1, File: c.b}, {Broker: 2, File: c.a}}} {
			equal(t, fmt.Sprint(c.key, " of ", statements), valueOf(agreed(t, nil, statements...).DescribeTopic(nil, 1), c.key), c.want)
			equal(t, "a difference is named", len(Disagreements(nil, statements)) > 0, true)
		}
	}
}

func TestClusterWideSettings(t *testing.T) {
	month := Statement{Broker: 1, File: kv{"log.retention.hours": "720", "offsets.retention.minutes": "43200", "log.cleanup.policy": "compact"}}
	silent := Statement{Broker: 2}
	n := agreed(t, nil, silent, month)
	equal(t, "retention", n.Topic(nil).Retention, 30*day)
	equal(t, "by arrival, as on the silent broker", n.Topic(nil).RetentionByArrival, true)
	equal(t, "deletes or compacts", n.Topic(nil).Delete || n.Topic(nil).Compact, false)
	equal(t, "offsets", n.Groups.OffsetsRetention, 30*day)
	equal(t, "offsets expire by age alone", n.Groups.OffsetsRetentionStated, false)
	equal(t, "and if all brokers say so", agreed(t, nil, month).Groups.OffsetsRetentionStated, true)
	equal(t, "a topic's own", n.Topic(kv{"retention.ms": "1000"}).Retention, time.Second)
	equal(t, "the broker's description", show(n.DescribeBroker(), "log.retention.ms"), "2592000000 STATIC_BROKER_CONFIG: log.retention.ms=2592000000")
	equal(t, "named", Disagreements(nil, []Statement{month, silent})[1].String(),
		"log.retention.ms is 2592000000 on broker 1, but 604800000 (the default) on broker 2; 2592000000 applies on all")

	cluster := kv{"log.retention.ms": "1000"}
	equal(t, "a dynamic default overrides the files", agreed(t, cluster, silent, month).Topic(nil).Retention, time.Second)
	for text, want := range map[string]time.Duration{"5": time.Second, "5000": 5 * time.Second} {
		own := Statement{Broker: 3, Dynamic: kv{"log.retention.ms": text}}
		equal(t, "with one broker at "+text, agreed(t, cluster, silent, own).Topic(nil).Retention, want)
	}

	hour := Statement{Broker: 1, File: kv{"log.retention.hours": "1"}}
	withOld := []Statement{hour, {Broker: 2, FileUnknown: true}}
	equal(t, "beside an older release", agreed(t, nil, withOld...).Topic(nil).Retention, time.Hour)
	equal(t, "differences beside an older release", len(Disagreements(nil, withOld)), 0)
}
