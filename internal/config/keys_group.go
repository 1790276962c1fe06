package config

import "time"

func groupKeys(g *Groups) []key {
	return []key{
		{"offsets.topic.num.partitions", "50", static, number(&g.OffsetsPartitions, i32, 1),
			"The partitions of `__consumer_offsets`, fixed when it is created."},
		{"offsets.topic.replication.factor", "3", static, number(&g.OffsetsReplicationFactor, short, 1),
			"Its copies. Stated, groups wait until that many brokers exist. Left out, it starts with as many as there are brokers, and gains the rest as they join."},
		{"offsets.topic.segment.bytes", "104857600", static, number(&g.OffsetsSegmentBytes, i32, 1),
			"Its segment size."},
		{"offsets.retention.minutes", "10080", static, duration(&g.OffsetsRetention, time.Minute, i32, 1),
			"How long an empty group's offsets are kept. Unless it is stated, each also stays until the log's start has passed it."},
		{"offsets.retention.check.interval.ms", "600000", static, millis(&g.OffsetsRetentionCheck, i64, 1),
			"How often expired offsets are looked for."},
		{"offsets.commit.timeout.ms", "5000", static, millis(&g.CommitTimeout, i32, 1),
			"How long a commit waits to be replicated."},
		{"offset.metadata.max.bytes", "4096", static, number(&g.MetadataMaxBytes, i32, 0),
			"The most metadata committed with an offset."},
		{"tidemark.max.groups.per.partition", "20000", static, number(&g.MaxGroups, i32, 1),
			"The most groups on one partition of `__consumer_offsets`."},
		{"group.coordinator.rebalance.protocols", "classic,consumer,streams", static, listOf(&g.Protocols, anyCase("classic", "consumer", "share", "streams")),
			"The group protocols offered. `share` is ignored: the feature `share.version` turns share groups on and off."},
		{"group.min.session.timeout.ms", "6000", static, millis(&g.MinSessionTimeout, i32, 0),
			"The shortest session that a classic member may ask for."},
		{"group.max.session.timeout.ms", "1800000", static, millis(&g.MaxSessionTimeout, i32, 0),
			"The longest."},
		{"group.initial.rebalance.delay.ms", "3000", static, millis(&g.InitialRebalanceDelay, i32, 0),
			"How long a new classic group waits for more members."},
		{"group.max.size", maxInt, static, number(&g.MaxSize, i32, 1),
			"The most members of a classic group."},
		{"group.consumer.max.size", maxInt, static, number(&g.ConsumerMaxSize, i32, 1),
			"The most members of a group that uses the consumer protocol."},
		{"group.consumer.assignors", "uniform,range", static, listOf(&g.ConsumerAssignors, parseAssignor),
			"The assignors offered. The first is the default."},
		{"group.consumer.migration.policy", "bidirectional", static, choice(&g.ConsumerMigrationPolicy, anyCase("bidirectional", "upgrade", "downgrade", "disabled")),
			"Which way a running group may change protocol: `bidirectional`, `upgrade`, `downgrade` or `disabled`."},
		{"group.streams.max.size", maxInt, static, number(&g.StreamsMaxSize, i32, 1),
			"The most members of a streams group."},
		{"group.streams.assignors", "sticky", static, listOf(new([]string), oneOf("sticky")),
			"The assignors of streams groups. There is only `sticky`."},
	}
}

func shareGroupKeys(g *Groups, s *ShareState) []key {
	return []key{
		{"group.share.max.size", "200", static, number(&g.ShareMaxSize, i32, 1),
			"The most members of a share group."},
		{"group.share.max.share.sessions", "2000", static, number(&g.ShareMaxSessions, i32, 1),
			"The most share sessions on one broker. A member has one with each broker that it reads from."},
		{"group.share.assignors", "simple", static, listOf(new([]string), oneOf("simple", "org.apache.kafka.coordinator.group.assignor.SimpleAssignor")),
			"The assignor of share groups. There is only `simple`."},
		{deadLetterPrefixKey, "dlq.", dynamic, word(&g.DeadLetterPrefix),
			"What the name of a dead-letter topic must start with. Empty allows any."},
		{deadLetterAutoCreateKey, "false", dynamic, boolean(&g.DeadLetterAutoCreate),
			"A dead-letter topic that does not exist is created."},
		{"share.coordinator.state.topic.num.partitions", "50", static, number(&s.Partitions, i32, 1),
			"The partitions of `__share_group_state`, fixed when it is created."},
		{"share.coordinator.state.topic.replication.factor", "3", static, number(&s.ReplicationFactor, short, 1),
			"Its copies, by the same rule as `offsets.topic.replication.factor`."},
		{"share.coordinator.state.topic.min.isr", "2", static, number(&s.MinISR, short, 1),
			"Its `min.insync.replicas`, by the same rule as `transaction.state.log.min.isr`."},
		{"share.coordinator.state.topic.segment.bytes", "8388608", static, number(&s.SegmentBytes, i32, 1),
			"Its segment size. A new coordinator reads all of the newest segment (Kafka: 104857600)."},
		{"share.coordinator.write.timeout.ms", "5000", static, millis(&s.WriteTimeout, i32, 1),
			"How long a write of share state waits to be replicated."},
	}
}

const (
	deadLetterPrefixKey     = "errors.deadletterqueue.topic.name.prefix"
	deadLetterAutoCreateKey = "errors.deadletterqueue.auto.create.topics.enable"
)

// DeadLetterBrokerKeys lists the dynamic settings of a broker that concern dead letters.
func DeadLetterBrokerKeys() []string { return []string{deadLetterPrefixKey, deadLetterAutoCreateKey} }

func parseAssignor(text string) (string, error) {
	switch text {
	case "org.apache.kafka.coordinator.group.assignor.UniformAssignor":
		return "uniform", nil
	case "org.apache.kafka.coordinator.group.assignor.RangeAssignor":
		return "range", nil
	}
	return oneOf("uniform", "range")(text)
}

func transactionKeys(t *Transactions) []key {
	return []key{
		{"transaction.state.log.num.partitions", "50", static, number(&t.Partitions, i32, 1),
			"The partitions of `__transaction_state`, fixed when it is created."},
		{"transaction.state.log.replication.factor", "3", static, number(&t.ReplicationFactor, short, 1),
			"Its copies, by the same rule as `offsets.topic.replication.factor`."},
		{"transaction.state.log.min.isr", "2", static, number(&t.MinISR, i32, 1),
			"Its `min.insync.replicas`. Left out, 2; or 1 while it has fewer than three copies and the cluster states no minimum."},
		{"transaction.state.log.segment.bytes", "104857600", static, number(&t.SegmentBytes, i32, 1),
			"Its segment size."},
		{"transaction.max.timeout.ms", "900000", static, millis(&t.MaxTimeout, i32, 1),
			"The longest timeout that a producer may ask for."},
		{"transactional.id.expiration.ms", "604800000", static, millis(&t.IDExpiration, i32, 1),
			"An unused transactional id is forgotten after this long."},
		{"transaction.partition.verification.enable", "true", dynamic, boolean(&t.VerifyPartitions),
			"A leader checks with the coordinator before a transaction's first write."},
		{"tidemark.max.transactional.ids.per.partition", "100000", static, number(&t.MaxIDs, i32, 1),
			"The most transactional ids on one partition of `__transaction_state`."},
	}
}
