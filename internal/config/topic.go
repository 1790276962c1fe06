package config

import (
	"slices"
	"time"
)

// Topic is the effective configuration of one topic. Treat it as read-only.
// Where Kafka writes -1 for "no limit", the field holds Forever or Unlimited.
type Topic struct {
	Delete, Compact bool // cleanup.policy
	Retention       time.Duration
	RetentionBytes  int64

	SegmentBytes       int64
	SegmentAge         time.Duration
	SegmentJitter      time.Duration
	IndexIntervalBytes int

	FlushMessages int64
	FlushInterval time.Duration

	DeleteRetention   time.Duration
	MinCompactionLag  time.Duration
	MaxCompactionLag  time.Duration
	MinCleanableRatio float64

	MaxMessageBytes    int
	Compression        string // "producer", "uncompressed", "gzip", "snappy", "lz4" or "zstd"
	LogAppendTime      bool
	TimestampBeforeMax time.Duration
	TimestampAfterMax  time.Duration

	MinISR          int
	UncleanElection bool

	LeaderThrottled   Replicas
	FollowerThrottled Replicas
}

// Replicas is a set of a topic's replicas.
type Replicas struct {
	all   bool
	pairs []int64 // sorted results of replicaKey
}

// Has reports whether the set holds that broker's replica of the partition.
func (r Replicas) Has(partition, broker int32) bool {
	_, found := slices.BinarySearch(r.pairs, replicaKey(partition, broker))
	return r.all || found
}

func replicaKey(partition, broker int32) int64 { return int64(partition)<<32 | int64(broker) }
