package config

import (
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

// Subscription is a client-metrics resource: which clients push which metrics (KIP-714).
type Subscription struct {
	// Metrics are prefixes of names, or AllMetrics.
	Metrics  []string
	Interval time.Duration
	// Match holds, by selector, the pattern that the whole of a client's value must match.
	Match map[string]*regexp.Regexp
}

// AllMetrics subscribes to every metric.
const AllMetrics = "*"

// DefaultPushInterval is also how often a client with no subscription asks again.
const DefaultPushInterval = 5 * time.Minute

// The selectors of Subscription.Match.
const (
	MatchInstanceID      = "client_instance_id"
	MatchClientID        = "client_id"
	MatchSoftwareName    = "client_software_name"
	MatchSoftwareVersion = "client_software_version"
	MatchSourceAddress   = "client_source_address"
	MatchSourcePort      = "client_source_port"
)

const (
	intervalKey, matchKey, metricsKey = "interval.ms", "match", "metrics"

	minPushMillis, maxPushMillis = 100, 3_600_000
	// maxSubscriptionBytes bounds a value, since every client is matched against and sent it.
	maxSubscriptionBytes = 8 << 10
)

// ParseSubscription reads a subscription's settings. Its errors have Kafka's codes.
func ParseSubscription(settings map[string]string) (Subscription, error) {
	s := Subscription{Metrics: SplitList(settings[metricsKey]), Interval: DefaultPushInterval, Match: map[string]*regexp.Regexp{}}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if key != intervalKey && key != matchKey && key != metricsKey {
			return s, errcode.New(kerr.InvalidRequest, "Unknown client metrics configuration: %s. Set metrics, interval.ms or match.", printable(key))
		} else if len(settings[key]) > maxSubscriptionBytes {
			return s, errcode.New(kerr.InvalidConfig, "%s may have at most %d bytes.", key, maxSubscriptionBytes)
		}
	}
	if text, set := settings[intervalKey]; set {
		millis, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil {
			return s, errcode.New(kerr.InvalidConfig, "Invalid value %s for configuration interval.ms: write a number.", printable(text))
		} else if millis < minPushMillis || millis > maxPushMillis {
			return s, errcode.New(kerr.InvalidRequest, "Invalid value %d for interval.ms: it must be from %d to %d (an hour).", millis, minPushMillis, maxPushMillis)
		}
		s.Interval = time.Duration(millis) * time.Millisecond
	}
	for _, item := range SplitList(settings[matchKey]) {
		if err := s.addMatch(item); err != nil {
			return s, err
		}
	}
	return s, nil
}

func (s *Subscription) addMatch(item string) error {
	selectors := []string{MatchInstanceID, MatchClientID, MatchSoftwareName, MatchSoftwareVersion, MatchSourceAddress, MatchSourcePort}
	selector, pattern, found := strings.Cut(item, "=")
	if selector, pattern = strings.TrimSpace(selector), strings.TrimSpace(pattern); !found || !slices.Contains(selectors, selector) {
		return errcode.New(kerr.InvalidConfig, "Illegal client matching pattern: %s. Write SELECTOR=PATTERN, with one of %s.", printable(item), strings.Join(selectors, ", "))
	}
	_, err := regexp.Compile(pattern) // Alone first, or "a)|(b" would escape the anchors.
	if err == nil {
		s.Match[selector], err = regexp.Compile(`^(?:` + pattern + `)$`)
	}
	if err != nil {
		return errcode.New(kerr.InvalidConfig, "Illegal client matching pattern: %s. Use RE2's syntax: %s.", printable(item), printable(err.Error()))
	}
	return nil
}

// DescribeSubscription returns every setting of a subscription, by name.
func DescribeSubscription(settings map[string]string) []Entry {
	entries := []Entry{
		{Name: intervalKey, Type: kmsg.ConfigTypeInt, Value: new(strconv.FormatInt(DefaultPushInterval.Milliseconds(), 10)), Doc: "How often clients push."},
		{Name: matchKey, Type: kmsg.ConfigTypeList, Value: new(""), Doc: "SELECTOR=PATTERN pairs, all of which a client must match."},
		{Name: metricsKey, Type: kmsg.ConfigTypeList, Value: new(""), Doc: "Prefixes of the metrics' names, or * for all."},
	}
	for i := range entries {
		e := &entries[i]
		e.Source = kmsg.ConfigSourceDefaultConfig
		if text, set := settings[e.Name]; set {
			e.Value, e.Source = &text, kmsg.ConfigSourceClientMetricsConfig
			e.Synonyms = []Synonym{{e.Name, e.Value, e.Source}}
		}
	}
	return entries
}
