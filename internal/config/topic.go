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
	// RetentionByArrival is set while no layer states a retention time. Records
	// then age from when they arrived, not from their producers' timestamps.
	RetentionByArrival bool

	SegmentBytes       int64
	SegmentAge         time.Duration
	SegmentJitter      time.Duration
	IndexIntervalBytes int

	// FlushMessages is 1 while neither flush key is stated, so that a copy counts
	// only once it is on disk.
	FlushMessages       int64
	FlushInterval       time.Duration
	flushMessagesStated bool

	DeleteRetention   time.Duration
	MinCompactionLag  time.Duration
	MaxCompactionLag  time.Duration
	MinCleanableRatio float64

	MaxMessageBytes      int
	MaxDecompressedBytes int    // of one batch, within the node's own limit
	Compression          string // "producer", "uncompressed", "gzip", "snappy", "lz4" or "zstd"
	LogAppendTime        bool
	TimestampBeforeMax   time.Duration
	TimestampAfterMax    time.Duration

	// MinISR is only what the layers say. Act on metadata.Image.MinISR.
	MinISR          int
	UncleanElection bool

	LeaderThrottled   Replicas
	FollowerThrottled Replicas

	Mirror             Mirror
	AcceptsDeadLetters bool

	SchemaValidation SchemaValidation

	Remote Tiering
}

// DefaultTopic returns the configuration of a topic where nothing is set.
func DefaultTopic() *Topic { return new(Node).Topic(nil) }

// Topic returns the effective configuration of a topic with these overrides.
// It skips an override that ValidateTopic would refuse, which only a newer
// release or a hand-written znode can have stored.
func (n *Node) Topic(overrides map[string]string) *Topic {
	t := n.statedTopic(overrides)
	if t.Remote.Tiered {
		t.Compact = false // A later default asked for it. It would see only the local records.
	}
	return t
}

func (n *Node) statedTopic(overrides map[string]string) *Topic {
	defaults := n.topic
	if defaults == nil {
		defaults = n.topicDefaults()
	}
	if len(overrides) == 0 {
		return defaults
	}
	t := *defaults
	for _, k := range topicKeys(&t) {
		if text, ok := overrides[k.name]; ok && k.field.parse(text) == nil {
			t.noteStated(k.name)
		}
	}
	if _, timed := overrides[flushIntervalKey]; timed && !t.flushMessagesStated {
		t.FlushMessages = Unlimited
	}
	n.capDecompression(&t)
	return &t
}

func (n *Node) topicDefaults() *Topic {
	t := &Topic{RetentionByArrival: true}
	for _, k := range topicKeys(t) {
		v := n.layers.resolve(k.from, k.def)
		if k.def != "" {
			_ = k.field.parse(v.text) // Each layer was checked on its way in.
		}
		if v.stated {
			t.noteStated(k.name)
		}
	}
	n.capDecompression(t)
	return t
}

// noteStated gives a key that the user has stated the meaning it has in Kafka.
func (t *Topic) noteStated(name string) {
	switch name {
	case retentionKey:
		t.RetentionByArrival = false
	case flushMessagesKey:
		t.flushMessagesStated = true
	}
}

func (n *Node) capDecompression(t *Topic) {
	limit := n.Log.MaxDecompressedBytes
	if limit == 0 {
		limit = defaultMaxDecompressed
	}
	t.MaxDecompressedBytes = min(t.MaxDecompressedBytes, limit)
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
