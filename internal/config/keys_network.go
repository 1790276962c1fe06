package config

import "github.com/twmb/franz-go/pkg/kmsg"

const (
	maxInt  = "2147483647"
	maxLong = "9223372036854775807"
)

func listenerKeys(d *draft) []key {
	return []key{
		{"listeners", "PLAINTEXT://:9092", brokerOnly, listOf(&d.Listeners, parseListener),
			"The addresses to serve, each as `NAME://host:port`. An empty host means every interface. Left out on a cluster of one, `PLAINTEXT://127.0.0.1:9092`, unless `advertised.listeners` names a host that is not loopback."},
		{"advertised.listeners", "", brokerOnly, listOf(&d.advertised, parseListener),
			"The addresses that clients and other nodes are told, where they differ from `listeners`. An empty host means this machine's canonical name, as in Kafka."},
		{"listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL", brokerOnly,
			parsed(&d.Protocols, kmsg.ConfigTypeString, parseProtocolMap),
			"Each listener's security protocol, as `NAME:PROTOCOL`."},
		{"inter.broker.listener.name", "", static, choice(&d.InterBrokerListener, listenerName),
			"The listener that brokers use among themselves."},
		{"security.inter.broker.protocol", Plaintext, static, choice(&d.interBroker, parseProtocol),
			"Picks that listener by protocol when `inter.broker.listener.name` is unset."},
		{"controller.listener.names", "", static, listOf(&d.ControllerListeners, listenerName),
			"The listeners of the controllers. Nodes connect by the first."},
	}
}

func networkKeys(n *Network) []key {
	buffer := func(p *int) field { return whole(i32, -1, func(v int64) { *p = int(max(v, 0)) }) }
	return []key{
		{"socket.request.max.bytes", "104857600", static, number(&n.MaxRequestBytes, i32, 1),
			"The largest request."},
		{"socket.send.buffer.bytes", "-1", static, buffer(&n.SendBufferBytes),
			"A socket's send buffer. -1 lets the operating system tune it (Kafka: 102400)."},
		{"socket.receive.buffer.bytes", "-1", static, buffer(&n.ReceiveBufferBytes),
			"A socket's receive buffer. -1 lets the operating system tune it (Kafka: 102400)."},
		{"max.connections", maxInt, dynamic, number(&n.MaxConnections, i32, 0),
			"The most client connections to this node."},
		{"max.connections.per.ip", maxInt, dynamic, number(&n.MaxConnectionsPerIP, i32, 0),
			"The most connections from one address."},
		{"max.connections.per.ip.overrides", "", dynamic, parsed(&n.MaxConnectionsByHost, kmsg.ConfigTypeString, parseHostLimits),
			"Exceptions to `max.connections.per.ip`, each as `host:count`."},
		{"connections.max.idle.ms", "600000", static, millis(&n.IdleTimeout, i64, -1),
			"A connection is closed after this long without a request."},
		{"request.timeout.ms", "30000", static, millis(&n.RequestTimeout, i32, 1),
			"How long a broker works on an admin request that names no timeout of its own."},
		{"fetch.max.bytes", "57671680", static, number(&n.FetchMaxBytes, i32, 1024),
			"The most record bytes in one Fetch reply. The first batch is always sent whole."},
		{"max.incremental.fetch.session.cache.slots", "1000", static, number(&n.FetchSessions, i32, 0),
			"The most fetch sessions."},
		{"max.request.partition.size.limit", "2000", static, number(&n.DescribePartitions, i32, 1),
			"The most partitions in one page of DescribeTopicPartitions."},
		{"tidemark.max.request.partitions", "200000", static, number(&n.MaxRequestPartitions, i32, 1),
			"The most partitions that one request may name."},
		{"tidemark.max.inflight.bytes", "134217728", static, number(&n.MaxInFlightBytes, i64, 1),
			"The most bytes of clients' requests in memory. At the bound, the node stops reading."},
		{"tidemark.max.inflight.bytes.per.connection", "16777216", static, number(&n.MaxConnectionInFlightBytes, i64, 1),
			"The same bound for one connection."},
	}
}
