package doctor

import (
	"fmt"
	"iter"
	"slices"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Cluster is what is known of a cluster. What is not known is left empty, and
// leads to no finding.
type Cluster struct {
	Brokers []Broker
	// Voters is empty with ZooKeeper.
	Voters       []Voter
	NoController bool
	Topics       []*Topic
	WeakWriters  []status.WeakWriter
	// DefaultMinISR is the one stored for the cluster, or 0.
	DefaultMinISR int
	Disagreements []status.Disagreement
	// Level is the cluster level, and ReachableLevel the highest that all nodes know.
	Level, ReachableLevel int16
}

// Broker is a broker that is registered or has replicas.
type Broker struct {
	ID   int32
	Rack string
	Down bool
	Dirs []status.Dir
	// MissingLogs counts the offline partitions that wait for a directory that it had.
	MissingLogs int
	// Throttled is set if it has a replication throttle of its own.
	Throttled bool
}

// Voter is a controller that counts towards the majority.
type Voter struct {
	ID      int32
	Missing bool
}

// Topic is a topic's settings that bear on safety, and its partitions.
type Topic struct {
	Name            string
	Internal        bool
	MinISR          int
	UncleanElection bool
	Throttled       bool
	Partitions      []Partition
}

// Partition is where a partition's replicas are.
type Partition struct {
	Index            int32
	Leader           int32 // -1 for none
	Replicas, ISR    []int32
	Adding, Removing []int32
}

// The settings that throttle replication.
const (
	LeaderThrottledKey   = "leader.replication.throttled.replicas"
	FollowerThrottledKey = "follower.replication.throttled.replicas"
	LeaderRateKey        = "leader.replication.throttled.rate"
	FollowerRateKey      = "follower.replication.throttled.rate"
)

// factor does not count the replicas that a move is adding.
func (p Partition) factor() int { return len(p.Replicas) - len(p.Adding) }

// Factor returns that of the partition with the fewest copies.
func (t *Topic) Factor() int {
	factor := 0
	for i, p := range t.Partitions {
		if i == 0 || p.factor() < factor {
			factor = p.factor()
		}
	}
	return factor
}

// needed returns how many in-sync replicas a partition needs to commit.
func (t *Topic) needed(p Partition) int { return min(t.MinISR, p.factor()) }

func (t *Topic) name(p Partition) string { return fmt.Sprintf("%s-%d", t.Name, p.Index) }

func (c *Cluster) partitions() iter.Seq2[*Topic, Partition] {
	return func(yield func(*Topic, Partition) bool) {
		for _, t := range c.Topics {
			for _, p := range t.Partitions {
				if !yield(t, p) {
					return
				}
			}
		}
	}
}

// Down returns the brokers that are down. With no controller, the metadata may
// still list them as leaders and in sync.
func (c *Cluster) Down() (ids []int32) {
	for _, b := range c.Brokers {
		if b.Down {
			ids = append(ids, b.ID)
		}
	}
	return ids
}

// racks returns the brokers of each rack that has a name.
func (c *Cluster) racks() map[string][]int32 {
	racks := map[string][]int32{}
	for _, b := range c.Brokers {
		if b.Rack != "" {
			racks[b.Rack] = append(racks[b.Rack], b.ID)
		}
	}
	return racks
}

// outside counts the ids that are in none of the sets.
func outside(ids []int32, sets ...[]int32) (n int) {
	for _, id := range ids {
		if !slices.ContainsFunc(sets, func(set []int32) bool { return slices.Contains(set, id) }) {
			n++
		}
	}
	return n
}
