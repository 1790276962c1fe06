package metadata

import (
	"iter"
	"slices"
)

// chunkSize is how many partitions of a topic are copied when one changes.
const chunkSize = 128

// Topic is a topic and its partitions.
type Topic struct {
	Name string
	ID   [16]byte
	// Config holds the topic's own settings, without inherited ones.
	Config map[string]string

	minISR int // from Config, or 0
	count  int32
	chunks [][]*Partition
}

// NumPartitions returns how many partitions the topic has.
func (t *Topic) NumPartitions() int32 { return t.count }

// Partition returns a partition, or nil if there is none or the topic is nil.
func (t *Topic) Partition(index int32) *Partition {
	if t == nil || index < 0 || index >= t.count {
		return nil
	}
	return t.chunks[index/chunkSize][index%chunkSize]
}

// Partitions yields the partitions in order of index.
func (t *Topic) Partitions() iter.Seq2[int32, *Partition] {
	return func(yield func(int32, *Partition) bool) {
		for i := range t.count {
			if !yield(i, t.chunks[i/chunkSize][i%chunkSize]) {
				return
			}
		}
	}
}

// SchemasTopic holds the schema registry. It is not Internal, so that it can be
// mirrored, and so that Confluent's registry can use it instead.
const SchemasTopic = "_schemas"

// Internal reports whether a coordinator keeps its state in the topic.
func (t *Topic) Internal() bool {
	return t.Name == "__consumer_offsets" || t.Name == "__transaction_state" || t.Name == "__share_group_state"
}

// PartitionID names a partition for good: a topic's name can be used again.
type PartitionID struct {
	TopicID [16]byte `json:"topicId"`
	Index   int32    `json:"index"`
}

// Partition says where a partition's copies are, and which can be trusted.
type Partition struct {
	// Replicas is the assignment, preferred leader first. During a move it is
	// the target followed by Removing.
	Replicas []int32
	// ISR holds the in-sync replicas. It is empty when there is no leader.
	ISR []int32
	// ELR holds the eligible leader replicas: those that left the ISR as it
	// fell below min ISR, and so have every committed record.
	ELR []int32
	// LastKnownELR holds the replicas that would be in the ELR had they not
	// crashed in a way that may have cost them records.
	LastKnownELR []int32
	// Adding and Removing are the parts of Replicas that a move adds and drops.
	Adding, Removing []int32
	// Offline holds the replicas whose log directory has failed.
	Offline []int32

	Leader         int32 // or NoBroker
	LeaderEpoch    int32
	PartitionEpoch int32
	// LossEpoch is the leader epoch of the last election that may have lost
	// committed records, or -1. Only such an election excuses a follower that
	// cuts its log below its high watermark.
	LossEpoch int32
	// Recovering is set by such an election. The ISR cannot grow unless the
	// leader reports that it has recovered.
	Recovering bool
	// Automatic marks a move that the controller began to balance the cluster. Brokers
	// throttle it, so its throttle ends with it. It is not set at level 1.
	Automatic bool

	// Missing holds the members of the ELR and the last known ELR that came back
	// without a log directory. It is empty at level 1.
	Missing []MissingLog
}

// MissingLog is a replica's log that may lie on a volume that is not mounted. The
// empty log in its place says nothing about the partition.
type MissingLog struct {
	Broker int32 `json:"broker"`
	// BrokerEpoch and Directories are those of the broker's last registration with the log.
	BrokerEpoch int64    `json:"broker_epoch"`
	Directories []string `json:"directories"`
}

func (l MissingLog) equal(other MissingLog) bool {
	return l.Broker == other.Broker && l.BrokerEpoch == other.BrokerEpoch && slices.Equal(l.Directories, other.Directories)
}

func (l *MissingLog) code(c *codec) {
	integer(c, &l.Broker)
	integer(c, &l.BrokerEpoch)
	list(c, &l.Directories, (*codec).text)
}

// MissingLog returns the broker's entry in Missing, if it has one.
func (p *Partition) MissingLog(broker int32) (MissingLog, bool) {
	for _, log := range p.Missing {
		if log.Broker == broker {
			return log, true
		}
	}
	return MissingLog{}, false
}

// Moving reports whether a reassignment is under way.
func (p *Partition) Moving() bool { return len(p.Adding)+len(p.Removing) > 0 }

// Target returns the assignment that the partition has once its move is done.
func (p *Partition) Target() []int32 {
	return slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool { return slices.Contains(p.Removing, id) })
}

// Equal reports whether two states are the same in every field.
func (p *Partition) Equal(q *Partition) bool {
	return p.Leader == q.Leader && p.LeaderEpoch == q.LeaderEpoch && p.PartitionEpoch == q.PartitionEpoch &&
		p.LossEpoch == q.LossEpoch && p.Recovering == q.Recovering && p.Automatic == q.Automatic &&
		slices.Equal(p.Replicas, q.Replicas) && slices.Equal(p.ISR, q.ISR) &&
		slices.Equal(p.ELR, q.ELR) && slices.Equal(p.LastKnownELR, q.LastKnownELR) &&
		slices.Equal(p.Adding, q.Adding) && slices.Equal(p.Removing, q.Removing) && slices.Equal(p.Offline, q.Offline) &&
		slices.EqualFunc(p.Missing, q.Missing, MissingLog.equal)
}

// MissingLogs counts, for each broker, the leaderless partitions that await a log directory of its.
func (m *Image) MissingLogs() map[int32]int {
	counts := map[int32]int{}
	for t := range m.Topics() {
		for _, p := range t.Partitions() {
			for _, log := range p.Missing {
				if p.Leader == NoBroker {
					counts[log.Broker]++
				}
			}
		}
	}
	return counts
}
