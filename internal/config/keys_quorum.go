package config

import "github.com/twmb/franz-go/pkg/kmsg"

func quorumKeys(d *draft) []key {
	q := &d.Quorum
	return []key{
		{"controller.quorum.voters", "", static, listOf(&q.Voters, parseVoter),
			"The controllers that found the cluster, each as `id@host:port`. With no quorum and no ZooKeeper, the node is a cluster of one."},
		{"controller.quorum.bootstrap.servers", "", static, listOf(&q.BootstrapServers, remoteAddress),
			"Controllers through which to find the quorum, each as `host:port`."},
		{"tidemark.quorum.initial.voters", "", static, listOf(&d.foundingVoters, parseVoter),
			"Beside `controller.quorum.bootstrap.servers`, the controllers that found the cluster, each as `id@host:port`. It replaces `kafka-storage format --initial-controllers`."},
		{"controller.quorum.auto.join.enable", "false", static, boolean(&q.AutoJoin),
			"A controller that is not a voter asks to become one."},
		{"controller.quorum.election.timeout.ms", "1000", static, millis(&q.ElectionTimeout, i32, 10),
			"How long controllers wait for a silent leader. A crashed one is replaced at once. Stating it turns [fast failover](controller.md#fast-failover) off."},
		{"controller.quorum.request.timeout.ms", "2000", static, millis(&q.RequestTimeout, i32, 1),
			"How long a controller waits for another's reply."},
		{"broker.session.timeout.ms", "3000", static, millis(&q.SessionTimeout, i32, 10),
			"A silent broker is fenced after this long (Kafka: 9000). A crashed one is fenced at once. Unset, at least four heartbeats. Stating it turns [fast failover](controller.md#fast-failover) off."},
		{"broker.heartbeat.interval.ms", "250", static, millis(&q.HeartbeatInterval, i32, 1),
			"The time between a broker's heartbeats (Kafka: 2000). Unset, at most a quarter of the session timeout. Stating it turns [fast failover](controller.md#fast-failover) off."},
		{"metadata.log.max.record.bytes.between.snapshots", "20971520", static, number(&q.SnapshotBytes, i64, 1),
			"The controller's log is cut by a snapshot after this many bytes."},
	}
}

func zooKeeperKeys(n *Node) []key {
	z := &n.ZooKeeper
	connect := field{kmsg.ConfigTypeString, func(text string) (err error) {
		z.Servers, z.Chroot, err = ParseZooKeeperConnect(text)
		return err
	}}
	return []key{
		{"zookeeper.connect", "", static, connect,
			"Keeps the metadata in this ensemble: `host1:2181,host2:2181/chroot`."},
		{"zookeeper.session.timeout.ms", "18000", static, millis(&z.SessionTimeout, i32, 1),
			"The timeout of the ZooKeeper session."},
		{"zookeeper.connection.timeout.ms", "", static, millis(&z.ConnectionTimeout, i32, 1),
			"How long a starting node waits for ZooKeeper. Unset, the session timeout."},
		{"zookeeper.set.acl", "false", static, boolean(&z.SetACL),
			"Lets only this cluster's user change its znodes."},
		{"tidemark.zookeeper.digest", "", static, secret(&z.Digest),
			"The `user:password` for ZooKeeper's digest authentication."},
		{"zookeeper.ssl.client.enable", "false", static, boolean(&z.TLS), "Connects to ZooKeeper over TLS."},
		{"zookeeper.ssl.keystore.location", "", static, rawText(), "The key store shown to ZooKeeper."},
		{"zookeeper.ssl.keystore.password", "", static, rawSecret(), "Its password."},
		{"zookeeper.ssl.keystore.type", "", static, rawText(), "Its format."},
		{"zookeeper.ssl.truststore.location", "", static, rawText(), "The authorities trusted for ZooKeeper."},
		{"zookeeper.ssl.truststore.password", "", static, rawSecret(), "Its password."},
		{"zookeeper.ssl.truststore.type", "", static, rawText(), "Its format."},
		{"zookeeper.ssl.enabled.protocols", "", static, rawList(), "The TLS versions allowed with ZooKeeper."},
		{"zookeeper.ssl.cipher.suites", "", static, rawList(), "The cipher suites allowed with ZooKeeper."},
		{"zookeeper.ssl.endpoint.identification.algorithm", "HTTPS", static, rawText(), "Empty skips the check of ZooKeeper's host name."},
		{"zookeeper.ssl.crl.enable", "false", static, onlyOff("Tidemark does not check for revoked certificates"), "Must be false."},
		{"zookeeper.ssl.ocsp.enable", "false", static, onlyOff("Tidemark does not check for revoked certificates"), "Must be false."},
		{migrationKey, "false", static, boolean(&n.Migrating),
			"Prepares a Tidemark cluster's move from ZooKeeper to the voters in `controller.quorum.voters`. Set it on the brokers and on those controllers."},
	}
}
