package config

func identityKeys(d *draft) []key {
	return []key{
		{"node.id", "", static, number(&d.ID, i32, 0),
			"This node's id, unique in the cluster. A cluster of one takes 1."},
		{"broker.id", "-1", static, number(&d.brokerID, i32, -1),
			"The older name of `node.id`."},
		{"process.roles", "", static, listOf(&d.roles, anyCase("broker", "controller")),
			"`broker`, `controller` or both. Unset, the node is a broker, and a controller too if it is a voter."},
		{"broker.rack", "", static, word(&d.Rack),
			"The rack or zone. Copies of a partition are spread over racks."},
		{"log.dirs", "", static, listOf(&d.LogDirs, plain),
			"The directories that hold partitions, usually one for each disk. There is no default (Kafka: under `/tmp`)."},
		{"log.dir", "", static, listOf(&d.logDir, plain),
			"Used when `log.dirs` is unset."},
		{"metadata.log.dir", "", static, word(&d.MetadataDir),
			"The directory for a controller's log. Unset, the first of `log.dirs`."},
		{"cordoned.log.dirs", "", brokerOnly, listOf(&d.CordonedLogDirs, plain),
			"Directories that take no new replicas, or `*` for all."},
		{"tidemark.cluster.id", "", static, word(&d.ClusterID),
			"The id to found the cluster with. Unset, a random one."},
	}
}

func httpKeys(h *HTTP) []key {
	return []key{
		{"tidemark.http.listen", "", static, choice(&h.Listen, hostPort),
			"The host:port of the console, `/metrics`, `/healthz` and `/readyz`. Unset, they are off."},
		{"tidemark.schema.registry.listen", "", static, choice(&h.SchemaRegistry, hostPort),
			"The host:port of a broker's schema registry. Unset, it is off."},
		{"tidemark.http.tls.enable", "false", static, boolean(&h.TLS),
			"Serves both over HTTPS, with the `ssl.*` keys, which `listener.name.http.` can override."},
		{"tidemark.http.allowed.hosts", "", static, listOf(&h.AllowedHosts, plain),
			"Further host names by which the console and the schema registry may be reached."},
	}
}
