package config

import (
	"math"
	"strconv"
)

const defaultMaxDecompressed = 64 << 20

func creationKeys(t *Topics) []key {
	return []key{
		{"auto.create.topics.enable", "true", static, boolean(&t.AutoCreate),
			"A client that asks for a missing topic creates it."},
		{"delete.topic.enable", "true", static, boolean(&t.DeleteEnable),
			"Topics can be deleted."},
		{"num.partitions", "1", static, number(&t.Partitions, i32, 1),
			"The partitions of a topic created without a count."},
		{"default.replication.factor", "3", static, number(&t.ReplicationFactor, short, 1),
			"The copies of a topic created without a factor. Left out, 3, or as many as there are registered brokers (Kafka: 1)."},
		{"tidemark.max.partitions", "1000000", static, number(&t.MaxPartitions, i32, 1),
			"The most partitions in the cluster."},
	}
}

func logKeys(l *Log) []key {
	cleanerRate := decimal(1, math.MaxFloat64, func(v float64) {
		if l.CleanerRate = Unlimited; v < 1<<62 {
			l.CleanerRate = int64(v)
		}
	})
	return []key{
		{"log.retention.check.interval.ms", "300000", static, millis(&l.RetentionCheckInterval, i64, 1),
			"How often old segments are looked for."},
		{"log.cleaner.enable", "true", static, boolean(&l.CleanerEnable),
			"Compaction runs."},
		{"log.cleaner.backoff.ms", "15000", dynamic, millis(&l.CleanerBackoff, i64, 0),
			"The pause when no log needs compacting."},
		{"log.cleaner.dedupe.buffer.size", "134217728", dynamic, number(&l.CleanerBufferBytes, i64, 1024),
			"The most memory that compaction uses for keys."},
		{"log.cleaner.io.max.bytes.per.second", "1.7976931348623157E308", dynamic, cleanerRate,
			"Bytes per second that compaction reads and writes."},
		{"producer.id.expiration.ms", "86400000", dynamic, millis(&l.ProducerIDExpiration, i32, 1),
			"A partition forgets an idle producer after this long."},
		{"tidemark.max.producers.per.partition", "100000", static, number(&l.MaxProducers, i32, 1),
			"The most producer ids that one partition remembers."},
		{"tidemark.max.decompressed.bytes", strconv.Itoa(defaultMaxDecompressed), static, number(&l.MaxDecompressedBytes, i32, 1),
			"The largest size to which one batch may decompress, whatever a topic allows."},
		{"tidemark.max.open.files", "0", static, number(&l.MaxOpenFiles, i32, 0),
			"The most segment files kept open. 0 picks a number within the process's limit."},
		{"tidemark.scrub.bytes.per.second", "16777216", dynamic, number(&l.ScrubRate, i64, 0),
			"How fast checksums are verified in the background. 0 turns this off."},
		{"tidemark.scrub.interval.ms", "86400000", dynamic, millis(&l.ScrubInterval, i64, 1),
			"The time between two passes of the scrub. The first begins at start-up."},
	}
}
