package cluster

import (
	"slices"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Broker is a broker that is registered, or has replicas.
type Broker struct {
	ID      int32       `json:"id"`
	Address string      `json:"address"`
	Rack    string      `json:"rack"`
	State   BrokerState `json:"state"`
	Version string      `json:"version"`
	// MaxLevel is the highest cluster level that it knows.
	MaxLevel int16 `json:"maxLevel"`
	// Leaders and Replicas count partitions. CountReplicas sets them.
	Leaders  int          `json:"leaders"`
	Replicas int          `json:"replicas"`
	Dirs     []status.Dir `json:"dirs"`
	// Rate is its clients' traffic per second over about a minute, if it says.
	Rate *status.Traffic `json:"rate,omitempty"`
	// MissingLogs counts the offline partitions that wait for a directory that it had.
	MissingLogs int `json:"missingLogs"`
	// Bucket is nil if it has none, or did not answer.
	Bucket *status.Bucket `json:"bucket,omitempty"`

	// Throttled is set if it has a replication throttle of its own.
	Throttled bool `json:"-"`
	// Cordoned is set if none of its directories takes new replicas (KIP-1066).
	Cordoned bool                `json:"-"`
	Logs     map[PartitionID]Log `json:"-"`
}

// Log is a replica on a broker's disks.
type Log struct {
	Bytes int64
	Dir   string
	// MovingTo is the directory that it is being copied to, if any.
	MovingTo string
	// Total and Rate are as in status.Load. Kafka's requests do not tell them.
	Total, Rate status.Traffic
}

// BrokerState joins whether a broker is fenced with whether it answered.
type BrokerState string

// The states of a broker. A broker that could not be asked is Stopped if it is
// fenced, and otherwise Up or Stopping.
const (
	Up       BrokerState = "up"
	Stopping BrokerState = "stopping" // in controlled shutdown
	Fenced   BrokerState = "fenced"   // it answers, but is fenced
	Joining  BrokerState = "joining"  // it answers, but its process has no metadata; what is said of its replicas is of an earlier process
	Silent   BrokerState = "silent"   // it is not fenced, but does not answer
	Stopped  BrokerState = "down"     // it is fenced, and does not answer
)

// Down reports whether the broker is fenced or does not answer. This is the only
// meaning of "down". Fencing alone would not do: without a controller, the metadata
// goes on naming dead brokers as leaders and in sync.
func (b *Broker) Down() bool { return b.State != Up && b.State != Stopping }

// Answers reports whether the broker's process responds, fenced or not.
func (b *Broker) Answers() bool { return b.State != Silent && b.State != Stopped }

// Controller is a member of the quorum.
type Controller struct {
	ID      int32  `json:"id"`
	Address string `json:"address"`
	Voter   bool   `json:"voter"` // not while it first catches up
	Missing bool   `json:"missing"`
	// Empty is set if it answers, but has no metadata log. It cannot vote then.
	Empty bool `json:"empty"`
	// Lag counts the changes of metadata that it lacks, or is -1 if that is not known.
	Lag int64 `json:"lag"`
	// MaxLevel is the highest cluster level that it knows, or 0 if it is missing.
	MaxLevel int16 `json:"maxLevel"`
}

// Voters returns the voters of the Raft quorum, and those of them that can vote.
// With ZooKeeper there are none.
func (v *View) Voters() (all, present IDs) {
	for _, c := range v.Controllers {
		if c.Voter && !v.ZooKeeper {
			if all = append(all, c.ID); !c.Missing && !c.Empty {
				present = append(present, c.ID)
			}
		}
	}
	return all, present
}

// EmptyControllers returns those that run without a metadata log.
func (v *View) EmptyControllers() (ids IDs) {
	for _, c := range v.Controllers {
		if c.Empty {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

// MetadataLost reports whether so many voters have lost their logs that starting
// nodes cannot bring the quorum back.
func (v *View) MetadataLost() bool {
	voters, _ := v.Voters()
	return v.Level > 0 && len(voters) > 0 && len(voters.Without(v.EmptyControllers()...)) <= len(voters)/2
}

func (v *View) controller(id int32) *Controller {
	if i := slices.IndexFunc(v.Controllers, func(c Controller) bool { return c.ID == id }); i >= 0 {
		return &v.Controllers[i]
	}
	return nil
}

// CountReplicas sets each broker's Leaders and Replicas from the topics.
func (v *View) CountReplicas() {
	for _, p := range v.Partitions() {
		for _, id := range p.Replicas {
			if b := v.Broker(id); b != nil {
				if b.Replicas++; id == p.Leader && !b.Down() {
					b.Leaders++
				}
			}
		}
	}
}

// NodeLevel is the highest cluster level that a broker or a controller knows.
type NodeLevel struct {
	ID   int32  `json:"id"`
	Role string `json:"role"`
	// MaxLevel is 0 for a controller that did not answer.
	MaxLevel int16 `json:"maxLevel"`
}

// Levels lists the brokers, and then the members of a Raft quorum.
func (v *View) Levels() []NodeLevel {
	levels := []NodeLevel{}
	for _, b := range v.Brokers {
		levels = append(levels, NodeLevel{b.ID, "broker", b.MaxLevel})
	}
	for _, c := range v.Controllers {
		if !v.ZooKeeper {
			levels = append(levels, NodeLevel{c.ID, "controller", c.MaxLevel})
		}
	}
	return levels
}

// ReachableLevel returns the highest cluster level that this program and all
// nodes are known to support.
func (v *View) ReachableLevel() int16 {
	if v.Level == 0 {
		return 0
	}
	level := metadata.MaxLevel
	for _, n := range v.Levels() {
		level = min(level, n.MaxLevel)
	}
	return max(level, v.Level)
}
