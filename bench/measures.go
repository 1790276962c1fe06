package main

import (
	"fmt"
	"slices"
)

// measure is one line of a table. Less is better for all of them.
type measure struct {
	key, label, unit string
	// ratio is how many times better than Kafka we aim to be; limit, a figure
	// to stay within. Either may be 0.
	ratio, limit float64
}

func measures() []measure { return slices.Concat(mainMeasures(), otherMeasures()) }

func mainMeasures() []measure {
	return []measure{
		{"durable16k.time", "16 KiB batches: time per GiB", "s", 1.5, 0},
		{"durable16k.cpu", "16 KiB batches: broker CPU per GiB", "s", 2, 0},
		{"durable300.time", "300 partitions: time per GiB", "s", 1.5, 0},
		{"durable300.cpu", "300 partitions: broker CPU per GiB", "s", 1.5, 0},
		{"durable1m.time", "1 MB batches: time per GiB", "s", 1.5, 0},
		{"durable1m.cpu", "1 MB batches: broker CPU per GiB", "s", 1.7, 0},
		{"latency.p50", "Time to ack at 2,000 records/s: p50", "ms", 1.5, 0},
		{"latency.p99", "Time to ack at 2,000 records/s: p99", "ms", 4, 0},
		{"lone.p50", "Time to ack, one record at a time: p50", "ms", 0, 0},
		{"flush.time", "Both sync: time per GiB", "s", 8, 0},
		{"flush.cpu", "Both sync: broker CPU per GiB", "s", 8, 0},
		{"disk.time", "The bare disk, three synced copies: time per GiB", "s", 0, 0},
		{"disk.p50", "The bare disk at 2,000 records/s: p50", "ms", 0, 0},
		{"disk.p99", "The bare disk at 2,000 records/s: p99", "ms", 0, 0},
		{"write16k.time", "Neither syncs, 16 KiB: time per GiB", "s", 3.3, 0},
		{"write16k.cpu", "Neither syncs, 16 KiB: broker CPU per GiB", "s", 4, 0},
		{"write1m.time", "Neither syncs, 1 MB: time per GiB", "s", 1.4, 0},
		{"write1m.cpu", "Neither syncs, 1 MB: broker CPU per GiB", "s", 1.8, 0},
		{"read.time", "Reading a backlog: time per GiB", "s", 1, 0},
		{"read.cpu", "Reading a backlog: broker CPU per GiB", "s", 1.2, 0},
		{"read4.time", "Four consumers: time per GiB", "s", 1, 0},
		{"read4.cpu", "Four consumers: broker CPU per GiB", "s", 1.2, 0},
		{"read-tls.time", "A consumer on TLS: time per GiB", "s", 1, 0},
		{"read-tls.cpu", "A consumer on TLS: broker CPU per GiB", "s", 1.2, 0},
		{"cold.p99", "Time to ack beside a cold read: p99", "ms", 1, 0},
		{"start.memory", "Memory per node: idle", "MiB", 15, 30},
		{"memory.peak", "Memory per node: peak", "MiB", 10, 0},
		{"start.time", "Launch to first acknowledged write", "s", 15, 1},
		{"kill.median", "Pause after kill -9: median", "ms", 30, 0},
		{"kill.worst", "Pause after kill -9: worst", "ms", 15, 1000},
		{"freeze.median", "Pause after a node freezes: median", "ms", 5, 0},
		{"freeze.worst", "Pause after a node freezes: worst", "ms", 0, 0},
	}
}

