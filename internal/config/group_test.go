package config

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func nodeWith(t *testing.T, settings map[string]string) *Node {
	t.Helper()
	settings["log.dirs"] = "/data"
	n, _, err := FromMap(settings)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func TestAGroupInheritsWhatItDoesNotSet(t *testing.T) {
	n := nodeWith(t, map[string]string{"group.share.delivery.count.limit": "7"})
	g := n.Groups.Group(map[string]string{"share.auto.offset.reset": "by_duration:P1DT1H", "share.record.lock.duration.ms": "20000"})
	equal(t, "share", g.Share, ShareGroup{
		GroupTimers:  GroupTimers{SessionTimeout: 45 * time.Second, HeartbeatInterval: 5 * time.Second},
		Reset:        OffsetReset{ByDuration: true, Duration: 25 * time.Hour},
		LockDuration: 20 * time.Second, DeliveryLimit: 7, MaxRecordLocks: 2000, Renew: true,
	})
	equal(t, "another group's lock", n.Groups.Group(nil).Share.LockDuration, 30*time.Second)
}

func TestAStoredOverrideStaysWithinTheBrokersBounds(t *testing.T) {
	n := nodeWith(t, map[string]string{"group.share.max.delivery.count.limit": "6"})
	g := n.Groups.Group(map[string]string{"share.delivery.count.limit": "10", "share.record.lock.duration.ms": "1000", "share.isolation.level": "from a newer release"})
	equal(t, "limit", g.Share.DeliveryLimit, 6)
	equal(t, "lock", g.Share.LockDuration, 15*time.Second)
	equal(t, "read committed", g.Share.ReadCommitted, false)
}

func TestBadGroupSettingsAreRefusedWithTheCure(t *testing.T) {
	n := nodeWith(t, map[string]string{"group.consumer.session.timeout.ms": "6000"})
	for setting, want := range map[string]string{
		"consumer.session.timeout.ms=6000":              "", // The bounds include the broker's own value.
		"consumer.session.timeout.ms=5999":              "at least 6000, or lower the brokers' group.consumer.min.session.timeout.ms",
		"consumer.heartbeat.interval.ms=7000":           "consumer.session.timeout.ms must be greater",
		"share.delivery.count.limit=11":                 "at most 10, or raise the brokers' group.share.max.delivery.count.limit",
		"streams.num.standby.replicas=3":                "group.streams.max.standby.replicas",
		"share.auto.offset.reset=none":                  "write earliest, latest",
		"share.auto.offset.reset=by_duration:-PT1H":     "write earliest, latest",
		"share.auto.offset.reset=by_duration:P":         "write earliest, latest",
		"share.auto.ofset.reset=earliest":               "share.auto.offset.reset",
		"group.share.session.timeout.ms=50000":          "a group's is share.session.timeout.ms",
		"streams.rack.aware.assignment.tags=zone, zone": "each tag once",
		"errors.deadletterqueue.topic.name=failed":      "start the name with dlq.",
		"errors.deadletterqueue.topic.name=dlq.jobs":    "",
	} {
		name, value, _ := strings.Cut(setting, "=")
		overrides := map[string]string{name: value}
		err := errors.Join(ValidateGroup(overrides), n.Groups.CheckBounds(nil, overrides))
		if want == "" && err != nil || want != "" && (!errors.Is(err, kerr.InvalidConfig) || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", setting, err, want)
		}
	}
}

func TestAGroupsSettingsAreDescribedWithTheirSources(t *testing.T) {
	n := nodeWith(t, map[string]string{"group.share.delivery.count.limit": "7"})
	sources := map[string]kmsg.ConfigSource{}
	for _, e := range n.DescribeGroup(map[string]string{"share.isolation.level": "read_committed"}) {
		sources[e.Name+"="+*e.Value] = e.Source
	}
	equal(t, "own", sources["share.isolation.level=read_committed"], kmsg.ConfigSourceGroupConfig)
	equal(t, "inherited", sources["share.delivery.count.limit=7"], kmsg.ConfigSourceStaticBrokerConfig)
	equal(t, "default", sources["share.auto.offset.reset=latest"], kmsg.ConfigSourceDefaultConfig)
}

func FuzzParseOffsetReset(f *testing.F) {
	f.Add("by_duration:P2DT1H30M0.5S")
	f.Add("by_duration:P99999DT99999999H")
	f.Fuzz(func(t *testing.T, text string) {
		if reset, err := parseOffsetReset(text); err == nil && reset.Duration < 0 {
			t.Errorf("%q is %v", text, reset.Duration)
		}
	})
}
