package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/rig"
)

// stage says which cluster a row runs on. Stages run in this order.
type stage int

const (
	unused stage = iota // The shared cluster, just started.
	loaded              // The shared cluster, warmed up. These rows run in rounds.
	faulty              // The shared cluster, last, since a restarted JVM is cold.
	alone               // A new cluster.
)

// row is one experiment. It records one or more measures.
type row struct {
	name, about string
	stage       stage
	extra       bool // Not among the main rows.
	options     rig.Options
	run         func(*side, context.Context) error
}

func rows() []row {
	lz4, zstd := kgo.Lz4Compression(), kgo.ZstdCompression()
	return []row{
		{name: "start", about: "launch to the first acknowledged write; idle memory", stage: unused, run: (*side).idle},
		{name: "write16k", about: "1 KiB records in 16 KiB batches", stage: loaded, run: workload{name: "write16k"}.measure},
		{name: "write1m", about: "1 KiB records in 1 MB batches", stage: loaded, run: workload{name: "write1m", batchBytes: megabyteBatch}.measure},
		{name: "flush", about: "16 KiB batches with flush.messages=1", stage: loaded, run: workload{name: "flush", flush: true, divisor: 4}.measure},
		{name: "read", about: "reading a backlog", stage: loaded, run: (*side).backlog},
		{name: "latency", about: "time to ack at 2,000 records/s", stage: loaded, run: (*side).latency},
		{name: "memory", about: "peak memory over the rows so far", stage: loaded, run: (*side).peak},
		{name: "lz4", about: "100-byte records with lz4", stage: loaded, run: workload{name: "lz4", text: true, codec: lz4, divisor: 4}.measure},
		{name: "zstd", about: "100-byte records with zstd", stage: loaded, run: workload{name: "zstd", text: true, codec: zstd, divisor: 4}.measure},
		{name: "tls", about: "16 KiB batches from a client that uses TLS", stage: loaded, run: workload{name: "tls", tls: true, divisor: 2}.measure},
		{name: "connections", about: "many connections that send single records", stage: loaded, run: (*side).connections},
		{name: "transactions", about: "small transactions", stage: loaded, run: (*side).transactions},
		{name: "cold", about: "time to ack while a consumer reads from disk", stage: loaded, extra: true, run: (*side).coldBacklog},
		{name: "tools", about: "Kafka's own performance tools as the client", stage: loaded, extra: true, run: (*side).tools},
		{name: "copy", about: "copying to a new replica", stage: loaded, extra: true, run: (*side).copy},
		{name: "throttle", about: "how closely a throttled copy keeps its rate", stage: faulty, extra: true, run: (*side).throttle},
		{name: "group", about: "a group of 100 members over 1,000 partitions", stage: faulty, extra: true, run: (*side).group},
		{name: "freeze", about: "pause in writes after a node freezes", stage: faulty, run: (*side).freeze},
		{name: "kill", about: "pause in writes after kill -9 of each node", stage: faulty, run: (*side).kill},
		{name: "kill-default", about: "the same, with the client's default timers", stage: faulty, extra: true, run: (*side).killDefault},
		{name: "rolling", about: "a rolling restart under load", stage: faulty, extra: true, run: (*side).rolling},
		{name: "partitions", about: "thousands of partitions", stage: alone, run: (*side).manyPartitions},
		{name: "busy", about: "one busy partition among thousands of idle ones", stage: alone, extra: true, run: (*side).busyPartition},
		{
			name: "coordinator", about: "a new coordinator with a million offsets", stage: alone, extra: true, run: (*side).coordinator,
			options: rig.Options{Properties: map[string]string{"offsets.topic.num.partitions": "1"}},
		},
		{
			name: "compaction", about: "compacting ten million keys on one node", stage: alone, extra: true, run: (*side).compaction,
			options: rig.Options{Nodes: 1, Properties: map[string]string{"log.cleaner.backoff.ms": "500"}},
		},
	}
}

