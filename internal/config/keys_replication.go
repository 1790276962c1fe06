package config

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func replicationKeys(r *Replication) []key {
	return []key{
		{"replica.lag.time.max.ms", "30000", static, millis(&r.LagTimeMax, i64, 1),
			"A follower that has not caught up for this long leaves the ISR."},
		{"tidemark.replica.stall.timeout.ms", "2500", static, millis(&r.StalledFollowerDeadline, i64, -1),
			"A follower that holds up a write for this long leaves the ISR early, if min ISR still holds and two copies stay in sync. -1 turns this off."},
		{"replica.fetch.wait.max.ms", "500", static, millis(&r.FetchWait, i32, 1),
			"How long a follower's fetch waits for records."},
		{"replica.fetch.backoff.ms", "1000", static, millis(&r.FetchBackoff, i32, 0),
			"The longest pause after a follower's fetch fails."},
		{"replica.fetch.max.bytes", "1048576", static, number(&r.FetchMaxBytes, i32, 0),
			"The most bytes of one partition in a follower's fetch."},
		{"replica.fetch.response.max.bytes", "10485760", static, number(&r.FetchResponseMaxBytes, i32, 0),
			"The most bytes in a follower's fetch."},
		{"num.replica.fetchers", "1", dynamic, number(&r.Fetchers, i32, 1),
			"The connections that a follower opens to each leader."},
		{"replica.socket.timeout.ms", "30000", static, millis(&r.SocketTimeout, i32, 1),
			"How long a follower waits for its leader's reply."},
		{"replica.selector.class", "", static, parsed(&r.RackAwareReads, kmsg.ConfigTypeString, parseSelector),
			"`" + rackAwareSelector + "` lets a consumer with `client.rack` read from its rack's follower."},
		{"leader.replication.throttled.rate", maxLong, dynamic, number(&r.LeaderThrottle, i64, 0),
			"Bytes per second that a leader sends for throttled replicas that are not in sync."},
		{"follower.replication.throttled.rate", maxLong, dynamic, number(&r.FollowerThrottle, i64, 0),
			"Bytes per second that throttled replicas fetch while not in sync."},
		{"replica.alter.log.dirs.io.max.bytes.per.second", maxLong, dynamic, number(&r.LogDirThrottle, i64, 0),
			"Bytes per second copied between this broker's directories."},
		{"controlled.shutdown.enable", "true", static, boolean(&r.ControlledShutdown),
			"A stopping broker first hands over what it leads."},
		{"auto.leader.rebalance.enable", "true", static, boolean(&r.AutoLeaderRebalance),
			"The controller gives partitions back to their preferred leaders."},
		{"leader.imbalance.check.interval.seconds", "300", static, duration(&r.ImbalanceCheckInterval, time.Second, i64, 1),
			"How often it does."},
		{autoBalanceKey, "false", clusterOnly, boolean(&r.AutoBalance.Enabled),
			"The cluster [balances itself](balancing.md#keep-it-balanced), and replaces the replicas of a broker that stays down."},
		{autoBalanceRateKey, "52428800", clusterOnly, number(&r.AutoBalance.Rate, i64, 1),
			"The most bytes per second that a broker sends, receives, or copies between its directories for that."},
		{autoBalanceExcludeKey, "", clusterOnly, parsed(&r.AutoBalance.Exclude, kmsg.ConfigTypeString, parseTopicPattern),
			"A regular expression for the whole names of topics that it leaves where they are."},
	}
}

const rackAwareSelector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"

func parseSelector(text string) (bool, error) {
	switch text {
	case rackAwareSelector:
		return true, nil
	case "", "org.apache.kafka.common.replica.LeaderSelector":
		return false, nil
	}
	return false, errors.New("write " + rackAwareSelector + " or remove it: Tidemark cannot load Java classes")
}
