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
	// Groups describes the groups that the broker coordinates or, given an id, that one with its members.
	Groups(ctx context.Context, only string) ([]Group, error)
	// Lags says how far behind each offset is, in partitions that the broker leads.
	Lags(context.Context, []PartitionOffset) ([]ConsumerLag, error)
	// Records reads a page at the leader. A negative offset asks for the last page.
	Records(context.Context, PartitionOffset) (Page, error)
}

// PartitionID names a partition by its topic's id.
type PartitionID struct {
	TopicID [16]byte `json:"topicId"`
	Index   int32    `json:"index"`
}

// PageRecords is the most records in a Page.
const PageRecords = 20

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

// SummaryRequest says whether Summary.Loads is wanted: of these topics, or else of all.
type SummaryRequest struct {
	Loads  bool     `json:"loads,omitempty"`
	Topics []string `json:"topics,omitempty"`
}

// Summary is what a broker says of itself. Only Loads grows with the cluster.
type Summary struct {
	Dirs        []Dir        `json:"dirs"`
	Samples     []Sample     `json:"samples"`
	WeakWriters []WeakWriter `json:"weakWriters"`
	Loads       []Load       `json:"loads,omitzero"`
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
}

// EpochStart is a leader epoch and its first offset.
type EpochStart struct {
	Epoch int32 `json:"epoch"`
	Start int64 `json:"start"`
}

// Group is a consumer group and how far it has read.
type Group struct {
	ID          string        `json:"id"`
	State       string        `json:"state"`
	Type        string        `json:"type"`
	Coordinator int32         `json:"coordinator"`
	Members     []GroupMember `json:"members"`
	Commits     []Commit      `json:"commits"`
}

// GroupMember is one of a group's consumers.
type GroupMember struct {
	ID       string `json:"id"`
	ClientID string `json:"clientId"`
	Host     string `json:"host"`
}

// Commit is a group's offset in a partition.
type Commit struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	ConsumerLag
}

// ConsumerLag is how far an offset is behind the high watermark. Its fields are -1 if that is not known.
type ConsumerLag struct {
	End int64 `json:"end"`
	Lag int64 `json:"lag"`
	// Seconds is the age of the next record to read.
	Seconds float64 `json:"seconds"`
}

// PartitionOffset is an offset in a partition.
type PartitionOffset struct {
	PartitionID
	Offset int64 `json:"offset"`
}

// Page is a run of records from below the last stable offset.
type Page struct {
	Records []Record `json:"records"`
	// Start and End bound what can be read. The page covers From up to Next.
	Start int64 `json:"start"`
	End   int64 `json:"end"`
	From  int64 `json:"from"`
	Next  int64 `json:"next"`
}

// Record is one record, cut to a size that can be shown.
type Record struct {
	Offset    int64    `json:"offset"`
	Timestamp int64    `json:"timestamp"`
	Key       *Bytes   `json:"key"`
	Value     *Bytes   `json:"value"`
	Headers   []Header `json:"headers"`
	// Aborted is set if its transaction was.
	Aborted bool `json:"aborted,omitempty"`
}

// Header is one of a record's headers.
type Header struct {
	Key   *Bytes `json:"key"`
	Value *Bytes `json:"value"`
}

// Bytes is the start of a field. A nil *Bytes is a null field.
type Bytes struct {
	Start []byte `json:"start"`
	Size  int    `json:"size"`
}
