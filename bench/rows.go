package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// row is one experiment. It records one or more measures.
type row struct {
	name, about string
	main        bool          // It is among the rows that --rows main chooses.
	warm        bool          // It comes after the warm-up, and runs in rounds.
	once        bool          // It is warm, but too slow or too simple to repeat.
	ours        bool          // Kafka has no part in it.
	limit       time.Duration // Of a round, if not roundLimit.
	run         func(*side, context.Context) error
}

// trial is the rows that share a cluster, in the order that they run.
type trial struct {
	options testkit.Options
	// aside is set if no target depends on Kafka's figures. Its turn then comes last.
	aside bool
	rows  []row
}

// trials lists every row, the most important first.
func trials() []trial { return append(trialsBesideKafka(), trialsAlone()...) }

func trialsBesideKafka() []trial {
	lz4, zstd := kgo.Lz4Compression(), kgo.ZstdCompression()
	return []trial{
		{rows: []row{
			{name: "start", about: "launch to the first acknowledged write; idle memory", main: true, run: (*side).idle},
			writing(workload{name: "durable16k", sync: byDefault}, "1 KiB records in 16 KiB batches; only Tidemark syncs"),
			writing(workload{name: "durable300", sync: byDefault, partitions: 300}, "the same over 300 partitions"),
			writing(workload{name: "durable1m", sync: byDefault, batchBytes: megabyteBatch, scale: 2}, "the same in 1 MB batches, over 6 partitions"),
			{name: "latency", about: "time to ack at 2,000 records/s, and one at a time; only Tidemark syncs", main: true, warm: true, run: (*side).latency},
			writing(workload{name: "flush", sync: always, scale: 0.25}, "16 KiB batches; both sides sync"),
			writing(workload{name: "write16k"}, "16 KiB batches; neither side syncs"),
			writing(workload{name: "write1m", batchBytes: megabyteBatch, scale: 2}, "1 MB batches; neither side syncs"),
			{name: "floor", about: "three copies with no protocol at all, synced and not", main: true, warm: true, ours: true, run: (*side).floor},
			{name: "disk", about: "three synced copies with no network either: time, and time to ack", main: true, warm: true, ours: true, run: (*side).bareDisk},
			{name: "read", about: "reading a backlog: one consumer, four, and over TLS", main: true, warm: true, run: (*side).backlog},
			{name: "lz4", about: "100-byte records with lz4", warm: true, run: workload{name: "lz4", text: true, codec: lz4, scale: 0.25}.measure},
			{name: "zstd", about: "100-byte records with zstd", warm: true, run: workload{name: "zstd", text: true, codec: zstd, scale: 0.25}.measure},
			{name: "tls", about: "16 KiB batches from a client that uses TLS", warm: true, run: workload{name: "tls", tls: true, scale: 0.5}.measure},
			{name: "connections", about: "many connections that send single records", warm: true, run: (*side).connections},
			{name: "transactions", about: "small transactions", warm: true, run: (*side).transactions},
			{name: "cold", about: "time to ack while a consumer reads from disk", warm: true, once: true, run: (*side).coldBacklog},
			{name: "copy", about: "copying to a new replica", warm: true, run: (*side).copy},
			{name: "tools", about: "Kafka's own performance tools as the client", warm: true, once: true, run: (*side).tools},
			{name: "memory", about: "peak memory over the rows so far", main: true, run: (*side).peak},
			// Faults come last, since a restarted JVM is cold.
			{name: "freeze", about: "pause in writes after each node freezes", run: (*side).freeze},
			{name: "kill", about: "pause in writes after kill -9 of each node", run: (*side).kill},
		}},
		{options: testkit.Options{Properties: queueProperties()}, rows: []row{
			{name: "queue1", about: "a share group's one worker accepts a backlog", warm: true, run: queueLoad{name: "queue1", groups: 1, workers: 1, scale: 0.25}.measure},
			{name: "queue20", about: "the same with 20 workers", warm: true, run: queueLoad{name: "queue20", groups: 1, workers: 20, scale: 0.25}.measure},
			{name: "growth-queues", about: "ten times the share groups, and the records in flight", ours: true, run: (*side).moreQueues},
			{name: "queue-kill", about: "pause in a share group's deliveries after kill -9 of each node", run: (*side).killUnderQueue},
		}},
		{rows: []row{{name: "partitions", about: "thousands of partitions", run: (*side).manyPartitions}}},
		{aside: true, rows: []row{
			{name: "kill-default", about: "pause after kill -9, with the client's default timers", run: (*side).killDefault},
			{name: "rolling", about: "a rolling restart under load", run: (*side).rolling},
			{name: "throttle", about: "how closely a throttled copy keeps its rate", run: (*side).throttle},
			{name: "simulated", about: "a broker's death and a plan, among 100 brokers", ours: true, run: (*side).simulated},
			{name: "group", about: "a group of 100 members over 1,000 partitions", run: (*side).group},
		}},
		{
			aside: true, options: testkit.Options{Properties: map[string]string{"offsets.topic.num.partitions": "1"}},
			rows: []row{{name: "coordinator", about: "a new coordinator with a million offsets", run: (*side).coordinator}},
		},
		{
			aside: true, options: testkit.Options{Nodes: 1, Properties: map[string]string{"log.cleaner.backoff.ms": "500"}},
			rows: []row{{name: "compaction", about: "compacting ten million keys on one node", run: (*side).compaction}},
		},
		{aside: true, rows: []row{{name: "distance", about: "commits and a catch-up with 60 ms between brokers", run: (*side).distance}}},
	}
}

