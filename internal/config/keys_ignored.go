package config

import (
	"slices"
	"strings"
)

// ignoredGroup is a family of Kafka's keys that have no effect here, and that
// leave nothing less safe for it. A name that ends in a dot is a prefix.
type ignoredGroup struct {
	reason string
	names  string
}

func ignoredGroups() []ignoredGroup {
	return []ignoredGroup{
		{"Threads, queues and buffers of the JVM", tunableAtRunTime + `
			num.replica.alter.log.dirs.threads queued.max.requests queued.max.request.bytes socket.listen.backlog.size
			replica.socket.receive.buffer.bytes replica.fetch.min.bytes offsets.load.buffer.size transaction.state.log.load.buffer.size
			fetch.purgatory. producer.purgatory. delete.records.purgatory. group.coordinator.threads group.coordinator.background.threads
			group.coordinator.append.linger.ms group.coordinator.cached.buffer.max.bytes early.start.listeners
			share.fetch.purgatory. share.coordinator.threads share.coordinator.load.buffer.size share.coordinator.append.linger.ms
			share.coordinator.cached.buffer.max.bytes`},
		{"Timers and sizes of Kafka's internals", `
			add.partitions.to.txn. alter.log.dirs.replication.quota. replication.quota. controller.quota. controller.performance.
			delegation.token.expiry.check.interval.ms
			controller.quorum.append.linger.ms controller.quorum.election.backoff.max.ms controller.quorum.fetch.
			controller.quorum.retry.backoff.ms controller.socket.timeout.ms internal.metadata. metadata.log.max.snapshot.interval.ms
			metadata.log.segment. metadata.max. log.dir.failure.timeout.ms log.flush.start.offset.checkpoint.interval.ms
			log.flush.offset.checkpoint.interval.ms replica.high.watermark.checkpoint.interval.ms initial.broker.registration.timeout.ms
			log.initial.task.delay.ms offsets.topic.compression.codec producer.id.expiration.check.interval.ms server.max.startup.time.ms
			socket.connection.setup. unclean.leader.election.interval.ms unstable. group.consumer.regex.refresh.interval.ms
			group.consumer.assignor.offload.enable group.share.assignor.offload.enable group.streams.assignor.offload.enable
			group.share.enable group.share.initialize.retry.interval.ms share.coordinator.state.topic.compression.codec
			share.coordinator.state.topic.prune.interval.ms share.coordinator.cold.partition.snapshot.interval.ms share.coordinator.snapshot.
			transaction.abort.timed.out.transaction.cleanup.interval.ms transaction.remove.expired.transaction.cleanup.interval.ms`},
		{"JMX and metrics reporters", `kafka.metrics. kafka.csv.metrics. metrics. auto.include.jmx.reporter telemetry.max.bytes`},
		{"Java's security providers and login threads", `
			ssl.protocol ssl.provider ssl.keymanager.algorithm ssl.trustmanager.algorithm ssl.secure.random.implementation ssl.allow.
			sasl.login. sasl.client.callback.handler.class sasl.kerberos.kinit.cmd sasl.kerberos.min.time.before.relogin
			sasl.kerberos.ticket.renew. sasl.oauthbearer.assertion. sasl.oauthbearer.jwt.retriever.class
			sasl.oauthbearer.jwks.endpoint.retry. sasl.oauthbearer.scope.claim.name password.encoder.
			zookeeper.clientCnxnSocket zookeeper.ssl.protocol`},
		{"Features that Tidemark lacks: plug-ins of share and streams groups and of tiered storage, two-phase commit, vendors' additions", `
			group.share.persister.class.name group.share.dlq.manager.class.name group.streams.topology.description.
			remote. rsm.config. rlmm.config. follower.fetch.last.tiered.offset.enable
			transaction.two.phase.commit.enable confluent.`},
		{"Keys that Kafka itself has dropped", `
			port host.name advertised.host.name advertised.port broker.id.generation.enable reserved.broker.max.id
			inter.broker.protocol.version log.message.format.version log.message.downconversion.enable log.message.timestamp.difference.max.ms
			control.plane.listener.name controlled.shutdown.max.retries controlled.shutdown.retry.backoff.ms offsets.commit.required.acks
			leader.imbalance.per.broker.percentage zookeeper.max.in.flight.requests zookeeper.sync.time.ms group.coordinator.new.enable
			eligible.leader.replicas.enable`},
	}
}

// tunableAtRunTime are the ignored keys that Kafka lets an operator change on
// a running broker. Runbooks that do so go on working.
const tunableAtRunTime = `num.network.threads num.io.threads background.threads log.cleaner.threads
	log.cleaner.io.buffer.size log.cleaner.io.buffer.load.factor num.recovery.threads.per.data.dir metric.reporters`

func ignoredNames() []string {
	var names []string
	for _, g := range ignoredGroups() {
		names = append(names, strings.Fields(g.names)...)
	}
	return names
}

func ignored(name string) bool {
	name = withoutListener(name)
	return slices.ContainsFunc(ignoredNames(), func(known string) bool {
		return name == known || strings.HasSuffix(known, ".") && strings.HasPrefix(name, known)
	})
}