// measure is one line of the table. Less is better for all of them.
type measure struct {
	key, label, unit string
	// ratio is how many times better than Kafka we aim to be; limit, a figure
	// to stay within. Either may be 0.
	ratio, limit float64
}

func measures() []measure {
	const cpu = "… broker CPU per GiB"
	return []measure{
		{"write16k.time", "16 KiB batches: time per GiB", "s", 2.5, 0},
		{"write16k.cpu", cpu, "s", 3, 0},
		{"write1m.time", "1 MB batches: time per GiB", "s", 1.4, 0},
		{"write1m.cpu", cpu, "s", 1.8, 0},
		{"flush.time", "16 KiB batches, flush.messages=1: time per GiB", "s", 4, 0},
		{"flush.cpu", cpu, "s", 4, 0},
		{"read.time", "Reading a backlog: time per GiB", "s", 1, 0},
		{"read.cpu", cpu, "s", 1.2, 0},
		{"latency.p50", "Time to ack at 2,000 records/s: p50", "ms", 2.5, 0},
		{"latency.p99", "… p99", "ms", 3, 0},
		{"cold.p99", "… p99 while a cold backlog is read", "ms", 1, 0},
		{"start.memory", "Memory per node: idle", "MiB", 15, 30},
		{"memory.peak", "… peak", "MiB", 10, 0},
		{"start.time", "Launch to first acknowledged write", "s", 15, 1},
		{"kill.median", "Pause after kill -9 of each node: median", "ms", 30, 0},
		{"kill.worst", "… worst", "ms", 15, 1000},
		{"kill-default.median", "Pause after kill -9, default client timers: median", "ms", 0, 0},
		{"kill-default.worst", "… worst", "ms", 0, 0},
		{"freeze.pause", "Pause after a node freezes", "s", 2.5, 0},
		{"rolling.pause", "Rolling restart: longest pause", "ms", 0, 250},
		{"partitions.create", "Many partitions: create and write to all", "s", 5, 0},
		{"partitions.restart", "… restart a node, until in sync", "s", 5, 0},
		{"partitions.cpu", "… idle CPU of the cluster", "% core", 10, 0},
		{"partitions.memory", "… memory per node", "MiB", 5, 0},
		{"partitions.files", "… open files per node", "", 0, 0},
		{"busy.alone", "One busy partition: time per GiB", "s", 0, 0},
		{"busy.crowded", "… among many idle ones", "s", 0, 0},
		{"lz4.time", "100-byte records, lz4: time per GiB", "s", 1, 0},
		{"lz4.cpu", cpu, "s", 1, 0},
		{"zstd.time", "100-byte records, zstd: time per GiB", "s", 1, 0},
		{"zstd.cpu", cpu, "s", 1, 0},
		{"tls.time", "16 KiB batches, client on TLS: time per GiB", "s", 1, 0},
		{"tls.cpu", cpu, "s", 1, 0},
		{"connections.time", "Many connections, single records: time per million", "s", 1, 0},
		{"connections.cpu", "… broker CPU per million", "s", 1, 0},
		{"transactions.time", "Small transactions: time per thousand", "s", 2, 0},
		{"tools.produce", "producer-perf-test: time per GiB", "s", 1, 0},
		{"tools.consume", "consumer-perf-test: time per GiB", "s", 1, 0},
		{"tools.latency", "e2e-latency: mean", "ms", 1, 0},
		{"copy.time", "Copying to a new replica: time per GiB", "s", 1, 0},
		{"throttle.error", "Throttled copy: distance from its rate", "%", 0, 10},
		{"group.settle", "100 members: settled after the last join", "s", 0, 2},
		{"coordinator.answer", "kill -9 of a full coordinator to the next answer", "s", 0, 2},
		{"compaction.time", "Compacting many keys: time", "s", 0, 0},
		{"compaction.memory", "… peak memory", "MiB", 0, 0},
	}
}