func otherMeasures() []measure {
	return []measure{
		{"partitions.create", "Many partitions: create and write to all", "s", 5, 0},
		{"partitions.restart", "Many partitions: restart to in sync", "s", 5, 0},
		{"partitions.cpu", "Many partitions: idle CPU of the cluster", "% core", 10, 0},
		{"partitions.memory", "Many partitions: memory per node", "MiB", 5, 0},
		{"lz4.time", "100-byte records, lz4: time per GiB", "s", 1, 0},
		{"lz4.cpu", "100-byte records, lz4: broker CPU per GiB", "s", 1, 0},
		{"zstd.time", "100-byte records, zstd: time per GiB", "s", 1, 0},
		{"zstd.cpu", "100-byte records, zstd: broker CPU per GiB", "s", 1, 0},
		{"tls.time", "Client on TLS: time per GiB", "s", 1, 0},
		{"tls.cpu", "Client on TLS: broker CPU per GiB", "s", 1, 0},
		{"connections.time", "Many connections: time per million records", "s", 1, 0},
		{"connections.cpu", "Many connections: broker CPU per million", "s", 1, 0},
		{"transactions.time", "Small transactions: time per thousand", "s", 2, 0},
		{"queue1.time", "Queue, one worker: time per million records", "s", 2, 0},
		{"queue1.cpu", "Queue, one worker: broker CPU per million", "s", 3, 0},
		{"queue20.time", "Queue, 20 workers: time per million records", "s", 2, 0},
		{"queue20.cpu", "Queue, 20 workers: broker CPU per million", "s", 3, 0},
		{"queue-kill.worst", "Queue: longest time to delivery around kill -9", "ms", 0, 1000},
		{"tools.produce", "producer-perf-test: time per GiB", "s", 1, 0},
		{"tools.consume", "consumer-perf-test: time per GiB", "s", 1, 0},
		{"tools.latency", "e2e-latency: mean", "ms", 1, 0},
		{"copy.time", "Copying to a new replica: time per GiB", "s", 1, 0},
		{"kill-default.median", "Pause after kill -9, default client timers: median", "ms", 0, 1000},
		{"kill-default.worst", "Pause after kill -9, default client timers: worst", "ms", 0, 0},
		{"rolling.pause", "Rolling restart with no failed write: longest pause", "ms", 0, 250},
		{"distance.commit", "60 ms between brokers: a commit under load", "round trips", 0, 1.2},
		{"distance.beside", "60 ms between brokers: a commit beside a catch-up", "round trips", 0, 1.2},
		{"distance.copy", "60 ms between brokers: copying 4 MiB of one partition", "round trips", 0, 1},
		{"throttle.error", "Throttled copy: distance from its rate", "%", 0, 10},
		{"group.settle", "100 members, 1,000 partitions: last join to settled", "s", 0, 2},
		{"coordinator.answer", "kill -9 of a full coordinator to the next answer", "s", 0, 2},
		{"compaction.time", "Compacting many keys: time", "s", 0, 0},
		{"compaction.memory", "Compacting many keys: added memory", "MiB", 0, 128},
		{"console.loss", "Console and scrapes each second: throughput lost", "%", 0, 2},
		{"console.cpu", "Console and scrapes each second: share of the machine's CPU", "%", 0, 2},
		{"search.consume", "`tidemark consume` of 1 KiB JSON records: time per GiB", "s", 0, 0},
		{"search.text", "The console's search of them for text: time, over that of consume", "×", 0, 2},
		{"search.field", "Its search for a JSON field: time, over that of consume", "×", 0, 2},
		{"search.memory", "Its search: added memory", "MiB", 0, 64},
		{"tier-write.gross", "Tiering, with the S3 server on this machine: throughput lost", "%", 0, 0},
		{"tier-write.net", "Tiering: throughput lost beyond the upload's own CPU", "%", 0, 10},
		{"tier-read.near", "Reading from the bucket: time, against a plain download", "times", 0, 1.43},
		{"tier-read.far", "The same, with 30 ms added to each request", "times", 0, 1.43},
		{"tier-join.share", "A new replica with 90% uploaded: time, against untiered", "%", 0, 20},
		{"crowded.files", fmt.Sprint("Ten times the partitions: open files, under a limit of ", fileLimit), "files", 0, fileLimit},
		{"capacity.memory", "Capacity: peak memory per node", "MiB", 0, 1024},
		{"capacity.create.cpu", "Capacity: broker CPU to create the partitions", "s", 0, 0},
		{"capacity.write.cpu", "Capacity: broker CPU to write to each", "s", 0, 0},
		{"capacity.failover.time", "Capacity: kill -9 of the controller to a leader for each", "s", 0, 0},
		{"capacity.recover.time", "Capacity: start after kill -9 to in sync", "s", 0, 0},
		{"capacity.restart.time", "Capacity: start after a clean stop to in sync", "s", 0, 0},
		{"simulated.death", "Simulated: a broker dies among a million replicas", "s", 0, 1},
		{"simulated.plan", "Simulated: planning for 200,000 replicas", "s", 0, 2},
	}
}

// scaling is one line of the table that compares Tidemark with itself.
type scaling struct {
	before, after, label, unit string
	// most is how many times the first figure the second may be, or 0 for any.
	most float64
}

func scalings() []scaling {
	return []scaling{
		{"crowded.first", "crowded.create", "Partitions: create and write to all", "s", growth},
		{"partitions.restart", "crowded.restart", "Partitions: restart to in sync", "s", growth},
		{"partitions.cpu", "crowded.cpu", "Partitions: idle CPU of the cluster", "% core", growth},
		{"partitions.memory", "crowded.memory", "Partitions: memory per node", "MiB", growth},
		{"busy.alone", "busy.crowded", "One busy partition, alone and among those: time per GiB", "s", spread},
		{"few.time", "many.time", "Connections: time per million records", "s", spread},
		{"bare-few.time", "bare-many.time", "Connections: the same to servers that only answer", "s", 0},
		{"few.memory", "many.memory", "Connections: memory per node", "MiB", growth},
		{"queue-groups.cpu", "queue-more-groups.cpu", "Share groups: broker CPU per million records", "s", spread},
		{"queue-locks.cpu", "queue-more-locks.cpu", "Records in flight: broker CPU per million records", "s", spread},
		{"small.write", "large.write", "Data on one node: time to write and sync", "s", growth},
		{"small.recover", "large.recover", "Data on one node: kill -9 to the next write", "s", growth},
		{"small.memory", "large.memory", "Data on one node: peak memory", "MiB", growth},
	}
}

// segmentScalings compares a bucket of few segments with one of segmentGrowth times as many.
func segmentScalings() []scaling {
	return []scaling{
		{"few-segments.restart", "many-segments.restart", "Segments in the bucket: restart to in sync", "s", 1.5},
		{"few-segments.failover", "many-segments.failover", "Segments in the bucket: kill -9 to the next write", "ms", 1.5},
		{"few-segments.memory", "many-segments.memory", "Segments in the bucket: memory after a restart", "MiB", spread},
	}
}
