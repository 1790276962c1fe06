package cluster

import (
	"slices"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// The settings that throttle replication (KIP-73): on each topic a list of
// replicas, and on each broker a rate.
const (
	LeaderThrottledKey   = "leader.replication.throttled.replicas"
	FollowerThrottledKey = "follower.replication.throttled.replicas"
	LeaderRateKey        = "leader.replication.throttled.rate"
	FollowerRateKey      = "follower.replication.throttled.rate"
)

// Topic is a topic and its partitions. The JSON form is that of `tidemark topics --describe`.
type Topic struct {
	Name     string `json:"topic"`
	ID       string `json:"topicId"`
	Internal bool   `json:"internal"`
	// Configs holds the settings that are not defaults, and must not be changed.
	Configs    map[string]string `json:"configs"`
	Partitions []*Partition      `json:"partitions"`

	MinISR          int  `json:"-"`
	DefaultMinISR   bool `json:"-"` // min.insync.replicas is set nowhere, so it follows the factor
	UncleanElection bool `json:"-"`
	Overridden      bool `json:"-"` // the topic has settings of its own
}

// RequiredISR returns how many in-sync replicas p needs to commit writes.
func (t *Topic) RequiredISR(p *Partition) int { return min(t.MinISRAt(p.Factor()), p.Factor()) }

// MinISRAt returns min.insync.replicas for a partition with a factor up to the topic's.
func (t *Topic) MinISRAt(factor int) int {
	if t.DefaultMinISR && factor < metadata.SafeFactor {
		return 1
	}
	return t.MinISR
}

// Factor returns the lowest replication factor among the partitions.
func (t *Topic) Factor() (factor int) {
	for i, p := range t.Partitions {
		if i == 0 || p.Factor() < factor {
			factor = p.Factor()
		}
	}
	return factor
}

// Moving reports whether any partition is being reassigned.
func (t *Topic) Moving() bool { return slices.ContainsFunc(t.Partitions, (*Partition).Moving) }

// Leaderless reports whether any partition has no leader.
func (t *Topic) Leaderless() bool {
	return slices.ContainsFunc(t.Partitions, func(p *Partition) bool { return p.Leader < 0 })
}

// Throttled reports whether the topic lists throttled replicas.
func (t *Topic) Throttled() bool {
	return t.Configs[LeaderThrottledKey] != "" || t.Configs[FollowerThrottledKey] != ""
}

// Names returns the topics' names.
func Names(topics []*Topic) []string {
	names := make([]string, len(topics))
	for i, t := range topics {
		names[i] = t.Name
	}
	return names
}

// Partition is a partition's leader and replica sets, as the metadata has them.
type Partition struct {
	PartitionID
	Leader       int32 `json:"leader"` // -1 for none
	Replicas     IDs   `json:"replicas"`
	ISR          IDs   `json:"isr"`
	Adding       IDs   `json:"adding"`
	Removing     IDs   `json:"removing"`
	ELR          IDs   `json:"elr"`
	LastKnownELR IDs   `json:"lastKnownElr"`
	// Bytes is the size of the leader's log, where that was asked and told.
	Bytes *int64 `json:"bytes,omitempty"`
	// Offline are the replicas in a failed log directory.
	Offline IDs `json:"-"`
}

// Factor does not count the replicas that a move is adding.
func (p *Partition) Factor() int { return len(p.Replicas) - len(p.Adding) }

// Moving reports whether a reassignment is under way.
func (p *Partition) Moving() bool { return len(p.Adding)+len(p.Removing) > 0 }

// Target returns the replicas that the partition has once its move is over.
func (p *Partition) Target() IDs { return p.Replicas.Without(p.Removing...) }
