package controller

import (
	"log/slog"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Event is something that the controller must decide on. Events are passed by
// value. Those that brokers send can be marshalled as JSON.
type Event interface {
	decide(d *decision) (reply any, err error)
}

// Result is a decision. Nothing in it holds until its groups are committed.
type Result struct {
	// Groups are to be committed in order, each one atomically. The metadata is
	// valid after any prefix, and TakeOver finishes what was left undone. A
	// group has at most MaxGroup records, unless it creates more partitions of
	// one topic than that.
	Groups [][]metadata.Record
	// Reply answers the event. Each event names its type; most have none.
	Reply any
	// Err is set, with a Kafka error code, if the event was refused whole.
	Err error
	// Notes say what was decided and why.
	Notes []Note
}

// MaxGroup is the usual limit on the records in one of Result.Groups.
const MaxGroup = 1000

// Note explains a decision to the operator.
type Note struct {
	Kind    event.Kind
	Level   slog.Level
	Message string
	Attrs   []slog.Attr // including the kind's
}

// TakeOver must be the first event of every Controller. It founds the cluster
// if that is still to do, and finishes what the last controller left undone.
type TakeOver struct {
	// ClusterID is given to the cluster if it has no id yet.
	ClusterID string
	// Level, if not zero, is the cluster level to found it at, in place of the highest.
	Level int16
}

// Tick lets time pass. It is cheap, and should come about once a second.
type Tick struct{}

// Admin is a request in Kafka's protocol, already authorized. The reply is its
// kmsg.Response, in the request's version.
type Admin struct {
	Request kmsg.Request
	// RequestID, if not zero, is random and the same in every retry of the request. It becomes
	// part of the ids of new topics, so that any controller can tell that an earlier
	// attempt created them.
	RequestID uint64
	// Resent says that an earlier copy may have taken effect. It is then no error
	// that what is to be removed is gone, or that a topic has the size asked for.
	Resent bool
	// Topics is the same in every copy of the request. It may be nil.
	Topics TopicIDs
	// Members are the voters and learners of a Raft quorum, if the request raises
	// the cluster level.
	Members []MemberLevel
}

// Register admits a broker's process, fenced, and replies with Registered.
// Repeating it for the same incarnation changes nothing.
//
// While another incarnation is unfenced it fails with
// DUPLICATE_BROKER_REGISTRATION: Fence that one first, once it is known dead.
type Register struct {
	metadata.Registration
	// ClusterID is the cluster that the broker's data belongs to, if any.
	ClusterID string `json:"clusterId,omitempty"`
	// CleanEpoch is the broker epoch at the last clean stop, or -1.
	CleanEpoch int64 `json:"cleanEpoch"`
	// Intact describes, by id, the directories that a crash has left whole.
	Intact map[string]Intact `json:"intact,omitempty"`
	// Epoch is the store's proposal for the broker's epoch. The controller
	// raises it if it is not above the broker's last.
	Epoch int64 `json:"-"`
}

// Registered is the reply to Register.
type Registered struct {
	Epoch int64 `json:"epoch"`
}

// Unfence says that a broker is alive and has caught up with the metadata.
// Like every event that carries a broker's epoch, it fails with
// STALE_BROKER_EPOCH unless that is the registered one.
type Unfence struct {
	Broker int32 `json:"broker"`
	Epoch  int64 `json:"epoch"`
}

// Fence says that a broker is dead, cut off or has stopped.
type Fence struct {
	Broker int32 `json:"broker"`
	Epoch  int64 `json:"epoch"`
	// Reason completes "Broker 2 was fenced: ...".
	Reason string `json:"reason"`
}

// Shutdown takes a broker that wants to stop out of all leaderships and ISRs.
// It may exit once the active brokers have seen the result.
type Shutdown struct {
	Broker int32 `json:"broker"`
	Epoch  int64 `json:"epoch"`
}

// LogReports tells how far a broker's logs of leaderless partitions reach. A
// broker reports every partition without a leader that it has a usable replica
// of, and again when the partition epoch or the controller changes: reports are
// not stored.
type LogReports struct {
	Broker int32       `json:"broker"`
	Epoch  int64       `json:"epoch"`
	Logs   []LogReport `json:"logs"`
}

// LogReport describes one log that has stopped changing.
type LogReport struct {
	metadata.PartitionID
	PartitionEpoch int32 `json:"partitionEpoch"`
	// LastEpoch is the leader epoch of the last batch, or -1 if there is none.
	LastEpoch int32 `json:"lastEpoch"`
	End       int64 `json:"end"`
	// HighWatermark is the highest that the replica knows of.
	HighWatermark int64 `json:"highWatermark"`
	// Directory is the id of the one that holds the log's files, if it has any.
	Directory string `json:"directory,omitempty"`
}

// Trouble is what is wrong with a replica.
type Trouble string

// The kinds of trouble.
const (
	// HandOver: the leader's log is good, but it is stuck or cut off from its
	// followers. It is replaced and leaves the ISR, if another can lead.
	HandOver Trouble = "hand-over"
	// Damaged: the log misses records. The replica leaves the ISR and the ELR,
	// unless no other that has all committed records can lead. Otherwise the
	// leader epoch rises, which voids what the replica acknowledged before. It
	// must not cut its log until the metadata shows it in neither.
	Damaged Trouble = "damaged"
	// Offline: the log cannot be used at all, until Online or a restart.
	Offline Trouble = "offline"
	// Online undoes Offline.
	Online Trouble = "online"
)

// ReplicaTrouble reports trouble with some of a broker's replicas. It has no
// reply: the metadata shows the outcome. Repeating it is harmless.
type ReplicaTrouble struct {
	Broker  int32   `json:"broker"`
	Epoch   int64   `json:"epoch"`
	Trouble Trouble `json:"trouble"`
	// Reason completes "Broker 2 left the ISR of orders-3: ...".
	Reason   string            `json:"reason"`
	Replicas []TroubledReplica `json:"replicas"`
}

// TroubledReplica is one replica in a ReplicaTrouble.
type TroubledReplica struct {
	metadata.PartitionID
	// LeaderEpoch is the leadership to hand over. Other troubles ignore it.
	LeaderEpoch int32 `json:"leaderEpoch"`
}

// ReserveProducerIDs sets the ids First..Next aside for records that are imported.
// It is refused if any of them has been handed out.
type ReserveProducerIDs struct {
	First int64 `json:"first"`
	Next  int64 `json:"next"`
}