func trialsAlone() []trial {
	return []trial{
		{
			options: testkit.Options{Configure: serveHTTP},
			rows:    []row{{name: "console", about: "an open console and a scrape each second", ours: true, run: (*side).console}},
		},
		{options: tieringOptions(), rows: []row{{name: "tier-write", about: "writes with tiering and without", ours: true, run: (*side).tieredWrites}}},
		{options: tieringOptions(), rows: []row{{name: "tier-read", about: "a read from the bucket, beside a plain download", ours: true, run: (*side).tieredReads}}},
		{options: tieringOptions(), rows: []row{{name: "tier-join", about: "a new replica of a partition that is 90% uploaded", ours: true, run: (*side).tieredJoin}}},
		{
			options: tieringOptions(),
			rows:    []row{{name: "growth-segments", about: "a hundred times the segments in the bucket", ours: true, limit: segmentsLimit, run: (*side).moreSegments}},
		},
		{
			options: testkit.Options{Configure: serveHTTP},
			rows:    []row{{name: "search", about: "the console's search of a topic, beside tidemark consume", ours: true, run: (*side).search}},
		},
		{rows: []row{{name: "growth-connections", about: "ten times the connections, and the same to bare servers", ours: true, run: (*side).moreConnections}}},
		{
			options: testkit.Options{Nodes: 1},
			rows:    []row{{name: "growth-volume", about: "ten times the data on one node", ours: true, run: (*side).moreData}},
		},
		{
			options: testkit.Options{Configure: limitFiles},
			rows:    []row{{name: "growth-partitions", about: "ten times the partitions, with few open files", ours: true, run: (*side).morePartitions}},
		},
		{rows: []row{{name: "capacity", about: "100,000 partitions: created, written, failed over and restarted", ours: true, limit: capacityLimit, run: (*side).capacity}}},
	}
}

// writing returns the main row that measures a workload.
func writing(w workload, about string) row {
	return row{name: w.name, about: about, main: true, warm: true, run: w.measure}
}

func rowsOf(trials []trial) (rows []row) {
	for _, t := range trials {
		rows = append(rows, t.rows...)
	}
	return rows
}

func hasRow(rows []row, name string) bool {
	return slices.ContainsFunc(rows, func(r row) bool { return r.name == name })
}

const (
	ourSide   = "tidemark"
	theirSide = "kafka"
)

func programs() map[string]func(context.Context) (testkit.Program, error) {
	return map[string]func(context.Context) (testkit.Program, error){ourSide: testkit.Tidemark, theirSide: testkit.Kafka}
}

// turn is one side's run of a trial.
type turn struct {
	trial
	side string
}

// schedule returns the turns for lists of rows and sides, the most important first.
func schedule(rows, sides string) ([]turn, error) {
	wanted := strings.Split(rows, ",")
	for _, name := range wanted {
		if !slices.Contains([]string{"all", "main", "none"}, name) && !hasRow(rowsOf(trials()), name) {
			return nil, fmt.Errorf("no row is named %q; see --list", name)
		}
	}
	var first, last []turn
	for _, t := range trials() {
		for side := range strings.SplitSeq(sides, ",") {
			if programs()[side] == nil {
				return nil, fmt.Errorf("no side is named %q; there are %s and %s", side, ourSide, theirSide)
			}
			next := turn{t, side}
			next.rows = slices.DeleteFunc(slices.Clone(t.rows), func(r row) bool { return !r.among(wanted) || r.ours && side != ourSide })
			switch {
			case len(next.rows) == 0:
			case t.aside && side != ourSide:
				last = append(last, next)
			default:
				first = append(first, next)
			}
		}
	}
	return append(first, last...), nil
}

func (r row) among(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return name == r.name || name == "all" || name == "main" && r.main })
}
