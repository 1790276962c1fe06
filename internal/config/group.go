package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Group is the effective configuration of one group id. Treat it as read-only.
type Group struct {
	Consumer    GroupTimers
	Share       ShareGroup
	Streams     StreamsGroup
	DeadLetters DeadLetters
}

// GroupTimers are the settings that consumer, share and streams groups all have.
type GroupTimers struct {
	SessionTimeout     time.Duration
	HeartbeatInterval  time.Duration
	AssignmentInterval time.Duration // the least time between two target assignments
}

// ShareGroup configures a share group (KIP-932).
type ShareGroup struct {
	GroupTimers
	Reset          OffsetReset
	ReadCommitted  bool
	LockDuration   time.Duration
	DeliveryLimit  int
	MaxRecordLocks int // the widest span of one partition's offsets in flight
	Renew          bool
}

// OffsetReset says where a share group starts in a partition. The zero value is the end.
type OffsetReset struct {
	Earliest   bool
	ByDuration bool // at the records from Duration ago
	Duration   time.Duration
}

// StreamsGroup configures a streams group (KIP-1071).
type StreamsGroup struct {
	GroupTimers
	StandbyReplicas       int
	WarmupReplicas        int
	InitialRebalanceDelay time.Duration
	TaskOffsetInterval    time.Duration
	AcceptableRecoveryLag int64
	RackAwareTags         []string
}

// DeadLetters says where a share group's failed records go (KIP-1191).
type DeadLetters struct {
	Topic      string // empty for nowhere
	CopyRecord bool
}

// Group returns the effective configuration of a group with these overrides. It skips
// what is not valid, and moves a value that is outside this broker's bounds to the nearest.
func (g *Groups) Group(overrides map[string]string) *Group {
	if len(overrides) == 0 {
		return &g.Defaults
	}
	group, ranges := g.Defaults, g.ranges()
	for i, k := range groupSettingKeys(&group) {
		if text, ok := overrides[k.name]; ok && k.field.parse(text) == nil && k.number != nil {
			_ = k.field.parse(strconv.FormatInt(min(max(k.number(), ranges[i].low), ranges[i].high), 10)) // The bounds are values of this key.
		}
	}
	for _, t := range group.timers() {
		if t.HeartbeatInterval >= t.SessionTimeout {
			t.HeartbeatInterval = t.SessionTimeout / 3
		}
	}
	return &group
}

// timers returns each type's timers, by the prefix of their keys.
func (g *Group) timers() map[string]*GroupTimers {
	return map[string]*GroupTimers{"consumer": &g.Consumer, "share": &g.Share.GroupTimers, "streams": &g.Streams.GroupTimers}
}

type numberRange struct{ low, high int64 }

// ranges returns what a group may set each of groupSettingKeys to. A range always
// includes the broker's own default, so changing that takes one key and not two.
func (g *Groups) ranges() []numberRange {
	defaults, lows, highs := groupSettingKeys(&g.Defaults), groupSettingKeys(&g.lowest), groupSettingKeys(&g.highest)
	ranges := make([]numberRange, len(defaults))
	for i, k := range defaults {
		ranges[i].high = Unlimited
		if k.low.name != "" {
			ranges[i].low = min(lows[i].number(), k.number())
		}
		if k.high.name != "" {
			ranges[i].high = max(highs[i].number(), k.number())
		}
	}
	return ranges
}

// ValidateGroup checks a group's overrides as far as that is the same on every
// node. Its errors carry Kafka's code.
func ValidateGroup(overrides map[string]string) error {
	keys := groupSettingKeys(new(Group))
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		k, err := findGroupKey(keys, name)
		if err != nil {
			return err
		}
		if err := k.field.parse(overrides[name]); err != nil {
			return invalidValue(kerr.InvalidConfig, name, overrides[name], err)
		}
	}
	return nil
}

func findGroupKey(keys []groupKey, name string) (groupKey, error) {
	var names []string
	for _, k := range keys {
		switch name {
		case k.name:
			return k, nil
		case "group." + k.name:
			return groupKey{}, errcode.New(kerr.InvalidConfig, "Unknown group config name: %s. That is a broker's key; a group's is %s.", name, k.name)
		}
		names = append(names, k.name)
	}
	return groupKey{}, errcode.New(kerr.InvalidConfig, "Unknown group config name: %s%s", printable(name), didYouMean(name, names))
}

