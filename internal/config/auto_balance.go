package config

import (
	"fmt"
	"regexp"
)

const (
	autoBalanceKey        = "tidemark.auto.replica.rebalance.enable"
	autoBalanceRateKey    = "tidemark.auto.replica.rebalance.rate"
	autoBalanceExcludeKey = "tidemark.auto.replica.rebalance.exclude"
)

// AutoBalanceKeys returns the keys of AutoBalance. They are dynamic from cluster level 2.
func AutoBalanceKeys() []string {
	return []string{autoBalanceKey, autoBalanceRateKey, autoBalanceExcludeKey}
}

// AutoBalance holds the settings with which a cluster moves replicas by itself.
type AutoBalance struct {
	Enabled bool
	Rate    int64          // bytes per second
	Exclude *regexp.Regexp // or nil
}

// Excludes reports whether a topic's replicas are to stay where they are.
func (a AutoBalance) Excludes(topic string) bool {
	return a.Exclude != nil && a.Exclude.MatchString(topic)
}

func parseTopicPattern(text string) (*regexp.Regexp, error) {
	if text == "" {
		return nil, nil
	}
	if _, err := regexp.Compile(text); err != nil {
		return nil, fmt.Errorf("write a regular expression, such as orders|logs-.*: %w", err)
	}
	return regexp.Compile("^(?:" + text + ")$")
}

// LeaderRate returns the bytes per second that a leader sends for throttled replicas. With
// no throttle set, those are only the replicas of automatic moves.
func (r *Replication) LeaderRate() int64 { return r.orAutoRate(r.LeaderThrottle) }

// FollowerRate is the same for what a follower fetches.
func (r *Replication) FollowerRate() int64 { return r.orAutoRate(r.FollowerThrottle) }

// LogDirRate returns the bytes per second of a move between directories.
func (r *Replication) LogDirRate(automatic bool) int64 {
	if automatic {
		return r.orAutoRate(r.LogDirThrottle)
	}
	return r.LogDirThrottle
}

func (r *Replication) orAutoRate(throttle int64) int64 {
	if throttle == Unlimited {
		return r.AutoBalance.Rate
	}
	return throttle
}
