package status

import (
	"context"
	"log/slog"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
)

// Inspector answers the Inspect requests, with which one node gathers from the others
// what the console and the metrics show. A node that is only a controller serves Events alone.
type Inspector interface {
	// Events returns those that are later than a time.
	Events(ctx context.Context, after time.Time) ([]Event, error)
	Summary(context.Context, SummaryRequest) (Summary, error)
	// ReplicaLogs describes those of the partitions that have a replica on the broker.
	ReplicaLogs(context.Context, []PartitionID) ([]ReplicaLog, error)
	// Groups describes the groups that the broker coordinates or, given an id, that one.
	Groups(ctx context.Context, only string) ([]Group, error)
	// Lags says how far behind each offset is, in partitions that the broker leads.
	Lags(context.Context, []PartitionOffset) ([]ConsumerLag, error)
	// Batches reads at the leader, into buffer if that is large enough.
	Batches(ctx context.Context, req BatchesRequest, buffer []byte) (Batches, error)
}

// PartitionID names a partition by its topic's id.
type PartitionID struct {
	TopicID [16]byte `json:"topicId"`
	Index   int32    `json:"index"`
}

// Event is a log record that explains a change.
type Event struct {
	Time    time.Time  `json:"time"`
	Node    int32      `json:"node"` // that logged it
	Kind    event.Kind `json:"kind"`
	Level   slog.Level `json:"level"`
	Message string     `json:"message"`
	// Topic is empty, and Partition -1, for an event that is not about one.
	Topic     string `json:"topic,omitempty"`
	Partition int32  `json:"partition"`
}

// Gap is the kind of an Event that no node logged. It marks where events may be missing.
const Gap event.Kind = "gap"

// EventsPerReply bounds a list of events that is sent. Whoever gets a full one asks again.
const EventsPerReply = 2000

// CopiedEvents are events of any node, as a broker's console has gathered them.
type CopiedEvents struct {
	Events []Event `json:"events"`
	// Next is the SummaryRequest.CopiedAfter that continues the list.
	Next time.Time `json:"next"`
}

// SummaryRequest says whether Summary.Loads is wanted: of these topics, or else of all.
type SummaryRequest struct {
	Loads  bool     `json:"loads,omitempty"`
	Topics []string `json:"topics,omitempty"`
	// CopiedAfter asks for Summary.Copied alone: the events that the broker has gathered since then.
	CopiedAfter *time.Time `json:"copiedAfter,omitempty"`
}

// Summary is what a broker says of itself. Only Loads grows with the cluster.
type Summary struct {
	Dirs        []Dir        `json:"dirs"`
	Samples     []Sample     `json:"samples"`
	WeakWriters []WeakWriter `json:"weakWriters"`
	Bucket      *Bucket      `json:"bucket,omitempty"`
	Loads       []Load       `json:"loads,omitzero"`
	// Joining is set until this process has been sent the metadata.
	Joining bool         `json:"joining,omitempty"`
	Copied  CopiedEvents `json:"copied,omitzero"`
}

// A broker keeps five minutes of samples.
const (
	SampleInterval = 2 * time.Second
	KeptSamples    = 150
)

// Sample is a broker's traffic in one SampleInterval, per second.
type Sample struct {
	BytesIn   int64 `json:"in,omitempty"`
	BytesOut  int64 `json:"out,omitempty"`
	RecordsIn int64 `json:"records,omitempty"`
	// Lag is how many records the followers of its partitions lacked at the end.
	Lag int64 `json:"lag,omitempty"`
}

// ReplicaLog is a replica with its leader epoch history.
type ReplicaLog struct {
	Replica
	// Epochs are its latest leader epochs, oldest first.
	Epochs []EpochStart `json:"epochs,omitempty"`
	// Open has the leader's oldest open transactions.
	Open []OpenTransaction `json:"open,omitempty"`
}

// EpochStart is a leader epoch and its first offset.
type EpochStart struct {
	Epoch int32 `json:"epoch"`
	Start int64 `json:"start"`
}

// PartitionOffset is an offset in a partition.
type PartitionOffset struct {
	PartitionID
	Offset int64 `json:"offset"`
}