// CheckBounds checks the overrides that differ from the old ones against this broker's
// bounds. What does not parse is left to ValidateGroup.
func (g *Groups) CheckBounds(old, overrides map[string]string) error {
	group, ranges := g.Defaults, g.ranges()
	for i, k := range groupSettingKeys(&group) {
		text, set := overrides[k.name]
		if !set || k.field.parse(text) != nil || text == old[k.name] || k.number == nil {
			continue
		}
		if r := ranges[i]; k.number() < r.low {
			return invalidValue(kerr.InvalidConfig, k.name, text, fmt.Errorf("write at least %d, or lower the brokers' %s", r.low, k.low.name))
		} else if k.number() > r.high {
			return invalidValue(kerr.InvalidConfig, k.name, text, fmt.Errorf("write at most %d, or raise the brokers' %s", r.high, k.high.name))
		}
	}
	timers := group.timers()
	for _, kind := range slices.Sorted(maps.Keys(timers)) {
		if t := timers[kind]; t.HeartbeatInterval >= t.SessionTimeout {
			return errcode.New(kerr.InvalidConfig, "%s.session.timeout.ms must be greater than %[1]s.heartbeat.interval.ms.", kind)
		}
	}
	if topic := group.DeadLetters.Topic; topic != "" && overrides[DeadLetterTopicKey] != old[DeadLetterTopicKey] && !strings.HasPrefix(topic, g.DeadLetterPrefix) {
		return invalidValue(kerr.InvalidConfig, DeadLetterTopicKey, topic,
			fmt.Errorf("start the name with %s, which is the brokers' errors.deadletterqueue.topic.name.prefix", g.DeadLetterPrefix))
	}
	return nil
}

// DescribeGroup returns every setting of a group with these overrides, by name.
func (n *Node) DescribeGroup(overrides map[string]string) []Entry {
	var entries []Entry
	for _, k := range groupSettingKeys(n.Groups.Group(overrides)) {
		e := Entry{Name: k.name, Type: k.field.kind, Doc: k.doc}
		if text, set := overrides[k.name]; set {
			e.Synonyms = []Synonym{{k.name, &text, kmsg.ConfigSourceGroupConfig}}
		} else if k.internal {
			continue
		}
		if k.inherits {
			e.Synonyms = append(e.Synonyms, n.layers.values("group."+k.name)...)
			e.Synonyms = append(e.Synonyms, Synonym{"group." + k.name, &k.def, kmsg.ConfigSourceDefaultConfig})
		} else {
			e.Synonyms = append(e.Synonyms, Synonym{k.name, &k.def, kmsg.ConfigSourceDefaultConfig})
		}
		e.Value, e.Source = e.Synonyms[0].Value, e.Synonyms[0].Source
		if k.number != nil {
			e.Value = new(strconv.FormatInt(k.number(), 10)) // The one in force.
		}
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

func parseOffsetReset(text string) (OffsetReset, error) {
	period, timed := strings.CutPrefix(text, "by_duration:")
	if d, ok := ParseISODuration(period); timed && ok {
		return OffsetReset{ByDuration: true, Duration: d}, nil
	}
	if text != "earliest" && text != "latest" {
		return OffsetReset{}, errors.New("write earliest, latest, or by_duration: and a duration in ISO 8601, as in by_duration:PT1H")
	}
	return OffsetReset{Earliest: text == "earliest"}, nil
}

var isoDuration = regexp.MustCompile(`^p(?:(\d{1,5})d)?(?:t((?:[\d.]+[hms])+))?$`)

// ParseISODuration reads a duration of days, hours, minutes and seconds in ISO 8601, such as P2DT1H30M.
func ParseISODuration(text string) (time.Duration, bool) {
	match := isoDuration.FindStringSubmatch(strings.ToLower(text))
	if match == nil || len(text) == 1 {
		return 0, false
	}
	days, _ := strconv.Atoi(match[1]) // None is zero.
	d, err := time.ParseDuration(fmt.Sprintf("%dh%s", days*24, match[2]))
	return d, err == nil
}
